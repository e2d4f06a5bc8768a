"""The prior of a predictor's coefficients in compiled code.

It is Gaussian: the terms' penalties, plus anchors on linear combinations. A coefficient with any
other prior gets a Gaussian stand-in, and `correction` makes up the difference.
"""

import math

import numpy as np

from fieldfit.arrays import Array, IndexMatrix, Indices, Matrix, Vector, floats, indices, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.model.pattern import Pattern
from fieldfit.model.structure import Placed, Predictor
from fieldfit.priors.choice import Parameter
from fieldfit.priors.density import Density, Unknown, log_density
from fieldfit.priors.links import IDENTITY, Link, unlinked
from fieldfit.terms.base import Anchors
from fieldfit.terms.penalties import Penalty

# A fixed coefficient is held to this share of its default prior's sd.
FIXED = 1e-9


class Anchored(Record):
    """`Anchors`, compiled."""

    columns: IndexMatrix
    values: Matrix
    mean: Vector
    precision: Vector
    positions: Indices


class Penalised(Record):
    penalty: Penalty
    start: int  # of the term, among the predictor's coefficients
    first_hyperparameter: int  # in the model's values
    unknowns: tuple[Unknown, ...]  # the hyperparameters that are not fixed
    positions: Indices
    log_determinant: float = 0.0


class Corrected(Record):
    index: int
    density: Density
    link: int  # from what the prior describes to the coefficient
    mean: float  # of the stand-in
    precision: float
    ceiling: float  # if positive, `precision` may follow the prior's tail down from here
    lower: float  # the coefficient's support
    upper: float


class CoefficientPrior(Record):
    anchors: tuple[Anchored, ...]
    of_terms: int  # the first so many anchors are the penalised terms'
    terms: tuple[Penalised, ...]
    corrected: tuple[Corrected, ...]


def new_coefficient_prior(predictor: Predictor, pattern: Pattern) -> CoefficientPrior:
    anchors, terms = [], []
    own: list[tuple[int, Parameter, Link]] = []
    for placed in predictor.placed():
        term, start = placed.term, placed.coefficients.start - predictor.start
        if free := term.anchors():
            anchors.append(free._replace(columns=free.columns + start))
        if penalty := term.penalty():
            terms.append(_penalised(penalty, placed, start, pattern))
        own += [(i, p, term.link) for i, p in enumerate(term.parameters(), start)]
    corrected = [_corrected(*each) for each in own if not _is_gaussian(*each[1:])]
    of_terms = len(anchors)
    if gaussian := [each for each in own if _is_gaussian(*each[1:])]:
        mean, precision = np.array([_gaussian(*each[1:]) for each in gaussian]).T
        places = np.array([each[:1] for each in gaussian])
        anchors.append(Anchors(places, np.ones(places.shape), mean, precision))
    return CoefficientPrior(
        anchors=tuple(_anchored(each, pattern) for each in anchors),
        of_terms=of_terms,
        terms=tuple(terms),
        corrected=tuple(corrected),
    )


def unknowns(parameters: tuple[Parameter, ...], start: int) -> tuple[Unknown, ...]:
    free = ((i, p) for i, p in enumerate(parameters, start) if not p.prior.is_fixed)
    return tuple(Unknown(index=index, density=parameter.density()) for index, parameter in free)


def _penalised(penalty: Penalty, placed: Placed, start: int, pattern: Pattern) -> Penalised:
    return Penalised(
        penalty=penalty,
        start=start,
        first_hyperparameter=placed.hyperparameters.start,
        unknowns=unknowns(placed.term.hyperparameters, placed.hyperparameters.start),
        positions=pattern.add(penalty.rows + start, penalty.columns + start),
    )


def _anchored(anchors: Anchors, pattern: Pattern) -> Anchored:
    return Anchored(
        columns=shared(indices(anchors.columns)),
        values=floats(anchors.values),
        mean=floats(anchors.mean),
        precision=floats(anchors.precision),
        positions=pattern.add_triangles(anchors.columns),
    )


def _is_gaussian(parameter: Parameter, link: Link) -> bool:
    prior = parameter.prior
    unbounded = parameter.lower == -math.inf and link is IDENTITY
    return prior.is_fixed or (prior.kind in ("normal", "flat") and unbounded)


