"""Large surveys, fitted in subsets."""

from __future__ import annotations

import html
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import pandas as pd

from fieldfit import fitting
from fieldfit.api.model import Model, Priors
from fieldfit.api.results import Fit
from fieldfit.engines.base import Engine
from fieldfit.errors import FitWarning, InputError, counted
from fieldfit.io.tables import as_frame
from fieldfit.posterior.description import rounded
from fieldfit.subsets import combining
from fieldfit.subsets.ensemble import Ensemble, Options, fit_ensemble
from fieldfit.subsets.stacking import Stack, stacked_prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Subsemble:
    """Fits to subsets, combined. `subsemble` makes one.

    Attributes:
        estimates: Each parameter's posterior mean in each subset that was fitted.
        subsets: Each subset's ``rows``, and its ``failure`` if it has one.
        problems: Failed and doubtful subsets.
    """

    def __init__(self, ensemble: Ensemble, combine: str, interval: str | None) -> None:
        self._ensemble, self._combiner = ensemble, (combine, interval)
        self.seed, self.problems = ensemble.seed, ensemble.problems
        self.estimates = ensemble.estimates["mean"].unstack(sort=False)
        index = pd.RangeIndex(1, len(ensemble.sizes) + 1, name="subset")
        failures = [ensemble.failures.get(number, "") for number in index]
        self.subsets = pd.DataFrame({"rows": ensemble.sizes, "failure": failures}, index)

    def summary(
        self, level: float = 0.95, combine: str | None = None, interval: str | None = None
    ) -> pd.DataFrame:
        """``mean, sd, median, lower, upper`` by name. Another combiner needs no refitting."""
        if combine is None:
            combine, interval = self._combiner[0], interval or self._combiner[1]
        combining.check_combiner(combine, interval)
        ensemble = self._ensemble
        if combine == "calibrated":
            return combining.calibrated(
                ensemble.estimates, ensemble.smoothness, ensemble.overlap, level
            )
        errors = ensemble.errors if combine == "inverse_mse" else None
        return combining.by_spread(ensemble.estimates, combine, interval or "wald", level, errors)

    @property
    def notes(self) -> list[str]:
        """Remarks that raise no doubt, such as rows left out."""
        return self._ensemble.notes

    @property
    def weights(self) -> pd.Series:
        """Each subset's share in the predictions, from cross-validation."""
        return self._stack().weights

    def _stack(self) -> Stack:
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return self._ensemble.stack

    def predict(
        self,
        new: Any,
        what: str = "mean",
        level: float = 0.95,
        above: float | None = None,
        exclude: Collection[str] = (),
    ) -> pd.DataFrame:
        """The stacked predictions, with the arguments and columns of `Fit.predict`."""
        ensemble, stack = self._ensemble, self._stack()
        frame = as_frame(new, ensemble.specification.column_names())
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            found = stacked_prediction(
                ensemble.results("Predicting"),
                stack,
                ensemble.overlap,
                frame,
                (what, level, above, exclude),
            )
        if count := int(found["extrapolated"].sum()):
            message = f"Extrapolating in {counted(count, 'row')}, outside the data of every subset."
            warnings.warn(message, FitWarning, stacklevel=2)
        return found

    def fit(self, subset: int) -> Fit:
        """One subset's own fit, for its checks, plots and grid. They are numbered from 1."""
        if subset not in self._ensemble.subsets:
            raise InputError(f"There is no fit of subset {subset!r}. See .subsets.")
        return Fit(self._ensemble.result(subset))

    def plot(self, which: str | Sequence[str] | None = None, *, ax: Any = None) -> Figure:
        """Draw the map of the ``"samples"``, and the subsets' ``"estimates"`` of each parameter."""
        from fieldfit.plots.subsets import subsets_figure  # Matplotlib is slow to import

        return subsets_figure(self._ensemble, self.summary(), which, ax)

    def __repr__(self) -> str:
        ensemble, (combine, interval), table = self._ensemble, self._combiner, self.summary()
        cells = table.drop(columns="median").apply(
            lambda row: row.map(lambda v: rounded(v, row["sd"])), axis=1
        )
        lines = [
            "Model    " + "\n         ".join(ensemble.specification.formula),
            f"Family   {ensemble.specification.family_name}",
            f"Subsets  {ensemble.description}; {len(ensemble.failures):,} failed; seed {self.seed}",
            f"\n{cells.rename_axis(None).to_string()}\n",
            "lower and upper bound 95% calibrated intervals."
            if combine == "calibrated"
            else f"Combined by {combine}, with 95% {interval or 'wald'} intervals. These come from "
            "the subsets' spread alone, and are unreliable for fields and the intercept.",
        ]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join([*lines, *(f"Problem: {problem}" for problem in self.problems)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def subsemble(
    formula: str | Sequence[str],
    data: Any,
    *,
    parts: int | None = None,
    sampling: str = "partition",
    size: int | None = None,
    combine: str = "calibrated",
    interval: str | None = None,
    coords: Sequence[str] | None = None,
    keep: str | os.PathLike[str] | None = None,
    family: str = "gaussian",
    priors: Priors = None,
    context: Mapping[str, Any] | None = None,
    missing: str = "raise",
    crs: Any = None,
    engine: str | Engine = "auto",
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Subsemble:
    """Fit a model to subsets of the rows, and combine the fits. Other arguments are as in `fit`.

    Args:
        data: As in `fit`. A Parquet file is read in pieces.
        parts: The number of subsets. By default 10, or more so that each has up to 100,000 rows.
        sampling: ``"partition"`` gives disjoint, spatially balanced subsets that cover all rows.
            ``"balanced"`` and ``"random"`` draw each on its own, so they overlap.
        size: The rows in a subset.
        combine: ``"calibrated"``, or from the subsets' spread alone ``"mean"``, ``"inverse_mse"``,
            ``"trim5"`` or ``"trim10"``.
        interval: For those four, ``"wald"`` or ``"percentile"``.
        coords: The columns in which subsets are balanced. By default a field's, or the usual ones.
        keep: A folder for the finished subsets, from which an interrupted run resumes.
        executor: Fits the subsets; it may be a Dask client. The default is a thread for each core.

    Warns:
        FitWarning: For each of the result's `problems`.
    """
    model = Model(formula, family=family, priors=priors, context=context)
    combining.check_combiner(combine, interval)
    settings = fitting.Settings(missing, crs, engine, seed, executor, progress)
    options = Options(parts, sampling, size, coords, keep)
    found = Subsemble(
        fit_ensemble(model._specification, data, model._context, settings, options),
        combine,
        interval,
    )
    for problem in found.problems:
        warnings.warn(str(problem), FitWarning, stacklevel=2)
    return found
