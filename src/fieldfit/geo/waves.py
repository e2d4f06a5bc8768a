"""Prior draws of a unit-variance Matérn field at any places, as a fixed sum of waves.

    f(s) = Σₖ aₖ (uₖ cos ωₖ′s + vₖ sin ωₖ′s),    u, v ~ N(0, 1),    Σ aₖ² = 1.

The frequencies are evenly spread in log |ω| and in direction, and aₖ² is the share of the
spectrum that lies nearest to |ωₖ|. So the variance is exact and the correlation approximate, and
the value at one place does not depend on which other places are drawn with it.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array, shared

WAVES = 256
# The spectrum beyond the last wave is shared among this many, so that it does not look periodic.
_ROUGHEST = 32
_GOLDEN = (math.sqrt(5) - 1) / 2


class Waves(NamedTuple):
    """Waves for the distances from `shortest` to `longest`, in one or two dimensions.

    A feature is one wave's cosine or sine; all cosines come first.
    """

    shortest: float
    longest: float
    dimensions: int

    def edges(self) -> Array:
        """Between which values of |ω| each wave lies."""
        return np.geomspace(0.5 / self.longest, 2 * math.pi / self.shortest, WAVES + 1)

    def features(self, points: Array) -> Array:
        """(point, feature)."""
        edges, angles = self.edges(), math.pi * _GOLDEN * np.arange(WAVES)
        phases = points[:, :1]
        if self.dimensions == 2:
            phases = phases * np.cos(angles) + points[:, 1:] * np.sin(angles)
        phases = phases * np.sqrt(edges[1:] * edges[:-1])
        return np.hstack([np.cos(phases), np.sin(phases)])

    def amplitudes(self, ranges: Array, nu: float) -> Array:
        """(feature, range), from P(|ω| > r) = I(κ² / (κ² + r²); ν, dimensions / 2)."""
        x = 1 / (1 + np.outer(self.edges(), ranges) ** 2 / (8 * nu))
        beyond = x**nu if self.dimensions == 2 else special.betainc(nu, 0.5, x)
        beyond[0] = 1.0
        shares = np.maximum(beyond[:-1] - beyond[1:], 0.0)
        shares[-_ROUGHEST:] += beyond[-1] / _ROUGHEST
        return np.tile(np.sqrt(shares), (2, 1))


def wave_noise(noise: Callable[[str], Array]) -> Array:
    """(draw, feature), read-only.

    Each batch of a prediction asks for the same numbers, so the latest are kept. The first
    feature's normals tell one source of noise from another.
    """
    first = noise("wave 0")
    known = _kept(first.tobytes())
    if not known:
        others = (noise(f"wave {number}") for number in range(1, 2 * WAVES))
        known.append(shared(np.array([first, *others]).T.copy()))
    return known[0]


@functools.lru_cache(maxsize=2)
def _kept(first: bytes) -> list[Array]:
    return []


def prior_draws(
    points: Array,
    ranges: Array,
    nu: float,
    shortest: float,
    longest: float,
    noise: Callable[[str], Array],
) -> Array:
    """(point, draw), for points (point, axis) and one range for each draw.

    `noise(key)` gives one standard normal per draw. `shortest` and `longest` bound the distances
    that matter, and must not depend on the points. Measure the points from a fixed place among
    the data, if moving the origin is to leave the very draws unchanged.
    """
    waves = Waves(shortest, longest, points.shape[1])
    heights = waves.amplitudes(ranges, nu) * wave_noise(noise).T
    return np.asarray(waves.features(points) @ heights)
