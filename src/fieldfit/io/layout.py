"""Find the table in a text: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from fieldfit.errors import InputError, counted
from fieldfit.io.cells import MISSING, is_absent, tidy, unescape
from fieldfit.io.numerals import is_number

_SAMPLE_ROWS = 60
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=([^\w\r\n"])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_END = "\0"


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """How a table is laid out. `names` has "" for a column without one."""

    separator: str
    names: list[str]
    first_line: int


def find_layout(text: str, spaces_separate: bool) -> Layout:
    separator, sample = _separator_and_sample(text, spaces_separate)
    if not sample:
        raise InputError("It is empty. Export the table again.")
    if _has_bare_row_names(text, sample):
        sample[0].cells.insert(0, "")
    start = _count_titles(sample)
    header, body = sample[start], sample[start + 1 :]
    if not body:
        raise InputError(f"It has no data below line {header.line}. Export the table again.")
    numeric = _numeric_columns(body[1:] or body)
    _check_header(header, sample[:start], numeric)
    _check_second_header(body, numeric)
    return Layout(separator, [unescape(tidy(name)) for name in header.cells], body[0].line)


def body_rows(text: str, layout: Layout) -> list[Row]:
    """The rows of data, each with one cell per name."""
    rows = list(split_rows(text, layout.separator, layout.first_line))
    width = len(layout.names)
    named = max((i + 1 for i, name in enumerate(layout.names) if name), default=0)
    # An extra empty cell in only some rows may mean that their values have shifted.
    most = max(width, min(len(row.cells) for row in rows))
    for row in rows:
        if len(row.cells) != width:
            if not named <= len(row.cells) <= most or "".join(row.cells[width:]).strip():
                raise _ragged(row, layout)
            row.cells[:] = (row.cells + [""] * width)[:width]
    return rows


def split_rows(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not empty, from a given line on."""
    lines = map(re.Match.group, _LINE.finditer(text, line_offset(text, first_line)))
    # The marker comes out as a row of its own unless a quote is left open.
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            if following > line + 1 and _swallows_rows(cells, separator):
                raise _open_quote(line)
            if "".join(cells).strip() not in ("", _END):
                yield Row(line, cells)
            line = following
    except csv.Error as error:
        raise _open_quote(line) from error


def line_offset(text: str, line: int) -> int:
    return sum(len(match[0]) for match in islice(_LINE.finditer(text), line - 1))


def _separator_and_sample(text: str, spaces_separate: bool) -> tuple[str, list[Row]]:
    if declared := _DECLARED.match(text):
        return declared[1], _sample(text, declared[1], first_line=2)
    # Commas come last and lose ties, as they also occur in numbers and in prose.
    separator = max("\t;|,", key=lambda candidate: _agreement(text, candidate))
    if not _agreement(text, separator):
        separator = " " if spaces_separate and _agreement(text, " ") else ","
    sample = _sample(text, separator)
    if separator == "," and _is_one_column_of_numbers(sample):
        return ";", _sample(text, ";")
    return separator, sample


def _sample(text: str, separator: str, first_line: int = 1) -> list[Row]:
    return list(islice(split_rows(text, separator, first_line), _SAMPLE_ROWS))


def _agreement(text: str, separator: str) -> int:
    """How many of the first rows this separator splits into equally many cells."""
    if separator not in text[:100_000]:
        return 0
    lines = islice(map(re.Match.group, _LINE.finditer(text)), 2 * _SAMPLE_ROWS)
    # Counting outside quotes, unlike splitting, cannot fail on a wrong separator.
    counts = [re.sub(r'"[^"]*(?:"|$)', "x", line).count(separator) for line in lines]
    most = max(Counter(filter(None, counts)).values(), default=0)
    return most if most > 1 or counts[0] else 0


def _is_one_column_of_numbers(sample: list[Row]) -> bool:
    """Whether the commas below a single name are all inside numbers."""
    cells = (tidy(",".join(row.cells)) for row in sample[1:])
    return (
        len(sample) > 1
        and len(sample[0].cells) == 1
        and all(is_number(cell) or is_absent(cell) for cell in cells)
    )


def _has_bare_row_names(text: str, sample: list[Row]) -> bool:
    """Whether R's `write.table` wrote this: quoted row names, with no cell above them."""
    return (
        {len(row.cells) - 1 for row in sample[1:]} == {len(sample[0].cells)}
        and all(text[line_offset(text, row.line)] == '"' for row in sample[:2])
        and (len(sample[0].cells) > 1 or sample[1].cells[0].isdigit())
    )


def _count_titles(sample: list[Row]) -> int:
    """Titles fill at most half of the columns in use. The first column may have no name."""
    filled = [sum(bool(cell.strip()) for cell in row.cells[1:]) for row in sample]
    usual = sorted(filled)[(3 * len(filled)) // 4]
    return next((i for i, count in enumerate(filled) if 2 * count > usual), 0)


def _numeric_columns(rows: list[Row]) -> list[int]:
    columns = zip(*(row.cells for row in rows[:10]), strict=False)
    present = ([cell for cell in map(tidy, column) if not is_absent(cell)] for column in columns)
    return [i for i, cells in enumerate(present) if cells and all(map(is_number, cells))]


def _check_header(header: Row, titles: list[Row], numeric: list[int]) -> None:
    """Refuse to take a row of data for the names. Years or depths may be names on a top line."""
    names = [tidy(cell) for cell in header.cells]
    over_numbers = [name for i, name in enumerate(names) if i in numeric]
    if titles and any(map(is_number, over_numbers)):
        raise InputError(
            f"Line {titles[-1].line} has too few names for the {len(names)} cells on line "
            f"{header.line} ({_excerpt(header)}). Start the file with one name per column, and "
            "put quotes around values that contain the separator."
        )
    if all(map(is_number, filter(None, names))):
        raise InputError(
            f"Line {header.line} has numbers ({_excerpt(header)}) where the column names should "
            "be. Add a line of names above it."
        )


def _check_second_header(body: list[Row], numeric: list[int]) -> None:
    cells = [tidy(cell) for cell in body[0].cells]
    below = {tidy(cell) for row in body[1:] for cell in row.cells}
    words = [cell for i, cell in enumerate(cells) if i in numeric and not is_absent(cell)]
    words = [word for word in words if word not in below and word[0] not in "<>'"]
    only_dashes = all(map(is_absent, cells)) and sum(cell not in MISSING for cell in cells) > 1
    if only_dashes or (len(words) > 1 and not any(map(is_number, cells))):
        raise InputError(
            f"Line {body[0].line} has text ({_excerpt(body[0])}) where data should start, like "
            "units or a second header. Keep one line of column names and delete the other."
        )


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines runs to the file's end or holds whole rows."""
    inner_lines = (line for cell in cells for line in cell.splitlines()[1:])
    counts = {line.count(separator) for line in inner_lines} - {0}
    return cells[-1].endswith(_END) or len(cells) - 1 in counts


def _open_quote(line: int) -> InputError:
    return InputError(f'Line {line} opens a quote (") and does not close it. Close or remove it.')


def _ragged(row: Row, layout: Layout) -> InputError:
    return InputError(
        f"Line {row.line} ({_excerpt(row)}) has {counted(len(row.cells), 'cell')}, but the header "
        f"has {len(layout.names)}. Give it one cell per column, with quotes around values that "
        f"contain {layout.separator!r}, or delete it."
    )


def _excerpt(row: Row) -> str:
    cells = ", ".join(repr(cell) for cell in row.cells)
    return cells if len(cells) <= 80 else cells[:80] + "..."
