"""Running chains side by side, with progress and a prompt stop on Ctrl-C."""

import contextlib
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldfit.engines.base import Report
from fieldfit.engines.mcmc.chain import Chain, Stretch
from fieldfit.linalg import one_thread

POLL_SECONDS = 0.1


@dataclass
class Runner:
    chains: list[Chain]
    executor: Executor
    report: Report

    def warm_up(self, sweeps: int) -> None:
        """Tune for so many more sweeps, and keep nothing."""
        for chain in self.chains:
            chain.sweep.clock.warmup = chain.sweep.clock.sweep + sweeps
        self.draw("Warming up", 1, sweeps, 1)

    def draw(self, stage: str, count: int, thin: int, truth_thin: int) -> Stretch:
        """Draws of all chains, with the chain as the first axis."""
        clocks = [chain.sweep.clock for chain in self.chains]
        before, total = sum(clock.sweep for clock in clocks), len(clocks) * count * thin
        tasks = [
            self.executor.submit(_draw, chain, count, thin, truth_thin) for chain in self.chains
        ]
        try:
            for task in tasks:
                while not _finished(task):
                    self.report(stage, sum(clock.sweep for clock in clocks) - before, total)
            results = [task.result() for task in tasks]
        except BaseException:
            for clock, task in zip(clocks, tasks, strict=True):
                clock.stop = True
                task.cancel()
            raise
        self.report(stage, total, total)
        # Another process returns a copy of the chain.
        self.chains = [chain for chain, _ in results]
        return Stretch(*map(np.stack, zip(*(stretch for _, stretch in results), strict=True)))


@one_thread()
def _draw(chain: Chain, count: int, thin: int, truth_thin: int) -> tuple[Chain, Stretch]:
    return chain, chain.draw(count, thin, truth_thin)


def _finished(task: Future[Any]) -> bool:
    with contextlib.suppress(TimeoutError):
        task.exception(POLL_SECONDS)
    return task.done()
