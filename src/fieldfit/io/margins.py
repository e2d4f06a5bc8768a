"""What surrounds the data in a text or on a sheet: titles, the header, and notes below."""

import re
from typing import Any, NamedTuple

from fieldfit.errors import InputError
from fieldfit.io.cells import MISSING, is_absent, plain_spaces, tidy, unescape
from fieldfit.io.frames import check_distinct
from fieldfit.io.numerals import is_number

SAMPLE_ROWS = 60
_UNIT = re.compile(r"%|°[CF]|[(\[][^\W\d].*[)\]]|[(\[][%°].*[)\]]|(?!./.$)[^\W\d]+ ?/ ?[^\W\d].*")


class Row(NamedTuple):
    """A row that is not empty. Its cells are text, unless a sheet stores them with a type."""

    line: int
    cells: list[Any]


def find_header(sample: list[Row]) -> tuple[list[str], int]:
    """From the first rows, as text: the names, with "" for none, and the first line of data."""
    if not sample:
        raise InputError("It is empty. Export the table again.")
    start = _count_titles(sample)
    start += _count_captions(sample[start:])
    header, body = sample[start], sample[start + 1 :]
    if not body:
        raise InputError(f"It has no data below line {header.line}. Export the table again.")
    numeric = _numeric_columns(body[1:] or body)
    _check_header(header, sample[:start], numeric)
    _check_second_header(body, numeric)
    names = [plain_spaces(unescape(tidy(name))) for name in header.cells]
    check_distinct([name for name in names if name])
    return names, body[0].line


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


def _count_titles(sample: list[Row]) -> int:
    """Titles fill at most half of the columns in use. The first column may have no name."""
    filled = [sum(bool(cell.strip()) for cell in row.cells[1:]) for row in sample]
    usual = sorted(filled)[(3 * len(filled)) // 4]
    return next((i for i, count in enumerate(filled) if 2 * count > usual), 0)


def _count_captions(sample: list[Row]) -> int:
    """Rows such as 'Site:, Roth, Year:, 2024' may be wide, if a gap and then names follow."""
    end = next((i for i, row in enumerate(sample) if not _is_caption(row)), 0)
    start = end + _count_titles(sample[end:])
    if not end or start + 1 >= len(sample) or sample[start].line == sample[start - 1].line + 1:
        return 0
    names, numeric = sample[start].cells, _numeric_columns(sample[start + 1 :])
    over_numbers = [tidy(name) for i, name in enumerate(names) if i in numeric]
    return start if any(not (is_number(n) or is_absent(n)) for n in over_numbers) else 0


def _is_caption(row: Row) -> bool:
    cells = [tidy(cell) for cell in filled(row)]
    paired = cells[0].endswith(":") and not cells[-1].endswith(":")
    return paired or all(": " in cell for cell in cells)


def _numeric_columns(rows: list[Row]) -> set[int]:
    columns = zip(*(row.cells for row in rows[:10]), strict=False)
    present = ([cell for cell in map(tidy, column) if not is_absent(cell)] for column in columns)
    return {i for i, cells in enumerate(present) if cells and all(map(is_number, cells))}


def _check_header(header: Row, titles: list[Row], numeric: set[int]) -> None:
    """Refuse to take a row of data for the names. Years or depths may be names on a top line."""
    names = [tidy(cell) for cell in header.cells]
    over_numbers = [name for i, name in enumerate(names) if i in numeric]
    if titles and any(map(is_number, over_numbers)):
        raise InputError(
            f"Line {titles[-1].line} has too few names for the {len(names)} cells on line "
            f"{header.line} ({excerpt(header)}). Start with one name per column. In a text "
            "file, put quotes around values that contain the separator."
        )
    if all(map(is_number, filter(None, names))):
        raise InputError(
            f"Line {header.line} has numbers ({excerpt(header)}) where the column names should "
            "be. Add a line of names above it."
        )


def _check_second_header(body: list[Row], numeric: set[int]) -> None:
    cells = [tidy(cell) for cell in body[0].cells]
    below = {tidy(cell) for row in body[1:] for cell in row.cells}
    words = [cell for i, cell in enumerate(cells) if i in numeric and not is_absent(cell)]
    words = [word for word in words if word not in below and word[0] not in "<>'"]
    only_dashes = all(map(is_absent, cells)) and sum(cell not in MISSING for cell in cells) > 1
    stands_alone = len(cells) > 1 and sum(not is_absent(cell) for cell in cells) == 1
    # One word may be a stray cell in a row of data.
    are_units = len(words) > 1 or any(stands_alone or _UNIT.fullmatch(word) for word in words)
    if only_dashes or (are_units and not any(map(is_number, cells))):
        raise InputError(
            f"Line {body[0].line} has text ({excerpt(body[0])}) where data should start, like "
            "units or a second header. Keep one line of column names and delete the other."
        )
