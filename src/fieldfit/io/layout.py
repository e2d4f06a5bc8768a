"""Find the table in a text: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from fieldfit.errors import InputError, counted
from fieldfit.io.cells import is_absent, tidy
from fieldfit.io.header import Header, find_header
from fieldfit.io.numerals import is_number
from fieldfit.io.rows import SAMPLE_ROWS, Row, excerpt, without_notes

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=([^\w\r\n"])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_FENCE = re.compile(r"(?P<before>\s*)(?P<marks>`{3,}|~{3,})[\w ]*(?=[\r\n])")
_END = "\0"


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Header


def without_fence(text: str) -> str:
    """A Markdown code fence round the whole text becomes an empty line at its start."""
    if (opening := _FENCE.match(text)) and (closed := text.rstrip()).endswith(opening["marks"]):
        return opening["before"] + closed[opening.end() :].removesuffix(opening["marks"])
    return text


def find_layout(text: str, spaces_separate: bool) -> Layout:
    separator, sample = _separator_and_sample(text, spaces_separate)
    if sample and _has_bare_row_names(text, sample):
        sample[0].cells.insert(0, "")
    return Layout(separator, find_header(sample))


def body_rows(text: str, layout: Layout) -> list[Row]:
    """The rows of data, each with one cell per name."""
    rows = without_notes(list(split_rows(text, layout.separator, layout.header.first_line)))
    width = len(names := layout.header.names)
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    # An extra empty cell in only some rows may mean that their values have shifted.
    most = max(width, min(len(row.cells) for row in rows))
    for row in rows:
        if len(row.cells) != width:
            if not named <= len(row.cells) <= most or "".join(row.cells[width:]).strip():
                raise _ragged(row, width, layout.separator)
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
    return list(islice(split_rows(text, separator, first_line), SAMPLE_ROWS))


def _agreement(text: str, separator: str) -> int:
    """How many of the first rows this separator splits into equally many cells."""
    if separator not in text[:100_000]:
        return 0
    lines = islice(map(re.Match.group, _LINE.finditer(text)), 2 * SAMPLE_ROWS)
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


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines runs to the file's end or holds whole rows."""
    inner_lines = (line for cell in cells for line in cell.splitlines()[1:])
    counts = {line.count(separator) for line in inner_lines} - {0}
    return cells[-1].endswith(_END) or len(cells) - 1 in counts


def _open_quote(line: int) -> InputError:
    return InputError(f'Line {line} opens a quote (") and does not close it. Close or remove it.')


def _ragged(row: Row, width: int, separator: str) -> InputError:
    return InputError(
        f"Line {row.line} ({excerpt(row)}) has {counted(len(row.cells), 'cell')}, but the header "
        f"has {width}. Give it one cell per column, with quotes around values that "
        f"contain {separator!r}, or delete it."
    )
