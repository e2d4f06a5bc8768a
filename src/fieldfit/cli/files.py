"""What commands write."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from fieldfit.errors import FitWarning, InputError
from fieldfit.io.atomic import check_writable, replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg")
_TABLES = (".csv", ".tsv", ".txt", ".gz", ".xlsx")


def check_outputs(
    inputs: list[Path | None],
    fit: Path | None = None,
    table: Path | None = None,
    picture: Path | None = None,
    page: Path | None = None,
    table_or_map: Path | None = None,
) -> None:
    """Refuse, before the work starts, a file that could not be written or would replace data."""
    from fieldfit.geo.writing import is_map
    from fieldfit.io.tables import separator_for

    taken = {path.expanduser().resolve() for path in inputs if path}
    for path in filter(None, (fit, table, picture, page, table_or_map)):
        check_writable(path)
        if path.expanduser().resolve() in taken:
            raise InputError(f"'{path}' is already an input or output here. Choose another name.")
        taken.add(path.expanduser().resolve())
    if fit and fit.suffix.lower() in _TABLES:
        raise InputError(f"A fit is not a table. Save it as '{fit.with_suffix('.fit')}', say.")
    if table:
        separator_for(table)
    if table_or_map:
        is_map(table_or_map)
    if picture and picture.suffix.lower() not in _PICTURES:
        raise InputError(f"Cannot draw to '{picture}'. End the name in .png, .pdf or .svg.")
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page. End '{page}' in .html.")


def quietly() -> warnings.catch_warnings[None]:
    """For a result whose problems `show` prints with it."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)


def show(result: object, has_problems: bool, noun: str) -> None:
    print(result)
    if has_problems:
        print(f"Warning: the {noun} has problems; see the end of its summary.", file=sys.stderr)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight")


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    from fieldfit.io import delimited, tables

    if path:
        tables.write(frame, path)
    else:
        delimited.dump(frame, sys.stdout, ",")
