"""A field's or a surface's mean and sd on pixels, left blank far from the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from fieldfit.arrays import Array
from fieldfit.geo.mesh import Mesh, unchecked_mesh
from fieldfit.model.structure import Placed
from fieldfit.posterior.bands import sum_band
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.result import Result
from fieldfit.posterior.terms import covariate_values, drawn_field, effect, places_of
from fieldfit.terms.field import Places
from fieldfit.terms.margins import Basis, Levels
from fieldfit.terms.matern import Nodes

PIXELS = 360  # along the longer side
MARGIN = 0.06  # around a field's data, as a share of their diagonal
SURFACE_POINTS = 60
# Without a mesh, each node of a lattice is kriged for each draw, so both are few.
LATTICE_NODES = 3_600
KRIGED_DRAWS = 400
ANY_LEVEL = 0.95


class Raster(NamedTuple):
    """The images are (first axis, second axis), with NaN where they are blank."""

    low: Array  # the corners, in the data's units
    high: Array
    mean: Array
    sd: Array
    points: Array  # (row, axis) of its own data

    def swapped(self) -> "Raster":
        return Raster(self.low[::-1], self.high[::-1], self.mean.T, self.sd.T, self.points[:, ::-1])


def surface_rasters(result: Result, placed: Placed, copies: range) -> list[Raster]:
    """For some levels of `by`."""
    points = np.column_stack([covariate_values(result, m) for m in placed.term.margins[-2:]])
    low, high = np.transpose([margin.grid(2)[0] for margin in placed.term.margins[-2:]])
    table = effect(result, placed, ANY_LEVEL, SURFACE_POINTS)
    coarse = table[["mean", "sd"]].to_numpy().T.reshape(2, -1, SURFACE_POINTS, SURFACE_POINTS)
    centres = (np.indices((PIXELS, PIXELS)) + 0.5) * (SURFACE_POINTS - 1) / PIXELS
    rasters = []
    for copy in copies:
        own = points[_rows_of_copy(result, placed, copy)]
        blank = np.where(_near(own, low, high, (PIXELS, PIXELS), 0.7 * MARGIN), 0, np.nan)
        mean, sd = (ndimage.map_coordinates(z, centres, order=1) + blank for z in coarse[:, copy])
        rasters.append(Raster(low, high, mean, sd, own))
    return rasters


def field_rasters(result: Result, scales: Sequence[Placed], copies: range) -> list[Raster]:
    """The sum of a field's scales, for some levels of `by`.

    It is summarised at nodes and interpolated between them. Summarising at the pixels would print
    the mesh on the sd, which dips inside each triangle.
    """
    places = places_of(scales[0])
    points = places.as_given(result.table)
    low, high, shape = _frame(places)
    pixels = np.argwhere(_near(points, low, high, shape, MARGIN))
    mesh = places.mesh if isinstance(places, Nodes) else _lattice(places, low, high, shape)
    triangle, weights = mesh.locate(places.planar(low + (pixels + 0.5) * (high - low) / shape))
    pixels, weights, triangle = (each[triangle >= 0] for each in (pixels, weights, triangle))
    nodes, corners = np.unique(mesh.triangles[triangle], return_inverse=True)
    table = _at_nodes(result, scales, mesh.vertices[nodes], copies)
    at_nodes = table[["mean", "sd"]].to_numpy().reshape(len(copies), len(nodes), 2)
    rasters = []
    for copy, values in zip(copies, at_nodes, strict=True):
        images = np.full((*shape, 2), np.nan)
        images[tuple(pixels.T)] = np.einsum("pc,pcq->pq", weights, values[corners.reshape(-1, 3)])
        own = points[_rows_of_copy(result, scales[0], copy)]
        rasters.append(Raster(low, high, images[..., 0], images[..., 1], own))
    return rasters


def _rows_of_copy(result: Result, placed: Placed, copy: int) -> Array:
    rows, by = np.flatnonzero(result.structure.response.present(result.table)), placed.term.margins
    return rows[by[0].read(result.table.take(rows)) == copy] if isinstance(by[0], Levels) else rows


def _frame(places: Places) -> tuple[Array, Array, tuple[int, int]]:
    """The corners of a box around the data, and its numbers of pixels that are square on land."""
    stretch, limits = np.ones(2), np.full(2, np.inf)
    if projection := places.projection:
        stretch[int(projection.latitude_first)] = math.cos(math.radians(projection.latitude))
        limits[int(not projection.latitude_first)] = 90
    margin = MARGIN * np.linalg.norm((places.high - places.low) * stretch) / stretch
    low, high = np.maximum(places.low - margin, -limits), np.minimum(places.high + margin, limits)
    sides = (high - low) * stretch
    first, second = np.ceil(PIXELS * sides / sides.max()).astype(int).tolist()
    return low, high, (first, second)


def _near(points: Array, low: Array, high: Array, shape: tuple[int, int], share: float) -> Array:
    """The pixels around the points, with gaps bridged from a `share` of their diagonal away.

    The rim is narrower than that, as its large sds would use up the colours. Sparse points reach
    further.
    """
    empty = np.ones(shape, bool)
    pixels = np.clip((points - low) / (high - low) * shape, 0, np.subtract(shape, 1)).astype(int)
    empty[tuple(pixels[np.isfinite(points).all(axis=1)].T)] = False
    diagonal = np.linalg.norm(np.ptp(pixels, axis=0))
    rim = max(diagonal * 0.6 / math.sqrt(np.sum(~empty)), 0.02 * PIXELS)
    bridge = max(diagonal * share, 2.5 * rim)
    pad = math.ceil(bridge) + 1
    covered = ndimage.distance_transform_edt(np.pad(empty, pad, constant_values=True)) <= bridge
    return np.asarray(ndimage.distance_transform_edt(covered)[pad:-pad, pad:-pad] > bridge - rim)


def _lattice(places: Places, low: Array, high: Array, shape: tuple[int, int]) -> Mesh:
    """Square cells, each cut in two, on the plane."""
    sides = np.ceil(np.multiply(shape, math.sqrt(LATTICE_NODES / math.prod(shape)))).astype(int) + 1
    shares = np.indices(tuple(sides)).reshape(2, -1).T / (sides - 1)
    corner = np.arange(len(shares)).reshape(sides)[:-1, :-1].reshape(-1, 1)
    halves = [0, sides[1], 1, 1, sides[1], sides[1] + 1]
    return unchecked_mesh(
        places.planar(low + shares * (high - low)), (corner + halves).reshape(-1, 3)
    )


def _at_nodes(
    result: Result, scales: Sequence[Placed], nodes: Array, copies: range
) -> pd.DataFrame:
    """The nodes lie on the plane, and vary faster than the copies."""
    places = places_of(scales[0])
    if isinstance(places, Nodes):
        designs = [(placed, _for_copies(places_of(placed), nodes, copies)) for placed in scales]
        return sum_band(result, designs, ANY_LEVEL)
    given = places.projection.from_plane(nodes) if places.projection else nodes
    draws = Draws.of(result, KRIGED_DRAWS)
    return pd.concat(drawn_field(draws, scales, given, ANY_LEVEL, copies))


def _for_copies(places: Places, nodes: Array, copies: range) -> Basis:
    cell, columns, values = places.basis(nodes)
    used, cell = np.unique(cell, return_inverse=True)  # an unused cell would still cost work
    return Basis(
        np.concatenate([cell + number * len(used) for number in range(len(copies))]),
        np.concatenate([columns[used] + copy * places.size for copy in copies]),
        np.tile(values, (len(copies), 1)),
    )
