"""P-splines in one or two covariates (Lang and Brezger's Bayesian form).

The coefficients have the precision K/sd², with K = D′D for a curve and
K = ω K₁ ⊗ I + (1 − ω) I ⊗ K₂ for a surface. By default K is scaled so that sd is the root mean
square of the penalised part, whatever the number of basis functions.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, floats, indices
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Name, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import Prior
from fieldfit.problem import Problem
from fieldfit.terms import penalties
from fieldfit.terms.base import Anchors, Fitted, Grid, Site, Term
from fieldfit.terms.by import By, read_by
from fieldfit.terms.footprint import footprint, outside
from fieldfit.terms.margins import copy_of_row, product
from fieldfit.terms.spline import Spline

MIN_DISTINCT = 4
MAX_BASIS = 1_000
MAX_COEFFICIENTS = 50_000
# The sd of a constraint, as a share of the predictor's scale. Any smaller, and rounding in the
# precision matrix would reach the weakest priors.
CONSTRAINT = 1e-5
CYCLES = (7, 12, 24, 52, 60, 360)  # of weekdays, months, hours, weeks, minutes and degrees
SEAM = 4.5  # standard errors
ANISOTROPY = Prior("equally_likely", (0.05, 0.95, 11))


@storable
class Smooth(Term):
    """The margins are the `by` variable, if any, and then the splines."""

    penalty_scale: float
    free_parts: Array  # (part, basis function): reads off each part that the penalty leaves free
    free_sd: Array  # (level of by, part): their priors
    footprints: Array  # (level of by, ...): where its data lie

    def splines(self) -> list[Spline]:
        return [margin for margin in self.margins if isinstance(margin, Spline)]

    def curve(self, points: int) -> Grid:
        return self.grid(points if len(self.splines()) == 1 else math.isqrt(points) + 1)

    def extrapolated(self, table: Table) -> dict[str, Array]:
        found = super().extrapolated(table)
        names = ", ".join(as_written(margin.expression) for margin in self.margins)
        far = outside(
            self.footprints, copy_of_row(self.margins, table), _shares(self.splines(), table)
        )
        return found | {f"({names})": far & ~np.any([*found.values()], axis=0)}

    def grid(self, points: int) -> Grid:
        sizes = (len(self.footprints), *[points] * len(self.splines()))
        copy, *steps = np.indices(sizes).reshape(len(sizes), -1)
        far = outside(self.footprints, copy, np.array(steps) / (points - 1))
        return super().grid(points)._replace(extrapolated=far)

    def problems(self, fitted: Fitted) -> Iterator[Problem]:
        """Ends that do not really meet leave residuals of opposite signs beside them."""
        spline = self.splines()[0]
        if not (spline.cyclic and fitted.residuals):
            return
        table, residuals = fitted.residuals()
        x = spline.read(table)
        shares = (x - spline.low) / (spline.high - spline.low)
        first, last = (residuals[(s >= 0) & (s < 0.7 / spline.size)] for s in (shares, 1 - shares))
        if len(first) and len(last):
            error = residuals.std() * math.sqrt(1 / len(first) + 1 / len(last))
            if abs(first.mean() - last.mean()) > SEAM * error:
                yield Problem(
                    f"The ends of {self.label} are joined, but the data at those ends differ.",
                    "If they cover only part of a cycle, give its period, as in cyclic=365.",
                )

    def anchors(self) -> Anchors:
        copies, parts = self.free_sd.shape
        columns = np.arange(self.size).reshape(copies, -1).repeat(parts, axis=0)
        values = np.tile(self.free_parts, (copies, 1))
        return Anchors(columns, values, np.zeros(len(values)), self.free_sd.ravel() ** -2)

    def penalty(self) -> penalties.Penalty:
        splines, copies = self.splines(), len(self.free_sd)
        matrices = _along_each(splines, [spline.penalty() for spline in splines], np.eye)
        rows, columns = np.nonzero(np.tril(sum(np.abs(matrix) for matrix in matrices)))
        values = [np.tile(self.penalty_scale * m[rows, columns], copies) for m in matrices]
        shifts = len(matrices[0]) * np.arange(copies)[:, None]
        rows, columns = (rows + shifts).ravel(), (columns + shifts).ravel()
        eigenvalues = _eigenvalues(splines)
        if len(splines) == 1:
            return penalties.scaled(rows, columns, values[0], copies * eigenvalues.shape[1])
        return penalties.Blended(
            fill=penalties.fill_blended,
            rows=indices(rows),
            columns=indices(columns),
            values=np.zeros(len(rows)),
            first=values[0],
            second=values[1],
            first_eigenvalues=floats(eigenvalues[0]),
            second_eigenvalues=floats(eigenvalues[1]),
            copies=copies,
        )


def _footprints(splines: list[Spline], by: By, table: Table) -> Array:
    copy, shares = copy_of_row([*by.margins, *splines], table), _shares(splines, table)
    parts = pd.DataFrame(shares.T).groupby(copy)
    return np.array([footprint(part.to_numpy().T, splines[0].cyclic) for _, part in parts])


def _shares(splines: list[Spline], table: Table) -> Array:
    shares = np.array([(s.read(table) - s.low) / (s.high - s.low) for s in splines])
    return shares % 1 if splines[0].cyclic else shares


def _along_each(
    splines: list[Spline], parts: list[Array], neutral: Callable[[int], Array]
) -> list[Array]:
    """Each spline's own matrix or vector, spread over the tensor product."""
    return [
        functools.reduce(np.kron, [part if s is own else neutral(s.size) for s in splines])
        for own, part in zip(splines, parts, strict=True)
    ]


