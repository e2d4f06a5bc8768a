"""The MCMC engine's options, and its stages."""

from typing import ClassVar

import numpy as np

from fieldfit.arguments import check_count
from fieldfit.engines.base import Engine, Job, Sample
from fieldfit.engines.mcmc.chain import SHORT_SERIES, analyses, new_chain
from fieldfit.engines.mcmc.run import COMFORTABLY_STORED, Run
from fieldfit.engines.mcmc.runner import Runner
from fieldfit.engines.mcmc.scouts import explore
from fieldfit.engines.mcmc.start import start
from fieldfit.engines.workers import executor_for
from fieldfit.errors import InputError
from fieldfit.io.archive import storable

FIRST_DRAWS = 4_000  # over all chains
FIRST_DRAWS_IF_LARGE = 1_600
FIRST_DRAWS_IF_SHORT = 12_000  # which cost little, and steady the ends of long-tailed intervals
MAX_STORED = 1_000_000_000  # numbers, over all chains


@storable
class MCMC(Engine):
    """Markov chain Monte Carlo.

    Args:
        chains: The number of chains.
        draws: Draws to keep from each chain. By default they run until they have converged.
        warmup: Sweeps for tuning, before the first draw.
        thin: Sweeps per draw.
    """

    most_nodes: ClassVar[int] = 10_000
    wants_start: ClassVar[bool] = True

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    thin: int = 1

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 4), ("warmup", 1), ("thin", 1)):
            if (value := getattr(self, name)) is not None or name in ("chains", "thin"):
                check_count(name, value, least, MAX_STORED)

    def run(self, job: Job) -> Sample:
        built, shared = job.built, analyses(job.structure, job.built)
        count = self.draws or self._first_draws(job)
        if self.chains * count * max(len(built.values), 100) > MAX_STORED:
            raise InputError("So many draws would not fit in memory. Ask for fewer, with thin=.")
        seeds = job.seed.spawn(self.chains)
        chains = [
            new_chain(
                job.structure, built, shared, job.guess, np.random.Generator(np.random.SFC64(s))
            )
            for s in seeds
        ]
        positions = np.linspace(-1, 1, self.chains) if self.chains > 1 else [0.0]
        for chain, position in zip(chains, positions, strict=True):
            start(chain, job.structure, position)
        with executor_for(job.executor, self.chains) as executor:
            run = Run(job, Runner(chains, executor, job.report), self.thin)
            warmup = self.warmup or (400 if built.latents else 150)
            run.runner.warm_up(warmup // 2)
            explore(run.runner, job.structure, warmup // 3)
            run.runner.warm_up(warmup - warmup // 2)
            run.begin(count)
            if self.draws is None:
                run.continue_until_converged(count)
        return run.sample(fixed_length=self.draws is not None)

    def _first_draws(self, job: Job) -> int:
        total, size = FIRST_DRAWS, job.structure.size
        if 2 * FIRST_DRAWS * size > COMFORTABLY_STORED:
            total = FIRST_DRAWS_IF_LARGE
        elif job.structure.curve and len(job.built.response.current.y) + size < SHORT_SERIES / 2:
            total = FIRST_DRAWS_IF_SHORT
        return max(total // self.chains, 100)
