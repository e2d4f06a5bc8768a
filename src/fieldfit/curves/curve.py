"""A curve as frozen at fit time."""

import functools
from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.shapes import SHAPES
from fieldfit.curves.tape import Tape, evaluate, new_tape
from fieldfit.errors import InputError
from fieldfit.formula.options import Options, numbers
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.syntax import Call, Name, Node, as_written, substituted
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.priors.links import IDENTITY, LOG, Link
from fieldfit.terms.margins import Value

CURVES = (*SHAPES, "curve")
MAX_PARAMETERS = 20
LATE = 10.0  # a first time beyond this many spans of the data is too far from 0


@storable
class Curve:
    """If it has one covariate, that is its time, which `expression` calls `symbol`."""

    label: str
    kind: str
    expression: Node
    parameters: tuple[str, ...]
    logged: tuple[str, ...]  # the parameters that have a log link
    covariates: tuple[Value, ...]
    symbol: str | None
    origin: float  # dates count days from here

    @property
    def is_named(self) -> bool:
        """Whether it is one of `SHAPES`, and not the user's own."""
        return self.kind in SHAPES

    @property
    def links(self) -> dict[str, Link]:
        return {name: LOG if name in self.logged else IDENTITY for name in self.parameters}

    def column_names(self) -> list[str]:
        if self.symbol:
            return self.covariates[0].expression.names()
        return [name for name in self.expression.names() if name not in self.parameters]

    def time(self, table: Table) -> Array:
        return self.covariates[0].read(table) - self.origin

    def with_time(self, table: Table, time: Array | None = None) -> Table:
        """The table on which the expression's known parts are evaluated."""
        if self.symbol is None:
            return table
        return table.assign({self.symbol: self.time(table) if time is None else time})

    def on_predictors(self, names: list[str]) -> Node:
        """The expression, with these names standing for the parameters on their link scales."""
        lines = {
            own: Call("exp", (Name(name),)) if own in self.logged else Name(name)
            for own, name in zip(self.parameters, names, strict=True)
        }
        return substituted(self.expression, lines)

    def function(self, table: Table) -> Callable[[Array], tuple[Array, Array]]:
        """From (parameter, row) on the link scales to the values and slopes, `with_time`."""
        return functools.partial(evaluate, self._tape(table), differentiate=True)

    def values(self, table: Table, eta: Array) -> Array:
        return evaluate(self._tape(table), eta)[0]

    def _tape(self, table: Table) -> Tape:
        names = list(self.parameters)
        return new_tape(self.on_predictors(names), names, len(table), table.numbers)


def parameter_names(call: Call) -> list[str]:
    if call.function in SHAPES:
        if call.keywords:
            raise InputError(
                f"{call.function}() takes no options, and starts itself. To set a parameter, give "
                f"priors={{'{call.keywords[0][0]}': 'fixed(...)'}}."
            )
        Options(call, {}, "", range(1, 2))
        return SHAPES[call.function].parameters.split()
    names = [name for name, _ in call.keywords]
    if len(call.arguments) != 1 or not 0 < len(names) <= MAX_PARAMETERS:
        raise InputError(
            f"curve() takes an expression, and then a rough start for each of its 1 to "
            f"{MAX_PARAMETERS} parameters, as in curve(a * (1 - exp(-b * t)), a=1, b=0.1)."
        )
    if unused := [name for name in names if name not in call.arguments[0].names()]:
        raise InputError(f"{call} has a start for '{unused[0]}', which its expression lacks.")
    return names


def covariate_nodes(call: Call) -> list[Node]:
    if call.function in SHAPES:
        return list(call.arguments)
    names = dict.fromkeys(call.arguments[0].names())
    return [Name(name) for name in names if name not in parameter_names(call)]


def given_starts(call: Call, table: Table) -> dict[str, float]:
    starts = {name: numbers(node, table.context) for name, node in call.keywords}
    if any(start.ndim for start in starts.values()):
        raise InputError(f"In {call}, each start must be a single number.")
    return {name: float(start) for name, start in starts.items()}


def read_curve(call: Call, table: Table, first_day: float | None = None) -> Curve:
    """`table` holds the rows with a response. Dates count from any `first_day`, or their own."""
    named, names = call.function in SHAPES, parameter_names(call)
    nodes = [node for node in covariate_nodes(call) if named or _is_column(node, table)]
    if not nodes or not any(name in table.frame for name in nodes[0].names()):
        raise InputError(f"{call} needs a column of the data, such as a time.")
    covariates = [_covariate(node, table) for node in nodes if named or _is_number(node, table)]
    single = len(covariates) == len(nodes) == 1
    origin = 0.0
    if single and covariates[0].dated:
        origin = np.floor(covariates[0].low) if first_day is None else first_day
    logged = "rate" in names and (named or given_starts(call, table)["rate"] > 0)
    curve = Curve(
        label=f"{call.function}({call.arguments[0]})",
        kind=call.function,
        expression=parse_expression(SHAPES[call.function].expression)
        if named
        else call.arguments[0],
        parameters=tuple(names),
        logged=("rate",) * logged,
        covariates=tuple(covariates),
        symbol=("t" if named else as_written(nodes[0])) if single else None,
        origin=float(origin),
    )
    if named:
        _check_times(curve, curve.time(table))
    return curve


def _is_column(node: Node, table: Table) -> bool:
    return table.constant(as_written(node)) is None


def _is_number(node: Node, table: Table) -> bool:
    return table.is_date(node) or not table.is_factor(node)


def _covariate(node: Node, table: Table) -> Value:
    values = table.numbers(node)
    return Value(node, float(values.min()), float(values.max()), None, table.is_date(node))


def _check_times(curve: Curve, t: Array) -> None:
    name, count = as_written(curve.covariates[0].expression), len(np.unique(t))
    if count < len(curve.parameters):
        raise InputError(
            f"There are fewer points than parameters: {curve.label} has {len(curve.parameters)}, "
            f"but '{name}' has only {count} distinct values with a response."
        )
    if "join" in curve.parameters and t.max() <= 0:
        raise InputError(f"{curve.label} rises from {name} = 0, but '{name}' is never above 0.")
    if {"scale", "join"} & set(curve.parameters) and abs(t.min()) > LATE * np.ptp(t):
        raise InputError(
            f"{curve.label} counts from {name} = 0, which is far from the data. Count from the "
            f"start of growth, as in {curve.kind}({name} - {t.min():g})."
        )
