"""Judging fits by how well they predict."""

from __future__ import annotations

import html
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from fieldfit.api.results import Fit
from fieldfit.errors import FitWarning, InputError
from fieldfit.fitting import chosen_seed
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import check_level
from fieldfit.problem import Problem
from fieldfit.progress import reporting
from fieldfit.validation import comparison, crossing, wording
from fieldfit.validation.folds import Scheme
from fieldfit.validation.schemes import KFold

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CrossValidation:
    """Held-out predictions and their scores. `cross_validate` makes one.

    If it was given a dict of fits, each table also has a ``model`` level or column.

    Attributes:
        scores: ``estimate, lower, upper`` for ``rmse``, ``mae`` and ``crps`` (lower is better),
            ``log``, ``spherical`` and ``quadratic`` (higher is better), and ``coverage``.
        differences: Paired differences of the models' scores, with the ``better`` one if clear.
        predictions: For each held-out ``row`` of the data's index: its ``fold``, the ``observed``
            value, the predictive ``mean, sd, lower, upper``, the ``pit``, and its own scores.
        folds: Each fold's sizes, and the method that served it.
        problems: Folds that failed or are doubtful, and rows that could not be predicted.
        notes: What the scores leave out.
    """

    def __init__(self, found: crossing.Validation, named: bool) -> None:
        self._found, index = found, found.cohort.table.frame.index.to_flat_index()
        self.seed, self.problems, self.differences = found.seed, found.problems, found.differences
        parts = {
            name: each.set_axis(index[each.index].rename("row"))
            for name, each in found.predictions.items()
        }
        tables = [pd.concat(each, names=["model"]) for each in (found.scores, parts)]
        self.scores, predictions, self.folds = (
            table if named else table.droplevel("model") for table in (*tables, found.folds)
        )
        self.predictions = predictions.reset_index()
        self.notes = tuple(wording.validation_notes(found))

    @property
    def radius(self) -> float:
        """That of the buffer, or 0."""
        return self._found.plan.radius

    def __repr__(self) -> str:
        return wording.validation_text(self._found)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        ax: Any = None,
        outline: Any = None,
        coords: Sequence[str] | None = None,
    ) -> Figure:
        """Draw the ``"predictions"``, the ``"pit"`` histogram, or the map of the ``"folds"``.

        By default the predictions, and for a spatial scheme the map. The options are as in
        `Fit.plot`; `coords` places the folds of a scheme that is not spatial.
        """
        from fieldfit.plots.validation import validation_figure  # Matplotlib is slow to import

        return validation_figure(self._found, which, ax, outline, coords)


class Comparison(pd.DataFrame):  # type: ignore[misc]
    """A frame of criteria with a row for each fit, the best first. `compare` makes one.

    Each ``_diff`` is the gap to the best fit by that criterion, and ``_se`` is its standard error.
    ``unreliable`` says which criteria are not to be trusted, and why.
    """

    _metadata: ClassVar[list[str]] = ["_results", "problems"]
    _results: Mapping[str, Result] = MappingProxyType({})
    problems: Sequence[Problem] = ()

    @property
    def _constructor(self) -> Any:
        return Comparison  # so that it stays one when sorted or filtered

    def __repr__(self) -> str:
        return wording.comparison_text(pd.DataFrame(self), self.problems)

    def plot(self, names: str | Sequence[str] | None = None, *, ax: Any = None) -> Figure:
        """The gaps in ``elpd_loo``, and the posteriors that the fits share, or those of `names`."""
        from fieldfit.plots.validation import comparison_figure

        return comparison_figure(pd.DataFrame(self), self._results, names, ax)


def cross_validate(
    fits: Fit | Mapping[str, Fit],
    scheme: Scheme | None = None,
    *,
    level: float = 0.95,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Predict rows from fits that have not seen them, and score those predictions.

    Priors, bases, meshes and the order of ``ar`` stay as in the full fit. All else is estimated
    without the held-out responses.

    Args:
        fits: A fit, or several of the same rows by name. They share the folds.
        scheme: `KFold`, `Groups`, `Blocks` or `BufferedLOO`. By default, ten random folds.
        level: The probability inside the predictive intervals and the scores' intervals.
        seed: Fixes the folds and the refits. By default it is the first fit's.
        executor: Runs the refits. The default is a thread for each core.
        progress: As for `fit`.

    Warns:
        FitWarning: For each of the result's `problems`.
    """
    results = _results_of({"model": fits} if isinstance(fits, Fit) else fits)
    if not isinstance(scheme, Scheme | None):
        raise InputError(
            "The scheme must be like ff.KFold(10), ff.Groups('plot'), ff.Blocks() or "
            "ff.BufferedLOO(), brackets included. Several fits go in a dict: {'a': a, 'b': b}."
        )
    check_level(level)
    seed = chosen_seed(next(iter(results.values())).seed if seed is None else seed)
    with reporting(progress) as report:
        found = crossing.cross_validate(results, scheme or KFold(), level, seed, executor, report)
    _warn(found.problems)
    return CrossValidation(found, named=not isinstance(fits, Fit))


def compare(fits: Mapping[str, Fit], *, progress: bool | None = None) -> Comparison:
    """Put the leave-one-out density, LPML, WAIC and DIC of some fits side by side.

    Raises:
        InputError: If the fits describe different rows or responses. ``y`` and ``log(y)`` compare.

    Warns:
        FitWarning: If the leave-one-out density, which orders the fits, is unreliable.
    """
    results = _results_of(fits)
    with reporting(progress) as report:
        table, problems = comparison.compare(results, report)
    _warn(problems)
    found = Comparison(table)
    found._results, found.problems = results, problems
    return found


def _results_of(fits: object) -> dict[str, Result]:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise InputError("Give the fits by name, as in {'simple': fit_a, 'spatial': fit_b}.")
    if len(results := {str(name): fit._result for name, fit in fits.items()}) < len(fits):
        raise InputError("Each fit needs a name of its own.")
    return results


def _warn(problems: list[Problem]) -> None:
    for problem in problems:
        warnings.warn(str(problem), FitWarning, stacklevel=3)
