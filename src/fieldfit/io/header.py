"""The header of a text or a sheet: the titles above it, the units below it, and its repeats."""

from dataclasses import dataclass
from itertools import pairwise

from fieldfit.errors import InputError
from fieldfit.io.cells import MISSING, is_absent, plain_spaces, spelling, tidy, unescape
from fieldfit.io.frames import check_distinct
from fieldfit.io.numerals import is_number
from fieldfit.io.rows import SAMPLE_ROWS, Row, excerpt, filled
from fieldfit.io.units import is_rule, is_unit, may_be_unit


@dataclass(frozen=True)
class Header:
    """The row of names, any row of units below it, and the first line of data."""

    row: Row
    units: Row | None
    first_line: int

    @property
    def names(self) -> list[str]:
        """With "" for a column that has none."""
        return [plain_spaces(unescape(tidy(name))) for name in self.row.cells]

    @property
    def words(self) -> list[str]:
        """The names that are no numbers, as the file spells them."""
        return [name for name in _spelled(self.row) if name and not is_number(name)]


def find_header(sample: list[Row]) -> Header:
    """From the first rows, as text."""
    if not sample:
        raise InputError("It is empty. Export the table again.")
    start = _count_titles(sample)
    start += _count_captions(sample[start:])
    row, below = sample[start], sample[start + 1 :]
    if not below:
        raise InputError(f"It has no data below line {row.line}. Export the table again.")
    first, *others = _apart_from_repeats(below, row) or below
    numeric = _numeric_columns(others or [first])
    _check_names(row, sample[:start], numeric)
    if others and first is below[0] and _are_units(first, others, numeric):
        header = Header(row, first, below[1].line)
    else:
        _check_is_data(first, others, numeric)
        header = Header(row, None, below[0].line)
    check_distinct([name for name in header.names if name])
    return header


def without_repeats(rows: list[Row], header: Header) -> tuple[list[Row], list[int]]:
    """The rows of data, and the lines on which pasted exports repeat the names or the units."""
    names, words = _spelled(header.row), set(header.words)
    # A level may be called like its column, but a number cannot be.
    places = (
        place
        for row in rows[:SAMPLE_ROWS]
        for place, (name, cell) in enumerate(zip(names, _spelled(row), strict=False))
        if name in words and is_number(cell)
    )
    if (place := next(places, None)) is None:
        return rows, []
    lines = set()
    for row, following in pairwise([*rows, Row(0, [])]):
        if place < len(row.cells) and tidy(str(row.cells[place])) in words:
            _check_same_order(row, header.row)
            if _spelled(row) == names:
                lines.add(row.line)
                lines |= _repeated_units(following, header.units)
    return [row for row in rows if row.line not in lines], sorted(lines)


def _spelled(row: Row) -> list[str]:
    """The cells as tidy text, up to the last that is filled."""
    cells = [tidy(spelling(cell)) for cell in row.cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _apart_from_repeats(rows: list[Row], names: Row) -> list[Row]:
    """Without the names again, and without what may be units below those."""
    again = _spelled(names)
    return [
        row
        for above, row in pairwise([Row(0, []), *rows])
        if _spelled(row) != again
        and (_spelled(above) != again or any(map(is_number, _spelled(row))))
    ]


def _check_same_order(row: Row, names: Row) -> None:
    own, wanted = _spelled(row), _spelled(names)
    if own != wanted and set(own) - {""} == set(wanted) - {""}:
        raise InputError(
            f"Line {row.line} ({excerpt(row)}) repeats the names of line {names.line} in other "
            "columns. Give the rows below it the same order of columns, and delete it."
        )


def _repeated_units(row: Row, units: Row | None) -> set[int]:
    """The line of the row below repeated names, if it has the first header's units."""
    cells = _spelled(row)
    if units is None or any(map(is_number, cells)):
        return set()
    if cells != _spelled(units) and any(map(is_unit, cells)):
        raise InputError(
            f"Line {row.line} ({excerpt(row)}) has other units than line {units.line} "
            f"({excerpt(units)}). Convert the rows below it, and delete it."
        )
    return {row.line} if cells == _spelled(units) else set()


def _count_titles(sample: list[Row]) -> int:
    """Titles fill at most half of the columns in use. The first column may have no name."""
    counts = [sum(bool(cell.strip()) for cell in row.cells[1:]) for row in sample]
    usual = sorted(counts)[(3 * len(counts)) // 4]
    return next((i for i, count in enumerate(counts) if 2 * count > usual), 0)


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


def _check_names(header: Row, titles: list[Row], numeric: set[int]) -> None:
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


def _are_units(row: Row, below: list[Row], numeric: set[int]) -> bool:
    """Whether it has only units and dashes, some above numbers, and none among the data."""
    cells = {i: cell for i, cell in enumerate(_spelled(row)) if cell not in MISSING}
    stated = {i: cell for i, cell in cells.items() if not is_rule(cell)}
    if not stated:
        return len(cells) > 1
    levels = {pair for each in below for pair in enumerate(_spelled(each))}
    return (
        all(map(is_unit, stated.values()))
        and not numeric.isdisjoint(stated)
        and levels.isdisjoint(stated.items())
    )


def _check_is_data(row: Row, below: list[Row], numeric: set[int]) -> None:
    cells = [tidy(cell) for cell in row.cells]
    seen = {tidy(cell) for each in below for cell in each.cells}
    words = [cell for i, cell in enumerate(cells) if i in numeric and not is_absent(cell)]
    words = [word for word in words if word not in seen and word[0] not in "<>'"]
    only_marks = all(map(is_absent, cells)) and sum(cell not in MISSING for cell in cells) > 1
    stands_alone = len(cells) > 1 and sum(not is_absent(cell) for cell in cells) == 1
    # One word may be a stray cell in a row of data.
    is_header = len(words) > 1 or any(stands_alone or may_be_unit(word) for word in words)
    if only_marks or (is_header and not any(map(is_number, cells))):
        raise InputError(
            f"Line {row.line} has text ({excerpt(row)}) where data should start, like "
            "units or a second header. Keep one line of column names and delete the other."
        )
