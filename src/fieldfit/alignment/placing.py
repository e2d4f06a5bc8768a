"""The one plane that all logs and the boundary are brought to."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from fieldfit.alignment import columns
from fieldfit.alignment.logs import Log
from fieldfit.alignment.options import Options
from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.cells import Plane, plane_for
from fieldfit.geo.positions import Positions
from fieldfit.geo.projection import crs_of, read_crs, systems_differ
from fieldfit.io.frames import frame_crs

METRES_PER_DEGREE = 111_000
NO_OVERLAP = "Check that they are of one field, in one CRS, with the coordinates in the same order."


class Placed(NamedTuple):
    """A log's own system, and its box as (corner, axis), with east or longitude first."""

    log: Log
    plane: Plane
    box: Array


def placed(log: Log, points: Array, crs: object) -> Placed:
    """`points` are those of the rows in use."""
    own = frame_crs(log.frame)
    plane = plane_for(points, log.coords, own if crs_of(log.coords, own) else crs)
    return Placed(log, plane, box_of(points)[:, plane.east_first])


def box_of(points: Array) -> Array:
    return np.array([[axis.min(), axis.max()] for axis in points.T]).T


def common_plane(logs: list[Placed], options: Options) -> Plane:
    """It takes east or longitude first."""
    for first, second in itertools.combinations(logs, 2):
        _refuse_mixed(first, second)
    degrees = logs[0].plane.degrees
    _refuse_distant(logs, options.cell / (METRES_PER_DEGREE if degrees else 1))
    asked = crs_of(columns.PLANE, options.crs)
    if degrees and asked and not read_crs(asked).is_geographic:
        return Plane(asked, degrees)
    for each in logs:
        if systems_differ(own := each.plane.given_crs, asked):
            raise InputError(
                f"crs= is {asked}, but '{each.log.name}' is in {own}. Leave out crs=, or convert "
                "the survey first."
            )
    if degrees:
        return plane_for(np.vstack([each.box for each in logs]), columns.DEGREES, degrees)
    return Plane(next((each.plane.crs for each in logs if each.plane.crs), None))


def _refuse_mixed(first: Placed, second: Placed) -> None:
    systems = [
        f"'{each.log.name}' is in {'degrees' if each.plane.degrees else 'lengths'} "
        f"({each.plane.given_crs or 'no known CRS'})"
        for each in (first, second)
    ]
    mixed = bool(first.plane.degrees) != bool(second.plane.degrees)
    if mixed or systems_differ(first.plane.given_crs, second.plane.given_crs):
        raise InputError(
            f"The surveys mix coordinate systems: {' but '.join(systems)}. Convert them to one "
            "CRS first, as with GeoPandas' to_crs. If both are GPS degrees, give crs=4326."
        )


def _refuse_distant(logs: list[Placed], slack: float) -> None:
    """By their boxes, before a lattice is stretched over the gap."""

    def meet(first: Placed, second: Placed) -> bool:
        gap = np.maximum(first.box[0], second.box[0]) - np.minimum(first.box[1], second.box[1])
        return bool((gap <= slack).all())

    for each in logs:
        others = [other for other in logs if other is not each]
        if others and not any(meet(each, other) for other in others):
            raise InputError(
                f"The surveys do not overlap: {_extent(each)}, and {_extent(others[0])}. "
                f"{NO_OVERLAP}"
            )


def _extent(log: Placed) -> str:
    low, high = (f"({east:.8g}, {north:.8g})" for east, north in log.box)
    return f"'{log.log.name}' reaches from {low} to {high}"


def boundary_on(plane: Plane, first: Placed, boundary: Any) -> Any:
    """A polygon on the plane. One without a CRS of its own is in the first log's coordinates."""
    from fieldfit.geo.coverage import bounded  # Shapely is slow to import

    names = first.log.coords[first.plane.east_first]
    return bounded(boundary, Positions(names, first.box, plane.given_crs), plane)