def _eigenvalues(splines: list[Spline]) -> Array:
    values = np.array(_along_each(splines, [spline.eigenvalues() for spline in splines], np.ones))
    return values[:, values.any(axis=0)]


def curve(call: Call, site: Site) -> list[Term]:
    """s(x, k=20, by=, cyclic=)"""
    return [_smooth(Options(call, site.table.context, "k by cyclic name", range(1, 2)), site, 20)]


def surface(call: Call, site: Site) -> list[Term]:
    """te(x, y, k=10, by=)"""
    return [_smooth(Options(call, site.table.context, "k by name", range(2, 3)), site, 10)]


def _smooth(options: Options, site: Site, default_count: int) -> Term:
    arguments = options.call.arguments
    if len(set(arguments)) < len(arguments):
        raise InputError(f"{options.call} needs two different covariates.")
    counts = _counts(options, default_count)
    splines = [_spline(node, k, options, site) for node, k in zip(arguments, counts, strict=True)]
    by = read_by(options, site)
    if by.copies * math.prod(counts) > MAX_COEFFICIENTS:
        raise InputError(f"{options.call} has more than {MAX_COEFFICIENTS:,} coefficients.")
    hyperparameters = [site.sd(by.label, by.multiplier)]
    if len(splines) > 1:
        omega = Parameter(f"{by.label}.anisotropy", ANISOTROPY, 0.5, 1.0, 0.0, 1.0)
        hyperparameters.append(site.priors.parameter(omega))
    variance = np.sum(1 / _eigenvalues(splines).mean(axis=0)) / math.prod(counts)
    free = list(_free_parts(splines, site))
    sds = [_free_sd(key, spread, by, site) for key, _, spread in free]
    return Smooth(
        by.label,
        (*by.margins, *splines),
        tuple(hyperparameters),
        1.0 if site.priors.classic and site.classic_coefficient else float(variance),
        np.array([reader for _, reader, _ in free]),
        np.column_stack(sds),
        _footprints(splines, by, site.table),
    )


def _counts(options: Options, default: int) -> list[int]:
    counts, axes = options.numbers("k", default), len(options.call.arguments)
    if counts.shape not in ((), (axes,)) or (counts % 1).any() or counts.min() < 4:
        raise options.error("k", "a whole number of at least 4, or one for each covariate")
    counts = np.broadcast_to(counts, axes)
    if counts.max() > MAX_BASIS or counts.prod() > MAX_BASIS:
        raise options.error("k", f"smaller: a smooth has at most {MAX_BASIS:,} basis functions")
    return [int(count) for count in counts]


