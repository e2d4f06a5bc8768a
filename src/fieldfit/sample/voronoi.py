"""How evenly a sample covers its population."""

from typing import Any

import numpy as np

from fieldfit.arrays import Matrix, Vector
from fieldfit.compiled import kernel
from fieldfit.geo.arguments import refuse_other_order
from fieldfit.sample.inputs import checked_rows, scaled_points
from fieldfit.sample.probabilities import design_probabilities
from fieldfit.sample.tree import Tree, find_near, new_tree


def balance(coords: Any, rows: Any, probabilities: Any = None) -> float:
    """The Voronoi balance index of Stevens and Olsen (2004). Lower is more even, and 0 is ideal.

    Each row gives its inclusion probability to the nearest sampled row, in equal shares if several
    tie. The index is the mean of (v − 1)² over the totals v that the sampled rows receive.

    Args:
        coords: The places of all rows.
        rows: The positions of the sampled ones.
        probabilities: Those that the sample was drawn with, if they were unequal.
    """
    points = scaled_points(coords)
    rows = checked_rows(rows, len(points))
    refuse_other_order(probabilities, coords, "probabilities")
    shares = design_probabilities(len(points), len(rows), probabilities, None)
    # Each place enters once, or a place sampled many times would make every search long.
    places, repeats = np.unique(points[rows].view(complex), return_counts=True)
    tree = new_tree(places.view(float).reshape(-1, 2), np.random.default_rng(0))
    repeats, totals = repeats[tree.rows].astype(float), np.zeros(len(places))
    _collect(tree, repeats, points, shares, totals)
    return float(np.average((totals - 1) ** 2, weights=repeats))


@kernel
def _collect(tree: Tree, repeats: Vector, points: Matrix, shares: Vector, totals: Vector) -> None:
    """Add up what one sampled row in each slot receives."""
    for row in range(len(points)):
        find_near(tree, points[row, 0], points[row, 1])
        sharing = 0.0
        for i in range(tree.ties):
            sharing += repeats[tree.found[i]]
        for i in range(tree.ties):
            totals[tree.found[i]] += shares[row] / sharing
