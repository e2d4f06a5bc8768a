"""From the rows below a header to a frame that holds only observations, and says so."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from fieldfit.errors import listing
from fieldfit.io.header import Header
from fieldfit.io.rows import excerpt
from fieldfit.io.summary_rows import footer_line


class Body(NamedTuple):
    frame: pd.DataFrame
    lines: Sequence[int]  # of each of its rows
    repeats: Sequence[int] = ()  # the lines that repeated the header


def observations(header: Header, body_above: Callable[[int | None], Body]) -> pd.DataFrame:
    """`body_above` reads up to a line, or to the end. What was skipped is in ``attrs["notes"]``."""
    end, body = None, body_above(None)
    # A footer's labels and decimals change the columns' types, so the rest is read afresh.
    while (footer := footer_line(body.frame, body.lines)) is not None:
        end, body = footer, body_above(footer)
    skipped = []
    if units := header.units:
        skipped.append(f"the header's second row, on line {units.line}: {excerpt(units)}")
    if body.repeats:
        lines = "line" if len(body.repeats) == 1 else "lines"
        skipped.append(f"the repeated header on {lines} {listing(body.repeats)}")
    if end:
        skipped.append(f"the totals or other statistics from line {end} on")
    if skipped:
        body.frame.attrs["notes"] = [f"Reading the file skipped {each}." for each in skipped]
    return body.frame
