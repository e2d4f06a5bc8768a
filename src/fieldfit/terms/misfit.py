"""Whether a fitted Matérn field varies more over long distances than its own range allows."""

import math

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.geo.mesh import Mesh
from fieldfit.terms.spde import Spde, write_operator

EXCESS = 1.8
CHANCE = 2e-4
FEWEST_BLOCKS = 4


def leftover_scale(
    penalty: Spde, mesh: Mesh, occupied: Array, fields: Array, hyperparameters: Array
) -> tuple[float, float] | None:
    """The side of the blocks in which the excess is clearest, and the ratio of the variances.

    Under the prior, K x has independent entries with the variances 4π sd² κ² C, and so have its
    sums over blocks. The posterior mean can only vary less than that.
    """
    reach, sd, *stretch = hyperparameters.tolist()
    kappa_squared = 8 * penalty.mean_mass / reach**2
    write_operator(penalty, kappa_squared, *(stretch or (0.0, 0.0)))
    noise = [_product(penalty, field) for field in fields]
    variance = 4 * math.pi * sd**2 * kappa_squared * penalty.mass
    corner, near = mesh.vertices[occupied].min(axis=0), mesh.vertices[occupied].max(axis=0)
    side, found = math.dist(corner, near) / 3, []
    while side > reach / 2:
        x, y = np.floor((mesh.vertices - corner) / side + 0.01).astype(np.int64).T
        block = np.unique(x * 2**32 + y, return_inverse=True)[1]
        seen = np.bincount(block, occupied) > 0
        squares = [np.bincount(block, each) ** 2 / np.bincount(block, variance) for each in noise]
        count, ratio = len(noise) * seen.sum(), float(np.mean(squares, axis=0)[seen].mean())
        if (
            count >= FEWEST_BLOCKS
            and ratio > EXCESS
            and special.chdtrc(count, count * ratio) < CHANCE
        ):
            found.append((ratio, side))
        side /= 1.5
    return max(found)[::-1] if found else None


def _product(penalty: Spde, field: Array) -> Array:
    """K x."""
    size, rows, columns = len(field), penalty.operator_rows, penalty.operator_columns
    lower = np.bincount(rows, penalty.operator * field[columns], size)
    upper = np.bincount(columns[size:], penalty.operator[size:] * field[rows[size:]], size)
    return np.asarray(lower + upper)
