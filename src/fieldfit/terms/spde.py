"""The precision of a Matérn field with ν = 1 on a mesh (Lindgren, Rue and Lindström 2011).

    Q = K (κ²C)⁻¹ K / (4π sd²),    K = κ²C + G,    κ = √8 / range,

where C is the lumped mass matrix and G the stiffness matrix for the metric H. With the stretch
v, H = exp [[v₁, v₂], [v₂, −v₁]]: the longest range is e^|v| times the shortest, and `range` is
their geometric mean.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Indices, Matrix, Vector, distinct, floats, indices, shared
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.geo.elements import Elements
from fieldfit.linalg import Factor, analyse, factorise, new_factor
from fieldfit.terms.penalties import Penalty

# Without stretch, log |K| is a smooth function of log κ², interpolated between lazily filled knots.
# The error grows with the nodes, and with the spacing to the power of the order.
KNOT_SPACING, SPACED_NODES = 0.4, 3_000
KNOTS = 400
FIRST_KNOT = -50.0
ORDER = 6


class Spde(Penalty):
    copies: int
    stretched: bool
    mass: Vector  # over its mean, so that nothing depends on the unit of length
    mean_mass: float
    stiffness: Matrix
    operator: Vector  # K
    operator_rows: Indices
    operator_columns: Indices
    factor: Factor
    spacing: float
    knots: Vector  # shared by all clones, which would each write the same numbers
    # K's entries in each node's column, and where their pairwise products lie in Q.
    starts: Indices
    entries: Indices
    places: Indices
    operator_places: Indices  # of K's own entries in Q
    square: Vector  # G C⁻¹ G
    unscaled: Vector  # 4π sd² Q = κ²C + 2G + G C⁻¹ G / κ²
    log_unscaled: float = 0.0  # its log determinant
    shape: Vector  # the range and stretch that those two are for


def spde(elements: Elements, vertices: Array, copies: int, stretched: bool) -> Spde:
    mass, rows, columns, stiffness = elements
    size, links = len(mass), np.arange(len(mass), len(rows))
    owners = np.r_[columns, rows[links]]
    order = np.argsort(owners, kind="stable")
    entries, partners = (
        np.r_[np.arange(len(rows)), links][order],
        np.r_[rows, columns[links]][order],
    )
    starts = np.r_[0, np.cumsum(np.bincount(owners))]
    counts = np.arange(len(order)) - starts[owners[order]] + 1  # each pairs with those up to it
    a = np.repeat(partners, counts).astype(np.int64)
    b = partners[
        np.arange(len(a)) - np.repeat(np.cumsum(counts) - np.arange(len(order)) - 1, counts)
    ]
    high, low = np.r_[np.maximum(a, b), rows], np.r_[np.minimum(a, b), columns]
    places, first = distinct(high * size + low)
    shifts = size * np.arange(copies)[:, None]
    return Spde(
        fill=_fill,
        rows=shared(indices((high[first] + shifts).ravel())),
        columns=shared(indices((low[first] + shifts).ravel())),
        values=np.zeros(copies * len(first)),
        copies=copies,
        stretched=stretched,
        mass=shared(mass / mass.mean()),
        mean_mass=mass.mean(),
        stiffness=shared(floats(stiffness).copy()),
        operator=np.zeros(len(rows)),
        operator_rows=shared(indices(rows)),
        operator_columns=shared(indices(columns)),
        factor=new_factor(analyse(rows, columns, size, vertices)),
        spacing=KNOT_SPACING * min(SPACED_NODES / size, 1) ** (1 / ORDER),
        knots=shared(np.full(KNOTS, np.inf)),
        starts=shared(indices(starts)),
        entries=shared(indices(entries)),
        places=shared(indices(places[: len(a)])),
        operator_places=shared(indices(places[len(a) :])),
        square=np.zeros(len(first)),
        unscaled=np.zeros(len(first)),
        shape=np.full(3, np.inf),
    )


@kernel
def write_operator(penalty: Spde, kappa_squared: float, v1: float, v2: float) -> None:
    """Set K, with κ² in units of the mean mass."""
    length = math.sqrt(v1 * v1 + v2 * v2)
    even, odd = math.cosh(length), math.sinh(length) / length if length > 0 else 1.0
    operator, stiffness = penalty.operator, penalty.stiffness
    xx, xy, yy = even + odd * v1, odd * v2, even - odd * v1
    for k in range(len(operator)):
        operator[k] = xx * stiffness[0, k] + xy * stiffness[1, k] + yy * stiffness[2, k]
    vectors.add(operator[: len(penalty.mass)], kappa_squared, penalty.mass)


@helper
def _log_operator(penalty: Spde, kappa_squared: float, v1: float, v2: float) -> float:
    write_operator(penalty, kappa_squared, v1, v2)
    return (
        penalty.factor.log_determinant if factorise(penalty.factor, penalty.operator) else -math.inf
    )


@helper
def _interpolated(penalty: Spde, place: float) -> float:
    first, total = int(place) - ORDER // 2 + 1, 0.0
    for j in range(first, first + ORDER):
        if penalty.knots[j] == math.inf:
            kappa_squared = math.exp(FIRST_KNOT + j * penalty.spacing)
            penalty.knots[j] = _log_operator(penalty, kappa_squared, 0.0, 0.0)
        weight = 1.0
        for other in range(first, first + ORDER):
            weight *= (place - other) / (j - other) if other != j else 1.0
        total += weight * penalty.knots[j]
    return total


@helper
def _square(penalty: Spde, v1: float, v2: float) -> None:
    write_operator(penalty, 0.0, v1, v2)
    operator, entries, places = penalty.operator, penalty.entries, penalty.places
    out = penalty.square
    starts, at = penalty.starts, np.uint64(0)
    vectors.fill(out, 0.0)
    for node in range(len(penalty.mass)):
        inverse_mass = 1 / penalty.mass[node]
        for a in range(starts[node], starts[node + 1]):
            scaled = inverse_mass * operator[entries[a]]
            for b in range(starts[node], a + 1):
                out[places[at]] += scaled * operator[entries[np.uint64(b)]]
                at += np.uint64(1)


@helper
def _combine(penalty: Spde, kappa_squared: float, v1: float, v2: float) -> None:
    out, square, factor = penalty.unscaled, penalty.square, 1 / kappa_squared
    for k in range(len(out)):
        out[k] = factor * square[k]
    write_operator(penalty, kappa_squared / 2, v1, v2)
    operator, places = penalty.operator, penalty.operator_places
    for k in range(len(operator)):
        out[places[k]] += 2 * operator[k]


@kernel
def _fill(penalty: Spde, hyperparameters: Vector) -> float:
    reach, sd, shape = hyperparameters[0], hyperparameters[1], penalty.shape
    v1, v2 = (hyperparameters[2], hyperparameters[3]) if penalty.stretched else (0.0, 0.0)
    size, unscaled = len(penalty.mass), penalty.unscaled
    if v1 != shape[1] or v2 != shape[2]:
        _square(penalty, v1, v2)
    if reach != shape[0] or v1 != shape[1] or v2 != shape[2]:
        shape[0], shape[1], shape[2] = reach, v1, v2
        kappa_squared = 8 * penalty.mean_mass / (reach * reach)
        place = (math.log(kappa_squared) - FIRST_KNOT) / penalty.spacing
        if not penalty.stretched and ORDER < place < KNOTS - ORDER:
            log_operator = _interpolated(penalty, place)
        else:
            log_operator = _log_operator(penalty, kappa_squared, v1, v2)
        penalty.log_unscaled = 2 * log_operator - size * math.log(kappa_squared)
        _combine(penalty, kappa_squared, v1, v2)
    precision = 1 / (4 * math.pi * sd * sd)
    for copy in range(penalty.copies):
        values = penalty.values[copy * len(unscaled) :]
        for k in range(len(unscaled)):
            values[k] = precision * unscaled[k]
    return penalty.copies * (penalty.log_unscaled + size * math.log(precision))
