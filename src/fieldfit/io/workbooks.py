"""Excel and OpenDocument workbooks: open one, choose a sheet, and take its rows."""

import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fieldfit.errors import InputError, choices, listing
from fieldfit.io import sheets
from fieldfit.io.gdal import extension
from fieldfit.io.rows import SAMPLE_ROWS, Row, filled

MAX_UNZIPPED = 1_000_000_000  # bytes
MAX_CELLS = 30_000_000  # in the rectangle around a sheet's values


def read(file: Path, name: str | None) -> pd.DataFrame:
    if not file.stat().st_size:
        raise InputError("It is empty. Export the table again.")
    with file.open("rb") as stream, _translating_failures():
        if zipfile.is_zipfile(stream):
            _check_packing(zipfile.ZipFile(stream))
        with CalamineWorkbook.from_path(file) as book:
            sheet = _only_table(book, file) if name is None else _load(book, name, file)
        rows = list(_rows(sheet))
        if _knows_merges(file):
            _fill_merged(rows, sheet)
    try:
        return sheets.parse(rows)
    except InputError as error:
        raise InputError(f"Sheet '{sheet.name}': {error}") from None


@contextmanager
def _translating_failures() -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except PasswordError as error:
        raise InputError("It has a password. Save a copy without one.") from error
    # A panic in the Rust library is no `Exception`, and its class cannot be imported.
    except BaseException as error:
        raise InputError(
            "It is damaged, or not the kind of workbook that its name says. Open it in a "
            "spreadsheet program and save it as .xlsx."
        ) from error


def _check_packing(archive: zipfile.ZipFile) -> None:
    """Unpacking here first holds each part to its stated size and its checksum."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED:
        raise InputError(
            f"It unpacks to over {MAX_UNZIPPED:,} bytes. Save the table as CSV or Parquet."
        )
    for member in archive.infolist():
        with archive.open(member) as part:
            while part.read(1 << 20):
                pass


def _only_table(book: CalamineWorkbook, file: Path) -> CalamineSheet:
    """Sheets of notes count only if no sheet has a table. Hidden sheets never do."""
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    best = 0
    found: list[str] = []
    for name in (each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown):
        sheet = _load(book, name, file)
        if (rank := _rank(sheet)) > best:
            best, found, chosen = rank, [], sheet
        if rank == best:
            found.append(name)
    if not best:
        raise InputError("It is empty, or its sheets are hidden. Export the table again.")
    if len(found) > 1:
        raise InputError(
            f"It has several sheets: {listing(map(repr, found), 20)}. Choose one, as in "
            f"'{file.name}#{found[0]}' or ff.read(path, sheet={found[0]!r})."
        )
    return chosen


def _rank(sheet: CalamineSheet) -> int:
    """2 for a table, 1 for notes, 0 for an empty sheet."""
    rows = [filled(row) for row in islice(_rows(sheet), SAMPLE_ROWS)]
    wide = sum(len(cells) > 1 for cells in rows)
    numbers = sum(type(cell) in (int, float) for cells in rows for cell in cells)
    return 2 if wide > 1 or numbers > 1 else int(bool(rows))


def _load(book: CalamineWorkbook, name: str, file: Path) -> CalamineSheet:
    if name not in book.sheet_names:
        raise InputError(f"It has no sheet {name!r}. {choices(str(name), book.sheet_names)}")
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=_knows_merges(file))
    except Exception as error:
        # The library stops at 100 million cells, before it allocates them.
        if "limit exceeded" in str(error):
            raise _too_large(name) from error
        raise
    if sheet.height * sheet.width > MAX_CELLS:
        raise _too_large(name)
    return sheet


def _knows_merges(file: Path) -> bool:
    return extension(file) != ".ods"


def _too_large(name: str) -> InputError:
    return InputError(
        f"Sheet '{name}' spans over {MAX_CELLS:,} cells. Delete any stray value far from the "
        "table (Ctrl+End goes to the last cell), or save the table as CSV or Parquet."
    )


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """From the first column in use. An error such as #DIV/0! arrives as an empty cell."""
    for line, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        if cells.count("") < len(cells) and filled(row := Row(line, cells)):
            yield row


def _fill_merged(rows: list[Row], sheet: CalamineSheet) -> None:
    """A cell that is merged over several rows holds for each of them."""
    lines = [row.line for row in rows]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        first, column = bisect_left(lines, top + 1), left - (sheet.start or (0, 0))[1]
        if lines[first : first + 1] == [top + 1] and 0 <= column < sheet.width:
            for below in range(first + 1, bisect_left(lines, bottom + 2)):
                rows[below].cells[column] = rows[first].cells[column]
