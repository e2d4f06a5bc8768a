"""measured(w1, ...): its options, the checks on its readings, and its priors."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Items, Literal, Name, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.model.readings import Observed, Readings, is_covariance
from fieldfit.priors.choice import WIDTH, Parameter, PriorChoice
from fieldfit.priors.distributions import normal

MAX_READINGS = 50
# How many standard errors the readings' moments must be from the model before it is refused.
CLEARLY = 3.0


@dataclass(frozen=True)
class Measured:
    name: str
    readings: Readings
    error_sds: int  # how many are estimated
    shift: bool
    gain: bool
    # Arrays with a value per row, as new columns. So they follow the rows into folds and files.
    row_columns: dict[str, Array]


def read_measured(name: str, call: Call, table: Table) -> Measured:
    allowed = "var cor cov unit shift gain"
    options = Options(call, table.context, allowed, range(1, MAX_READINGS + 1))
    columns, given = call.arguments, options.nodes
    if len(set(columns)) < len(columns) or any(name in node.names() for node in columns):
        raise InputError(
            f"In {call}, list each reading once, and give the true value a name other than a "
            f"reading's, as in '{name}_true ~ measured(...)'."
        )
    if "cov" in given and given.keys() & {"var", "cor"}:
        raise InputError(f"In {call}, give either cov=, or var= and cor=.")
    separate = given.get("var") == Literal("separate")
    row_columns: dict[str, Array] = {}
    variances = () if separate else _variances(name, options, table, row_columns)
    matrix, entries = _covariance(name, options, table, row_columns)
    error_sds = len(columns) if separate else int(not given.keys() & {"var", "cov"})
    several = len(columns) > 1
    return Measured(
        name,
        Readings(columns, given.get("unit"), matrix, variances, entries),
        error_sds,
        options.typed("shift", True) and several,
        options.typed("gain", False) and several,
        row_columns,
    )


def _variances(
    name: str, options: Options, table: Table, row_columns: dict[str, Array]
) -> tuple[Node, ...]:
    count, node = len(options.call.arguments), options.nodes.get("var")
    if node is None:
        return ()
    if isinstance(node, Name) and node.name not in table.frame and node.name in table.context:
        values = options.numbers("var", None)
        if values.shape in ((), (count,)):
            return tuple(map(Literal, np.broadcast_to(values, count).tolist()))
        if values.shape in ((len(table),), (len(table), count)):
            per_row = np.broadcast_to(values.reshape(len(table), -1), (len(table), count))
            row_columns.update({f"{name}.var[{m}]": per_row[:, m] for m in range(count)})
            return tuple(map(Name, row_columns))
        raise options.error("var", "a number, or one per reading, or one per row")
    nodes = node.items if isinstance(node, Items) else (node,) * count
    if len(nodes) != count or any(
        isinstance(n, Literal) and isinstance(n.value, str) for n in nodes
    ):
        raise options.error("var", f"a number, a column, a list of {count} of those, or 'separate'")
    return nodes


def _correlation(options: Options) -> Array:
    count, matrix = len(options.call.arguments), options.numbers("cor", 0.0)
    if matrix.ndim == 0:
        matrix = np.where(np.eye(count) == 1, 1.0, matrix)
    if matrix.shape != (count, count) or not np.allclose(np.diag(matrix), 1):
        raise options.error("cor", f"a number, or a {count}×{count} matrix with a diagonal of 1")
    if not is_covariance(matrix):
        lowest = -1 / (count - 1)
        raise options.error(
            "cor", f"symmetric and positive definite (one number: {lowest:.3g} to 1)"
        )
    return np.asarray(matrix)


def _covariance(
    name: str, options: Options, table: Table, row_columns: dict[str, Array]
) -> tuple[Array, tuple[Name, ...]]:
    if "cov" not in options.nodes:
        return _correlation(options), ()
    count = len(options.call.arguments)
    shapes = f"a {count}×{count} matrix, or a {len(table)}×{count}×{count} array with one per row"
    given = options.value("cov")
    try:
        matrix = np.array(given, dtype=float)  # NaN may stand for a missing reading
    except (TypeError, ValueError):
        raise options.error("cov", shapes) from None
    if matrix.shape == (len(table), count, count):
        pairs = itertools.product(range(count), repeat=2)
        row_columns.update({f"{name}.cov[{m},{j}]": matrix[:, m, j] for m, j in pairs})
        return np.eye(count), tuple(map(Name, row_columns))
    if matrix.shape != (count, count) or not np.isfinite(matrix).all():
        raise options.error("cov", shapes)
    if not is_covariance(matrix):
        raise options.error("cov", "symmetric and positive definite")
    return matrix, ()


@dataclass(frozen=True)
class Moments:
    """What the readings say before any fit."""

    readings: Readings
    unit_means: Array  # of the readings, brought to a common level and scale
    sd: float


def with_parameters(measured: Measured, observed: Observed, priors: PriorChoice) -> Moments:
    name, values = measured.name, observed.values
    labels = [as_written(node) for node in measured.readings.columns]
    seen = ~np.isnan(values)
    for label, column in zip(labels, values.T, strict=True):
        if len(np.unique(column[~np.isnan(column)])) < 2:
            raise InputError(
                f"The reading '{label}' is blank or constant. Remove it from measured()."
            )
    centre, sds = float(np.nanmean(values)), np.nanstd(values, axis=0)
    gains = np.ones(len(labels))
    if measured.gain:
        signs = [math.copysign(1, _products(values[:, 0], column).sum()) for column in values.T]
        gains = signs * sds / sds[0]
    shifts = np.nanmean(values, axis=0) - centre
    shifts = (shifts - shifts.mean()) * measured.shift
    common = (values - shifts - centre) / gains
    means = np.nansum(common, axis=1) / np.maximum(seen.sum(axis=1), 1)
    repeats = np.maximum(seen.sum(axis=1) - 1, 0).sum()
    sd, reach = float(np.nanstd(common)), float(np.nanstd(values))
    error = math.sqrt(np.nansum((common - means[:, None]) ** 2) / max(repeats, 1))

    def around(quantity: str, label: str, typical: float, mean: float, sd: float) -> Parameter:
        return priors.parameter(
            Parameter(f"{name}.{quantity}[{label}]", normal(mean, sd), typical, sd)
        )

    suffixes = [f"[{label}]" for label in labels] if measured.error_sds > 1 else [""]
    readings = replace(
        measured.readings,
        centre=centre,
        shifts=_summing_to_zero(
            [
                around("shift", label, shift, 0, WIDTH * max(reach, np.ptp(shifts)))
                for label, shift in zip(labels, shifts.tolist(), strict=True)
                if measured.shift
            ]
        ),
        gains=tuple(
            around("gain", label, gain, 0, WIDTH * abs(gain))
            for label, gain in zip(labels[1:], gains[1:].tolist(), strict=True)
            if measured.gain
        ),
        error_sds=tuple(
            priors.sd(f"{name}.error_sd{suffix}", sd * scale, (error or sd / 2) * scale)
            for suffix, scale in zip(
                suffixes[: measured.error_sds], np.abs(gains).tolist(), strict=False
            )
        ),
    )
    if measured.error_sds:
        # A prior of the user's own can stand in for what the readings cannot tell.
        unknown = sum(priors.own(parameter.name) is None for parameter in readings.error_sds)
        _check_estimable(measured, unknown, error / sd)
        if not measured.gain:
            _check_common_scale(measured, observed)
    else:
        _check_known_variances(measured, observed)
    return Moments(readings, centre + means, sd)


def _summing_to_zero(shifts: list[Parameter]) -> tuple[Parameter, ...]:
    """The shifts, with typical values that their priors allow and whose sum is zero."""
    values = [shift.allowed(shift.typical) for shift in shifts]
    for m, shift in enumerate(shifts):
        if not shift.prior.is_fixed:
            density, wanted = shift.density(), values[m] - sum(values)
            low, high = (0.99 * end + 0.01 * values[m] for end in (density.lower, density.upper))
            values[m] = min(max(wanted, low), high)
    if shifts and abs(sum(values)) > 1e-9 * shifts[0].spread:
        raise InputError(f"The priors of {listing(s.name for s in shifts)} must let them sum to 0.")
    return tuple(replace(s, typical=value) for s, value in zip(shifts, values, strict=True))


def _products(first: Array, second: Array) -> Array:
    """The terms whose mean is the covariance, over the units that have both."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    return np.asarray((first - first.mean()) * (second - second.mean())) if both.any() else first


