"""What an engine is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array
from fieldfit.io.archive import storable
from fieldfit.model.built import Built
from fieldfit.model.problem import Problem
from fieldfit.model.structure import Structure


@storable
class Sample:
    """Joint draws from a posterior."""

    values: Array  # (chain, draw, value)
    # For each latent covariate, (draw, unit) of its true values less the readings' centre. These
    # are a thinned subset of the draws, in single precision.
    truths: tuple[Array, ...]
    description: str
    diagnostics: dict[str, tuple[float, float]]  # effective size and R-hat, by name
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Job:
    structure: Structure
    built: Built
    seed: np.random.SeedSequence
    executor: Executor | None
    report: Callable[[str, int, int], None]  # the stage, and how much of it is done of how much


class Engine(ABC):
    @abstractmethod
    def run(self, job: Job) -> Sample: ...
