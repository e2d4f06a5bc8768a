"""A short cut for long, regular tables: pandas splits the rows and reads the plain numbers.

It gives what splitting the rows in Python gives, and declines when it cannot be sure of that.
"""

import io
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.io.cells import MISSING, Cells
from fieldfit.io.columns import Column, marks_of, suggests_thousands
from fieldfit.io.header import Header
from fieldfit.io.layout import Layout, line_offset, split_rows
from fieldfit.io.numerals import Marks, are_numbered

_SAMPLE_ROWS = 300
_BLOCK_BYTES = 1 << 17
# From 3.1 on pandas always parses floats exactly, and warns about this option.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
# Earlier versions do not notice a row that is too long at the start of a block.
_BLOCK_CELLS = 1 << 30 if _PANDAS < (3, 1) else 1 << 19


def parse(text: str, layout: Layout) -> tuple[list[Any], Marks] | None:
    """Each column as finished numbers or as a `Column`, and the file's marks. One row per line."""
    sample = _sample_columns(text, layout)
    if sample is None or layout.separator not in ",;\t|":
        return None
    marks = marks_of(sample)
    decimal = "," if marks.decimal == {","} and layout.separator != "," else "."
    columns = _columns(_body(text, layout), layout.separator, decimal, sample)
    if columns is None or _may_have_empty_row(columns) or _may_repeat(columns, layout.header):
        return None
    marks |= marks_of(columns)
    if layout.separator == ";" and not marks.decimal and any(map(_may_hold_thousands, columns)):
        return None
    return None if marks.decimal - {decimal} or decimal in marks.group else (columns, marks)


def _body(text: str, layout: Layout) -> io.BytesIO:
    """The text as a stream that stands at the first row of data."""
    if text.endswith(("\n\n", "\n\r\n")):
        text = text.rstrip("\r\n")
    body = io.BytesIO(text.encode())
    body.seek(len(text[: line_offset(text, layout.header.first_line)].encode()))
    return body


def _columns(
    body: io.BytesIO, separator: str, decimal: str, sample: list[Column]
) -> list[Any] | None:
    separators, padded, bare_return = _scan(body, separator)
    if bare_return:
        return None
    as_text = {i for i, column in enumerate(sample) if not _is_plain(column, padded)}
    try:
        frame = _read(body, separator, decimal, len(sample), as_text)
    except ValueError:
        return None
    texts = {i: _cells(frame[i]) for i in frame if frame[i].dtype == object}
    if not _is_regular(texts.values(), separator, separators - len(frame) * (len(sample) - 1)):
        return None
    return [Column.of(texts[i].tidied()) if i in texts else frame[i].to_numpy() for i in frame]


def _sample_columns(text: str, layout: Layout) -> list[Column] | None:
    header = layout.header
    rows = list(islice(split_rows(text, layout.separator, header.first_line), _SAMPLE_ROWS))
    if any(len(row.cells) != len(header.row.cells) for row in rows):
        return None
    return [Column.of(Cells.of(raw)) for raw in zip(*(row.cells for row in rows), strict=True)]


def _is_plain(sample: Column, padded: bool) -> bool:
    """Whether the first rows rule out that this is a column of labels."""
    if not sample.is_numeric or sample.marks.group or are_numbered(sample.numbers):
        return False
    whole = all(map(str.isdigit, sample.numbers))
    return not (whole and (padded or max(map(len, sample.numbers)) > 14))


def _scan(body: io.BytesIO, separator: str) -> tuple[int, bool, bool]:
    """Count the separators; look for a cell that starts like 007, and for an old Mac line end."""
    data = np.frombuffer(body.getvalue(), dtype=np.uint8, offset=body.tell())
    count, padded, bare_return = 0, False, False
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES + 2]
        is_separator = block == ord(separator)
        count += int(np.count_nonzero(is_separator[:_BLOCK_BYTES]))
        # Line ends, spaces and quotes all come at or before the quote in ASCII.
        opens = is_separator[:-2] | (block[:-2] <= ord('"'))
        digit = block - ord("0")
        padded |= bool((opens & (digit[1:-1] == 0) & (digit[2:] < 10)).any())
        bare_return |= bool(((block[:-1] == ord("\r")) & (block[1:] != ord("\n"))).any())
    return count, padded, bare_return


def _read(
    body: io.BytesIO, separator: str, decimal: str, width: int, as_text: set[int]
) -> pd.DataFrame:
    """Read the table, and once more if numbers turn out not to be plain further down."""
    start = body.tell()
    # Not "category" for text: pandas 3.1 would merge 007 and 7. Our own blocks are as quick as
    # `low_memory`, without its warning about mixed types.
    with pd.read_csv(
        body,
        sep=separator,
        decimal=decimal,
        header=None,
        dtype=dict.fromkeys(as_text, object),
        na_values={i: [] if i in as_text else list(MISSING) for i in range(width)},
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=1 + _BLOCK_CELLS // width,
        **_EXACT,
    ) as reader:
        blocks = list(reader)
    other = {i for block in blocks for i, kind in block.dtypes.items() if kind.kind not in "if"}
    if other <= as_text:
        return pd.concat(blocks, ignore_index=True)
    body.seek(start)
    return _read(body, separator, decimal, width, as_text | other)


def _cells(series: pd.Series) -> Cells:
    """The cells, not yet tidied."""
    codes, spellings = pd.factorize(series.to_numpy())
    return Cells(spellings.tolist(), codes)


def _is_regular(texts: Iterable[Cells], separator: str, spare_separators: int) -> bool:
    """pandas pads short rows silently, so every separator has to be accounted for."""
    for cells in texts:
        joined = "".join(cells.spellings)
        if "\n" in joined or cells.codes.min() < 0:
            return False
        if separator in joined:
            counts = np.array([cell.count(separator) for cell in cells.spellings])
            spare_separators -= int(counts[cells.codes].sum())
    return spare_separators == 0


def _may_hold_thousands(column: Any) -> bool:
    """Whether points that pandas took for decimal marks need a look at their spelling."""
    if isinstance(column, Column):
        return suggests_thousands(column)
    sizes = np.abs(column[np.isfinite(column)])
    whole = sizes % 1 == 0
    return column.dtype.kind == "f" and not whole.all() and 100 <= sizes[whole].max(initial=0) < 1e3


def _may_repeat(columns: list[Any], header: Header) -> bool:
    texts = [column.cells.spellings for column in columns if isinstance(column, Column)]
    return all(any(word in cells for cells in texts) for word in header.words)


def _may_have_empty_row(columns: list[Any]) -> bool:
    empty = np.True_
    for column in columns:
        if isinstance(column, Column):
            blank = np.array([not cell for cell in column.cells.spellings])
            empty = empty & blank[column.cells.codes]
        else:
            empty = empty & np.isnan(column)
        if not empty.any():
            return False
    return True