def _gaussian(parameter: Parameter, link: Link) -> tuple[float, float]:
    """The mean and precision of a coefficient's prior, or of a normal with the same central 68%."""
    prior = parameter.prior
    if prior.is_fixed:
        value = float(link.apply(prior.parameters[0]))
        return value, (FIXED * max(abs(value), parameter.spread if link is IDENTITY else 1)) ** -2
    if prior.kind == "normal" and link is IDENTITY:
        return prior.parameters[0], prior.parameters[1] ** -2
    low, high = (float(link.apply(prior.quantile(p, parameter.lower))) for p in (0.1587, 0.8413))
    return ((low + high) / 2, 4 / (high - low) ** 2) if 0 < high - low < 1e100 else (0.0, 0.0)


def _corrected(index: int, parameter: Parameter, link: Link) -> Corrected:
    density, (mean, precision) = parameter.density(), _gaussian(parameter, link)
    return Corrected(
        index=index,
        density=density,
        link=link.code,
        mean=mean,
        precision=precision,
        ceiling=precision if parameter.prior.heavy_tailed and link is IDENTITY else 0.0,
        lower=float(link.apply(density.lower)),
        upper=float(link.apply(density.upper)),
    )


def anchor_precision(prior: CoefficientPrior, entries: int) -> Array:
    """The anchors' part of the precision, on the pattern."""
    total = np.zeros(entries)
    for anchors in prior.anchors:
        a, b = np.tril_indices(anchors.columns.shape[1])
        products = anchors.precision[:, None] * anchors.values[:, a] * anchors.values[:, b]
        total += np.bincount(anchors.positions, products.ravel(), entries)
    return total


@helper
def refill(term: Penalised, values: Vector) -> None:
    """Bring a penalty up to date with its hyperparameters."""
    term.log_determinant = term.penalty.fill(term.penalty, values[term.first_hyperparameter :])


@helper
def add_penalties(prior: CoefficientPrior, out: Vector) -> None:
    for term in prior.terms:
        vectors.scatter_add(out, term.positions, term.penalty.values)
    for each in prior.corrected:
        out[each.index] += each.precision  # a pattern starts with the diagonal


@helper
def follow_tails(prior: CoefficientPrior, coefficients: Vector, rate: float) -> None:
    """Far out, a heavy tail pulls only weakly. Move the stand-ins towards pulling as weakly."""
    for each in prior.corrected:
        if each.ceiling > 0:
            value = coefficients[each.index]
            secant = -log_density(each.density, value)[1] / (value - each.mean)
            wanted = secant if 0 < secant < each.ceiling else each.ceiling
            each.precision += rate * (wanted - each.precision)


@kernel
def gaussian_log_density(prior: CoefficientPrior, coefficients: Vector, gradient: Vector) -> float:
    """The Gaussian log density up to a constant. Its gradient is added to `gradient`."""
    total = 0.0
    for anchors in prior.anchors:
        columns, values = anchors.columns, anchors.values
        for i in range(len(columns)):
            distance = -anchors.mean[i]
            for j in range(columns.shape[1]):
                distance += values[i, j] * coefficients[columns[i, j]]
            pull = anchors.precision[i] * distance
            total -= 0.5 * pull * distance
            for j in range(columns.shape[1]):
                gradient[columns[i, j]] -= pull * values[i, j]
    for term in prior.terms:
        own, own_gradient = coefficients[term.start :], gradient[term.start :]
        rows, partners, entries = term.penalty.rows, term.penalty.columns, term.penalty.values
        total += 0.5 * term.log_determinant
        for k in range(len(entries)):
            row, column = rows[k], partners[k]
            entry = entries[k] * (0.5 if row == column else 1.0)
            total -= entry * own[row] * own[column]
            own_gradient[row] -= entry * own[column]
            own_gradient[column] -= entry * own[row]
    for each in prior.corrected:
        distance = coefficients[each.index] - each.mean
        total -= 0.5 * each.precision * distance * distance
        gradient[each.index] -= each.precision * distance
    return total


@helper
def correction(prior: CoefficientPrior, coefficients: Vector, gradient: Vector) -> float:
    """The true log prior less the Gaussian one. Its gradient is added to `gradient`."""
    total = 0.0
    for each in prior.corrected:
        coefficient = coefficients[each.index]
        value, stretch, growth = unlinked(each.link, coefficient)
        log_prior, slope = log_density(each.density, value)
        log_prior, slope = log_prior + math.log(stretch), slope * stretch + growth
        pull = each.precision * (coefficient - each.mean)
        total += log_prior + 0.5 * pull * (coefficient - each.mean)
        gradient[each.index] += slope + pull
    return total
