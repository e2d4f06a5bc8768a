"""The lattice, and which of its cells belong to the field."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, spatial

from fieldfit.alignment.options import Options
from fieldfit.alignment.placing import box_of
from fieldfit.alignment.surveys import Survey
from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.cells import Cells

MOST_CELLS = 5_000_000
TRIANGULATED = 2_000  # cells that show how far apart a survey's readings lie


class Cover(NamedTuple):
    """Where one survey went."""

    homes: Array  # each position's cell, or −1
    held: Array  # the cells that hold a position
    gap: float  # a cell further than this from every position stays empty


class Field(NamedTuple):
    lattice: Cells
    cells: Array  # their numbers, in order
    covers: list[Cover]


def field_of(surveys: list[Survey], boundary: Any, options: Options) -> Field:
    """The cells that may get a value.

    Their centres lie in the boundary. Without one, they hold a reading or lie between cells that
    do, so that the field grows neither at its rim nor into a bay.
    """
    if boundary is None:
        corners = np.vstack([box_of(survey.points) for survey in surveys])
    else:
        corners = np.reshape(boundary.bounds, (2, 2))
    lattice = Cells.covering(corners, options.cell)
    covers = [_cover(lattice, survey.points, options) for survey in surveys]
    held = np.unique(np.concatenate([cover.held for cover in covers]))
    if np.ptp(corners, axis=0).max() < lattice.size:
        raise InputError(
            f"The whole field is smaller than one cell of {lattice.size:g}. Use a smaller cell=. "
            "If the coordinates are degrees, say so with crs=4326."
        )
    gap = max(cover.gap for cover in covers)
    near = held if options.method == "mean" else _near(lattice, held, gap, boundary is None)
    cells = near[in_hull(lattice, held, near) if boundary is None else _in(boundary, lattice, near)]
    if not len(cells):
        raise InputError("No cell near a reading has its centre in the boundary. Reduce cell=.")
    return Field(lattice, cells, covers)


def in_hull(lattice: Cells, held: Array, cells: Array) -> Array:
    """Whole numbers of rows and columns keep the cells on the hull's edge exactly on it."""
    import shapely

    steps = np.diff(held // lattice.columns, prepend=-1, append=-1) != 0
    ends = held[steps[:-1] | steps[1:]]  # only the ends of a row can be corners
    hull = shapely.multipoints(np.column_stack(np.divmod(ends, lattice.columns))).convex_hull
    return np.asarray(shapely.intersects_xy(hull, *np.divmod(cells, lattice.columns)))


def _in(boundary: Any, lattice: Cells, cells: Array) -> Array:
    import shapely

    return np.asarray(shapely.intersects_xy(boundary, *lattice.centres(cells).T))


def _cover(lattice: Cells, points: Array, options: Options) -> Cover:
    homes = lattice.numbers(points)
    held = np.unique(homes[homes >= 0])
    return Cover(homes, held, options.max_distance or _usual_gap(lattice, held))


def _usual_gap(lattice: Cells, held: Array) -> float:
    """The median of the longest sides of the triangles between cells that hold a reading.

    That is a cell's diagonal in a dense survey, and about the distance between passes otherwise.
    """
    places = np.column_stack(np.divmod(held, lattice.columns))
    distances = np.abs(places - np.median(places, axis=0)).max(axis=1)
    places = places[np.argsort(distances, kind="stable")[:TRIANGULATED]]
    if np.linalg.matrix_rank(places - places[0]) < 2:  # one straight transect
        return math.sqrt(2) * lattice.size
    corners = places[spatial.Delaunay(places).simplices]
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    return float(np.median(sides.max(axis=1))) * lattice.size


def _near(lattice: Cells, held: Array, distance: float, closed: bool) -> Array:
    """The cells in a square around each of those held. If `closed`, only those that fill a gap."""
    marks = np.zeros((lattice.rows, lattice.columns), bool)
    marks.flat[held] = True
    steps = min(math.ceil(distance / lattice.size), max(marks.shape))
    marks = ndimage.maximum_filter(marks, 2 * steps + 1, mode="constant")
    if (count := np.count_nonzero(marks)) > MOST_CELLS:
        raise InputError(
            f"Cells of {lattice.size:g} would number about {count:,} around the readings, and the "
            f"most is {MOST_CELLS:,}. Use a larger cell= (in metres if the coordinates are "
            "degrees), or align one part of the area at a time."
        )
    if closed:
        marks = ndimage.minimum_filter(marks, 2 * steps + 1, mode="nearest")
    return np.flatnonzero(marks)
