"""The response: its values on the model's scale, and the way back to the user's units."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import BadRows, InputError
from fieldfit.families.base import Family
from fieldfit.families.observed import Observed
from fieldfit.formula.options import Options, numbers
from fieldfit.formula.syntax import Call, Node, Operation, as_written
from fieldfit.formula.table import Table, compares_text
from fieldfit.io.archive import storable
from fieldfit.model.censoring import Censoring
from fieldfit.model.lines import Lines


class Transform(NamedTuple):
    """A map from the user's y to a Gaussian z."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]  # log dz/dy, as a function of z
    mean: Callable[[Array, Array], Array]  # E(y) when z ~ N(mu, sigma²)
    rate: float | None = None  # for a logarithm, where E(y) = inverse(mu + rate sigma²/2)


def _logarithm(forward: np.ufunc, base: float, shift: float = 0.0) -> Transform:
    rate = math.log(base)
    return Transform(
        forward,
        lambda z: np.exp(rate * z) - shift,
        lambda z: -rate * z - math.log(rate),
        lambda mu, sigma: np.exp(rate * mu + (rate * sigma) ** 2 / 2) - shift,
        rate,
    )


TRANSFORMS = {
    "log": _logarithm(np.log, math.e),
    "log2": _logarithm(np.log2, 2),
    "log10": _logarithm(np.log10, 10),
    "log1p": _logarithm(np.log1p, math.e, 1),
    "sqrt": Transform(
        np.sqrt, np.square, lambda z: -np.log(2 * z), lambda mu, sigma: mu**2 + sigma**2
    ),
}


@storable
class Response:
    """y = origin + width × inverse(z), where the family describes z."""

    expression: Node  # of y
    label: str  # of z
    transform: str | None = None
    origin: float = 0.0
    width: float = 1.0
    bounded: bool = False
    trials: Node | None = None
    censoring: Censoring | None = None
    common_limits: tuple[float, float] = (-math.inf, math.inf)  # of z, for the scores

    @property
    def name(self) -> str:
        return as_written(self.expression)

    def names(self) -> list[str]:
        """The columns that tell what was observed."""
        return [*self.expression.names(), *(self.censoring.names() if self.censoring else ())]

    def read(self, table: Table) -> Array:
        """z, with NaN where the response is missing. A censored row's is its limit."""
        return self._on_model_scale(self._recorded(table)[0], table)

    def observed(self, table: Table) -> Observed:
        y, *censoring = self._recorded(table)
        z, trials = self._on_model_scale(y, table), self.read_trials(table)
        if not censoring:
            return Observed.exact(z, trials)
        side, left, right = censoring
        limits = np.fmax(self._forward(left), -np.inf), np.fmin(self._forward(right), np.inf)
        return Observed(z, trials, side, *limits)

    def _recorded(self, table: Table) -> tuple[Array, ...]:
        if self.censoring:
            return self.censoring.read(self.expression, table)
        return (table.numbers(self.expression, missing=True),)

    def _forward(self, y: Array) -> Array:
        shares = (y - self.origin) / self.width
        with np.errstate(all="ignore"):
            return (
                np.asarray(TRANSFORMS[self.transform].forward(shares)) if self.transform else shares
            )

    def _on_model_scale(self, y: Array, table: Table) -> Array:
        z = self._forward(y)
        if self.transform and (bad := ~np.isfinite(z) & ~np.isnan(y)).any():
            raise BadRows(
                f"'{self.label}' is infinite or undefined in {table.where(bad)}. Correct or remove "
                "those values. Real zeros need family='hurdle_gamma', and amounts too small to "
                f"detect '{self.label} | censored(left=limit)'."
            )
        return z

    def present(self, table: Table) -> Array:
        """Which rows have a response."""
        return np.asarray(~np.isnan(self.read(table)))

    def read_trials(self, table: Table) -> Array:
        if self.trials is None:
            return np.ones(len(table))
        trials = table.numbers(self.trials)
        if (bad := (trials < 0) | (trials != np.round(trials))).any():
            raise InputError(
                f"trials({self.trials}) must be whole and not negative, unlike {table.where(bad)}."
            )
        return trials

    def in_own_units(self, z: Array) -> Array:
        return self._stretched(TRANSFORMS[self.transform].inverse(z) if self.transform else z)

    def mean(self, family: Family, theta: list[Array], trials: Array) -> Array:
        if self.transform:
            return self._stretched(TRANSFORMS[self.transform].mean(*theta))
        mean = family.mean(theta)
        return np.asarray(trials * mean) if self.trials else self._stretched(mean)

    def _stretched(self, values: Array) -> Array:
        return values if (self.origin, self.width) == (0, 1) else self.origin + self.width * values

    @property
    def folded(self) -> bool:
        """Whether −z stands for the same y as z."""
        return self.transform is not None and TRANSFORMS[self.transform].rate is None

    def log_slope(self, z: Array) -> Array:
        """What turns a log density of z into one of y."""
        with np.errstate(divide="ignore"):
            slope = TRANSFORMS[self.transform].log_slope(z) if self.transform else np.zeros(len(z))
        return slope - math.log(self.width)

    def log_jacobian(self, family: Family, observed: Observed) -> Array:
        """What turns the log likelihood of z into that of y. A probability needs nothing."""
        return np.where(observed.has_mass(family), 0.0, self.log_slope(observed.z))


