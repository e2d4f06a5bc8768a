"""Patterns that between them reach every path, and random matrices to fill them."""

import functools
from typing import NamedTuple

import numpy as np

from fieldfit.linalg import analyse, factorise, new_factor


def banded(size, bandwidth):
    return abs(np.subtract.outer(np.arange(size), np.arange(size))) <= bandwidth


def random_graph(size, density):
    return np.random.default_rng(size).random((size, size)) < density / 2


def bordered(links, count, density=1.0):
    """Put nodes in front that are linked to a share of all the others."""
    links = np.pad(links, (count, 0))
    links[:count] = np.random.default_rng(count).random((count, len(links))) < density
    return links


def groups(*factors):
    """Random intercepts for each row, and for each level of each factor."""
    design = np.hstack([np.eye(max(f) + 1)[f] for f in (np.arange(len(factors[0])), *factors)])
    return design.T @ design > 0


def lattice(*shape):
    return np.indices(shape).reshape(len(shape), -1).T.astype(float)


def within(points, radius):
    return np.linalg.norm(points[:, None] - points, axis=2) <= radius


GRID, CUBE, LINE = lattice(24, 24), lattice(7, 7, 7), lattice(250)
ISLANDS = np.r_[lattice(12, 12), lattice(12, 12) + 50, 5 * lattice(3, 3) - 50]


def unplaced(count):
    return np.r_[np.full((count, 2), np.nan), GRID]


PATTERNS = {
    **{f"dense {n}": lambda n=n: (banded(n, n), None) for n in (1, 2, 5, 8, 23, 110, 330)},
    "small and sparse": lambda: (banded(40, 2), None),
    "diagonal": lambda: (banded(250, 0), None),
    "tridiagonal": lambda: (banded(250, 1), None),
    "banded": lambda: (banded(300, 7), None),
    "arrow": lambda: (bordered(banded(600, 0), 22, 0.6), None),
    "star": lambda: (bordered(banded(300, 0), 1), None),
    "wide arrow": lambda: (bordered(np.kron(np.eye(5), np.ones((100, 100))) > 0, 200), None),
    "nested": lambda: (bordered(groups(np.arange(400) // 8), 3), None),
    "crossed": lambda: (bordered(groups(np.arange(400) // 20, np.arange(400) % 23), 3), None),
    "forest": lambda: (random_graph(400, 0.002), None),
    "random": lambda: (random_graph(400, 0.015), None),
    "random and filling": lambda: (random_graph(450, 0.2), None),
    "grid": lambda: (within(GRID, 2), None),
    "placed grid": lambda: (within(GRID, 2), GRID),
    "placed line": lambda: (within(LINE, 2), LINE),
    "placed cube": lambda: (within(CUBE, 1), CUBE),
    "islands": lambda: (within(ISLANDS, 1.5), None),
    "placed islands": lambda: (within(ISLANDS, 1.5), ISLANDS),
    "duplicate coordinates": lambda: (within(GRID, 1), GRID // 4),
    "identical coordinates": lambda: (within(GRID, 1), 0 * GRID),
    "misleading coordinates": lambda: (random_graph(len(GRID), 0.01), GRID),
    "no finite coordinates": lambda: (within(GRID, 1), np.nan * GRID),
    "few unplaced": lambda: (bordered(within(GRID, 1), 4, 0.3), unplaced(4)),
    "many unplaced": lambda: (bordered(within(GRID, 1), 300, 0.001), unplaced(300)),
}


class Problem(NamedTuple):
    matrix: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    coordinates: np.ndarray | None

    @property
    def values(self):
        return self.matrix[self.rows, self.columns]

    def analysis(self):
        return analyse(self.rows, self.columns, len(self.matrix), self.coordinates)

    def factor(self):
        factor = new_factor(self.analysis())
        assert factorise(factor, self.values)
        return factor


@functools.cache
def problem(name):
    """A positive definite matrix, with its entries shuffled and taken from both triangles."""
    links, coordinates = PATTERNS[name]()
    rng = np.random.default_rng(1)
    matrix = np.tril((links | links.T) * rng.normal(size=links.shape), -1)
    matrix += matrix.T
    matrix += np.diag(abs(matrix).sum(axis=1) + rng.uniform(0.1, 1, len(matrix)))
    entries = rng.permuted(rng.permutation(np.argwhere(np.tril(matrix))), axis=1)
    return Problem(matrix, *entries.T, coordinates)
