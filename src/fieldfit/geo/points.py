"""The `coords` of a covariance or a sample: an array or a table, with one or two axes."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted
from fieldfit.geo.arguments import numeric_columns
from fieldfit.geo.positions import coordinate_pairs
from fieldfit.geo.projection import projection_for
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame


def planar_points(coords: Any) -> Array:
    """(point, axis), with degrees as metres."""
    points, names, crs = given_points(coords)
    projection = projection_for(points, names, crs) if names else None
    return projection.to_plane(points) if projection else points


def given_points(coords: Any) -> tuple[Array, list[str], object]:
    """(point, axis) in their own units, with a table's names for them and its CRS."""
    if isinstance(coords, list | tuple | np.ndarray):
        names, crs = list[str](), None
        if not len(coords):
            raise InputError("coords must have at least one point.")
        coords = np.reshape(coords, (-1, 1)) if np.isscalar(coords[0]) else coords
        width = min(np.size(coords[0]), 2)
    else:
        frame = as_frame(coords.to_frame() if hasattr(coords, "to_frame") else coords)
        names = next(iter(coordinate_pairs(frame)), []) if frame.shape[1] > 2 else list(frame)
        coords, crs, width = frame[names] if names else frame, frame_crs(frame), len(names) or 2
    points = numeric_columns(coords, width, "coords")
    if not len(points):
        raise InputError("coords must have at least one point.")
    if (blank := ~np.isfinite(points).all(axis=1)).any():
        raise InputError(
            f"{' and '.join(names) or 'coords'} must have no blank or infinite values, unlike "
            f"{counted(blank.sum(), 'row')}, first row {blank.argmax()} (the first row is 0)."
        )
    return points, names, crs
