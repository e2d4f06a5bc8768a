"""Find rows of totals, means and other statistics, which must not count as observations.

Data can equal a sum or a mean by chance or by design, and a level can be called 'Average'. So the
numbers count only together with a label or with the row's layout.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.io.summary_numbers import Relation, relation
from fieldfit.io.summary_words import is_bare_total, is_no_level, is_statistic, summary_labels

_EXAMINED = 20  # rows at each end, which bounds the work on a long file
_NEARBY = 50  # rows that show what a column usually holds
_SLACK = 0.01  # a labelled total may be typed in round figures


def footer_line(frame: pd.DataFrame, lines: Sequence[int]) -> int | None:
    """The line on which a certain footer of statistics starts. Other such rows are refused."""
    rows = _Rows([values.array for _, values in frame.items()], lines, len(frame))
    found = _summaries(rows) if rows.columns else []
    if found and _is_certain_footer(rows, found):
        return lines[found[0]]
    if found := sorted({*found, *_last_statistics(rows)}):
        raise _refusal(rows, found)
    return None


@dataclass(frozen=True)
class _Rows:
    columns: list[Any]
    lines: Sequence[int]
    count: int

    def numbers(self, row: int) -> dict[int, float]:
        """The row's numbers, by their column's position."""
        values = (float(_numbers(column[row : row + 1])[0]) for column in self.columns)
        return {i: value for i, value in enumerate(values) if math.isfinite(value)}

    def leading(self, row: int) -> list[Any]:
        """The columns before the row's last number. Labels stand there, and remarks after it."""
        return self.columns[: max(self.numbers(row), default=0)]

    def label(self, row: int) -> str:
        cells = (column[row] for column in self.leading(row))
        return next((cell for cell in cells if isinstance(cell, str) and is_statistic(cell)), "")

    def follows_gap(self, row: int) -> bool:
        if not 2 <= row < self.count:
            return False
        before, last, own = self.lines[row - 2 : row + 1]
        return own - last > last - before

    def misfits(self, row: int, data_end: int) -> bool:
        """Whether it has a blank where the data have none, or text where they have numbers."""
        for column in self.leading(row):
            usual, own = column[max(data_end - _NEARBY, 0) : data_end], column[row : row + 1]
            if own.isna()[0] and not usual.isna().any():
                return True
            if np.isnan(_numbers(own)[0]) and not np.isnan(_numbers(usual)).any():
                return True
        return False

    def is_set_off(self, row: int, data_end: int) -> bool:
        return self.follows_gap(row) or self.misfits(row, data_end)

    def relations(self, row: int, found: list[int], slack: float) -> Counter[Relation]:
        """How its numbers relate to the block above, or to all above, whichever fits better."""
        spans = [np.delete(np.arange(row), found)]
        spans += [np.arange(found[-1] + 1, row), np.arange(row)] if found else []
        pairs = [(value, _numbers(self.columns[i][:row])) for i, value in self.numbers(row).items()]
        counts = (
            Counter(relation(value, above[span], slack) for value, above in pairs) for span in spans
        )
        return max(counts, key=_hits)


def _summaries(rows: _Rows) -> list[int]:
    """Rows that hold sums or means, each with the other statistics right below it."""
    labels = {row: label for each in rows.columns for row, label in summary_labels(each).items()}
    tried, matched, found = Counter[str](), list[int](), list[int]()
    for row in sorted({*_worth_trying(rows, labels), *_apart(rows)}):
        if row in found:
            continue
        is_labelled = row in labels and bool(rows.label(row))
        tried[labels.get(row, "")] += 1
        if (_labelled_sums_up if is_labelled else _unlabelled_sums_up)(rows, row, found):
            matched.append(row)
            found += _with_statistics(rows, row, matched[0])
    # A level's rows may match now and then, whereas subtotals do so as a rule.
    matches = Counter(labels.get(row, "") for row in matched)
    kept = [r for r in matched if r not in labels or 2 * matches[labels[r]] > tried[labels[r]]]
    return [each for row in kept for each in _with_statistics(rows, row, kept[0])]


def _worth_trying(rows: _Rows, labels: dict[int, str]) -> list[int]:
    ordered, uses = sorted(labels), Counter(labels.values())
    late = ordered[_EXAMINED:][-_EXAMINED:]
    return ordered[:_EXAMINED] + [r for r in late if uses[labels[r]] == 1 or rows.misfits(r, r)]


