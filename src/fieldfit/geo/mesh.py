"""A triangular mesh in the plane."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fieldfit.arrays import Array, shared
from fieldfit.errors import InputError, counted
from fieldfit.geo import locating
from fieldfit.geo.arguments import numeric_columns
from fieldfit.geo.mesh_checks import check_rim, checked_arrays
from fieldfit.geo.triangles import sides
from fieldfit.io.archive import storable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@storable
class Mesh:
    """Triangles that meet edge to edge, in any number of pieces and with any holes.

    `vertices` has two coordinates in each row, and at most 1,000,000 rows. `triangles` has three
    vertex numbers in each row, counted from 0, in either orientation. Both are copied.
    """

    vertices: Array
    triangles: Array

    def __post_init__(self) -> None:
        _fill(self, *checked_arrays(self.vertices, self.triangles))
        check_rim(self.vertices, self.triangles, self._index)

    @staticmethod
    def build(
        coords: Any,
        max_edge: float | tuple[float, float] | None = None,
        offset: float | tuple[float, float] | None = None,
        cutoff: float | None = None,
        boundary: Any = None,
        crs: object = None,
    ) -> "Mesh":
        """A mesh that is fine near the points `coords`, and coarser farther out.

        `max_edge` is the longest edge, or a pair: near the points, and elsewhere. The default is
        1/40 and 1/10 of the diagonal of the points' bounding box.

        `offset` is how far the mesh reaches beyond the points' convex hull, by default 1/5 of that
        diagonal. A pair gives the reach of the fine part, and the further reach of the coarse one.
        With a `boundary`, which may have holes, the mesh covers just that polygon.

        A positive `cutoff` puts nodes at points that are at least so far apart, and smooths away
        finer detail of the boundary.

        For degrees, known by `crs` or by a frame's column names, lengths are in metres and the
        vertices are degrees in the order of `coords`.
        """
        from fieldfit.geo.mesh_options import built_mesh  # which imports this module

        return built_mesh(coords, max_edge, offset, cutoff, boundary, crs)

    def locate(self, points: Any) -> tuple[Array, Array]:
        """Each point's triangle and the weights of its corners, or -1 and zeros outside."""
        return locating.locate(self._index, numeric_columns(points, 2, "`points`"))

    def plot(self, points: Any = None, ax: "Axes | None" = None) -> "Figure":
        """The triangles, and any `points` in the same coordinates.

        A frame's columns name the axes. If they are a longitude and a latitude, so is the map.
        """
        from fieldfit.geo.drawing import mesh_figure  # Matplotlib is slow to import

        return mesh_figure(self.vertices, self.triangles, points, ax)

    @cached_property
    def longest_edges(self) -> Array:
        dx, dy = sides(self.vertices, self.triangles)
        return shared(np.sqrt((dx**2 + dy**2).max(axis=0)))

    def moved(self, vertices: Array) -> "Mesh":
        """The same triangles on other vertices, such as projected ones. Folds are not sought."""
        points = numeric_columns(vertices, 2, "`vertices`")
        if len(points) != len(self.vertices):
            raise InputError(f"The mesh has {len(self.vertices):,} vertices, not {len(points):,}.")
        return unchecked_mesh(points, self.triangles)

    @cached_property
    def _index(self) -> locating.Index:
        return locating.index_of(self.vertices, self.triangles)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mesh)
            and np.array_equal(self.vertices, other.vertices)
            and np.array_equal(self.triangles, other.triangles)
        )

    def __hash__(self) -> int:
        return hash((len(self.vertices), len(self.triangles)))

    def __repr__(self) -> str:
        nodes, triangles = len(self.vertices), len(self.triangles)
        return f"Mesh({counted(nodes, 'node')}, {counted(triangles, 'triangle')})"


def unchecked_mesh(vertices: Array, triangles: Array) -> Mesh:
    """A mesh that takes over arrays known to be sound."""
    mesh = object.__new__(Mesh)
    _fill(mesh, vertices, triangles)
    return mesh


def _fill(mesh: Mesh, vertices: Array, triangles: Array) -> None:
    # Read-only, because the cached index would not follow an edit.
    vars(mesh).update(vertices=shared(vertices), triangles=shared(triangles))
