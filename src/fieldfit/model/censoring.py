"""`y | censored(left=, right=, when=)`: which rows are known only to lie beyond a limit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import BadRows, InputError, counted
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Name, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable

ROUNDING = 1e-6  # of a limit that was stored in single precision
SET, UNSET = ("true", "t", "yes", "y", "1", "<", ">"), ("false", "f", "no", "n", "0", "=", "")


class Recorded(NamedTuple):
    """In the response's own units. The fields are those of `Observed`."""

    y: Array
    side: Array
    left: Array
    right: Array


@storable
class Censoring:
    left: Node | None
    right: Node | None
    when: Node | None

    def names(self) -> list[str]:
        return [
            name for node in (self.left, self.right, self.when) if node for name in node.names()
        ]

    def read(self, response: Node, table: Table) -> Recorded:
        """Text is slow to read, so the table keeps the result. Callers get a copy."""
        if (key := (self, response)) not in table.derived:
            table.derived[key] = np.array(self._read(response, table))
        y, side, left, right = table.derived[key].copy()
        return Recorded(y, side.astype(int), left, right)

    def _read(self, response: Node, table: Table) -> Recorded:
        """A blank limit is no limit, and a blank flag is not set."""
        flagged = _flags(self.when, table) if self.when else np.zeros(len(table), bool)
        table = _without_text(table, response.names(), flagged)
        y = table.numbers(response, missing=True)
        left, right = _limit(self.left, table, -np.inf), _limit(self.right, table, np.inf)
        _refuse(left >= right, table, "has a left limit that is not below its right one")
        if self.when is None:
            side = 1 * (y > right) - (y < left)
        else:
            side = flagged * _flagged_sides(self.when, y, left, right, flagged, table)
        # A measured value shows that its own row had no limit there, as with left=y.
        unlimited = (side == 0) & (self.when is not None)
        return Recorded(
            np.select([side < 0, side > 0], [left, right], y),
            side,
            np.where(unlimited & (y <= left), -np.inf, left),
            np.where(unlimited & (y >= right), np.inf, right),
        )


def read_censoring(call: Call) -> Censoring:
    nodes = Options(call, {}, "left right when", range(len(call.arguments) + 1)).nodes
    if call.arguments or not nodes.keys() & {"left", "right"}:
        raise InputError(f"{call} needs a limit by name, as in censored(left=0.2, when=flag).")
    return Censoring(nodes.get("left"), nodes.get("right"), nodes.get("when"))


def _flags(when: Node, table: Table) -> Array:
    column = table.frame.get(when.name) if isinstance(when, Name) else None
    if column is not None and column.dtype.kind not in "biuf":
        words = column.astype("string").str.strip().str.casefold().fillna("")
        flags = np.select([words.isin(SET), words.isin(UNSET)], [1, 0], -1)
    else:
        column = pd.Series(flags := np.nan_to_num(table.numbers(when, missing=True)))
    if (bad := ~np.isin(flags, (0, 1))).any():
        value = column[bad].tolist()[0]
        raise BadRows(
            f"when={as_written(when)} must be true or false, yes or no, or 1 or 0, unlike "
            f"{table.where(bad)}. Write a test, such as when={when} == {value!r}."
        )
    return np.asarray(flags == 1)


def _flagged_sides(
    when: Node, y: Array, left: Array, right: Array, flagged: Array, table: Table
) -> Array:
    has_left, has_right, blank = np.isfinite(left), np.isfinite(right), np.isnan(y)
    _refuse(flagged & ~has_left & ~has_right, table, "flags a value that has no limit")
    both = flagged & has_left & has_right & blank
    _refuse(both, table, "cannot tell which limit a flagged blank lies beyond")
    below = has_left & (blank | (y <= left + ROUNDING * np.abs(np.nan_to_num(left))))
    above = has_right & (blank | (y >= right - ROUNDING * np.abs(np.nan_to_num(right))))
    if (bad := flagged & ~below & ~above).any():
        raise BadRows(
            f"when={as_written(when)} flags "
            f"{counted(bad.sum(), 'value')} within the limits, in {table.where(bad)}. The flag "
            "must be true for the rows that were not measured: check it and the limits."
        )
    return np.where(below, -1, 1)


def _limit(node: Node | None, table: Table, none: float) -> Array:
    values = table.numbers(node, missing=True) if node else np.full(len(table), none)
    return np.where(np.isnan(values), none, values)


def _without_text(table: Table, names: list[str], flagged: Array) -> Table:
    """A flagged row's own cell may say anything, such as <0.2."""
    columns = [table.frame[name] for name in names if name in table.frame]
    return table.assign(
        {
            column.name: column.mask(flagged & pd.to_numeric(column, errors="coerce").isna())
            for column in columns
            if column.dtype.kind not in "biuf" and flagged.any()
        }
    )


def _refuse(rows: Array, table: Table, fault: str) -> None:
    if rows.any():
        raise BadRows(f"censored() {fault}, in {table.where(rows)}. Check the limits.")
