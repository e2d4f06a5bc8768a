"""The arguments of a call in a formula, checked and turned into values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldfit.errors import InputError, choices
from fieldfit.formula.syntax import Call, Items, Literal, Name, Negative, Node, Operation
from fieldfit.formula.table import OPERATORS


def constant(node: Node, context: Mapping[str, Any]) -> Any:
    """The value of a node that involves no column: a literal, a list or an entry of `context`."""
    match node:
        case Literal(value):
            return value
        case Items(items):
            return [constant(item, context) for item in items]
        case Name(name) if name in context:
            return context[name]
        case Negative(operand):
            return -_number(operand, context)
        case Operation(operators, operands) if set(operators) <= OPERATORS.keys():
            value = _number(operands[0], context)
            with np.errstate(all="ignore"):
                for operator, operand in node.steps():
                    value = OPERATORS[operator](value, _number(operand, context))
            return value
    raise InputError(f"'{node}' must be a number, a list, or a name given in context=.")


def numbers(node: Node, context: Mapping[str, Any]) -> Any:
    """A constant as an array of finite floats."""
    value = constant(node, context)
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"'{node}' must be numeric, with rows of equal length.") from None
    if not np.isfinite(array).all():
        raise InputError(f"'{node}' must be finite.")
    return array


def _number(node: Node, context: Mapping[str, Any]) -> float:
    value = numbers(node, context)
    if value.ndim:
        raise InputError(f"'{node}' must be a single number.")
    return float(value)


class Options:
    """A call's keywords, after checking their names and the number of positional arguments."""

    def __init__(
        self, call: Call, context: Mapping[str, Any], allowed: str, arguments: range
    ) -> None:
        self.call, self.context, self.nodes = call, context, dict(call.keywords)
        for name in self.nodes:
            if name not in allowed.split():
                raise InputError(f"{call} has no option '{name}'. {choices(name, allowed.split())}")
        if len(call.arguments) not in arguments:
            low, high = arguments[0], arguments[-1]
            wanted = str(low) if low == high else f"{low} to {high}"
            raise InputError(
                f"{call.function}() takes {wanted} argument(s) before its named options, "
                f"but {call} has {len(call.arguments)}."
            )
        self.nodes = {key: node for key, node in self.nodes.items() if node != Literal(None)}

    def value(self, name: str, default: Any = None) -> Any:
        return constant(self.nodes[name], self.context) if name in self.nodes else default

    def numbers(self, name: str, default: Any) -> Any:
        return numbers(self.nodes[name], self.context) if name in self.nodes else np.array(default)

    def typed(self, name: str, default: Any) -> Any:
        """A flag or a quoted text, of the same type as its default."""
        value = self.value(name, default)
        if not isinstance(value, type(default)):
            raise self.error(name, "True or False" if isinstance(default, bool) else "quoted text")
        return value

    def error(self, name: str, wanted: str) -> InputError:
        return InputError(f"In {self.call}, '{name}' must be {wanted}.")
