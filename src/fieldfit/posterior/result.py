"""A fit's complete state."""

import functools
import math
import zlib
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.base import Engine, Mixture, Sample
from fieldfit.formula.table import Table
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure
from fieldfit.posterior.gaussians import Gaussians
from fieldfit.posterior.normal_mixture import NormalMixture
from fieldfit.problem import Problem

QUANTILES = 4_000


@dataclass(frozen=True, eq=False)
class Result:
    specification: Specification
    structure: Structure
    table: Table  # the rows that were kept, in the user's order
    columns: tuple[str, ...]  # those that the model uses
    sample: Sample | Mixture
    engines: tuple[Engine, ...]  # the one that made it, and any that could have taken over
    seed: int
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]

    @functools.cached_property
    def gaussians(self) -> Gaussians | None:
        sample = self.sample
        return (
            Gaussians(self.structure, self.table, sample) if isinstance(sample, Mixture) else None
        )

    @functools.cached_property
    def fitted_count(self) -> int:
        return int(self.structure.response.present(self.table).sum())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws in each."""
        sample = self.sample
        return (1, len(sample.member)) if isinstance(sample, Mixture) else sample.values.shape[:2]

    @property
    def draw_count(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> Array:
        """(draw, value), the chains one after another."""
        return (
            self.by_value.T if self.gaussians else self.sample.values.reshape(self.draw_count, -1)
        )

    @functools.cached_property
    def by_value(self) -> Array:
        """(value, draw). A mixture's draws are made here, when they are first wanted."""
        if self.gaussians:
            return self.gaussians.draws(self.generator("draws", 0))
        return np.ascontiguousarray(self.values.T)

    @functools.cached_property
    def mean_values(self) -> Array:
        if isinstance(self.sample, Mixture):
            return np.asarray(self.sample.weights @ self.sample.values)
        return np.asarray(self.values.mean(axis=0))

    @functools.cached_property
    def reported(self) -> dict[str, Array]:
        """Joint draws (chain, draw) by name."""
        return self.structure.reported(lambda index: self.values[:, index].reshape(self.shape))

    @functools.cached_property
    def marginals(self) -> dict[str, Array]:
        """For each name, values that follow its marginal posterior. They need not be joint."""
        mixture = self.sample
        if not isinstance(mixture, Mixture):
            larger = mixture.larger
            return (
                self.reported if larger is None else self.structure.reported(larger.T.__getitem__)
            )
        places = [n.position for n in self.structure.named() if n.position < mixture.modes.shape[1]]
        coefficients = NormalMixture(mixture.weights, mixture.values[:, places], mixture.sds)
        columns = dict(zip(places, coefficients.evenly(QUANTILES), strict=True))
        columns |= dict(zip(mixture.free.tolist(), mixture.sample.T, strict=True))
        return self.structure.reported(lambda index: columns.get(index, mixture.values[:1, index]))

    def some_draws(self, most: int) -> slice:
        """An even selection of the draws, for work that costs too much per draw to use all."""
        return slice(None, None, -(-self.draw_count // most))

    def generator(self, purpose: str, key: int | str) -> np.random.Generator:
        """Random numbers that depend only on the fit's seed and the arguments.

        So a row's draws are the same whichever other rows are predicted with it.
        """
        words = key.encode() if isinstance(key, str) else key.to_bytes(8, "little")
        entropy = [self.seed, zlib.crc32(purpose.encode()), int.from_bytes(words + b"\1", "little")]
        return np.random.Generator(np.random.SFC64(entropy))

    def noise(self, purpose: str, key: int | str) -> Array:
        """A standard normal for each draw."""
        return self.generator(purpose, key).standard_normal(self.draw_count)
