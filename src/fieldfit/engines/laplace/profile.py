"""How the log posterior falls along one axis through its mode."""

from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array

FIRST = 2.0  # in sds by the curvature at the mode
DEEP = 7.0  # a profile is followed until it has fallen this far
STEEPEST = 40.0  # greater falls count as this
AS_GAUSSIAN = 0.12  # a first fall within this share of a Gaussian's needs no second look
MAX_POINTS = 9  # on each side
TABLE = 400


class Profile:
    """The fall at z is r(z)²/2, so r(z) is standard normal if the other axes are independent."""

    def __init__(self, fall_at: Callable[[float], float], thorough: bool) -> None:
        sides = [_follow(fall_at, sign, thorough) for sign in (-1, 1)]
        z, falls = np.array(sorted([*sides[0], *sides[1]])).T
        falls = np.clip(falls, 0.01, STEEPEST)
        middle = np.searchsorted(z, 0)
        knots = np.insert(z, middle, 0), np.insert(np.log(2 * falls / z**2), middle, 0)
        self.z = np.linspace(z[0], z[-1], TABLE)
        self.falls = 0.5 * self.z**2 * np.exp(np.interp(self.z, *knots))
        for end, inner in ((0, 1), (-1, -2)):
            self._continue(end, inner)
        self.roots = np.sign(self.z) * np.sqrt(2 * self.falls)

    def _continue(self, end: int, inner: int) -> None:
        """Add a tail: Gaussian from a shallow last point, and exponential from a deep one."""
        z, fall = self.z[end], self.falls[end]
        factors = 1 + np.geomspace(0.005, 30, 120)
        slope = max(z * (fall - self.falls[inner]) / (z - self.z[inner]), 0.5 * fall, 1.0)
        falls = fall * factors**2 if 1 < fall < DEEP / 2 else fall + slope * (factors - 1)
        order = np.argsort(joined := np.r_[self.z, z * factors])
        self.z, self.falls = joined[order], np.r_[self.falls, falls][order]

    def root(self, z: Array) -> Array:
        return np.asarray(np.interp(z, self.z, self.roots))

    def draw(self, uniform: Array, temperature: float) -> Array:
        return np.asarray(np.interp(uniform, self._cumulative(temperature)[0], self.z))

    def log_density(self, root: Array, temperature: float) -> Array:
        """Of `draw`, at the z with this root."""
        return np.asarray(-0.5 * root**2 / temperature - self._cumulative(temperature)[1])

    def _cumulative(self, temperature: float) -> tuple[Array, float]:
        density = np.exp(-self.falls / temperature)
        sums = np.r_[0, np.cumsum(np.diff(self.z) * (density[1:] + density[:-1]) / 2)]
        return sums / sums[-1], float(np.log(sums[-1]))


def _follow(
    fall_at: Callable[[float], float], sign: int, thorough: bool
) -> list[tuple[float, float]]:
    points = [(sign * FIRST, fall := fall_at(sign * FIRST))]
    if abs(fall / (FIRST**2 / 2) - 1) < (AS_GAUSSIAN if thorough else 2 * AS_GAUSSIAN):
        return points
    z = FIRST
    while fall > DEEP / 2 and len(points) < MAX_POINTS:  # a cliff: look before it
        z *= max(np.sqrt(1.5 / fall), 0.4)
        points.append((sign * z, fall := fall_at(sign * z)))
    z, fall = FIRST, points[0][1]
    while fall < (DEEP if thorough else DEEP / 2) and len(points) < MAX_POINTS:
        z *= float(np.clip(np.sqrt((fall + 5) / max(fall, 0.1)), 1.3, 2))
        points.append((sign * z, fall := fall_at(sign * z)))
    return points
