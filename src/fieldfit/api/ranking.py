"""Which growth curve fits each treatment."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import pandas as pd

from fieldfit import fitting, ranking
from fieldfit.api.results import Fit
from fieldfit.errors import FitWarning
from fieldfit.formula.table import label
from fieldfit.priors import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Ranking:
    """Curves ranked within each treatment.

    Attributes:
        table: By treatment and curve: the rank, the order of ``ar``, the criteria and any problems.
        fits: Each `Fit`, by the table's index. A curve that could not be fitted has none.
        best: The first-ranked curve's name for each treatment.
    """

    def __init__(self, ranked: ranking.Ranked) -> None:
        self.table, self._results = ranked
        self.fits = {key if len(key) > 1 else key[0]: Fit(r) for key, r in self._results.items()}
        *by, _ = self.table.index.names
        first = self.table[self.table["rank"].eq(1).fillna(False)].reset_index()
        self.best = (
            first.set_index(by)["curve"] if by else first["curve"].set_axis(["all"] * len(first))
        )

    def __repr__(self) -> str:
        numbers = self.table.drop(columns="problems").to_string(float_format="{:.1f}".format)
        problems = self.table["problems"][self.table["problems"] != ""]
        remarks = [f"Problem with {_name(key)}: {text}" for key, text in problems.items()]
        criterion, seed = self.table.attrs["criterion"], next(iter(self.fits.values())).seed
        return "\n".join([numbers, "", f"Ranked by {criterion}; seed {seed}.", *remarks])

    def summary(self, level: float = 0.95, interval: str = "hpd") -> pd.DataFrame:
        """The parameters of every fit, by treatment and curve."""
        names = list(self.table.index.names)
        parts = {key: fit.summary(level, interval) for key, fit in self.fits.items()}
        return pd.concat(parts, names=names).sort_index(
            level=names, sort_remaining=False, kind="stable"
        )

    def growth(self, share: float = 0.9, level: float = 0.95) -> pd.DataFrame:
        """`Fit.growth` of each treatment's best curve, with the differences between treatments."""
        return ranking.best_growth(ranking.Ranked(self.table, self._results), share, level)

    def plot(self) -> Figure:
        """For each treatment: the data, the best curve with its band, and the other curves."""
        from fieldfit.plots.growth import ranked_curves  # Matplotlib is slow to import

        return ranked_curves(ranking.by_treatment(ranking.Ranked(self.table, self._results)))


def _name(key: Any) -> str:
    return ", ".join(map(label, key if isinstance(key, tuple) else [key]))


def rank_curves(
    data: Any,
    response: str,
    time: str,
    by: str | Sequence[str] | None = None,
    *,
    group: str | None = None,
    curves: Sequence[str] = ranking.CURVES,
    order: int | str = "auto",
    criterion: str = "dic",
    priors: Mapping[str, Prior | str] | None = None,
    missing: str = "raise",
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Ranking:
    """Fit several growth curves to each treatment, and rank them.

    Args:
        data: As for `fit`.
        response: The column of sizes.
        time: The column of times or dates.
        by: The columns whose combinations are the treatments.
        group: The column of plants, if a treatment has several. Each then has a series and a
            random asymptote of its own.
        curves: The names of the curves.
        order: That of ``ar``. With ``"auto"``, each curve's residuals choose their own.
        criterion: ``"dic"``, ``"lpml"``, ``"waic"``, ``"elpd_loo"`` or ``"log_evidence"``.
        priors: By name. Each goes to the curves that have that parameter.
        missing, seed, executor, progress: As for `fit`.

    Warns:
        FitWarning: If a curve could not be fitted, or a first-ranked one has a problem.
    """
    names = [] if by is None else [by] if isinstance(by, str) else list(by)
    design = ranking.Design(response, time, names, group, order)
    settings = fitting.Settings(missing, None, "auto", seed, executor, progress)
    curves = [curves] if isinstance(curves, str) else curves
    found = Ranking(ranking.rank_curves(data, design, curves, criterion, priors, settings))
    for key, problems in found.table["problems"][found.table["rank"].fillna(1) == 1].items():
        if problems:
            warnings.warn(f"{_name(key)}: {problems}", FitWarning, stacklevel=2)
    return found
