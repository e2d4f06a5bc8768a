"""The response: its values on the model's scale, and the way back to the user's units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import BadRows, InputError, counted
from fieldfit.families.base import Family
from fieldfit.formula.options import Options, numbers
from fieldfit.formula.syntax import Call, Literal, Node, Operation, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.model.lines import Lines


class Transform(NamedTuple):
    """A map from the user's y to a Gaussian z."""

    inverse: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]  # log dz/dy, as a function of z
    mean: Callable[[Array, Array], Array]  # E(y) when z ~ N(mu, sigma²)
    rate: float | None = None  # for a logarithm, where E(y) = inverse(mu + rate sigma²/2)


def _logarithm(base: float, shift: float = 0.0) -> Transform:
    rate = math.log(base)
    return Transform(
        lambda z: np.exp(rate * z) - shift,
        lambda z: -rate * z - math.log(rate),
        lambda mu, sigma: np.exp(rate * mu + (rate * sigma) ** 2 / 2) - shift,
        rate,
    )


TRANSFORMS = {
    "log": _logarithm(math.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": _logarithm(math.e, 1),
    "sqrt": Transform(np.square, lambda z: -np.log(2 * z), lambda mu, sigma: mu**2 + sigma**2),
}


@storable
class Response:
    """y = origin + width × inverse(z), where the family describes z."""

    expression: Node
    name: str
    transform: str | None = None
    origin: float = 0.0
    width: float = 1.0
    bounded: bool = False
    trials: Node | None = None

    def read(self, table: Table) -> Array:
        """z, with NaN where the response is missing."""
        values = table.numbers(self.expression, missing=True)
        return (values - self.origin) / self.width if self.bounded else values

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

    def mean(self, theta: list[Array], trials: Array) -> Array:
        if self.transform:
            return self._stretched(TRANSFORMS[self.transform].mean(*theta))
        return np.asarray(trials * theta[0]) if self.trials else self._stretched(theta[0])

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


def freeze_response(lines: Lines, family: Family, table: Table) -> Response:
    node = lines.response
    if isinstance(node, Call) and node.function in TRANSFORMS and len(node.arguments) == 1:
        if not family.quadratic:
            raise InputError(
                f"{node} as the response needs family='gaussian'. Other families have a link "
                f"already; to model the transformed numbers themselves, write I({node})."
            )
        match node.arguments[0]:
            case Operation(("+",), (inner, Literal(float() as shift))):
                return Response(node, as_written(inner), node.function, -shift)
            case inner:
                return Response(node, as_written(inner), node.function)
    if call := lines.modifiers.get("bounds"):
        Options(call, table.context, "", range(2, 3))
        low, high = (numbers(argument, table.context) for argument in call.arguments)
        if low.ndim or high.ndim or low >= high:
            raise InputError(f"{call} needs a lower and then a higher number.")
        return Response(node, as_written(node), None, float(low), float(high - low), bounded=True)
    if call := lines.modifiers.get("trials"):
        Options(call, table.context, "", range(1, 2))
        return Response(node, as_written(node), trials=call.arguments[0])
    return Response(node, as_written(node))


def check_response(response: Response, family: Family, table: Table) -> None:
    """Refuse values that the family cannot produce or learn from. `table` has no blank response."""
    z, trials = response.read(table), response.read_trials(table)
    for bad, what, remedy in family.faults(z, trials):
        if bad.any():
            raise BadRows(
                f"'{response.name}' has {counted(bad.sum(), 'value')} {what}, in "
                f"{table.where(bad)}. {remedy}"
            )
    shares = z[trials > 0] / trials[trials > 0]
    if len(shares) == 0 or np.ptp(shares) == 0:
        raise InputError(
            f"'{response.name}' is constant: it is the same in all {counted(len(z), 'row')}, so "
            "there is nothing to explain. Check the column."
        )
