"""Catch a test such as x == "Yes" on a column that spells it 'yes'."""

from collections.abc import Iterable

from fieldfit.errors import InputError
from fieldfit.formula.syntax import Literal, Name, Node, Operation
from fieldfit.formula.table import Table, label


def check_comparisons(nodes: Iterable[Node], table: Table) -> None:
    """For the fitted rows only: new ones may lack 'Aa' and have 'aa', another level."""
    for node in nodes:
        match node:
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
