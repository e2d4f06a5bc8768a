"""Plain measurements of triangles, given as (vertices, triangles)."""

import numpy as np

from fieldfit.arrays import Array

NEXT, PREVIOUS = [1, 2, 0], [2, 0, 1]


def sides(vertices: Array, triangles: Array) -> tuple[Array, Array]:
    """The x and y components, each (3, triangle), of the side opposite each corner."""
    x, y = vertices[:, 0][triangles.T], vertices[:, 1][triangles.T]
    return x[PREVIOUS] - x[NEXT], y[PREVIOUS] - y[NEXT]


def signed_areas(dx: Array, dy: Array) -> Array:
    """From the sides. Anticlockwise triangles are positive."""
    return np.asarray((dx[0] * dy[1] - dy[0] * dx[1]) / 2)


def side_ends(triangles: Array) -> tuple[Array, Array]:
    """The nodes at which the sides start and end, in the flattened order of `sides`."""
    return triangles.T[NEXT].ravel(), triangles.T[PREVIOUS].ravel()


def edge_keys(triangles: Array, nodes: int) -> Array:
    """For each side, higher node × nodes + lower node: the same from both of its triangles."""
    start, end = side_ends(triangles)
    return np.asarray(np.maximum(start, end) * nodes + np.minimum(start, end))


def rim_sides(triangles: Array, nodes: int) -> Array:
    """The numbers of the sides that no other triangle shares."""
    keys = edge_keys(triangles, nodes)
    order = np.argsort(keys)
    fresh = np.diff(keys[order], prepend=-1, append=-1) != 0
    return np.asarray(order[fresh[:-1] & fresh[1:]])


def as_complex(points: Array) -> Array:
    """Each point as one number, which sorts by x and then by y."""
    return np.ascontiguousarray(points, dtype=float).view(complex)[:, 0]


def as_pairs(numbers: Array) -> Array:
    return np.column_stack([numbers.real, numbers.imag])
