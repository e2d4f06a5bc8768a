"""The rows of a text or a sheet, and the notes below the last of them."""

from typing import Any, NamedTuple

SAMPLE_ROWS = 60


class Row(NamedTuple):
    """A row that is not empty. Its cells are text, unless a sheet stores them with a type."""

    line: int
    cells: list[Any]


def without_notes(rows: list[Row]) -> list[Row]:
    """Drop last rows of one phrase each, if an empty row sets them off from a wider table."""
    end = len(rows)
    while end > 2 and _is_note(rows[end - 1]):
        end -= 1
    for first in range(end, len(rows)):
        before, last, note = rows[first - 2 : first + 1]
        if note.line - last.line > last.line - before.line and len(filled(rows[end - 1])) > 1:
            return rows[:first]
    return rows


def filled(row: Row) -> list[Any]:
    return [cell for cell in row.cells if not isinstance(cell, str) or cell.strip()]


def excerpt(row: Row) -> str:
    cells = ", ".join(repr(cell) for cell in row.cells)
    return cells if len(cells) <= 80 else cells[:80] + "..."


def _is_note(row: Row) -> bool:
    cells = filled(row)
    return len(cells) == 1 and isinstance(cells[0], str) and len(cells[0].split()) > 1