def _clearly_negative(terms: Array) -> bool:
    return len(terms) > 9 and bool(terms.mean() < -CLEARLY * terms.std() / math.sqrt(len(terms)))


def _check_estimable(measured: Measured, unknown_sds: int, relative_error: float) -> None:
    if unknown_sds and relative_error < 1e-9:
        raise InputError(
            f"To estimate the error of '{measured.name}', some units need two readings that "
            "differ. Otherwise give its error variance, as in measured(w, var=0.25)."
        )
    if measured.gain and unknown_sds == len(measured.readings.columns) == 2:
        raise InputError(
            f"Two readings of '{measured.name}' cannot tell a gain from separate error variances. "
            "Drop gain=True or var='separate'."
        )


def _check_common_scale(measured: Measured, observed: Observed) -> None:
    """On one scale, cov(w_m, w_m − w_j) is reading m's error variance, less any covariance."""
    columns, values = measured.readings.columns, observed.values
    for m, j in itertools.permutations(range(len(columns)), 2):
        if measured.error_sds > 1 and measured.readings.matrix[m, j] > 0:
            continue  # then the covariance may well exceed the smaller variance
        terms = _products(values[:, m], values[:, m] - values[:, j])
        if _clearly_negative(terms):
            raise InputError(
                f"The readings '{as_written(columns[m])}' and '{as_written(columns[j])}' are not "
                f"on one scale: they imply an error variance of {terms.mean():.2g} for the first. "
                "Add gain=True to measured() to estimate each reading's scale."
            )


def _check_known_variances(measured: Measured, observed: Observed) -> None:
    for m, node in enumerate(measured.readings.columns):
        values = observed.values[:, m]
        stated = observed.covariance[~np.isnan(values), m, m]
        squares = _products(values, values)
        # Even with no spread in the true values, these ratios would average 1.
        if np.mean(squares / stated) ** (1 / 3) < 1 - 2 * CLEARLY * math.sqrt(2 / 9 / len(stated)):
            raise InputError(
                f"The error variance given for '{as_written(node)}' ({stated.mean():.3g}) exceeds "
                f"the variance of the reading itself ({squares.mean():.3g}). It must be a "
                "variance, not an sd, in the reading's units squared."
            )
