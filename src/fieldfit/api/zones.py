"""Management zones."""

from __future__ import annotations

import functools
import html
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from fieldfit.errors import counted
from fieldfit.io import gdal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fieldfit.zones.zoning import Zoning


class Zones:
    """A field divided by the values of one covariate. `Fit.zones` makes one.

    Attributes:
        cuts: Each cut-off's ``estimate, lower, upper``, and its ``kind``.
        cells: Each place with its ``zone``, that one's ``probability``, each zone's, and its value.
        curve: The mean's predictor along the covariate: ``mean, sd, lower, upper``.
    """

    def __init__(self, zoning: Zoning) -> None:
        self._zoning = zoning
        self.cuts, self.cells, self.curve = zoning.cuts, zoning.cells, zoning.curve

    def summary(self) -> pd.DataFrame:
        """For each zone: its limits, the curve's ``trend``, its size and its mean probability."""
        return self._zoning.table.copy()

    @functools.cached_property
    def polygons(self) -> pd.DataFrame:
        """The summary with each zone's ``geometry``."""
        tiles, plane, _ = self._zoning.on_ground("A polygon")
        table = self.summary().query("cells > 0").reset_index()
        table[["lower", "upper"]] = table[["lower", "upper"]].where(
            lambda t: t.abs() < float("inf")
        )
        table["geometry"] = [
            tiles.union(self.cells["zone"].eq(z).to_numpy()) for z in table["zone"]
        ]
        table.attrs = {"crs": plane.crs} if plane.crs else {}
        return table

    def write(self, path: str | os.PathLike[str], crs: Any = None) -> None:
        """Write the `polygons` to a .gpkg or .geojson file, or the `cells` to a .tif or .csv.

        `crs` is that of the coordinates, if the fit does not know it.
        """
        from fieldfit.geo.writing import write

        if gdal.extension(path) in gdal.VECTORS:
            write(self.polygons, path, crs)
        else:
            write(self.cells, path, crs)

    def __repr__(self) -> str:
        table, name = self._zoning.table, self._zoning.covariate
        cuts = "The curve has no clear turning point or bend."
        if len(self.cuts):
            cuts = self.cuts.to_string(float_format="{:.4g}".format)
            cuts += f"\nlower and upper bound {100 * self._zoning.level:g}% intervals."
        formats = {"cells": "{:,}".format, "area": _area, "probability": "{:.2f}".format}
        zones = table.to_string(float_format="{:.4g}".format, formatters=formats, na_rep="")
        return f"{counted(len(table), 'zone')} of {name}\n\n{cuts}\n\n{zones}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def plot(
        self, which: str | Sequence[str] | None = None, *, ax: Any = None, outline: Any = None
    ) -> Figure:
        """Draw the ``"curve"`` with its cut-offs, the ``"map"``, and each cell's ``"probability"``.

        The options are as in `Fit.plot`.
        """
        from fieldfit.plots.zones import zones_figure  # Matplotlib is slow to import

        return zones_figure(self._zoning, which, ax, outline)


def _area(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
