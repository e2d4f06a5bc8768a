"""What a fold's training rows must offer before its tests can be predicted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import listing
from fieldfit.model.structure import Structure
from fieldfit.terms.margins import Levels
from fieldfit.validation.cohort import Cohort


class Factor(NamedTuple):
    """One factor or an interaction, on the cohort's observations."""

    name: str
    codes: Array
    levels: list[str]
    counts: Array


class Needs:
    """Those of all the models, so that they predict the same rows."""

    def __init__(self, cohort: Cohort) -> None:
        self.observations, self._factors = len(cohort.table), dict[str, Factor]()
        structures = [result.structure for result in cohort.results.values()]
        self.rows = max(
            2, *(sum(len(t.parameters()) for t in s.predictors[0].terms) for s in structures)
        )
        for name, result in cohort.results.items():
            table = result.table.take(cohort.rows[name])
            for margins in _fixed_levels(result.structure):
                found, codes = np.unique(
                    [m.read(table) for m in margins], axis=1, return_inverse=True
                )
                levels = [
                    ":".join(margin.levels[k] for margin, k in zip(margins, own, strict=True))
                    for own in found.T
                ]
                label = ":".join(margin.name for margin in margins)
                self._factors[label] = Factor(
                    label, codes.ravel(), levels, np.bincount(codes.ravel())
                )

    def lacking(self, tests: Array, hidden: Array) -> tuple[Array, str]:
        """The tests with a level that no training row has, and those levels in words."""
        unknown, words = np.zeros(len(tests), bool), []
        for name, codes, levels, counts in self._factors.values():
            absent = (np.bincount(codes[hidden], minlength=len(counts)) == counts)[codes[tests]]
            if (absent & ~unknown).any():
                own = listing((f"'{levels[k]}'" for k in np.unique(codes[tests][absent])), 4)
                words.append(f"level {own} of '{name}'")
            unknown |= absent
        return unknown, " or ".join(words)


def _fixed_levels(structure: Structure) -> Iterator[list[Levels]]:
    for predictor in structure.predictors:
        for term in predictor.terms:
            margins = [margin for margin in term.margins if isinstance(margin, Levels)]
            if margins and not term.pools_levels:
                yield margins
