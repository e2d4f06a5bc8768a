"""A fitted model, and what can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fieldfit.api.zones import Zones
from fieldfit.arrays import Array
from fieldfit.formula.table import Table
from fieldfit.geo.mesh import Mesh
from fieldfit.io.tables import as_frame
from fieldfit.posterior import (
    averages,
    correlogram,
    criteria,
    description,
    exchange,
    growth,
    optimum,
    prediction,
    residuals,
    storage,
    summaries,
    terms,
)
from fieldfit.posterior.named import NamedDraws, derive
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.validation.scores import SIDES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fieldfit.plots.style import Target


@dataclass(frozen=True)
class Check:
    """Reasons to doubt a fit, each with a `message` and a `remedy`."""

    problems: list[Problem]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(map(str, self.problems)) or "All checks passed."


class Fit:
    """A posterior, with the model and data that it came from. `fit` and `load` make one."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def __repr__(self) -> str:
        return description.as_text(self._result)

    def _repr_html_(self) -> str:
        return description.as_html(self._result)

    @property
    def formula(self) -> tuple[str, ...]:
        return self._result.specification.formula

    @property
    def family(self) -> str:
        return self._result.specification.family_name

    @property
    def seed(self) -> int:
        return self._result.seed

    @property
    def engine(self) -> str:
        """The method that gave the posterior, in words."""
        return self._result.sample.description

    @property
    def count(self) -> int:
        """The number of rows whose response was fitted."""
        return self._result.fitted_count

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks that raise no doubt, such as rows left out. `check` has the doubts."""
        return self._result.notes

    @property
    def priors(self) -> pd.Series:
        """The prior of each name in the summary, as printed."""
        return description.summary_cells(self._result, 0.95, "equal")["prior"]

    @property
    def censored(self) -> pd.Series | None:
        """``"left"``, ``"none"`` or ``"right"`` for each row of `data`, if any can be censored."""
        response, table = self._result.structure.response, self._result.table
        if not response.censoring:
            return None
        sides = SIDES[response.observed(table).side + 1]
        return pd.Series(sides, table.frame.index, name="censored")

    @property
    def data(self) -> pd.DataFrame:
        """The model's columns on the rows that `predict()` and `residuals()` refer to."""
        frame = self._result.table.frame
        return frame[[name for name in frame if name in self._result.columns]].copy()

    @property
    def draws(self) -> Mapping[str, Array]:
        """An array (chain, draw) for each name in the summary."""
        return NamedDraws(self._result.reported)

    def summary(self, level: float = 0.95, interval: str = "equal") -> pd.DataFrame:
        """One row per coefficient and hyperparameter. `interval` is ``"equal"`` or ``"hpd"``."""
        return summaries.summary(self._result, level, interval)

    def describe(self, level: float = 0.95, interval: str = "equal") -> str:
        """What printing the fit shows, with a choice of intervals."""
        return description.as_text(self._result, level, interval)

    def check(self) -> Check:
        return Check(list(self._result.problems))

    def predict(
        self,
        new: Any = None,
        what: str = "mean",
        level: float = 0.95,
        above: float | None = None,
        exclude: Collection[str] = (),
    ) -> pd.DataFrame:
        """The mean, sd and interval for each row of `new`, or of the fitted data.

        Args:
            new: A frame, a dict of columns or a path. A latent covariate is taken as true if it
                has a column, and is otherwise inferred from its readings.
            what: ``"mean"``, ``"link"``, ``"response"`` (a new observation) or a parameter.
                A transformed response, such as ``log(y)``, also has a ``"median"``.
                Under ``ar``, a ``"forecast"`` is a new observation that continues its series.
            level: The probability inside the interval.
            above: Adds ``p_above``, the probability of exceeding this value.
            exclude: Terms to leave out, such as ``["(1 | plot)"]``.
        """
        return prediction.predict(self._result, self._table(new), what, level, above, exclude)

    def predict_draws(
        self, new: Any = None, what: str = "mean", exclude: Collection[str] = ()
    ) -> Array:
        """An array (chain, draw, row), whose draws match those of `draws` and of any other call."""
        return prediction.predict_draws(self._result, self._table(new), what, exclude)

    def grid(
        self,
        cell: float,
        boundary: Any = None,
        at: Mapping[str, Any] | None = None,
        coords: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The centres of square cells over the field, with all that `predict` needs.

        Args:
            cell: A cell's side, in the coordinates' unit, or in metres if they are degrees.
            boundary: A shapely polygon, a GeoDataFrame, a table of points or a GIS file. By
                default the cells cover the data.
            at: For each covariate a value, a list of levels (each gets all the cells), a raster
                file, or a table of points, cells or polygons. Where it has no data, neither has
                the prediction. Fitted rows that are centred on these cells supply the others.
            coords: The coordinates' columns, unless they are a field's or have the usual names.
        """
        from fieldfit.posterior.grid import grid  # Shapely is slow to import

        return grid(self._result, cell, boundary, at, coords)

    def zones(
        self,
        covariate: str,
        cuts: Sequence[float] | None = None,
        min_area: float | None = None,
        *,
        level: float = 0.95,
        grid: object = None,
        coords: Sequence[str] | None = None,
    ) -> Zones:
        """Divide the field where the response's curve in a covariate turns or bends.

        Args:
            covariate: A number in the model, which may be latent.
            cuts: Your own cut-offs. By default the curve's clear peaks, troughs and bends.
            min_area: Smaller patches join a neighbouring zone. It is in the coordinates' units
                squared, or in m² for degrees.
            level: The probability inside the intervals.
            grid: Cells to divide in place of the fitted ones, with the covariate's values.
            coords: The coordinates' columns, unless they are a field's or have the usual names.
        """
        from fieldfit.zones.zoning import zoning  # Shapely is slow to import

        table = None if grid is None else self._table(grid)
        return Zones(zoning(self._result, covariate, cuts, min_area, level, table, coords))

    def effect(self, term: str, level: float = 0.95, points: int | None = None) -> pd.DataFrame:
        """One term, such as ``"s(x)"``, on a grid over its covariates and on the link scale.

        A covariate's name gives the sum of the mean's terms in it alone, such as ``N + I(N^2)``.
        """
        return terms.named_effect(self._result, term, level, points)

    def mesh(self, term: str | None = None) -> Mesh:
        """The mesh of a ``matern`` term, in the data's coordinates."""
        return terms.mesh(self._result, term)

    def latent(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """The posterior of a latent covariate's true value in each unit, given all the data."""
        return terms.latent(self._result, name, level)

    def means(
        self, by: str | Sequence[str] | None = None, what: str = "mean", level: float = 0.95
    ) -> pd.DataFrame:
        """For each level of `by`, the average prediction if every fitted row had that level."""
        return averages.means(self._result, by, what, level)

    def contrast(
        self,
        factor: str,
        by: str | Sequence[str] | None = None,
        what: str = "mean",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Differences between the `means` of each pair of levels, with ``p_positive``."""
        return averages.contrast(self._result, factor, by, what, level)

    def derive(
        self, function: Callable[[Mapping[str, Array]], Any], level: float = 0.95
    ) -> pd.DataFrame:
        """Summarise ``function(draws)``: an array (chain, draw, ...), or a dict of such arrays."""
        return derive(self._result, function, level)

    def optimum(
        self,
        covariate: str,
        price_ratio: float = 0,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The value in the fitted range that maximises mean − `price_ratio` × covariate.

        ``p_edge`` is the probability that it lies at an end of the range, and so perhaps beyond.
        The ``response_`` columns describe the mean there.
        """
        return optimum.optimum(self._result, covariate, price_ratio, by, level)

    def growth(
        self, by: str | Sequence[str] | None = None, share: float = 0.9, level: float = 0.95
    ) -> pd.DataFrame:
        """A curve's asymptote, the time to reach a `share` of it, and its fastest growth.

        They are for a typical plant of each level of `by`, by default of each treatment in the
        lines of the curve's parameters. The differences between the levels follow.
        """
        return growth.growth(self._result, by, share, level)

    def autocorrelation(self, whitened: bool = False) -> pd.DataFrame:
        """The ACF and PACF of the residuals from the mean, or with `whitened` of what ar leaves."""
        return correlogram.autocorrelation(self._result, whitened)

    def criteria(self) -> pd.Series:
        """DIC and WAIC (lower is better), LPML and the leave-one-out density (higher is better)."""
        return criteria.criteria(self._result)

    def residuals(self, leave_out: bool = False) -> pd.Series:
        """Normalised quantile residuals, which are standard normal if the model is right.

        A field or many groups follow the data, and so shrink the residuals. With `leave_out`,
        each row is predicted without its own response, which undoes that.
        """
        return residuals.residuals(self._result, leave_out=leave_out)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        ax: Target = None,
        term: str | None = None,
        by: str | None = None,
        priors: bool = False,
        intervals: bool = True,
        level: float = 0.95,
        mesh: bool = False,
        outline: Any = None,
        coords: Sequence[str] | None = None,
    ) -> Figure:
        """Draw some plots, or an overview of the coefficients, the terms and the predictions.

        Args:
            which: One or several of ``"coefficients"``, ``"hyperparameters"``, ``"random"``,
                ``"predictor"``, ``"fitted"``, ``"smooths"``, ``"surfaces"``, ``"field"``,
                ``"mesh"``, ``"curves"``, ``"observed"``, ``"pit"``, ``"qq"``, ``"boxplots"``,
                ``"variogram"``, ``"autocorrelation"`` and ``"traces"``.
            ax: An Axes for each panel, or a single one, whose space the panels then share.
            term: Show only this term, covariate or name in the summary.
            by: The column that groups the boxplots, by default the model's first factor.
            priors: Add the priors to the marginal densities.
            intervals: Whether to show credible intervals and bands.
            level: The probability inside intervals and reference bands.
            mesh: Draw the mesh over a field's maps.
            outline: Lines for the maps: a shapely geometry, a GeoDataFrame, a table of points, or
                a list of these.
            coords: The columns that give the variogram's distances, by default a field's.
        """
        from fieldfit.plots.catalogue import plot  # Matplotlib is slow to import
        from fieldfit.plots.request import Request

        request = Request(self._result, term, by, priors, intervals, level, mesh, outline, coords)
        return plot(request, which, ax)

    def report(self, path: str | os.PathLike[str], *, progress: bool | None = None) -> None:
        """Write one offline HTML file: the model in words, its checks, tables and plots.

        `progress` is as for `fit`.
        """
        from fieldfit.report.page import write_report

        write_report(self._result, path, progress)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its data, to one file that `load` opens."""
        storage.save(self._result, path)

    def to_arviz(self, *, posterior_predictive: bool = True, log_likelihood: bool = True) -> Any:
        """The draws and the response for ArviZ: a DataTree, or InferenceData if ArviZ 0.x is there.

        The two optional groups have a number for each draw and row. Where either would pass
        400 MB, all groups get an even selection of the draws. It needs the extra ``arviz``.
        """
        return exchange.to_arviz(self._result, posterior_predictive, log_likelihood)

    def _table(self, new: Any) -> Table:
        return (
            self._result.table
            if new is None
            else Table(as_frame(new, self._result.columns), self._result.table.context)
        )


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a saved fit. This runs no code from the file."""
    return Fit(storage.load(path))
