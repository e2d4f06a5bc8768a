"""The Laplace engine's options, and its stages."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.base import Breakdown, Engine, Job, Mixture
from fieldfit.engines.laplace import accuracy, scope
from fieldfit.engines.laplace.corrections import recentre
from fieldfit.engines.laplace.effort import effort_for
from fieldfit.engines.laplace.evidence import log_constant
from fieldfit.engines.laplace.exploration import SAMPLE, at_peak, explore
from fieldfit.engines.laplace.marginal import NO_MODE, Marginal
from fieldfit.engines.laplace.pilot import first_peak, marginal_of
from fieldfit.engines.laplace.support import members, support
from fieldfit.engines.weights import resample
from fieldfit.errors import InputError, counted
from fieldfit.io.archive import storable
from fieldfit.linalg import solve
from fieldfit.model.structure import Structure

DRAWN_NUMBERS = 32_000_000  # draws × coefficients, within the limits on the draws
FEWEST_DRAWS, MOST_DRAWS = 500, 4_000
LOST = "The Laplace engine lost the coefficients' mode, as outliers can make it. Use engine='mcmc'."
MOST_SOLVES = 30  # for more variances than this, the selected inverse is quicker


@storable
class Laplace(Engine):
    """The nested Laplace approximation (INLA).

    Args:
        integration: ``"auto"`` integrates over the hyperparameters. ``"eb"`` (empirical Bayes)
            holds them at their mode, which is quicker but gives intervals that are too narrow.
    """

    most_nodes: ClassVar[int] = 130_000

    integration: str = "auto"

    def __post_init__(self) -> None:
        if self.integration not in ("auto", "eb"):
            raise InputError(f"integration= must be 'auto' or 'eb', not {self.integration!r}.")

    def obstacle(self, structure: Structure) -> str | None:
        reason = scope.obstacle(structure)
        return reason and f"The Laplace engine cannot fit {reason}. Use engine='mcmc'."

    def run(self, job: Job) -> Mixture:
        structure, rng = job.structure, np.random.default_rng(job.seed)
        marginal = marginal_of(structure.predictors, 0, job.built.clone(), job.report)
        component, dimensions = marginal.component, len(marginal.free)
        effort = effort_for(marginal.analysis, len(component.offset), dimensions)
        peak = first_peak(marginal, job.guess)
        integrate = self.integration == "auto" and dimensions > 0
        exploration = explore(marginal, peak, effort) if integrate else at_peak(marginal, peak)
        log_weights, problems = (
            exploration.log_weights,
            [*accuracy.exploration_problems(exploration)],
        )
        named = [n for n in structure.predictors[0].named() if n.position < component.size]
        if not component.quadratic:
            seed = int(rng.integers(2**63))
            log_weights, more = accuracy.correct(marginal, exploration, named, effort.pairs, seed)
            problems += more
        sample = exploration.sample[rng.permutation(resample(special.softmax(log_weights), SAMPLE))]
        draws = min(max(DRAWN_NUMBERS // structure.size // 100 * 100, FEWEST_DRAWS), MOST_DRAWS)
        points, counts = exploration.points, np.array([draws])
        if len(points) > 1:
            points, counts = support(exploration, sample, effort, draws)
        places = np.array([each.position for each in named], int)
        modes, means, sds = map(
            np.array, zip(*(_given(marginal, p, places) for p in points), strict=True)
        )
        return Mixture(
            description=self._description(dimensions, len(exploration.points)),
            problems=tuple(problems),
            weights=counts / draws,
            values=means,
            modes=modes,
            sds=sds,
            free=np.array([each.position for each in marginal.free], int),
            sample=_on_their_steps(structure, marginal, marginal.values_at(sample)),
            member=members(points, counts, sample[:draws]),
            order=marginal.analysis.elimination.order,
            log_evidence=float(special.logsumexp(log_weights)) + log_constant(marginal),
        )

    def _description(self, dimensions: int, points: int) -> str:
        hyperparameters = counted(dimensions, "hyperparameter")
        if dimensions and self.integration == "eb":
            return f"Laplace, at the mode of {hyperparameters}"
        return (
            f"Laplace, integrating {hyperparameters} over {points} points"
            if dimensions
            else "Laplace"
        )


def _given(marginal: Marginal, position: Array, places: Array) -> tuple[Array, Array, Array]:
    """At one position: the coefficients' mode, the values with their mean, and some sds."""
    if marginal(position) == -math.inf:
        raise Breakdown(NO_MODE if marginal.component.quadratic else LOST)
    component, mode = marginal.component, marginal.coefficients.copy()
    if component.quadratic and len(places) <= MOST_SOLVES:
        units = np.zeros((component.size, len(places)))
        units[places, np.arange(len(places))] = 1
        variances = np.diag(solve(marginal.approximation.factor, units)[places])
    else:
        spread = marginal.spread()
        variances = spread.inverse[places]
        if not component.quadratic:
            recentre(marginal, spread)
    return mode, marginal.values.copy(), np.sqrt(variances)


def _on_their_steps(structure: Structure, marginal: Marginal, sample: Array) -> Array:
    priors = {
        named.position: named.parameter.prior for named in structure.named() if named.parameter
    }
    for column, named in zip(sample.T, marginal.free, strict=True):
        column[:] = priors[named.position].nearest(column)
    return sample
