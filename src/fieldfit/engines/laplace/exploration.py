"""From a starting point to a weighted sample of the hyperparameters' posterior."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.effort import LARGE, Effort
from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.engines.laplace.peak import Peak, climb, sharpen, whitening
from fieldfit.engines.laplace.surface import HigherPoint, Surface, Surprise
from fieldfit.engines.weights import lattice
from fieldfit.priors.links import IDENTITY

SAMPLE, TRUE_SAMPLE = 12_000, 3_000
MAX_SEARCHES = 4
WIDE = 0.65  # the sd of a hyperparameter's logarithm, beyond which tails and plateaus matter
FURTHEST = 10.0  # from the peak. Beyond a factor of e¹⁰ in an sd, rounding makes false peaks.
RESTART_STEP = 2.5  # in the logarithm of each sd and range
NEGLIGIBLE_MODE = 4.0  # in log posterior mass
MISSED = 2.0  # how far the interpolant may fall short of a mode that it is taken to cover


class Exploration(NamedTuple):
    """Positions are those of `Marginal`."""

    peak: Peak
    sample: Array
    log_weights: Array  # their exponentials sum to the integral of the posterior
    points: Array  # where the posterior was evaluated
    falls: Array  # and how far below the peak it was
    surprise: Surprise = Surprise(0.0, 0.0)
    rival: bool = False  # there is another mode, which the sample misses
    wide: bool = False


def at_peak(marginal: Marginal, peak: Peak) -> Exploration:
    """A Gaussian at the mode."""
    dimensions = len(peak.position)
    if dimensions:
        peak = sharpen(marginal, peak)
    z = special.ndtri(lattice(SAMPLE, dimensions))
    sample = peak.position + z @ whitening(peak.curvature).T
    log_mass = _log_mass(peak) + 0.5 * dimensions * math.log(2 * math.pi)
    log_weights = np.full(SAMPLE, log_mass - math.log(SAMPLE))
    return Exploration(peak, sample, log_weights, peak.position[None], np.zeros(1))


def explore(marginal: Marginal, peak: Peak, effort: Effort) -> Exploration:
    peak = sharpen(marginal, peak)
    peak, *rivals = sorted(
        [peak, *(_other_peaks(marginal, peak) if effort.restarts else ())], key=_log_mass
    )[::-1]
    for _ in range(MAX_SEARCHES):
        axes = whitening(peak.curvature)
        try:
            return _around(marginal, peak, axes, rivals, effort)
        except HigherPoint as higher:
            rivals.append(peak)
            peak = sharpen(marginal, climb(marginal, peak.position + axes @ higher.args[0]))
    return at_peak(marginal, peak)._replace(rival=True)


def _around(
    marginal: Marginal, peak: Peak, axes: Array, rivals: list[Peak], effort: Effort
) -> Exploration:
    def fall_at(z: Array) -> float:
        if np.abs(step := axes @ z).max() > FURTHEST:
            return math.inf
        return peak.height - marginal(peak.position + step)

    surface = Surface(fall_at, len(axes), effort.thorough)
    surface.refine(axes, effort.least_points, effort.most_points)
    cloud = surface.cloud(SAMPLE)
    if wide := np.cov(axes @ cloud.z.T, aweights=cloud.weights()).max() > WIDE**2:
        effort = effort.widened(len(axes))
        surface.refine(axes, effort.least_points, effort.most_points, scouting=True)
        cloud = surface.cloud(SAMPLE)
    if surface.surprise.too_great and effort.cost < LARGE:
        cloud = surface.weighed(cloud, TRUE_SAMPLE)
    constant = peak.height + np.linalg.slogdet(axes)[1] - math.log(len(cloud.z))
    missed = [
        surface.predict(np.linalg.solve(axes, rival.position - peak.position)[None])[0]
        > peak.height - rival.height + MISSED
        for rival in rivals
        if _log_mass(rival) > _log_mass(peak) - NEGLIGIBLE_MODE
    ]
    return Exploration(
        peak,
        peak.position + cloud.z @ axes.T,
        constant - cloud.falls - cloud.log_proposal,
        peak.position + np.array(surface.points) @ axes.T,
        np.array(surface.falls),
        surface.surprise,
        any(missed),
        bool(wide),
    )


def _other_peaks(marginal: Marginal, peak: Peak) -> Iterator[Peak]:
    """Climb from much rougher and much smoother terms, unless that leads back to the peak."""

    def is_back(position: Array) -> bool:
        offset = position - peak.position
        return bool(offset @ peak.curvature @ offset < 4)

    terms = [
        named.link is IDENTITY and named.parameter and named.parameter.lower == 0
        for named in marginal.free
    ]
    for sign in (1, -1) if any(terms) else ():
        start = peak.position + sign * RESTART_STEP * np.array(terms, bool)
        found = climb(marginal, start, arrived=is_back)
        if found.height > -math.inf and not is_back(found.position):
            yield sharpen(marginal, found)


def _log_mass(peak: Peak) -> float:
    return float(peak.height - 0.5 * np.linalg.slogdet(peak.curvature)[1])
