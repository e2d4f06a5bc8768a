"""A Laplace fit's hyperparameters' posterior, built again as the starting point of the folds."""

from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.base import Mixture
from fieldfit.engines.laplace import Laplace
from fieldfit.engines.laplace.effort import effort_for
from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.engines.laplace.pilot import marginal_of
from fieldfit.linalg import Analysis, analyse
from fieldfit.model.built import Built, build
from fieldfit.model.likelihood import mask
from fieldfit.model.structure import Structure
from fieldfit.posterior.result import Result

SAMPLED = 1_000
FURTHEST = 5.0  # sds


class Surroundings(NamedTuple):
    """Positions are those of `Marginal`, whose rows are those of the fit that have a response."""

    structure: Structure
    built: Built
    analysis: Analysis
    seen: Array  # those rows in the fit's table
    centre: Array
    covariance: Array
    integrated: bool  # unless the fit held the hyperparameters at their mode

    @property
    def cost(self) -> float:
        """Of one evaluation, as in `Effort`."""
        return effort_for(self.analysis, len(self.seen), len(self.centre)).cost

    def is_near(self, position: Array) -> bool:
        """Further off, as when a fold hides a gross outlier, the full fit is no guide."""
        offset = position - self.centre
        return bool(offset @ np.linalg.solve(self.covariance, offset) < FURTHEST**2)

    def places(self, rows: Array) -> Array:
        return np.searchsorted(self.seen, rows)

    def marginal(self, hidden: Array | None = None) -> Marginal:
        built = self.built.clone()
        if hidden is not None:
            mask(built.response, self.places(hidden))
        return marginal_of(self.structure.predictors, 0, built, lambda *_: None, self.analysis)


def surroundings_of(result: Result) -> Surroundings:
    mixture, engine, structure = result.sample, result.engines[0], result.structure
    assert isinstance(mixture, Mixture) and isinstance(engine, Laplace)
    built = build(structure, result.table)
    mean = built.components[0]
    built.values[: mean.size] = mixture.weights @ mixture.modes
    analysis = analyse(mean.rows, mean.columns, mean.size, order=mixture.order)
    seen, empty = np.flatnonzero(structure.response.present(result.table)), np.zeros(0)
    found = Surroundings(structure, built, analysis, seen, empty, empty, engine.integration != "eb")
    positions = found.marginal().positions_of(mixture.sample[:SAMPLED])
    centred = positions - positions.mean(axis=0)
    return found._replace(
        centre=positions.mean(axis=0), covariance=centred.T @ centred / len(centred)
    )
