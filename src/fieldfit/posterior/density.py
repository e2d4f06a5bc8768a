"""Smooth marginal densities of the reported quantities, and their priors' densities."""

import math

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.priors.choice import Parameter

POINTS = 200
MOST_VALUES = 4_000
TAIL = 0.001  # the probability that is left off the grid on each side
REACH = 6.0  # of the grid beyond the quartiles, in interquartile ranges
# A density that stays up at its lower limit has a logarithm more skewed than this.
LOG_SKEW_AT_A_LIMIT = -0.7


def support(parameter: Parameter | None) -> tuple[float, float]:
    if parameter is None:
        return -math.inf, math.inf
    density = parameter.density()
    return density.lower, density.upper


def marginal_density(values: Array, lower: float, upper: float) -> tuple[Array, Array]:
    """A grid, and on it a Gaussian kernel estimate that keeps within the limits."""
    count = min(values.size, MOST_VALUES)
    ordered = np.sort(values, axis=None)[(2 * np.arange(count) + 1) * values.size // (2 * count)]
    grid = _grid(ordered, lower, upper)
    if upper == math.inf and -math.inf < lower < ordered[0]:
        logs = np.log(ordered - lower)
        if max(LOG_SKEW_AT_A_LIMIT, -_skew(ordered)) < _skew(logs):
            grid = grid[grid > lower]
            return grid, _smoothed(logs, np.log(grid - lower), []) / (grid - lower)
    return grid, _smoothed(ordered, grid, [lower, upper])


def prior_density(parameter: Parameter | None, grid: Array) -> Array | None:
    """None if it is improper, or if the quantity has no prior of its own."""
    if parameter is None:
        return None
    constant = parameter.prior.log_integral(parameter.lower, parameter.upper)
    if math.isnan(constant):
        return None
    # At a limit itself the density counts as zero, which would put a cliff at the end of a line.
    inset, (lower, upper) = 1e-6 * np.ptp(grid), support(parameter)
    inside = np.clip(grid, lower + inset, upper - inset)
    return np.asarray(np.exp(parameter.log_densities(inside) - constant))


def _grid(ordered: Array, lower: float, upper: float) -> Array:
    low, first, third, high = np.quantile(ordered, [TAIL, 0.25, 0.75, 1 - TAIL])
    reach = REACH * (third - first) or math.inf
    low, high = max(low, first - reach), min(high, third + reach)
    margin = 0.04 * (high - low)
    return np.linspace(max(low - margin, lower), min(high + margin, upper), POINTS)


def _skew(values: Array) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def _smoothed(ordered: Array, grid: Array, limits: list[float]) -> Array:
    """Mass that would cross a limit is reflected at it.

    With no limit near, the values are first drawn together by as much as the kernel spreads them,
    which leaves a normal density unbiased.
    """
    first, middle, third = np.quantile(ordered, [0.25, 0.5, 0.75])
    scale = min(ordered.std(), (third - first) / (2 * special.ndtri(0.75)) or math.inf)
    width = 1.25 * scale * len(ordered) ** -0.2  # above the usual 1.06, as draws are correlated
    near = [limit for limit in limits if np.abs(ordered - limit).min() < width]
    centres = np.concatenate([ordered, *(2 * limit - ordered for limit in near)])
    if not near:
        shrinkage = scale / math.hypot(scale, width)
        centres, width = middle + shrinkage * (centres - middle), shrinkage * width
    kernels = np.exp(-0.5 * np.minimum(((grid[:, None] - centres) / width) ** 2, 100))
    return np.asarray(kernels.sum(axis=1) / (len(ordered) * width * math.sqrt(2 * math.pi)))
