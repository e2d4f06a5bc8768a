"""The ways to choose rows."""

from numbers import Integral
from typing import Any

import numpy as np

from fieldfit.arguments import is_number
from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.geo.arguments import Seed, generator, refuse_other_order
from fieldfit.sample.inputs import checked_count, scaled_points
from fieldfit.sample.pivotal import pivotal_rows
from fieldfit.sample.probabilities import design_probabilities
from fieldfit.sample.strata import dealt_labels

METHODS = ("nearest", "mutual")


def balanced(
    coords: Any,
    size: int | None = None,
    probabilities: Any = None,
    seed: Seed = None,
    *,
    method: str = "nearest",
    weights: Any = None,
) -> Array:
    """The sorted positions of a spatially balanced sample, by the local pivotal method.

    Args:
        coords: An array or table of places, in one or two dimensions. Degrees are projected.
        size: The exact number of rows to choose. `probabilities` imply it.
        probabilities: Each row's chance of being chosen, within [0, 1] and summing to `size`.
        seed: A whole number, or a NumPy Generator.
        method: A random row competes with its "nearest" neighbour (LPM2), or only with a "mutual"
            nearest neighbour (LPM1), which is slower and a little more even.
        weights: Sizes to which the chances are proportional, as in `inclusion_probabilities`.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. {choices(str(method), METHODS)}")
    points = scaled_points(coords)
    refuse_other_order(probabilities, coords, "probabilities")
    refuse_other_order(weights, coords, "weights")
    shares = design_probabilities(len(points), size, probabilities, weights)
    return pivotal_rows(points, shares, method == "mutual", generator(seed))


def partition(coords: Any, parts: int, seed: Seed = None) -> Array:
    """A label from 0 to `parts` − 1 for each row, such that every part is spatially balanced.

    The parts' sizes differ by at most one row, and each row is equally likely to be in each part.
    """
    points = scaled_points(coords)
    return dealt_labels(points, checked_count(parts, "parts", len(points)), generator(seed))


def random(coords: Any, size: int, seed: Seed = None) -> Array:
    """The sorted positions of a simple random sample. `coords` may be just the number of rows."""
    rows = int(coords) if is_number(coords, Integral) else len(scaled_points(coords))
    size = checked_count(size, "size", rows)
    return np.sort(generator(seed).choice(rows, size, replace=False, shuffle=False))
