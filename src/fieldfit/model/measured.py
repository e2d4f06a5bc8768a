"""measured(w1, ...): its options, the checks on its readings, and its priors."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from fieldfit.alignment.columns import CELL, covariance_columns
from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Items, Literal, Name, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.model import reading_checks as checks
from fieldfit.model.readings import Observed, Readings, is_covariance
from fieldfit.priors.choice import WIDTH, Parameter, PriorChoice
from fieldfit.priors.distributions import normal
from fieldfit.problem import Problem

MAX_READINGS = 50
ALIGNED_REMEDY = (
    "If it is larger, the channels differ by more than noise: add gain=True, or use var='separate' "
    "for cov=. If it is smaller, align with covariance='mean'."
)


@dataclass(frozen=True)
class Measured:
    name: str
    readings: Readings
    error_sds: list[str]  # the names of those that are estimated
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
    shift, gain = (
        len(columns) > 1 and options.typed(*flag) for flag in (("shift", True), ("gain", False))
    )
    error_sds = [f"{name}.error_sd[{as_written(node)}]" for node in columns]
    if not separate:
        # Readings on different scales have no common unit in which to share a variance.
        error_sds = (
            [] if given.keys() & {"var", "cov"} else [f"{name}.error_sd", *error_sds[1:] * gain]
        )
    if isinstance(given.get("unit"), Literal):
        raise options.error("unit", "a column's name, without quotes")
    unit = given.get("unit")
    if unit is None and given.get("cov") == Literal("aligned"):
        unit = _repeated_cell(call, table)
    readings = Readings(columns, unit, matrix, variances, entries)
    return Measured(name, readings, error_sds, shift, gain, row_columns)


def _repeated_cell(call: Call, table: Table) -> Node | None:
    """A long aligned table repeats a survey without levels, whose readings must count once."""
    if CELL not in table.frame or table.frame[CELL].hasnans or table.frame[CELL].is_unique:
        return None
    channels = [table.column(node.names()[0]).name for node in call.arguments]
    repeats = table.frame.groupby(CELL, observed=True)[channels].nunique(dropna=False)
    return Name(CELL) if (repeats <= 1).all(axis=None) else None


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
) -> tuple[Array, tuple[Node, ...]]:
    if "cov" not in options.nodes:
        return _correlation(options), ()
    count = len(options.call.arguments)
    if options.nodes["cov"] == Literal("aligned"):
        return np.eye(count), _aligned_entries(options.call, table)
    shapes = (
        f"'aligned', a {count}×{count} matrix, or a {len(table)}×{count}×{count} array with one "
        "per row"
    )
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


def _aligned_entries(call: Call, table: Table) -> tuple[Node, ...]:
    if computed := [node for node in call.arguments if not isinstance(node, Name)]:
        raise InputError(
            f"With cov='aligned', each reading must be a plain column, but {computed[0]} is not. "
            "Transform the raw readings, and then align them."
        )
    channels = [table.column(node.names()[0]).name for node in call.arguments]
    names = covariance_columns(channels, table.frame.columns)
    return tuple(Literal(0.0) if name is None else Name(name) for name in names)


@dataclass(frozen=True)
class Moments:
    """What the readings say before any fit."""

    readings: Readings
    unit_means: Array  # of the readings, brought to a common level and scale
    sd: float
    problems: tuple[Problem, ...]


def with_parameters(measured: Measured, observed: Observed, priors: PriorChoice) -> Moments:
    name, values = measured.name, observed.values
    labels = [as_written(node) for node in measured.readings.columns]
    seen = ~np.isnan(values)
    for label, column in zip(labels, values.T, strict=True):
        if len(np.unique(column[~np.isnan(column)])) < 2:
            raise InputError(
                f"The reading '{label}' is blank or constant. Remove it from measured()."
            )
    # Gains without shifts make the readings proportional.
    centre = float(np.nanmean(values)) * (measured.shift or not measured.gain)
    sds = np.nanstd(values, axis=0)
    gains = np.ones(len(labels))
    if measured.gain:
        signs = [
            math.copysign(1, checks.products(values[:, 0], column).sum()) for column in values.T
        ]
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
            priors.sd(each, sd * scale, (error or sd / 2) * scale)
            for each, scale in zip(measured.error_sds, np.abs(gains).tolist(), strict=False)
        ),
    )
    # A prior of the user's own can stand in for what the readings cannot tell.
    if error < 1e-9 * sd and not all(priors.own(each.name) for each in readings.error_sds):
        raise InputError(
            f"To estimate the error of '{name}', some units need two readings that differ. "
            "Otherwise give its error variance, as in measured(w, var=0.25)."
        )
    unit_means = centre + np.where(seen.any(axis=1), means, np.nanmean(common))
    return Moments(readings, unit_means, sd, _problems(measured, labels, observed))


def _problems(measured: Measured, labels: list[str], observed: Observed) -> tuple[Problem, ...]:
    checks.refuse_computed_readings(labels, observed)
    if not measured.gain:
        checks.refuse_unequal_scales(labels, observed, separate=len(measured.error_sds) > 1)
    if not measured.error_sds:
        checks.refuse_excess_variance(labels, observed)
    if measured.gain or measured.error_sds:
        return ()
    found = tuple(itertools.islice(checks.contradicted_variances(labels, observed), 1))
    is_aligned = measured.readings.entries and not measured.row_columns
    return tuple(replace(each, remedy=ALIGNED_REMEDY) for each in found) if is_aligned else found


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
