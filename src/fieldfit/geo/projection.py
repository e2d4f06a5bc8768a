"""Degrees of longitude and latitude, as metres on a plane."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted
from fieldfit.io.archive import storable
from fieldfit.io.frames import FrameCRS

WIDEST = 5_000_000.0  # metres from the centre; there, distances are stretched by up to 11%
MOSTLY = 0.95  # with this share of rows in range, the others are mistakes
RANGES = "longitude from -180 to 360, latitude from -90 to 90"
_AXES = {
    axis: re.compile(rf"(gps|dec|decimal)?{short}s?(dd|deg)?|.*{full}s?")
    for axis, short, full in [("x", "(lon|long|lng)", "longitude"), ("y", "lat", "latitude")]
}
_NOT_DEGREES = {"m", "km", "metres", "meters", "ft", "utm", "rad", "scaled", "std", "z"}


@storable
class Projection:
    """The azimuthal equidistant projection of the WGS 84 ellipsoid about a centre.

    Up to a distance r from the centre, it stretches lengths by at most (r / 6,371 km)² / 6.
    """

    longitude: float
    latitude: float
    latitude_first: bool

    def to_plane(self, degrees: Array) -> Array:
        """Metres east and north of the centre. Missing coordinates stay missing."""
        longitude, latitude = self._ordered(np.asarray(degrees, dtype=float)).T
        # A mesh may reach past the seam of the data's longitudes.
        near = np.abs(longitude - self.longitude) < 90
        impossible = _impossible(np.where(near, 0, longitude), latitude)
        if impossible.any():
            raise InputError(
                f"The coordinates must be degrees ({RANGES}), {_exceptions(degrees, impossible)}. "
                f"Give degrees, with {'latitude' if self.latitude_first else 'longitude'} first."
            )
        points = np.column_stack(self._transform(longitude, latitude, "FORWARD"))
        points[np.isnan(longitude + latitude)] = np.nan
        return points

    def from_plane(self, points: Array) -> Array:
        """Degrees in the data's order. Longitudes run on past ±180, rather than jump."""
        east, north = np.asarray(points, dtype=float).T
        longitude, latitude = self._transform(east, north, "INVERSE")
        longitude += 360 * np.round((self.longitude - longitude) / 360)
        return np.ascontiguousarray(self._ordered(np.column_stack([longitude, latitude])))

    def _ordered(self, degrees: Array) -> Array:
        return degrees[:, ::-1] if self.latitude_first else degrees

    def _transform(self, first: Array, second: Array, direction: str) -> tuple[Array, Array]:
        # pyproj takes an array of one element for a scalar, at which NumPy warns.
        given = (first.tolist(), second.tolist()) if len(first) == 1 else (first, second)
        x, y = _transformer(self.longitude, self.latitude).transform(*given, direction=direction)
        return np.asarray(x), np.asarray(y)


def projection_for(coordinates: Array, names: Sequence[str], crs: object) -> Projection | None:
    """A projection centred on the data if they are degrees, by their CRS or by their names.

    A `FrameCRS` counts only for the columns that follow its frame's geometry.
    """
    axes = [_axis(name) for name in names]
    if isinstance(crs, FrameCRS):
        matched = crs.axes(names)
        axes, crs = (matched, crs.crs) if matched else (axes, None)
    geographic = crs is not None and _is_geographic(crs)
    if coordinates.shape[1] != 2 or not (geographic or set(axes) == {"x", "y"}):
        return None
    if crs is not None and not geographic:  # only their own names can make these degrees
        axes = [_axis(name) for name in names]
        if set(axes) != {"x", "y"}:
            return None
    latitude_first = _latitude_first(coordinates, axes)
    longitude, latitude = (coordinates[:, ::-1] if latitude_first else coordinates).T
    if (impossible := _impossible(longitude, latitude)).any():
        _refuse_doubtful(coordinates, names, impossible, geographic)
        return None
    return _centred(longitude, latitude, latitude_first, names)


def crs_of(names: Sequence[str], crs: object) -> str | None:
    """The name of the CRS that these columns are known to be in."""
    if isinstance(crs, FrameCRS):
        return crs.crs if crs.axes(names) else None
    return None if crs is None else str(read_crs(crs).to_string())


def systems_differ(first: object, second: object) -> bool:
    """Whether both are known and are not the same, whatever the order of their axes."""
    if first is None or second is None:
        return False
    return not read_crs(first).equals(read_crs(second), ignore_axis_order=True)


