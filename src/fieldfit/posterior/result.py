"""A fit's complete state."""

import functools
import zlib
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.base import Sample
from fieldfit.formula.table import Table
from fieldfit.model.problem import Problem
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure


@dataclass(frozen=True, eq=False)
class Result:
    specification: Specification
    structure: Structure
    table: Table  # the rows that were kept, in the user's order
    columns: tuple[str, ...]  # those that the model uses
    sample: Sample
    seed: int
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]

    @property
    def values(self) -> Array:
        """(draw, value), the chains one after another."""
        return self.sample.values.reshape(self.draw_count, -1)

    @property
    def draw_count(self) -> int:
        return int(self.sample.values.shape[0] * self.sample.values.shape[1])

    @functools.cached_property
    def by_value(self) -> Array:
        """(value, draw)."""
        return np.ascontiguousarray(self.values.T)

    @functools.cached_property
    def reported(self) -> dict[str, Array]:
        return self.structure.reported(self.sample.values)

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
