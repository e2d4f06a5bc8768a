"""How long the edges should be in each place, and lattice nodes to match.

Lengths are in units of the finest spacing. Around the points lies a zone of the unit lattice, and
around that are bands of the lattices with spacing 2, 4, 8 and so on. Each is part of the one
before, so they join in triangles with no angle under 30°. The coarsest lattice fills the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo import lattice
from fieldfit.geo.lattice import Runs
from fieldfit.geo.triangles import as_complex, as_pairs

BAND = 2.7  # a band's width, in spacings of the lattice inside it
NEAR_POWER = 1.15  # so close above a power of two, a seamless join saves more than it costs
SEAM = 0.6  # the least distance from the coarsest lattice to the bands, in its spacings
CLOSING = (1.5, 32.0)  # bounds on the radius that closes gaps


class Grading(NamedTuple):
    zones: tuple[Runs, ...]  # zone k is on the lattice of spacing 2^k, and covers those before
    coarsest: float

    def spacing(self, points: Array) -> Array:
        """That of the finest zone which has a node next to each point."""
        spacing = np.full(len(points), self.coarsest)
        for level, zone in reversed(list(enumerate(self.zones))):
            spacing[zone.holds(lattice.corners(points / 2**level)).any(axis=0)] = 2**level
        return spacing

    def is_fine(self, points: Array) -> Array:
        return np.asarray(self.zones[0].holds(lattice.corners(points)).all(axis=0))

    def nodes(self, segments: Array) -> tuple[Array, Array]:
        """The nodes inside an outline, the coarsest first, and the spacing around each."""
        from scipy import spatial

        parts, spacings = [], []
        for level, zone in enumerate(self.clipped(segments)):
            keys = zone.keys()
            fresh = keys[~self.zones[level - 1].holds(2 * keys)] if level else keys
            parts.append(lattice.positions(fresh) * 2**level)
            spacings.append(2**level)
        rest = lattice.positions(lattice.enclosed(segments / self.coarsest).keys()) * self.coarsest
        last_zone = spatial.KDTree(lattice.positions(keys) * spacings[-1], balanced_tree=False)
        gaps = last_zone.query(rest, distance_upper_bound=SEAM * self.coarsest)[0]
        parts.append(rest[np.isinf(gaps)])
        spacing = np.repeat([*spacings, self.coarsest], [len(part) for part in parts])
        return np.vstack(parts)[::-1], spacing[::-1]

    def clipped(self, segments: Array) -> list[Runs]:
        return [lattice.enclosed(segments / 2**k, zone) for k, zone in enumerate(self.zones)]


def grading(fine: Runs, ratio: float) -> Grading:
    """Unit spacing in the fine zone, growing to at most `ratio`."""
    doublings = math.floor(math.log2(ratio))
    zones = [fine]
    for _ in range(doublings):
        zones.append(zones[-1].dilated(BAND).halved())
    return Grading(tuple(zones), ratio if ratio > NEAR_POWER * 2**doublings else 2.0**doublings)


def thinned(points: Array, cell: float) -> tuple[Array, float]:
    """The centres of the occupied cells of a grid, and how far a point can be from its own."""
    return as_pairs(np.unique(as_complex(np.round(points / cell)))) * cell, cell / math.sqrt(2)


def fine_zone(points: Array, offset: float) -> Runs:
    """The corners of every lattice triangle within `offset` of a point, with narrow gaps closed."""
    centres, error = thinned(points, max(1 / 8, offset / 32))
    reach, closing = offset + error + 1, float(np.clip(offset, *CLOSING))
    closed = lattice.discs(centres, reach + closing).eroded(closing + 0.25)
    return lattice.union(lattice.discs(centres, reach), closed)
