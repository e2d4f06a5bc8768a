"""The mode of the hyperparameters' posterior, by a quasi-Newton method, and its curvature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.laplace.marginal import Marginal

NEAR = 0.02  # the log density still to be gained
MAX_STEPS = 100
MAX_SHRINKS = 12
FLATTEST = 0.1  # curvature
# Of what the coefficients themselves would tell about a hyperparameter, data tell about this.
INFORMED_SHARE = 0.1


class Peak(NamedTuple):
    position: Array
    height: float
    curvature: Array  # minus the Hessian
    gradient: Array


def climb(
    marginal: Marginal,
    position: Array,
    curvature: Array | None = None,
    arrived: Callable[[Array], bool] = lambda position: False,
) -> Peak:
    """BFGS within a trust region. The curvature that it returns is only rough."""
    height = marginal(position)
    if height == -math.inf or not len(position):
        return Peak(position, height, np.eye(len(position)), 0 * position)
    gradient, upper_bound = marginal.slopes(position)
    known = curvature is not None
    if curvature is None:
        curvature = np.diag(np.fmax(INFORMED_SHARE * upper_bound, 1.0))
    radius, gained = 1.0, 0.0 if known else math.inf
    for _ in range(MAX_STEPS):
        left = 0.5 * gradient @ np.linalg.solve(curvature, gradient)
        if (left < NEAR and gained < 5 * NEAR) or not np.isfinite(left) or arrived(position):
            break
        for _ in range(MAX_SHRINKS):
            step = _within(radius, curvature, gradient)
            if (gained := marginal(position + step) - height) > 0 or left < NEAR:
                break
            slope = gradient @ step
            radius = np.linalg.norm(step) * max(0.5 * slope / (slope - gained), 0.1)
        if not gained > 0:
            marginal(position)
            break
        position, height, before = position + step, height + gained, gradient
        gradient = marginal.slopes(position)[0]
        curvature = _updated(curvature, step, before - gradient)
        radius = min(max(radius, 2 * float(np.linalg.norm(step))), 1.5)
    return Peak(position, height, curvature, gradient)


def _within(radius: float, curvature: Array, gradient: Array) -> Array:
    """The best step of the quadratic model that is no longer than the radius."""
    sizes, directions = np.linalg.eigh(curvature)
    along = directions.T @ gradient
    dampings = np.r_[0, np.linalg.norm(gradient) / radius * 1.3 ** np.arange(-60, 1)]
    steps = along / (sizes + dampings[:, None])
    return np.asarray(directions @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)])


def _updated(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update, damped so that the curvature stays positive (Powell 1978)."""
    expected = curvature @ step
    promised, found = step @ expected, step @ change
    if found < 0.1 * promised:
        share = 0.9 * promised / (promised - found)
        change = share * change + (1 - share) * expected
    gained = np.outer(change, change) / (step @ change)
    return _conditioned(curvature + gained - np.outer(expected, expected) / promised, FLATTEST / 10)


def _conditioned(curvature: Array, least: float) -> Array:
    sizes, directions = np.linalg.eigh(curvature)
    return np.asarray(directions * np.maximum(sizes, max(least, 1e-9 * sizes[-1])) @ directions.T)


def sharpen(marginal: Marginal, peak: Peak) -> Peak:
    """Measure the curvature by differences of the gradient, and climb on if that shows a way."""
    for _ in range(3):
        steps = 0.25 * whitening(peak.curvature)
        changes = []
        for position in peak.position + steps.T:
            if marginal(position) == -math.inf:
                return peak
            changes.append(peak.gradient - marginal.slopes(position)[0])
        measured = np.array(changes) @ steps
        sizes, directions = np.linalg.eigh(measured + measured.T)
        root = np.linalg.solve(steps.T, directions)
        curvature = _conditioned(root * np.abs(sizes / 2) @ root.T, FLATTEST)
        left = 0.5 * peak.gradient @ np.linalg.solve(curvature, peak.gradient)
        if left < 2 * NEAR:
            return peak._replace(curvature=curvature)
        peak = climb(marginal, peak.position, curvature)
        if left < 0.5:
            break
    return peak


def whitening(curvature: Array) -> Array:
    """A with A A′ = curvature⁻¹, by a pivoted Cholesky factorisation.

    Its first column follows the longest ridge, and independent coordinates keep their own axes.
    """
    covariance = np.linalg.inv(curvature)
    axes = np.empty_like(covariance)
    for column in axes.T:
        pivot = np.argmax(np.diag(covariance))
        column[:] = covariance[pivot] / math.sqrt(covariance[pivot, pivot])
        covariance -= np.outer(column, column)
    return axes
