"""The MCMC engine: how long to run, and how much to keep."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fieldfit.engines.base import Engine, Job, Sample
from fieldfit.engines.mcmc.carry_step import CarryStep, slow_directions
from fieldfit.engines.mcmc.chain import Chain, Stretch, analyses, new_chain
from fieldfit.engines.mcmc.convergence import Convergence, assess
from fieldfit.engines.mcmc.runner import Runner, executor_for
from fieldfit.engines.mcmc.scouts import explore
from fieldfit.engines.mcmc.start import start
from fieldfit.errors import InputError, counted
from fieldfit.model.built import Built
from fieldfit.model.problem import Problem

# Without draws=, a chain stops after this many sweeps, or this many sweeps × rows, if sooner.
MAX_SWEEPS = 400_000
MAX_WORK = 600_000_000
MIN_SWEEP_CAP = 10_000
FIRST_DRAWS = 4_000  # over all chains; fewer for a large model
MAX_STORED = 1_000_000_000  # numbers, over all chains
COMFORTABLY_STORED = 16_000_000
TRUTH_DRAWS = 2_000
EXACT_FIT = 1e-11  # a residual sd below this share of the response's is rounding error


@dataclass(frozen=True)
class MCMC(Engine):
    """Markov chain Monte Carlo.

    Args:
        chains: The number of chains.
        draws: Draws to keep from each chain. By default they run until they have converged.
        warmup: Sweeps for tuning, before the first draw.
        thin: Sweeps per draw.
    """

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    thin: int = 1

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 4), ("warmup", 1), ("thin", 1)):
            value = getattr(self, name)
            optional = value is None and name in ("draws", "warmup")
            if not optional and not (isinstance(value, Integral) and least <= int(value) < 2**31):
                raise InputError(f"'{name}' must be a whole number of at least {least}.")

    def run(self, job: Job) -> Sample:
        built, shared = job.built, analyses(job.built)
        count = self.draws or self._first_draws(built)
        if self.chains * count * max(len(built.values), 100) > MAX_STORED:
            raise InputError("So many draws would not fit in memory. Ask for fewer, with thin=.")
        seeds = job.seed.spawn(self.chains)
        chains = [new_chain(built, shared, np.random.Generator(np.random.SFC64(s))) for s in seeds]
        positions = np.linspace(-1, 1, self.chains) if self.chains > 1 else [0.0]
        for chain, position in zip(chains, positions, strict=True):
            start(chain, job.structure, position)
        with executor_for(job.executor, self.chains) as executor:
            run = _Run(job, Runner(chains, executor, job.report), self.thin)
            warmup = self.warmup or (400 if built.latents else 150)
            run.runner.warm_up(warmup // 2)
            explore(run.runner, job.structure, warmup // 3)
            run.runner.warm_up(warmup - warmup // 2)
            run.begin(count)
            if self.draws is None:
                run.continue_until_converged(count)
        return run.sample(fixed_length=self.draws is not None)

    def _first_draws(self, built: Built) -> int:
        total = FIRST_DRAWS if FIRST_DRAWS * 2 * len(built.values) < COMFORTABLY_STORED else 1_600
        return max(total // self.chains, 100)


class _Run:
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
        while self.convergence.failing() and not self.convergence.apart:
            done, room = self.stretch.values.shape[1], cap - self._sweeps()
            if room < done * self.thin / 4:
                return
            untried = (
                self.job.built.latents and not self.carried and self.thin >= 4 * self.least_thin
            )
            if (
                self.convergence.shortfall() > (1.5 if untried else 5)
                and room > 6 * first * self.thin
            ):
                self._restart(first)
                continue
            growth = min(
                max(1.1 * self.convergence.shortfall() - 1, 0.4), 1, room / done / self.thin
            )
            more = self.runner.draw(
                "Sampling further", math.ceil(done * growth), self.thin, self.truth_thin
            )
            joined = [np.hstack(parts) for parts in zip(self.stretch, more, strict=True)]
            if joined[0].shape[1] > 2 * first:
                joined, self.thin = (
                    [part[:, ::-2][:, ::-1].copy() for part in joined],
                    2 * self.thin,
                )
            self._keep(Stretch(*joined))

    def _restart(self, count: int) -> None:
        """So slow a run was probably tuned before it had arrived. Count it all as warm-up."""
        warmup, longer = self.stretch.values.shape[1] * self.thin // 4, 4
        if self.job.built.latents:
            directions, speed = slow_directions(self.job.structure, self.stretch.values)
            for chain in self.runner.chains:
                chain.carry(directions)
            self.runner.warm_up(min(warmup, 1_000))
            steps = [step for chain in self.runner.chains for step in chain.sweep.steps]
            progress = np.mean([step.progress for step in steps if isinstance(step, CarryStep)])
            # A proposal costs about as much as two sweeps.
            if progress < 2 * speed / self.thin:
                for chain in self.runner.chains:
                    chain.carry(None)
            elif not self.carried:
                self.thin, longer, warmup = self.least_thin, 2, min(warmup, 1_000)
            self.carried = True
        self.runner.warm_up(warmup)
        self.thin *= longer
        self.begin(count)

    def _keep(self, stretch: Stretch) -> None:
        _refuse_collapse(self.runner.chains)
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


def _refuse_collapse(chains: list[Chain]) -> None:
    """Where a model can fit rows exactly, their scale runs to zero and there is no posterior."""
    for built in (chain.sweep.built for chain in chains):
        rows = built.response.current
        sharpest = rows.log_density.max() + math.log(rows.y.std())
        finite = np.isfinite(built.values).all()
        if not finite or (built.components[0].quadratic and sharpest > -math.log(EXACT_FIT)):
            raise InputError(
                "The model fits some or all rows exactly, so their spread cannot be estimated. "
                "Look for a covariate computed from the response, or for a level with a scale of "
                "its own whose responses are all equal."
            )
