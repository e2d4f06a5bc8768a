"""Joining surveys that sampled different points."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from fieldfit.alignment import joining, wording
from fieldfit.alignment.options import Options, names_in, ranges_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Aligned(pd.DataFrame):  # type: ignore[misc]
    """A frame with a row for each cell, and for each level of `by`. `align` makes one.

    Its columns are ``cell, x, y``, for degrees also ``lon, lat``, and the `by` column. A channel
    ``a`` has its mean in ``a``, its number of positions in ``n_a``, its error variance in
    ``var_a``, and in ``cov_a_b`` its error covariance with a channel of the same survey.
    """

    _metadata: ClassVar[list[str]] = ["_alignment"]
    _alignment: joining.Alignment

    @property
    def counts(self) -> pd.DataFrame:
        """For each survey and channel: the readings, those dropped or merged, and cells filled."""
        return wording.counts_of(self._alignment)

    @property
    def notes(self) -> list[str]:
        """The remarks and doubts that end the `summary`."""
        return wording.notes_of(self._alignment)

    def summary(self) -> str:
        """What was done, the CRS, the `counts`, and any doubts."""
        return wording.summary(self._alignment)

    def __repr__(self) -> str:
        return f"{self.summary()}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>{super()._repr_html_() or ''}"

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        ax: Any = None,
        response: str | None = None,
    ) -> Figure:
        """Draw the ``"locations"``, the channels' ``"distributions"``, or the ``"response"``.

        By default all three, or the first two for a single sensor. `response` names the channel to
        draw against the others; by default it is the first that has levels of `by`, or else the
        first. `ax` is as in `Fit.plot`.
        """
        from fieldfit.plots.alignment import alignment_figure  # Matplotlib is slow to import

        return alignment_figure(self._alignment, which, ax, response)


def align(
    surveys: object,
    *,
    coords: Sequence[str] | None = None,
    cell: float,
    by: str | None = None,
    valid: Mapping[str, tuple[float | None, float | None]] | None = None,
    channels: str | Sequence[str] | None = None,
    method: str = "nearest",
    neighbours: int | None = None,
    covariance: str = "mean",
    boundary: Any = None,
    crs: object = None,
    max_distance: float | None = None,
) -> Aligned:
    """Put surveys that sampled different points on one square lattice, clipped to the field.

    The result goes straight into `fit`, with ``measured(..., cov="aligned", unit=cell)``.

    Args:
        surveys: A table or a file's path, a list of them, or a dict of them by name.
        coords: The two coordinate columns. By default, those named like x and y, or lon and lat.
        cell: A cell's side, in the coordinates' units, or in metres if they are degrees.
        by: The column that tells repeated surveys apart. They stay in long form, and a survey
            without it is repeated for each level.
        valid: The range (low, high) of some columns, ends included; None leaves an end open. A
            channel's range drops that reading, and any other column's drops the whole row.
        channels: The columns to align. By default, the numeric ones.
        method: "nearest" averages the readings nearest to each centre; "mean", those in the cell.
        neighbours: Their number for the smallest survey; the others get more in proportion. By
            default, about as many as lie in the circle inside a cell, and at least 3.
        covariance: "mean" gives the error covariance of each cell's means, and "readings" the
            covariance of the readings that they average.
        boundary: The field, as a polygon, a table of its corners or a file. By default, the
            area that the readings cover.
        crs: The coordinates' CRS. For degrees, a projected CRS takes the place of their UTM zone.
        max_distance: Readings further than this from a cell's centre are not used for it. By
            default it follows the spacing of each survey.

    Raises:
        InputError: If the surveys mix coordinate systems, do not overlap, need too many cells,
            have stray positions and no boundary, or repeat on several dates without `by`.
    """
    options = Options(
        coords=[] if coords is None else names_in("coords", coords),
        cell=cell,
        by=by,
        valid={} if valid is None else ranges_in(valid),
        channels=None if channels is None else names_in("channels", channels),
        method=method,
        neighbours=neighbours,
        covariance=covariance,
        boundary=boundary,
        crs=crs,
        max_distance=max_distance,
    )
    alignment = joining.align(surveys, options)
    found = Aligned(frame := joining.frame_of(alignment))
    found.attrs, found._alignment = frame.attrs, alignment
    return found
