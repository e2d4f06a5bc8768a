"""At most how much of each parameter's variance the subsets can share.

They share it through a field, smooth or random term. Such a term can imitate a linear covariate
only as far as that covariate is correlated between rows that are neighbours in the term.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import spatial

from fieldfit.arrays import Array
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.posterior.result import Result
from fieldfit.terms.base import Term
from fieldfit.terms.field import Places
from fieldfit.terms.known_error import ErrorTerm
from fieldfit.terms.margins import Levels, Margin, Numeric

MOST_ANCHORS = 3_000
APART = 1e3  # the distance between levels, in sds of the numbers


def smoothness(results: Iterator[Result]) -> dict[str, float]:
    """By name, leaving out those that may share all. Neighbours are sought in all the subsets."""
    first = next(results)
    structure = first.structure
    if structure.known and not structure.known.independent:
        return {}
    flexible = [
        t for t, _, _ in structure.placed() if t.hyperparameters and not isinstance(t, ErrorTerm)
    ]
    if not flexible:
        return dict.fromkeys(first.marginals, 0.0)
    margins = [margin for term in flexible for margin in term.margins]
    if (
        structure.composed
        or structure.latents
        or not all(isinstance(m, Places | Numeric | Levels) for m in margins)
    ):
        return {}
    tables = map(_seen, itertools.chain([first], results))
    some = list(itertools.islice(tables, 1 + MOST_ANCHORS // first.fitted_count))
    frame = pd.concat(each.frame for each in some)
    anchors = Table(frame.iloc[:: max(len(frame) // MOST_ANCHORS, 1)], first.table.context)
    searches = [_Search(term, anchors) for term in flexible]
    for own in itertools.chain(some, tables):
        for search in searches:
            search.visit(own)
    return dict(_correlations(structure, anchors, searches))


def _seen(result: Result) -> Table:
    return result.table.take(result.structure.response.present(result.table))


class _Search:
    """For each anchor, the nearest other row so far."""

    def __init__(self, term: Term, anchors: Table) -> None:
        self._term, self._anchors, self._rng = term, anchors, np.random.default_rng(0)
        self._scales = [
            1.0 if isinstance(margin, Levels) else _axes(margin, anchors).std(axis=0).max() or 1.0
            for margin in term.margins
        ]
        self._points = self._place(anchors)
        self._nearest, self._distances = anchors.frame, np.full(len(anchors), np.inf)

    def _place(self, table: Table) -> Array:
        scaled = zip(self._term.margins, self._scales, strict=True)
        points = np.hstack([_axes(margin, table) / scale for margin, scale in scaled])
        return points + self._rng.normal(0, 1e-5, points.shape)  # ties fall at random

    def visit(self, table: Table) -> None:
        tree = spatial.KDTree(self._place(table), balanced_tree=False, compact_nodes=False)
        distances, rows = tree.query(self._points, 2)
        is_itself = table.frame.index[rows[:, 0]] == self._anchors.frame.index
        distances, rows = (
            np.where(is_itself, each[:, 1], each[:, 0]) for each in (distances, rows)
        )
        both = pd.concat([self._nearest, table.frame.iloc[rows]])
        self._nearest = both.iloc[np.arange(len(rows)) + len(rows) * (distances < self._distances)]
        self._distances = np.minimum(distances, self._distances)

    @property
    def neighbours(self) -> Table:
        return Table(self._nearest, self._anchors.context)


def _axes(margin: Margin, table: Table) -> Array:
    """A level's place comes from its name, since the subsets number their levels differently."""
    if not isinstance(margin, Levels):
        return margin.read(table).reshape(len(table), -1)
    codes, names = table.labels(margin.expression)
    return np.asarray(APART * (pd.util.hash_array(np.array(names, object)) % 2**24)[codes, None])


def _correlations(
    structure: Structure, anchors: Table, searches: list[_Search]
) -> Iterator[tuple[str, float]]:
    for term in structure.predictors[0].terms:
        if term.margins and not term.hyperparameters:
            own, *others = (
                term.basis(table).matrix(term.size).toarray()
                for table in (anchors, *(search.neighbours for search in searches))
            )
            spreads = [own.var(axis=0) + other.var(axis=0) for other in others]
            gaps = [np.var(own - other, axis=0) for other in others]
            found = np.max(1 - np.divide(gaps, np.maximum(spreads, 1e-300)), axis=0)
            found -= len(own) ** -0.5  # or else chance alone would widen most intervals
            yield from zip(term.coefficient_names(), np.clip(found, 0, 1).tolist(), strict=True)
