"""What one subset's fit says about each parameter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import spatial, special

from fieldfit.arrays import Array
from fieldfit.formula.table import Table
from fieldfit.posterior.result import Result
from fieldfit.terms.base import Term
from fieldfit.terms.field import Field, Places
from fieldfit.terms.known_error import ErrorTerm
from fieldfit.terms.margins import Levels, Numeric

MOST_QUERIES = 3_000


class Scale(NamedTuple):
    """A map from between two limits to the whole line."""

    lower: float = -np.inf
    upper: float = np.inf

    def forward(self, values: Array) -> Array:
        if self.lower == -np.inf:
            return values
        above = np.maximum(values - self.lower, 1e-300)
        return np.log(above) - (
            np.log(np.maximum(self.upper - values, 1e-300)) if self.upper < np.inf else 0
        )

    def back(self, values: Array) -> Array:
        if self.lower == -np.inf:
            return values
        if self.upper == np.inf:
            return np.asarray(self.lower + np.exp(values))
        return np.asarray(self.lower + (self.upper - self.lower) * special.expit(values))


def estimates(result: Result) -> pd.DataFrame:
    """By name: the posterior `mean`, the `centre` and `variance` on the `Scale` with its limits,
    and at most how much of that variance other subsets can share, as `smoothness`.
    """
    values = {name: np.ravel(each) for name, each in result.marginals.items()}
    scales = {
        n.name: Scale(p.lower, p.upper) for n in result.structure.named() if (p := n.parameter)
    }
    for term in (term for term, _, _ in result.structure.placed() if isinstance(term, Field)):
        range_, sd = (each.name for each in term.hyperparameters[:2])
        stem, sill = sd.removesuffix("sd"), values[sd] ** 2
        derived = {f"{stem}sill": sill, f"{stem}range_over_sill": values[range_] / sill}
        values, scales = values | derived, scales | dict.fromkeys(derived, Scale(0.0))
    smoothness, rows = dict(_smoothness(result)), {}
    for name, own in values.items():
        scale = scales.get(name, Scale()) if np.ptp(own) else Scale()
        line = scale.forward(own)
        rows[name] = own.mean(), line.mean(), line.var(), *scale, smoothness.get(name, 1.0)
    columns = ["mean", "centre", "variance", "least", "most", "smoothness"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")


def _smoothness(result: Result) -> Iterator[tuple[str, float]]:
    """How much of each linear covariate a field, smooth or random term could imitate.

    That is its correlation between rows that are neighbours in such a term.
    """
    structure = result.structure
    if (
        structure.composed
        or structure.latents
        or (structure.known and not structure.known.independent)
    ):
        return
    table, terms = (
        result.table.take(structure.response.present(result.table)),
        structure.predictors[0].terms,
    )
    flexible = [term for term in terms if term.hyperparameters and not isinstance(term, ErrorTerm)]
    pairs = [_neighbours(term, table) for term in flexible]
    if any(pair is None for pair in pairs):
        return
    for term in (term for term in terms if term.margins and not term.hyperparameters):
        design = term.basis(table).matrix(term.size)
        found = [
            _correlations(*(design[rows].toarray() for rows in pair)) for pair in pairs if pair
        ]
        yield from zip(
            term.coefficient_names(), np.max(found or [np.zeros(term.size)], axis=0), strict=True
        )


def _neighbours(term: Term, table: Table) -> tuple[Array, Array] | None:
    """Some rows, and the nearest other row of each. None for a term that has no such notion."""
    if not all(isinstance(margin, Places | Numeric | Levels) for margin in term.margins):
        return None
    axes = []
    for margin in term.margins:
        values = margin.read(table).reshape(len(table), -1)
        axes.append(
            1e6 * values if isinstance(margin, Levels) else values / (values.std(axis=0).max() or 1)
        )
    points = np.hstack(axes)
    points += np.random.default_rng(0).normal(0, 1e-6, points.shape)  # ties fall at random
    rows = np.arange(0, len(table), 1 + len(table) // MOST_QUERIES)
    tree = spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
    return rows, tree.query(points[rows], 2)[1][:, 1]


def _correlations(first: Array, second: Array) -> Array:
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    squares = np.sum(first**2 + second**2, axis=0) / 2
    return np.asarray(
        np.where(squares > 0, np.sum(first * second, axis=0) / np.maximum(squares, 1e-300), 1)
    )
