"""What a table's longitudes and latitudes show about the CRS of its x and y."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.cells import DEGREES, transformed, utm_crs
from fieldfit.geo.positions import coordinate_pairs, is_degrees
from fieldfit.geo.projection import read_crs, refuse_restating
from fieldfit.io.frames import FrameCRS, frame_crs, map_attrs

SAMPLED = 200  # rows
SAME = 1.0  # metres, which allows for rounding but not for an old datum
ELSEWHERE = 10_000.0  # metres, which allows for any datum, and for degrees with one decimal


def recovered_attrs(frame: pd.DataFrame) -> dict[str, Any]:
    """The frame's attrs, with the UTM zone of its x and y if it has lost that, as in a CSV file."""
    for names, degrees, points in _witnesses(frame) if frame_crs(frame) is None else ():
        if crs := _zone(degrees, points):
            return {**frame.attrs, **map_attrs(crs, names)}
    return dict(frame.attrs)


def refuse_restated(frame: pd.DataFrame, crs: object, used: Collection[str]) -> None:
    """`crs` may be that of other columns than the frame's own CRS is for, but not of the same."""
    own = frame_crs(frame)
    if isinstance(own, FrameCRS):
        own = own.crs if set(used) & {*own.x, *own.y} else None
    if own is not None:
        refuse_restating(str(own), crs)


def refuse_contradiction(frame: pd.DataFrame, crs: object) -> None:
    """A projected `crs` must put some pair of coordinates where the degrees are."""
    system = read_crs(crs)
    if not system.is_projected or not (witnesses := _witnesses(frame)):
        return
    unit = system.axis_info[0].unit_conversion_factor
    gap = unit * min(_gap(degrees, points, crs) for _, degrees, points in witnesses)
    if gap > ELSEWHERE:
        names, degrees, points = witnesses[0]
        zone = _zone(degrees, points)
        raise InputError(
            f"crs= says that {' and '.join(names)} are in {system.name}, which puts them "
            f"{gap / 1000:,.0f} km from the table's own longitudes and latitudes. "
            + (f"Those show {zone}, so leave out crs=." if zone else "Correct it, or drop those.")
        )


def _witnesses(frame: pd.DataFrame) -> list[tuple[list[str], Array, Array]]:
    """Each pair of columns that is not named like degrees, with some rows' degrees and values."""
    some = frame.iloc[:: max(len(frame) // SAMPLED, 1)]
    numeric = set(some.select_dtypes("number", exclude=["timedelta", "complex"]))
    pairs = [pair for pair in coordinate_pairs(frame) if set(pair) <= numeric]
    angles, found = next(filter(is_degrees, pairs), None), []
    for names in (pair for pair in pairs if angles and not is_degrees(pair)):
        values = some[[*(angles or ()), *names]].to_numpy(float, na_value=np.nan)
        degrees, points = np.hsplit(values[np.isfinite(values).all(axis=1)], 2)
        if len(degrees) and (np.abs(degrees) <= (360, 90)).all():
            found.append((names, degrees, points))
    return found


def _zone(degrees: Array, points: Array) -> str | None:
    """Data near a zone's edge may be in the next one."""
    longitude, latitude = np.median(degrees, axis=0)
    if np.abs(points).max() <= 360:
        return None
    zones = (utm_crs(longitude + step, latitude) for step in (0, -6, 6))
    return next((crs for crs in zones if _gap(degrees, points, crs) <= SAME), None)


def _gap(degrees: Array, points: Array, crs: object) -> float:
    return float(np.median(np.hypot(*(transformed(degrees, DEGREES, crs) - points).T)))
