"""Folds from the full fit's draws, each weighted by 1 over the density of the hidden rows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from fieldfit.posterior.criteria import usual_draws
from fieldfit.posterior.items import MOST_LATENTS, Items, has_one_unit
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.folds import Fold

LEAST_EFFECTIVE_SHARE = 0.6  # of the draws. Weights that even cannot hide a heavy tail.
FEWEST_DRAWS = 400
MOST_NUMBERS = 40_000_000  # draws × items


def reweighted(
    result: Result, folds: Sequence[Fold], report: Callable[[], None]
) -> Iterator[tuple[Fold, Iterator[RowMixture]]]:
    """Those folds whose weights stay even."""
    structure, draws = result.structure, usual_draws(result)
    has_items = has_one_unit(result) and len(structure.latents) <= MOST_LATENTS
    if structure.has_dependent_rows or not has_items:
        return
    hidden = np.zeros(len(result.table), bool)
    for fold in folds:
        hidden[fold.hidden] = True
    items = Items(result, np.flatnonzero(hidden))
    numbers = np.unique(items.of_row[hidden])
    if not FEWEST_DRAWS <= len(draws.values) <= MOST_NUMBERS / len(numbers):
        return
    by_item = np.empty((len(numbers), len(draws.values)))
    for own, part in items.log_densities(draws):
        by_item[np.searchsorted(numbers, own)] = part.T
        report()
    predictive = Predictive(draws, result.table, range(len(structure.family.links)))
    for fold in folds:
        own = np.searchsorted(numbers, np.unique(items.of_row[fold.hidden]))
        with np.errstate(invalid="ignore"):
            weights = special.softmax(-by_item[own].sum(axis=0))[:, None]
        if np.sum(weights**2) * len(weights) * LEAST_EFFECTIVE_SHARE < 1:
            batches = predictive.batches(fold.tests)
            yield fold, (RowMixture.of_draws(b.rows, b.predictors(), weights) for b in batches)
