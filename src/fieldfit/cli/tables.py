"""Result frames in the shapes that commands write and print."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fieldfit.io.labels import flat, spare_name

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["as_text", "beside", "flat"]

_ESTIMATES = ("mean", "sd", "median", "mode", "lower", "upper")


def beside(rows: pd.DataFrame, results: pd.DataFrame, prefix: str = "predicted") -> pd.DataFrame:
    """The user's own columns come first, and keep their names."""
    joined = rows.copy(deep=False)
    for name, column in results.items():
        joined[spare_name(name, joined, prefix)] = column.to_numpy()
    joined.attrs = results.attrs or rows.attrs
    return joined


def as_text(table: pd.DataFrame, level: float | None) -> str:
    """Estimates are rounded by their sd, as in a fit's summary."""
    rows = table.to_dict("records")
    cells = table.assign(**{name: [_cell(row, name) for row in rows] for name in table})
    remark = f"\n\nlower and upper bound {100 * level:g}% intervals." if level else ""
    return f"{cells.to_string()}{remark}"


def _cell(row: Any, column: str) -> str:
    from fieldfit.posterior.description import rounded

    value, kind = row[column], column.rpartition("_")[2]
    if value != value:  # NaN
        return ""
    if kind in _ESTIMATES:
        return rounded(value, row[column.removesuffix(kind) + "sd"])
    return f"{value:.3f}" if column.startswith("p_") else f"{value:.4g}"
