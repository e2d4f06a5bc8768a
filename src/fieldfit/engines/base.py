"""What an engine is given, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.io.archive import storable
from fieldfit.model.built import Built
from fieldfit.model.structure import Structure
from fieldfit.problem import Problem

# For some hyperparameters, by their names: the curvature of their log posterior in a pilot fit.
Guess = Mapping[tuple[str, ...], Array]
Report = Callable[[str, int, int], None]  # the stage, and how much of it is done of how much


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
    larger: Array | None = None  # (draw, value): more draws, for the summary alone
    log_evidence: float = math.nan  # of the response on the model's scale


@storable
class Mixture:
    """A posterior in which the mean's coefficients are Gaussian at each of a few points.

    A point's precision is not stored. It follows from the data and the point's mode.
    """

    weights: Array
    values: Array  # (point, value), with the coefficients' means
    modes: Array  # (point, coefficient)
    sds: Array  # (point, named coefficient)
    free: Array  # the places in `values` of all that was integrated over
    sample: Array  # (draw, free): a large sample of those, whose first lines are the draws
    member: Array  # the point that gives each draw its coefficients
    order: Array  # of the factorisation, on which the draws depend
    log_evidence: float  # of the response on the model's scale; NaN if a prior is improper
    description: str
    problems: tuple[Problem, ...]

    truths: ClassVar[tuple[Array, ...]] = ()
    diagnostics: ClassVar[dict[str, tuple[float, float]]] = {}


@dataclass(frozen=True)
class Job:
    structure: Structure
    built: Built
    seed: np.random.SeedSequence
    executor: Executor | None
    report: Report
    guess: Guess  # if there was a pilot, the parameters' typical values are its mode


class Breakdown(InputError):
    """An engine found no result, but another may."""


class Engine(ABC):
    most_nodes: ClassVar[int]  # of an automatic mesh
    wants_start: ClassVar[bool] = False  # whether fields need a pilot fit to start from

    def obstacle(self, structure: Structure) -> str | None:
        """Why this engine cannot fit a model, and which one can."""
        return None

    def suits(self, structure: Structure, rows: int) -> bool:
        """Whether engine="auto" should try it on a model that it can fit."""
        return True

    @abstractmethod
    def run(self, job: Job) -> Sample | Mixture: ...