def _apart(rows: _Rows) -> list[int]:
    """Where sums without a label would be: last, or in a few rows that empty ones set off."""
    last = rows.count - 1
    if rows.lines[last] - rows.lines[0] == last:
        return [last]
    steps = np.diff(rows.lines[: rows.count])
    starts = np.flatnonzero(steps > steps.min()) + 1
    is_short = np.diff(starts, append=rows.count) <= 3
    return [*starts[is_short][-_EXAMINED:].tolist(), last]


def _labelled_sums_up(rows: _Rows, row: int, found: list[int]) -> bool:
    counts = rows.relations(row, found, _SLACK)
    if _hits(counts) > counts["other"]:
        return True
    is_last_total = row == rows.count - 1 and is_bare_total(rows.label(row))
    return bool(_hits(counts)) and (is_last_total or rows.is_set_off(row, _data_end(row, found)))


def _unlabelled_sums_up(rows: _Rows, row: int, found: list[int]) -> bool:
    """All its numbers must agree, and it takes two of: a gap, a misfit, and telling numbers."""
    signs = rows.follows_gap(row) + rows.misfits(row, _data_end(row, found))
    if not signs:
        return False
    counts = rows.relations(row, found, 0.0)
    # Of three rows, the last is often the sum of the others: rates of 50, 100 and 150.
    telling = row > 2 and (counts["sum"] > 0 or counts["mean"] == len(rows.columns) > 1)
    return bool(_hits(counts)) and not counts["other"] and signs + telling >= 2


def _data_end(row: int, found: list[int]) -> int:
    return found[0] if found else row


def _with_statistics(rows: _Rows, row: int, data_end: int) -> list[int]:
    end = row + 1
    while end < min(rows.count, row + _EXAMINED) and _is_statistic_row(rows, end, data_end):
        end += 1
    return list(range(row, end))


def _is_statistic_row(rows: _Rows, row: int, data_end: int) -> bool:
    """Labelled like a statistic, and not by a level that the data have."""
    label = rows.label(row)
    texts = (column for column in rows.columns if column.dtype.kind == "O")
    return bool(label) and not any((column[:data_end] == label).any() for column in texts)


def _is_certain_footer(rows: _Rows, found: list[int]) -> bool:
    first = found[0]
    if rows.count - first > 2 * _EXAMINED:
        return False
    if any(row not in found and rows.numbers(row) for row in range(first, rows.count)):
        return False
    if rows.label(first):
        return len(found) > 1 or rows.is_set_off(first, first)
    has_sum = rows.relations(first, [], 0.0)["sum"] > 0
    return has_sum and rows.follows_gap(first) and rows.misfits(first, first)


def _last_statistics(rows: _Rows) -> Iterator[int]:
    """Last rows that only their labels and layout give away, such as an LSD without a mean."""
    first = rows.count
    while first > max(rows.count - _EXAMINED, 2) and _is_statistic_row(rows, first - 1, first - 1):
        first -= 1
    last = range(first, rows.count)
    if any(is_no_level(rows.label(row)) for row in last) or (
        rows.follows_gap(first) and rows.misfits(first, first)
    ):
        yield from last


def _refusal(rows: _Rows, found: list[int]) -> InputError:
    labels = list(map(rows.label, found))
    named = (
        f"{rows.lines[row]} ('{label}')" if label else rows.lines[row]
        for row, label in zip(found, labels, strict=True)
    )
    lines, seem, them = ("Line", "seems", "it") if len(found) == 1 else ("Lines", "seem", "them")
    other = "choose another label" if any(labels) else "fill in the blanks and close up the rows"
    return InputError(
        f"{lines} {listing(named)} {seem} to sum up the rows above, and would be fitted as data. "
        f"Delete {them}. For real observations, {other}."
    )


def _hits(counts: Counter[Relation]) -> int:
    return counts["sum"] + counts["mean"]


def _numbers(cells: Any) -> Array:
    """NaN for what is no number. A label makes text of a whole column of numbers."""
    if cells.dtype.kind not in "ifO":
        return np.full(len(cells), np.nan)
    values = pd.to_numeric(pd.Series(cells, copy=False), errors="coerce")
    return np.asarray(values.to_numpy(float, na_value=np.nan))
