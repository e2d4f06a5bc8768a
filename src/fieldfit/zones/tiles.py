"""The ground that each cell stands for, and patches of neighbouring cells."""

import functools
from typing import Any

import numpy as np
import shapely
from scipy import sparse, spatial
from scipy.sparse import csgraph

from fieldfit.arrays import Array
from fieldfit.geo.coverage import footprint
from fieldfit.geo.pixels import layout_of


class Tiles:
    """Rectangles for points on a grid. Otherwise the ground nearest to each, near the data."""

    def __init__(self, points: Array) -> None:
        self.points, self._grid = points, None
        if layout := layout_of(points):
            steps = np.array([layout.x_step, layout.y_step])
            self._grid = np.round((points - points.min(axis=0)) / steps).T, steps

    @functools.cached_property
    def shapes(self) -> Array:
        if self._grid:
            places, steps = self._grid
            corner = (self.points.min(axis=0) - steps / 2)[:, None]
            low, high = (corner + steps[:, None] * (places + k) for k in (0, 1))
            return np.asarray(shapely.box(*low, *high))
        spacing = np.median(spatial.KDTree(self.points).query(self.points, 2)[0][:, 1])
        field = footprint(self.points).buffer(spacing / 2)
        strays = shapely.points(self.points[~shapely.contains_xy(field, *self.points.T)])
        field = shapely.union_all([field, *shapely.buffer(strays, spacing / 2)])
        cells = shapely.voronoi_polygons(
            shapely.multipoints(self.points), extend_to=field, ordered=True
        )
        shapes = shapely.get_parts(cells)
        shapely.prepare(field)
        rim = ~shapely.contains(field, shapes)
        shapes[rim] = shapely.intersection(shapes[rim], field)
        return np.asarray(shapes)

    @functools.cached_property
    def areas(self) -> Array:
        if self._grid:
            return np.full(len(self.points), self._grid[1].prod())
        return np.asarray(shapely.area(self.shapes))

    @functools.cached_property
    def _neighbours(self) -> Array:
        """(2, pair) of those that share an edge, in both orders."""
        if self._grid:
            pairs = spatial.KDTree(self._grid[0].T).query_pairs(1.1, output_type="ndarray").T
            return np.hstack([pairs, pairs[::-1]])
        return np.asarray(shapely.STRtree(self.shapes).query(self.shapes, "intersects"))

    def union(self, chosen: Array) -> Any:
        join = shapely.coverage_union_all if self._grid else shapely.union_all
        return shapely.make_valid(join(self.shapes[chosen]), method="structure")

    def without_small_patches(self, zones: Array, chances: Array, least: float) -> Array:
        """Each joins the likeliest zone that it touches, the smallest patches first."""
        zones, (first, second) = zones.copy(), self._neighbours
        while True:
            same = zones[first] == zones[second]
            links = sparse.coo_array(
                (np.ones(same.sum()), (first[same], second[same])), 2 * zones.shape
            )
            count, patch = csgraph.connected_components(links, directed=False)
            areas = np.bincount(patch, self.areas)
            rank, own, other = areas.argsort().argsort(), patch[first[~same]], patch[second[~same]]
            moves = areas < least * (1 - 1e-9)
            moves[own[rank[other] < rank[own]]] = False  # its smaller neighbour may join it first
            offered = np.zeros((count, chances.shape[1]), bool)
            offered[own, zones[second[~same]]] = True
            if not (moves := moves & offered.any(axis=1)).any():
                return zones
            votes = np.column_stack([np.bincount(patch, self.areas * each) for each in chances.T])
            zones[moves[patch]] = np.where(offered, votes, -1).argmax(axis=1)[patch][moves[patch]]
