"""The SIR engine's options, and its stages."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arguments import check_count
from fieldfit.arrays import Array
from fieldfit.engines.base import Engine, Job, Sample
from fieldfit.engines.sir.candidates import Adaptive, Batch, Candidates, FromPriors
from fieldfit.engines.sir.target import Target, free_quantities
from fieldfit.engines.weights import MAX_PARETO_K, resample, smoothed_weights
from fieldfit.errors import InputError, listing
from fieldfit.io.archive import storable
from fieldfit.model.structure import Structure
from fieldfit.problem import Problem

MAX_UNKNOWNS = 30
MAX_DRAWS = 1_000_000
SUITED_UNKNOWNS, SUITED_ROWS = 8, 1_000
EFFECTIVE_PER_DRAW = 2.0  # wanted of the weights, so that few candidates are drawn twice
# One candidate may count for so many effective draws, or have this share of the weight.
HEAVIEST, HEAVIEST_SHARE = 8.0, 1e-3
LEAST_EFFECTIVE = 400
LARGER = 4  # times the draws, for the summary
ATTEMPTS = 3
# Candidates stop at so many per effective draw wanted, or at so many × rows, if sooner.
MOST_PER_EFFECTIVE = {"adaptive": 25, "prior": 1_000}
MAX_WORK = 1_000_000_000
LARGEST_BATCH = 200_000
NEGLIGIBLE = 30.0  # below the largest log weight


@storable
class SIR(Engine):
    """Sampling-importance resampling, for models with few parameters.

    Args:
        draws: The number of draws that are resampled.
        candidate: ``"adaptive"`` fits the candidate to the posterior first. ``"prior"`` draws from
            the priors, which needs far more candidates unless the priors are tight.
    """

    most_nodes: ClassVar[int] = 100

    draws: int = 4_000
    candidate: str = "adaptive"

    def __post_init__(self) -> None:
        check_count("draws", self.draws, 4, MAX_DRAWS)
        if not isinstance(self.candidate, str) or self.candidate not in MOST_PER_EFFECTIVE:
            raise InputError(f"candidate= must be 'adaptive' or 'prior', not {self.candidate!r}.")

    def obstacle(self, structure: Structure) -> str | None:
        free = free_quantities(structure)
        if structure.latents or not 0 < len(free) <= MAX_UNKNOWNS:
            reason = "measured()" if structure.latents else f"{len(free):,} unknowns"
            return f"SIR fits 1 to {MAX_UNKNOWNS} unknowns, and not {reason}. Use engine='mcmc'."
        flat = {
            n.name or "shrunk terms"
            for n in free
            if n.parameter and n.parameter.prior.kind == "flat"
        }
        if self.candidate == "prior" and flat:
            return f"candidate='prior' cannot draw {listing(sorted(flat))}. Leave it out."
        return None

    def suits(self, structure: Structure, rows: int) -> bool:
        """Where the Laplace engine has failed, only MCMC looks for other modes."""
        few = len(free_quantities(structure)) <= SUITED_UNKNOWNS and rows <= SUITED_ROWS
        return (
            few
            and structure.composed
            and all(not p.term.hyperparameters for p in structure.placed())
        )

    def run(self, job: Job) -> Sample:
        target, rng = Target(job.structure, job.built), np.random.default_rng(job.seed)
        log_constant = target.log_constant()
        adaptive = self.candidate == "adaptive"
        candidates = (Adaptive if adaptive else FromPriors)(target, rng)
        for attempt in range(ATTEMPTS if adaptive else 1):
            candidates.adapt(4**attempt)
            pool = self._pool(candidates, job)
            if not (problems := tuple(self._problems(pool))):
                break
        weights = special.softmax(pool.log_weights)
        # Resampling in the order of one quantity would favour it. The order of drawing is neutral.
        values, larger = (
            pool.values[rng.permutation(resample(weights, count))]
            for count in (self.draws, LARGER * self.draws)
        )
        size = min(pool.effective, len(larger))
        return Sample(
            values[None],
            (),
            f"SIR: {self.draws:,} draws from {pool.count:,} candidates, whose weights have an "
            f"effective size of {pool.effective:,.0f} and a Pareto k of {pool.pareto_k:.2f}",
            dict.fromkeys(
                job.structure.reported(lambda index: values[:1, index]), (size, math.nan)
            ),
            problems,
            larger,
            float(special.logsumexp(pool.log_weights)) - math.log(pool.count) + log_constant,
        )

    def _pool(self, candidates: Candidates, job: Job) -> "Pool":
        wanted = max(EFFECTIVE_PER_DRAW * self.draws, 5 * LEAST_EFFECTIVE)
        rows, pool = (
            len(job.built.response.current.y),
            Pool(job.structure.size, max(HEAVIEST, HEAVIEST_SHARE * wanted)),
        )
        most = min(MOST_PER_EFFECTIVE[self.candidate] * wanted, max(MAX_WORK / rows, 2 * wanted))
        count = 1.3 * wanted
        while pool.worth < wanted and pool.count < most:
            job.report("Drawing candidates", int(pool.worth), int(wanted))
            count = min(count, LARGEST_BATCH, max(MAX_WORK / 20 / rows, 100))
            pool.add(candidates.draw(math.ceil(count)))
            count = pool.count * max(1.05 * wanted / max(pool.worth, 1) - 1, 0.1)
        pool.close()
        return pool

    def _problems(self, pool: "Pool") -> Iterator[Problem]:
        least = max(LEAST_EFFECTIVE, self.draws / 10 if self.candidate == "prior" else self.draws)
        if pool.effective < least or pool.pareto_k > MAX_PARETO_K:
            yield Problem(
                f"The importance weights have collapsed: {pool.count:,} candidates are worth "
                f"{pool.effective:,.0f} draws, with a Pareto k of {pool.pareto_k:.2f}.",
                "Use candidate='adaptive'." if self.candidate == "prior" else "Use engine='mcmc'.",
            )


class Pool:
    """The candidates so far, without those of negligible weight."""

    def __init__(self, size: int, heaviest: float) -> None:
        self._heaviest = heaviest
        self.values, self.log_weights = np.zeros((0, size)), np.zeros(0)
        self.count, self.effective, self.pareto_k = 0, 0.0, math.inf
        self.worth = 0.0  # the effective size, or less if one weight could move an interval's end

    def add(self, batch: Batch) -> None:
        self.count += len(batch.values)
        log_weights = np.r_[self.log_weights, batch.log_weights]
        kept = log_weights > log_weights.max() - NEGLIGIBLE
        self.values, self.log_weights = (
            np.vstack([self.values, batch.values])[kept],
            log_weights[kept],
        )
        if kept.any():
            weights: Array = special.softmax(self.log_weights)
            self.effective = float(1 / (weights @ weights))
            self.worth = min(self.effective, self._heaviest / weights.max())

    def close(self) -> None:
        if not len(self.values):
            raise InputError(
                f"None of {self.count:,} candidates can explain the data, so the priors exclude "
                "them. Widen the priors."
            )
        if len(self.values) >= 25:
            self.pareto_k = float(smoothed_weights(-self.log_weights[None])[1][0])
