"""Finite-element matrices for the piecewise linear functions φ on a mesh."""

from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.triangles import NEXT, PREVIOUS, edge_keys, sides, signed_areas


class Elements(NamedTuple):
    """The entries are the diagonal in order, and then each edge once with row > column."""

    mass: Array  # ∫ φi
    rows: Array
    columns: Array
    stiffness: Array  # (3, entry): ∫ ∂xφi ∂xφj, ∫ (∂xφi ∂yφj + ∂yφi ∂xφj), ∫ ∂yφi ∂yφj


def elements(mesh: Mesh) -> Elements:
    """In a triangle, ∇φ is the opposite side turned by a right angle, over twice the area."""
    nodes = len(mesh.vertices)
    dx, dy = sides(mesh.vertices, mesh.triangles)
    areas = np.abs(signed_areas(dx, dy))
    mass = np.bincount(mesh.triangles.ravel(), np.repeat(areas / 3, 3), nodes)
    keys, edge = np.unique(edge_keys(mesh.triangles, nodes), return_inverse=True)
    rows, columns = np.divmod(keys, nodes)
    xi, yi, xj, yj = dx[NEXT], dy[NEXT], dx[PREVIOUS], dy[PREVIOUS]
    stiffness = np.empty((3, nodes + len(keys)))
    for entries, product in zip(stiffness, (yi * yj, -xi * yj - yi * xj, xi * xj), strict=True):
        entries[nodes:] = links = np.bincount(edge, (product / (4 * areas)).ravel())
        # The φ sum to one, so each row sums to zero.
        entries[:nodes] = -np.bincount(rows, links, nodes) - np.bincount(columns, links, nodes)
    diagonal = np.arange(nodes)
    return Elements(mass, np.r_[diagonal, rows], np.r_[diagonal, columns], stiffness)
