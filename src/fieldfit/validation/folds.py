"""What a scheme is given, and the folds that it makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.table import ordered_codes
from fieldfit.posterior.locations import Locations
from fieldfit.problem import Problem
from fieldfit.validation.cohort import Cohort

MAX_FOLDS = 5_000


class Fold(NamedTuple):
    number: int
    tests: Array  # the rows to predict
    hidden: Array  # those and their buffer

    def within(self, rows: Array) -> "Fold":
        """From the cohort's observations to their `rows` in one fit's table."""
        return Fold(self.number, rows[self.tests], rows[self.hidden])


@dataclass(frozen=True)
class Plan:
    """Observations go by their place in the cohort's table."""

    description: str
    names: Sequence[str]  # of the folds, for messages
    tests: Sequence[Array]  # the observations that each fold predicts
    clusters: Array  # each observation's; the errors of different ones count as independent
    locations: Locations | None = None
    radius: float = 0.0
    buffer: Callable[[Array], Array] | None = None  # from a fold's tests to all that it hides
    problems: Sequence[Problem] = ()

    def hidden(self, fold: int) -> Array:
        return self.buffer(self.tests[fold]) if self.buffer else self.tests[fold]


class Deck(NamedTuple):
    """The observations, with a ranking that depends on neither the row order nor the response."""

    cohort: Cohort
    rank: Array
    rng: np.random.Generator

    def numbered(self, groups: Array) -> Array:
        """The same groups, numbered from 0 in the order of the ranking."""
        order = np.argsort(self.rank)
        _, first, numbers = np.unique(groups[order], return_index=True, return_inverse=True)
        return np.asarray(np.argsort(np.argsort(first))[numbers][self.rank])

    def dealt(self, groups: Array, count: int) -> Array:
        """Each observation's fold. Whole groups go at random to whichever has the fewest rows."""
        groups = self.numbered(groups)
        sizes, order = np.bincount(groups), self.rng.permutation(groups.max() + 1)
        folds, totals = np.empty(len(sizes), int), np.zeros(count)
        if np.ptp(sizes) == 0:
            folds[order] = np.arange(len(sizes)) % count
            return folds[groups]
        # The large ones go first, so that the small ones can even the folds out.
        for group in order[np.argsort(sizes[order] < np.median(sizes), kind="stable")]:
            folds[group] = fold = np.argmin(totals)
            totals[fold] += sizes[group]
        return folds[groups]


class Scheme(ABC):
    """A way to hold rows out."""

    @abstractmethod
    def plan(self, deck: Deck) -> Plan: ...


def new_deck(cohort: Cohort, rng: np.random.Generator) -> Deck:
    """Only numbers and dates rank the rows, since a saved fit keeps those as they were."""
    frame, results = cohort.table.frame, cohort.results.values()
    responses = {name for each in results for name in each.structure.response.names()}
    rank = np.zeros(len(frame), np.int64)
    columns = [frame[n] for n in frame if n not in responses and frame[n].dtype.kind in "biufmM"]
    for column in (*columns, frame.index.to_flat_index(), np.arange(len(frame))):
        if rank.max() < len(frame) - 1:
            keys = rank * (len(frame) + 1) + ordered_codes(column)[0] + 1
            rank = np.unique(keys, return_inverse=True)[1]
    return Deck(cohort, rank, rng)


def members(folds: Array) -> list[Array]:
    """The observations of each number, which must run from 0 without a gap."""
    if (count := int(folds.max()) + 1) > MAX_FOLDS:
        raise too_many(count, "Ask for fewer, with k=.")
    return np.split(np.argsort(folds, kind="stable"), np.cumsum(np.bincount(folds))[:-1])


def too_many(count: int, remedy: str) -> InputError:
    return InputError(f"That makes {count:,} folds, and the most is {MAX_FOLDS:,}. {remedy}")


def numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