def _spline(node: Node, count: int, options: Options, site: Site) -> Spline:
    if not isinstance(node, Name):
        site.refuse_latent(node)
    x = site.table.numbers(node)
    if (found := len(values := np.unique(x))) < MIN_DISTINCT:
        raise InputError(
            f"'{as_written(node)}' has only {found} distinct value(s), and {options.call} needs at "
            f"least {MIN_DISTINCT}. "
            + (
                f"Use it as a linear term, or as the factor C({node})."
                if found > 1
                else "Remove it."
            )
        )
    low, high, cyclic = float(x.min()), float(x.max()), options.value("cyclic", False)
    if cyclic is True:
        high = low + _period(values)
        site.note(f"In {options.call}, the period is {high - low:.6g}.")
    elif cyclic is not False:
        period = options.numbers("cyclic", None)
        ends = np.array([0, period]) if period.ndim == 0 else period
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise options.error("cyclic", "True, a period such as 365, or its ends as [0, 365]")
        low, high = ends.tolist()
    return Spline(
        node, low, high, site.latent_in(node), site.table.is_date(node), count, cyclic is not False
    )


def _period(values: Array) -> float:
    """Sorted values' span, unless they stop one step short of a cycle, as months 1 to 12 do."""
    span, step = float(np.ptp(values)), float(np.diff(values).min())
    return span + step if span not in CYCLES and span + step in CYCLES else span


def _free_parts(
    splines: list[Spline], site: Site
) -> Iterator[tuple[frozenset[Node], Array, float]]:
    """The level and slopes: their covariates, how to read them off, and the knots' spread.

    The level is the smooth's mean over the data. A slope is per sd of the knots; the spread is
    that sd over the covariate's.
    """
    covariates = [spline.read(site.table) for spline in splines]
    size = math.prod(spline.size for spline in splines)
    basis = product(splines, covariates, len(site.table))
    totals = np.bincount(basis.columns[basis.cell].ravel(), basis.values.ravel(), size)
    yield frozenset(), totals / len(site.table), 1.0
    ramps = [np.linspace(-math.sqrt(3), math.sqrt(3), spline.size) for spline in splines]
    slopes = [
        (spline.expression, ramp, (spline.high - spline.low) / math.sqrt(12) / x.std())
        for spline, ramp, x in zip(
            splines, _along_each(splines, ramps, np.ones), covariates, strict=True
        )
        if not spline.cyclic
    ]
    for count in range(1, len(slopes) + 1):
        for chosen in itertools.combinations(slopes, count):
            nodes, directions, spreads = zip(*chosen, strict=True)
            direction = np.prod(directions, axis=0)
            yield frozenset(nodes), direction / (direction @ direction), max(math.prod(spreads), 1)


def _free_sd(key: frozenset[Node], spread: float, by: By, site: Site) -> Array:
    """A free part's prior sd per level of `by`: a constraint where another term already fits it."""
    scale = site.scale / by.multiplier
    sd = WIDTH * scale * spread
    if site.priors.classic and site.classic_coefficient:
        is_flat = site.classic_coefficient.kind == "flat"
        sd = math.inf if is_flat else site.classic_coefficient.parameters[1]
    elif not key and frozenset() not in site.claimed:
        sd = math.hypot(sd, WIDTH * site.centre * scale / site.scale)
    sds = np.full(by.copies, sd)
    own = key | {by.node} if by.node else key
    if own in site.claimed:
        sds[:] = CONSTRAINT * scale
    elif by.is_factor and key in site.claimed:
        sds[0] = CONSTRAINT * scale  # the first level is the reference for the others
    site.claimed.add(own)
    if by.is_factor:
        site.claimed.add(key)
    return sds
