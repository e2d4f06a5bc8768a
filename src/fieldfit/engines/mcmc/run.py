"""A run of the chains: how long it goes on, and how much of it is kept."""

import math

import numpy as np

from fieldfit.engines.base import Job, Sample
from fieldfit.engines.mcmc.carry_step import CarryStep, slow_directions
from fieldfit.engines.mcmc.chain import Stretch
from fieldfit.engines.mcmc.convergence import Convergence, assess
from fieldfit.engines.mcmc.runner import Runner
from fieldfit.errors import counted
from fieldfit.model.component import refuse_exact_fit
from fieldfit.problem import Problem

# Without draws=, a chain stops after this many sweeps, or this many sweeps × rows, if sooner.
MAX_SWEEPS = 400_000
MAX_WORK = 600_000_000
MIN_SWEEP_CAP = 10_000
COMFORTABLY_STORED = 16_000_000  # numbers, over all chains
TRUTH_DRAWS = 2_000


class Run:
    """The draws so far, and the verdict on them."""

    stretch: Stretch
    convergence: Convergence
    carried = False  # whether carrying steps have been tried

    def __init__(self, job: Job, runner: Runner, thin: int) -> None:
        self.job, self.runner, self.thin, self.truth_thin = job, runner, thin, 1
        self.least_thin = thin

    def begin(self, count: int) -> None:
        units = sum(len(latent.truth) for latent in self.job.built.latents)
        kept = min(TRUTH_DRAWS, max(COMFORTABLY_STORED // max(units, 1), 200))
        self.truth_thin = math.ceil(len(self.runner.chains) * count / kept)
        self._keep(self.runner.draw("Sampling", count, self.thin, self.truth_thin))

    def continue_until_converged(self, first: int) -> None:
        """Extend the run, thinning it to between `first` and twice as many draws per chain."""
        rows = len(self.job.built.response.current.y)
        cap = min(MAX_SWEEPS, max(MAX_WORK // rows, MIN_SWEEP_CAP))
        cap = max(cap // self.runner.chains[0].sweep.rounds, MIN_SWEEP_CAP)
        while self.convergence.failing() and not self.convergence.apart:
            done, room = self.stretch.values.shape[1], (cap - self._sweeps()) / self.thin
            if room < done / 4:
                return
            if self._is_slow() and room > 6 * first:
                self._restart(first)
            else:
                growth = min(max(1.1 * self.convergence.shortfall() - 1, 0.4), 1)
                self._extend(math.ceil(min(done * growth, room)), most=2 * first)

    def _is_slow(self) -> bool:
        could_carry = self.job.built.latents and not self.carried
        long_already = self.thin >= 4 * self.least_thin
        return self.convergence.shortfall() > (1.5 if could_carry and long_already else 5)

    def _extend(self, count: int, most: int) -> None:
        more = self.runner.draw("Sampling further", count, self.thin, self.truth_thin)
        joined = [np.hstack(parts) for parts in zip(self.stretch, more, strict=True)]
        if joined[0].shape[1] > most:
            joined = [part[:, ::-2][:, ::-1].copy() for part in joined]  # keeps the last draw
            self.thin *= 2
        self._keep(Stretch(*joined))

    def _restart(self, count: int) -> None:
        """So slow a run was probably tuned before it had arrived. Count it all as warm-up."""
        warmup = self.stretch.values.shape[1] * self.thin // 4
        brief, thin = min(warmup, 1_000), 4 * self.thin
        if self.job.built.latents:
            if self._carrying_pays(brief) and not self.carried:
                warmup, thin = brief, 2 * self.least_thin  # a different sampler: start small
            self.carried = True
        self.runner.warm_up(warmup)
        self.thin = thin
        self.begin(count)

    def _carrying_pays(self, sweeps: int) -> bool:
        """Try carrying steps along the draws' slow directions, and keep them if quicker."""
        directions, speed = slow_directions(self.job.structure, self.stretch.values)
        for chain in self.runner.chains:
            chain.carry(directions)
        self.runner.warm_up(sweeps)
        steps = [step for chain in self.runner.chains for step in chain.sweep.steps]
        progress = np.mean([step.progress for step in steps if isinstance(step, CarryStep)])
        if progress >= 2 * speed / self.thin:  # a proposal costs about as much as two sweeps
            return True
        for chain in self.runner.chains:
            chain.carry(None)
        return False

    def _keep(self, stretch: Stretch) -> None:
        for chain in self.runner.chains:
            refuse_exact_fit(chain.sweep.built.components[0])
        self.stretch, self.convergence = stretch, assess(self.job.structure, stretch.values)

    def _sweeps(self) -> int:
        return min(chain.sweep.clock.sweep for chain in self.runner.chains)

    def sample(self, fixed_length: bool) -> Sample:
        values, truths = self.stretch
        chains, draws, _ = values.shape
        ends = np.cumsum([len(latent.truth) for latent in self.job.built.latents], dtype=int)
        pooled = truths.reshape(chains * truths.shape[1], -1)
        problems = self.convergence.problems(fixed_length)
        failures = sum(block.failures for chain in self.runner.chains for block in chain.blocks)
        if failures > 0.01 * chains * self._sweeps():
            problems.append(
                Problem(
                    f"{counted(failures, 'update')} failed on a singular precision matrix.",
                    "The model may fit the data exactly, or repeat a term. Simplify it.",
                )
            )
        warmup = min(chain.sweep.clock.warmup for chain in self.runner.chains)
        thinned = f", one per {self.thin} sweeps," if self.thin > 1 else ""
        length = f"{counted(chains, 'chain')} of {draws:,} draws{thinned}"
        return Sample(
            values,
            tuple(np.hsplit(pooled, ends)[:-1]),
            f"MCMC: {length} after {warmup:,} of warm-up",
            self.convergence.by_name,
            tuple(problems),
        )
