"""Degrees of longitude and latitude, as metres on a plane."""

from collections.abc import Sequence

from fieldfit.arrays import Array
from fieldfit.io.archive import storable


@storable
class Projection:
    longitude: float
    latitude: float
    latitude_first: bool

    def to_plane(self, degrees: Array) -> Array:
        raise NotImplementedError

    def from_plane(self, points: Array) -> Array:
        raise NotImplementedError


def projection_for(coordinates: Array, names: Sequence[str], crs: object) -> Projection | None:
    return None