def refuse_restating(own: str | None, stated: object) -> None:
    if systems_differ(own, stated):
        raise InputError(
            f"The coordinates are in {read_crs(own).name}, but crs= says {read_crs(stated).name}. "
            "It states their system and does not convert them, so leave it out."
        )


def refuse_other_crs(fitted: str | None, new: str | None) -> None:
    if fitted and new and fitted != new and systems_differ(fitted, new):
        raise InputError(
            f"The new coordinates are in {read_crs(new).name}, but the fit's are in "
            f"{read_crs(fitted).name}. Convert them first, as with .to_crs({fitted!r})."
        )


def read_crs(crs: object) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_user_input(int(crs) if isinstance(crs, np.integer) else crs)
    except (pyproj.exceptions.CRSError, TypeError, ValueError):
        raise InputError(
            f"crs={crs!r} is not a known coordinate reference system. Give an EPSG code, such as "
            "4326 for GPS degrees."
        ) from None


def _is_geographic(crs: object) -> bool:
    system = read_crs(crs)
    if system.is_geographic and not np.isclose(
        system.axis_info[0].unit_conversion_factor, np.pi / 180
    ):
        raise InputError(f"The angles of {system.name} are not degrees. Convert to EPSG:4326.")
    return bool(system.is_geographic)


def _axis(name: str) -> str | None:
    """'x' for the name of a longitude, and 'y' for that of a latitude."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if _NOT_DEGREES.intersection(words) or re.match(r"I\(.*[*/]", name):
        return None
    words.append(name.lower())
    found = [axis for axis, pattern in _AXES.items() if any(map(pattern.fullmatch, words))]
    return found[0] if len(found) == 1 else None


def _latitude_first(coordinates: Array, axes: Sequence[str | None]) -> bool:
    if axes[0] != axes[1]:
        return axes[0] == "y" or axes[1] == "x"
    first, second = coordinates.T
    return bool(_impossible(first, second).any() and not _impossible(second, first).any())


def _impossible(longitude: Array, latitude: Array) -> Array:
    return (longitude < -180) | (longitude > 360) | (np.abs(latitude) > 90)


def _exceptions(coordinates: Array, impossible: Array) -> str:
    first, second = coordinates[impossible.argmax()]
    count = counted(int(impossible.sum()), "point")
    return f"but that fails at {count}, such as ({first:.8g}, {second:.8g})"


def _refuse_doubtful(
    coordinates: Array, names: Sequence[str], impossible: Array, geographic: bool
) -> None:
    """Lengths are often named like degrees. But stray or swapped degrees are not lengths."""
    found = (
        f"{' and '.join(names)} should be degrees ({RANGES}) by their "
        f"{'CRS' if geographic else 'names'}, {_exceptions(coordinates, impossible)}. Correct "
        "those values, and check that the columns are not swapped. If they are lengths,"
    )
    if geographic:
        raise InputError(f"{found} give their own crs=, or none.")
    fits_swapped = not all(
        _impossible(*pair.T).any() for pair in (coordinates, coordinates[:, ::-1])
    )
    if impossible.mean() <= 1 - MOSTLY or (fits_swapped and impossible.all()):
        raise InputError(f"{found} rename them.")


def _centred(
    longitude: Array, latitude: Array, latitude_first: bool, names: Sequence[str]
) -> Projection:
    """Centre on the data's box in three dimensions, which has no seam and ignores row order."""
    east, north = np.radians(longitude), np.radians(latitude)
    unit = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    x, y, z = middle = np.nanmin(unit, axis=1) + np.nanmax(unit, axis=1)
    if np.nanmin(middle @ unit) <= np.cos(WIDEST / 6_371_000) * np.linalg.norm(middle):
        raise InputError(
            f"As degrees, {' and '.join(names)} reach over {WIDEST / 1000:,.0f} km from their "
            "centre, where no plane keeps distances. Check for stray points such as (0, 0), or fit "
            "each region alone. If they are not degrees, rename them and give no geographic crs=."
        )
    centre = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    if centre[0] < 0 and np.nanmin(longitude) > 90:  # the data count from 0 to 360
        centre[0] += 360
    return Projection(round(float(centre[0]), 6), round(float(centre[1]), 6), latitude_first)


@functools.lru_cache(maxsize=64)
def _transformer(longitude: float, latitude: float) -> Any:
    """Threads can share one: pyproj gives each its own copy inside."""
    import pyproj

    return pyproj.Transformer.from_pipeline(
        "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad "
        f"+step +proj=aeqd +lon_0={longitude:.9f} +lat_0={latitude:.9f} +ellps=WGS84"
    )
