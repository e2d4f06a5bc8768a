"""An interpolant of the hyperparameters' log posterior, built where that posterior lies.

With z whitened at the mode, the profiles along the axes give the fall Δ₀(z) = Σ r(zⱼ)²/2. The
true fall Δ differs where a ridge bends, and t = log (c + Δ)/(c + Δ₀) is interpolated by kriging.
Each batch of new points is predicted before it is evaluated, which measures the error.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import spatial, special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.interpolant import Interpolant
from fieldfit.engines.laplace.profile import STEEPEST, Profile
from fieldfit.engines.weights import lattice, resample

CUSHION = 3.0  # c
HIGHER = 1.0  # a point this far above the supposed mode starts the search anew
CANDIDATES = 1_024
SHORTLIST = 200
HOT = 2.5  # how much flatter the posterior is made for scouts


class Surprise(NamedTuple):
    """What the last batch of points showed."""

    error: float  # root mean square error of the log density, weighted by the posterior
    shift: float  # the most that it moved a reported quantile, in sds

    @property
    def too_great(self) -> bool:
        return self.error > MOST_SURPRISE.error or self.shift > MOST_SURPRISE.shift


NEGLIGIBLE_ERROR = 0.1
TOLERATED = Surprise(0.7, 0.15)
MOST_SURPRISE = Surprise(1.2, 0.25)


class HigherPoint(Exception):
    """The search had not reached the highest mode. The argument is a better z."""


class Cloud(NamedTuple):
    """An importance sample of the interpolant."""

    z: Array
    falls: Array
    log_proposal: Array

    def weights(self, temperature: float = 1.0) -> Array:
        return np.asarray(special.softmax(-self.falls / temperature - self.log_proposal))


class Surface:
    def __init__(self, fall_at: Callable[[Array], float], dimensions: int, thorough: bool) -> None:
        self._fall_at, self.points, self.falls = fall_at, [np.zeros(dimensions)], [0.0]
        self.profiles = [
            Profile(lambda z, axis=axis: self._evaluate(z * axis), thorough)  # type: ignore[misc]
            for axis in np.eye(dimensions)
        ]
        # Flatter than the posterior, but not so flat that many dimensions leave no weight.
        self.temperature = 1 + 2 / math.sqrt(dimensions)
        self._wide: tuple[Array, Array] | None = None
        self.surprise = Surprise(math.inf, math.inf)
        self._fit(None)

    def _evaluate(self, z: Array) -> float:
        fall = self._fall_at(z)
        if fall < -HIGHER:
            raise HigherPoint(z)
        self.points.append(z)
        self.falls.append(min(fall, STEEPEST))
        return self.falls[-1]

    def _roots(self, z: Array) -> Array:
        return np.column_stack([each.root(x) for each, x in zip(self.profiles, z.T, strict=True)])

    def _fit(self, before: Interpolant | None) -> None:
        roots = self._roots(np.array(self.points))
        base = np.minimum(0.5 * np.sum(roots**2, axis=1), STEEPEST)
        t = np.log((CUSHION + np.array(self.falls)) / (CUSHION + base))
        self._t = Interpolant(roots, t, before)

    def predict(self, z: Array) -> Array:
        return self._falls_at(self._roots(z))

    def _falls_at(self, roots: Array) -> Array:
        base = 0.5 * np.einsum("ij,ij->i", roots, roots)
        return np.asarray((CUSHION + base) * np.exp(self._t(roots)) - CUSHION)

    def cloud(self, count: int) -> Cloud:
        """Half from the flattened profiles, and half from a wide fit to the last cloud."""
        uniform, profiles, heat = (
            lattice(count, len(self.profiles)),
            self.profiles,
            self.temperature,
        )
        z = np.column_stack([p.draw(u, heat) for p, u in zip(profiles, uniform.T, strict=True)])
        if self._wide:
            centre, root = self._wide
            z[count // 2 :] = centre + special.logit(uniform[count // 2 :]) @ root.T
        roots = self._roots(z)
        log_proposal = sum(p.log_density(r, heat) for p, r in zip(profiles, roots.T, strict=True))
        if self._wide:
            logistic = np.abs((z - centre) @ np.linalg.inv(root).T)
            log_wide = -np.sum(logistic + 2 * np.log1p(np.exp(-logistic)), axis=1)
            log_wide -= np.log(np.diag(root)).sum()
            log_proposal = np.logaddexp(log_proposal, log_wide) - math.log(2)
        cloud = Cloud(z, self._falls_at(roots), np.asarray(log_proposal))
        weights = cloud.weights(heat)
        centred = z - weights @ z
        covariance = (weights * centred.T) @ centred + 1e-3 * np.eye(len(profiles))
        self._wide = weights @ z, np.linalg.cholesky(covariance) * math.sqrt(3) / math.pi
        return cloud

    def refine(self, axes: Array, least: int, most: int, scouting: bool = False) -> None:
        """Add batches of points until one changes little, within limits on their number.

        `axes` turns z into the hyperparameters, whose quantiles are watched.
        """
        while len(self.points) < most and (not self.settled or len(self.points) < least):
            cloud = self.cloud(CANDIDATES * (2 + len(axes) // 3))
            batch = max(2 * len(axes) + 2, len(self.points) // 3)
            chosen = self._choose(cloud, batch, batch // 3 * scouting)
            found = np.array([self._evaluate(z) for z in cloud.z[chosen]])
            expected = np.minimum(cloud.falls[chosen], STEEPEST)
            weights = special.softmax(np.minimum(found, expected) * (1 / self.temperature - 1))
            self._fit(self._t)
            after = cloud._replace(falls=self.predict(cloud.z))
            self.surprise = Surprise(
                math.sqrt(weights @ np.minimum((found - expected) ** 2, 9)),
                _quantile_shift(axes @ cloud.z.T, cloud.weights(), after.weights()),
            )

    def weighed(self, cloud: Cloud, count: int) -> Cloud:
        """Where interpolation fails, it still guides an importance sample of the true posterior."""
        chances = cloud.weights(1 + (self.temperature - 1) / 3)
        picked, times = np.unique(resample(chances, count), return_counts=True)
        falls = np.array([self._fall_at(z) for z in cloud.z[picked]])
        density = chances[picked] * len(chances) * count / (times * len(picked))
        cloud = Cloud(cloud.z[picked], falls, cloud.log_proposal[picked] + np.log(density))
        # A 2.5% point has a Monte Carlo error of 2.7 sd over the root of the effective size.
        self.surprise = Surprise(0.0, 2.7 * float(np.linalg.norm(cloud.weights())))
        return cloud

    def _choose(self, cloud: Cloud, count: int, scouts: int) -> Array:
        """Points where the posterior lies. Scouts are from far out, where a plateau may hide."""
        known, chosen = self._t.points, list[int]()
        for heat, share in ((self.temperature, count - scouts), (HOT * self.temperature, scouts)):
            listed = np.unique(resample(cloud.weights(heat), SHORTLIST))
            roots = self._roots(cloud.z[listed])
            picked = far_apart(roots, known, share)
            chosen, known = [*chosen, *listed[picked]], np.vstack([known, roots[picked]])
        return np.array(chosen)

    @property
    def settled(self) -> bool:
        error, shift = self.surprise
        return error < NEGLIGIBLE_ERROR or (error < TOLERATED.error and shift < TOLERATED.shift)


def _quantile_shift(coordinates: Array, before: Array, after: Array) -> float:
    """The furthest that new weights move a coordinate's median or 95% interval, in sds."""
    shifts = []
    for line in coordinates:
        order = np.argsort(line)
        old, new = (
            np.interp((0.025, 0.5, 0.975), np.cumsum(each[order]), line[order])
            for each in (before, after)
        )
        shifts.append(np.abs(new - old).max() / ((new[2] - new[0]) / 3.92 + 1e-12))
    return float(max(shifts))


def far_apart(candidates: Array, known: Array, count: int) -> list[int]:
    """Repeatedly the candidate furthest from all points so far, with a bias to the centre."""
    gaps = spatial.distance.cdist(candidates, known).min(axis=1)
    central, chosen = 1 / np.sqrt(2 + np.linalg.norm(candidates, axis=1)), []
    for _ in range(min(count, len(candidates))):
        chosen.append(int(np.argmax(gaps * central)))
        gaps = np.minimum(gaps, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
    return chosen
