"""Numbers as different countries spell them, and labels that only look like numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_ASCII = str.maketrans("０１２３４５６７８９．，−\xa0\u202f\u2009’", "0123456789.,-   '")
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_PLAIN = re.compile(rf"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}|(?ai:inf|infinity))")
_DECIMAL_COMMA = re.compile(rf"[+-]?(?:[0-9]+,[0-9]*|,[0-9]+){_EXPONENT}")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}(?P<group>[,. '])[0-9]{3}(?:(?P=group)[0-9]{3})*"
    r"(?:(?!(?P=group))(?P<decimal>[.,])[0-9]+)?"
)
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBERED = re.compile(r"[0-9]+[.,][1-9][0-9]{0,2}")
_GRID_CODE = re.compile(r"[0-9]+E[0-9]+")


@dataclass(frozen=True)
class Marks:
    """The characters that some cells prove to be decimal marks, or thousands separators."""

    decimal: frozenset[str] = frozenset()
    group: frozenset[str] = frozenset()

    def __or__(self, other: "Marks") -> "Marks":
        return Marks(self.decimal | other.decimal, self.group | other.group)


def is_number(cell: str) -> bool:
    cell = _ascii(cell)
    return bool(
        _PLAIN.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell) or _GROUPED.fullmatch(cell)
    )


def is_ambiguous(cell: str) -> bool:
    """Whether its one mark could be a decimal mark or a thousands separator."""
    return bool(_AMBIGUOUS.fullmatch(cell))


def marks_in(numbers: Iterable[str]) -> Marks:
    decimal, group = set(), set()
    for cell in map(_ascii, numbers):
        if cell.isdigit() or is_ambiguous(cell):
            continue
        if match := _GROUPED.fullmatch(cell):
            group.add(match["group"])
            decimal.add(match["decimal"] or "")
        else:
            decimal.add("." if "." in cell else "," if "," in cell else "")
    return Marks(frozenset(decimal - {""}), frozenset(group))


def respell(number: str, column: Marks, file: Marks) -> str | None:
    """Spell a number as Python does. None if nothing tells what 1,234 or 1.234 means."""
    number = _ascii(number)
    if is_ambiguous(number):
        meaning = _meaning(number[-4], column, file)
        return None if meaning is None else number[:-4] + meaning + number[-3:]
    if match := _GROUPED.fullmatch(number):
        number = number.replace(match["group"], "")
    return number.replace(",", ".")


def are_labels(numbers: list[str]) -> bool:
    """Whether reading these as numbers would lose something: 007, 1.1 beside 1.10, 2E1."""
    if all(map(str.isdigit, numbers)):
        return any(len(cell) > 18 or (cell[0] == "0" and len(cell) > 1) for cell in numbers)
    if are_numbered(numbers):
        # Numbering that can clash passes 1.10, whereas 5.5 beside 5.50 is loose typing.
        present = set(numbers)
        return any(
            cell[-2:] in (".1", ".2", ",1", ",2") and cell + "0" in present for cell in present
        )
    return all(map(_GRID_CODE.fullmatch, numbers))


def are_numbered(numbers: Iterable[str]) -> bool:
    """Whether all could be numbers within numbers, as in block.plot."""
    return all(map(_NUMBERED.fullmatch, numbers))


def _meaning(mark: str, column: Marks, file: Marks) -> str | None:
    """What replaces a lone mark before three digits: a point, nothing, or None if unknown."""
    for seen in (column, file):
        if mark in seen.group:
            return None if mark in seen.decimal else ""
        if mark in seen.decimal and (mark == "." or "." not in seen.decimal):
            return "."
        if seen.decimal - {mark} and mark not in file.group:
            return None
    return "." if mark == "." else None


def _ascii(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_ASCII)