def freeze_response(lines: Lines, family: Family, table: Table) -> Response:
    node = lines.response
    response = Response(node, as_written(node), censoring=lines.censoring)
    if isinstance(node, Call) and node.function in TRANSFORMS and len(node.arguments) == 1:
        if not family.quadratic or family.transform:
            raise InputError(
                f"{node} as the response needs family='gaussian'. Other families have a link "
                f"already; to model the transformed numbers themselves, write I({node})."
            )
        inner, origin, width = _own_units(node.arguments[0], table)
        return replace(
            response, expression=inner, transform=node.function, origin=origin, width=width
        )
    if family.transform:
        label = f"{family.transform}({response.label})"
        return replace(response, label=label, transform=family.transform)
    if call := lines.modifiers.get("bounds"):
        Options(call, table.context, "", range(2, 3))
        low, high = (numbers(argument, table.context) for argument in call.arguments)
        if low.ndim or high.ndim or low >= high:
            raise InputError(f"{call} needs a lower and then a higher number.")
        return replace(response, origin=float(low), width=float(high - low), bounded=True)
    if call := lines.modifiers.get("trials"):
        Options(call, table.context, "", range(1, 2))
        return replace(response, trials=call.arguments[0])
    return response


def _own_units(node: Node, table: Table) -> tuple[Node, float, float]:
    """y, origin and width of an expression that equals (y − origin) / width."""
    shifted, shift = _without_shift(node, table)
    scaled, factor = _without_factor(shifted, table)
    if scaled is shifted:
        return shifted, -shift, 1.0
    inner, origin, width = _own_units(scaled, table)
    return inner, origin - shift * width / factor, width / factor


def _constant(node: Node, table: Table) -> float | None:
    varies = compares_text(node) or any(table.constant(name) is None for name in node.names())
    return None if varies else float(table.numbers(node)[0])


def _without_factor(node: Node, table: Table) -> tuple[Node, float]:
    """y and c of c y, if c is positive."""
    if not (isinstance(node, Operation) and set(node.operators) <= {"*", "/"}):
        return node, 1.0
    parts = [
        (sign, part, _constant(part, table))
        for sign, part in [("*", node.operands[0]), *node.steps()]
    ]
    varying = [(sign, part) for sign, part, value in parts if value is None or value <= 0]
    if [sign for sign, _ in varying] != ["*"]:
        return node, 1.0
    return varying[0][1], math.prod(c if sign == "*" else 1 / c for sign, _, c in parts if c)


def _without_shift(node: Node, table: Table) -> tuple[Node, float]:
    """y and c of y + c, in whatever order they are written. A reflection c − y stays whole."""
    if not (isinstance(node, Operation) and node.operators[0] in ("+", "-")):
        return node, 0.0
    signs, parts, shift = [], [], 0.0
    for sign, part in [("+", node.operands[0]), *node.steps()]:
        if (value := _constant(part, table)) is None:
            signs.append(sign)
            parts.append(part)
        else:
            shift += value if sign == "+" else -value
    if signs[:1] != ["+"]:
        return node, 0.0
    return Operation(tuple(signs[1:]), tuple(parts)) if signs[1:] else parts[0], shift
