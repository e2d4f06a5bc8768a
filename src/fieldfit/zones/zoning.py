"""From a fit to its curve in one covariate, the cut-offs, and each cell's zone."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from fieldfit.linalg import one_thread
from fieldfit.posterior import averages
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band, check_level
from fieldfit.posterior.terms import fitted_values
from fieldfit.terms.margins import Levels
from fieldfit.zones.cells import Ground, cells_of
from fieldfit.zones.cuts import FLAT, find_cuts

POINTS = 101
TAIL = 0.005  # of the covariate's values at each end, where the curve rests on too few
BULK = 0.05  # and the share that does not count towards its height
MAX_CUTS = 20


@dataclass(frozen=True)
class Zoning:
    result: Result
    covariate: str
    level: float
    draws: Array  # (draw, point) of the curve
    curve: pd.DataFrame
    cuts: pd.DataFrame
    cells: pd.DataFrame
    ground: Ground | None

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each zone."""
        edges, cells = np.r_[-np.inf, self.cuts["estimate"], np.inf], self.cells
        index = pd.RangeIndex(1, len(edges), name="zone")
        table = pd.DataFrame({"lower": edges[:-1], "upper": edges[1:]}, index)
        table["trend"] = self._trends(edges)
        table["cells"] = cells["zone"].value_counts().reindex(index, fill_value=0)
        if self.ground:
            table["area"] = np.bincount(cells["zone"], self.ground.tiles.areas, len(edges))[1:]
        return table.assign(probability=cells.groupby("zone")["probability"].mean())

    def _trends(self, edges: Array) -> list[str]:
        x = self.curve.iloc[:, 0].to_numpy()
        edges = np.clip(edges, x[0], x[-1])
        drawn = np.diff([np.interp(edges, x, each) for each in self.draws], axis=1)
        changes, _, lower, upper = band(drawn, self.level).values()
        slopes = np.abs(changes) / np.maximum(np.diff(edges), 1e-300)
        is_clear = (lower > 0) | (upper < 0)
        words = np.where(changes > 0, "rises", "falls")
        slowly = np.where(slopes < FLAT * slopes.max(), " slowly", "")
        return [
            w + s if clear else "unclear"
            for w, s, clear in zip(words, slowly, is_clear, strict=True)
        ]

    def on_ground(self, need: str) -> Ground:
        return _required(self.ground, need)


@one_thread()
def zoning(
    result: Result,
    covariate: str,
    cuts: Sequence[float] | float | None,
    min_area: float | None,
    level: float,
    grid: Table | None,
    coords: Sequence[str] | None,
) -> Zoning:
    check_level(level)
    if min_area is not None and not (isinstance(min_area, Real) and 0 <= min_area < np.inf):
        raise InputError(f"min_area= must be a number of at least 0, not {min_area!r}.")
    x, curves = _curves(result, covariate)
    kinds, limits = _found(result, covariate, x, curves) if cuts is None else _given(cuts)
    cells, values, ground = cells_of(result, covariate, grid, coords)
    chances = _chances(values, limits)
    zones = chances.argmax(axis=1)
    if min_area:
        zones = _required(ground, "min_area=").tiles.without_small_patches(zones, chances, min_area)
    cells["zone"], cells["probability"] = zones + 1, chances[np.arange(len(zones)), zones]
    for number, each in enumerate(chances.T, 1):
        cells[f"p_zone_{number}"] = each
    column = f"{covariate}_" if covariate in ("zone", "probability") else covariate
    cells[column] = values.mean(axis=0)
    ends = np.quantile(limits, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame(
        ends.T, pd.RangeIndex(1, len(kinds) + 1, name="cut"), ["estimate", "lower", "upper"]
    )
    # The other terms shift each draw as a whole, which says nothing of its shape.
    shapes = curves - curves.mean(axis=1, keepdims=True) + curves.mean()
    curve = pd.concat([pd.Series(x, name=covariate), pd.DataFrame(band(shapes, level))], axis=1)
    return Zoning(result, covariate, level, shapes, curve, table.assign(kind=kinds), cells, ground)


def _required(ground: Ground | None, need: str) -> Ground:
    if ground is None:
        raise InputError(f"{need} needs the cells' places. Name them, as in coords=['x', 'y'].")
    return ground


def _curves(result: Result, covariate: str) -> tuple[Array, Array]:
    """A grid, and (draw, point) of the mean's predictor, averaged over the fitted rows."""
    (covariate,) = averages.covariates(result, covariate)
    margins = [m for placed in result.structure.placed() for m in placed.term.margins]
    is_factor = any(isinstance(m, Levels) and covariate in m.expression.names() for m in margins)
    if is_factor or result.table.is_date(Name(covariate)):
        raise InputError(
            f"Zones need a number such as a soil reading, and '{covariate}' is not one."
        )
    low, high = np.nanquantile(fitted_values(result, covariate), [TAIL, 1 - TAIL])
    x = np.linspace(low, high, POINTS)
    rows = averages.representatives(result, {}, covariate, (low, high), "link")
    return x, np.column_stack([averages.average(result, rows, {covariate: at}, "link") for at in x])


def _found(result: Result, covariate: str, x: Array, curves: Array) -> tuple[list[str], Array]:
    """The kinds, and (draw, cut)."""
    curve = result.structure.curve
    if curve and curve.column_names() == [covariate] and "join" in result.reported:
        return ["bend"], result.reported["join"].reshape(-1, 1)  # a plateau names its own
    low, high = np.searchsorted(
        x, np.nanquantile(fitted_values(result, covariate), [BULK, 1 - BULK])
    )
    cuts = find_cuts(curves, slice(max(low - 1, 0), high + 1))
    places = np.reshape([cut.places for cut in cuts], (len(cuts), len(curves))).T
    return [cut.kind for cut in cuts], x[0] + (x[1] - x[0]) * places


def _given(cuts: Any) -> tuple[list[str], Array]:
    values = list(cuts) if pd.api.types.is_list_like(cuts) else [cuts]
    if not all(isinstance(each, Real) and np.isfinite(float(each)) for each in values):
        raise InputError(f"cuts= must be a list of numbers, such as [10, 20], not {cuts!r}.")
    if len(limits := np.unique(np.array(values, float))) > MAX_CUTS:
        raise InputError(f"There can be at most {MAX_CUTS} cuts.")
    return ["given"] * len(limits), limits[None]


def _chances(values: Array, limits: Array) -> Array:
    """(cell, zone), given draws of the cells' values and of the cut-offs. Either may be known."""
    if len(values) == 1:
        limits = np.sort(np.sort(limits, axis=1), axis=0)
        past = [np.searchsorted(each, values[0], "right") / len(limits) for each in limits.T]
    else:
        # True values are kept for evenly spaced draws.
        paired = np.sort(limits[np.arange(len(values)) * len(limits) // len(values)], axis=1)
        past = [np.mean(values >= each[:, None], axis=0) for each in paired.T]
    count = values.shape[1]
    return np.asarray(
        np.diff([np.zeros(count), *(1 - each for each in past), np.ones(count)], axis=0).T
    )
