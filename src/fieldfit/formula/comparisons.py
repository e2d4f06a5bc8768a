"""Catch tests that would quietly pick other rows than they seem to."""

from collections.abc import Iterable

from fieldfit.errors import InputError
from fieldfit.formula.syntax import Literal, Name, Node, Operation
from fieldfit.formula.table import Table, label

_TESTS = ("==", "!=", "<", "<=", ">", ">=")


def check_comparisons(nodes: Iterable[Node], table: Table) -> None:
    """For the fitted rows only: new ones may lack 'Aa' and have 'aa', another level."""
    for node in nodes:
        match node:
            case Operation((first, second, *_), (low, middle, high, *_)) if first in _TESTS:
                tests = Operation((first,), (low, middle)), Operation((second,), (middle, high))
                raise InputError(
                    f"Tests cannot be chained, as in {node}. Write {Operation(('&',), tests)}."
                )
            case Operation(("==" | "!=",), (Name(name), Literal(str() as level))) if (
                name in table.frame
            ):
                levels = [label(value) for value in table.column(name).dropna().unique()]
                meant = [each for each in levels if _differ_in_case(each, level)]
                if meant and level not in levels:
                    raise InputError(
                        f"In {node}, column '{name}' has no {level!r}, but it has {meant[0]!r}. "
                        "Spell it as the data do."
                    )


def _differ_in_case(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()
