"""Square cells on a map: the plane that they lie in, and their lattice."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fieldfit.arguments import check_length
from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.projection import Projection, crs_of, projection_for, read_crs

USUAL_NAMES = (
    ("x", "y"),
    ("easting", "northing"),
    ("east", "north"),
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("long", "lat"),
    ("lng", "lat"),
)
DEGREES = "EPSG:4326"
MAX_CELLS = 50_000_000  # in the bounding box
UTM_REACH = 6.0  # degrees from a zone's meridian; lengths there are off by up to 0.5%
ON_THE_LINE = 1e-9  # rounding must not scatter a grid's points to both sides of a limit


def usual_names(columns: Iterable[str]) -> list[str]:
    """The two columns that are named like coordinates, or none."""
    own = {name.lower(): name for name in columns}
    return [own[name] for name in next((p for p in USUAL_NAMES if set(p) <= own.keys()), ())]


class Plane(NamedTuple):
    """Where cells are square. That is the data's own system, unless they are degrees.

    Degrees go to their UTM zone, which any GIS knows. Points are (row, axis).
    """

    crs: str | None
    degrees: str | None = None  # the data's CRS, if that is another
    latitude_first: bool = False

    @property
    def given_crs(self) -> str | None:
        return self.degrees or self.crs

    @property
    def east_first(self) -> slice:
        """Puts the data's two axes in the order of a map, or back."""
        return slice(None, None, -1 if self.latitude_first else 1)

    def from_given(self, given: Array) -> Array:
        if not self.degrees:
            return given
        return transformed(given[:, self.east_first], self.degrees, self.crs)

    def to_given(self, points: Array) -> Array:
        if not self.degrees:
            return points
        return transformed(points, self.crs, self.degrees)[:, self.east_first]


def plane_for(given: Array, names: Sequence[str], crs: object) -> Plane:
    """For two coordinates, which are degrees if `crs` or their names say so."""
    own = crs_of(names, crs)
    if (projection := projection_for(given, names, crs)) is None:
        return Plane(own)
    degrees = own if own and read_crs(own).is_geographic else DEGREES
    return Plane(_map_crs(given, projection), degrees, projection.latitude_first)


def utm_crs(longitude: float, latitude: float) -> str:
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + math.floor((longitude + 180) / 6) % 60}"


def _map_crs(given: Array, centre: Projection) -> str:
    meridian = 6 * math.floor(centre.longitude / 6) + 3
    offsets = (given[:, int(centre.latitude_first)] - meridian + 180) % 360 - 180
    if np.nanmax(np.abs(offsets)) <= UTM_REACH and abs(centre.latitude) < 80:
        return utm_crs(centre.longitude, centre.latitude)
    return f"+proj=aeqd +lon_0={centre.longitude} +lat_0={centre.latitude} +datum=WGS84 +type=crs"


def transformed(points: Array, source: Any, target: Any) -> Array:
    """East or longitude is first, in both systems."""
    import pyproj

    transformer = pyproj.Transformer.from_crs(read_crs(source), read_crs(target), always_xy=True)
    # pyproj takes an array of one element for a scalar, at which NumPy warns.
    return np.column_stack(
        transformer.transform(*(points.T if len(points) > 1 else points.T.tolist()))
    )


@dataclass(frozen=True)
class Cells:
    """A lattice. Cells are numbered along the rows from the south-west."""

    west: float
    south: float
    size: float
    columns: int
    rows: int

    @staticmethod
    def covering(points: Array, size: Any) -> "Cells":
        """Its lines lie on multiples of `size`, so that lattices of one size coincide."""
        check_length("cell", size)
        side, low, high = float(size), points.min(axis=0), points.max(axis=0)
        first, last = np.floor(np.array([low, high]) / side + ON_THE_LINE)
        if not (count := math.prod((last - first + 1).tolist())) <= MAX_CELLS:
            width, height = high - low
            raise InputError(
                f"Cells of {side:g} over {width:,.6g} by {height:,.6g} would number {count:,.0f}, "
                f"and the most is {MAX_CELLS:,}. Use a larger cell= (in metres if the coordinates "
                "are degrees), or drop stray points."
            )
        (west, south), (columns, rows) = (first * side).tolist(), (last - first + 1).tolist()
        return Cells(west, south, side, int(columns), int(rows))

    def numbers(self, points: Array) -> Array:
        """Each point's cell, or −1 if it is outside."""
        column, row = np.floor((points - (self.west, self.south)) / self.size + ON_THE_LINE).T
        inside = (column >= 0) & (column < self.columns) & (row >= 0) & (row < self.rows)
        return np.where(inside, row * self.columns + column, -1).astype(np.int64)

    def centres(self, numbers: Array) -> Array:
        steps = np.column_stack(np.divmod(numbers, self.columns)[::-1])
        return np.asarray((self.west, self.south) + self.size * (steps + 0.5))
