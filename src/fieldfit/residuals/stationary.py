"""The constant of an autoregression's priors, which are cut off at the stationary region."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.priors.choice import Parameter

LEAST_POINTS = 100  # effective ones, below which there is no estimate


def log_prior_integral(parameters: Sequence[Parameter], uniforms: Array) -> float:
    """Of the priors' compiled densities over the stationary φ, from even points in a cube."""
    free = [each for each in parameters if not each.prior.is_fixed]
    if len(parameters) == 1:
        return sum(each.prior.log_integral(each.lower, each.upper) for each in free)
    # The first way suits tight priors, and the second wide ones.
    ways = [_from_priors, _from_partials][: 1 + (len(free) == len(parameters))]
    logs = max((way(parameters, uniforms) for way in ways), key=_effective_size)
    if _effective_size(logs) < LEAST_POINTS:
        return math.nan
    return float(special.logsumexp(logs, b=1 / len(logs)))


def _from_priors(parameters: Sequence[Parameter], uniforms: Array) -> Array:
    lines, whole = [], 0.0
    for each, shares in zip(parameters, uniforms.T, strict=True):
        if each.prior.is_fixed:
            lines.append(np.full(len(shares), each.prior.parameters[0]))
        else:
            lines.append(each.prior.quantile(shares, each.lower))
            whole += each.prior.log_integral(each.lower, math.inf)
    phi, stationary = np.array(lines), np.ones(len(uniforms), bool)
    while len(phi):  # Durbin and Levinson's recursion, run backwards
        stationary &= np.abs(phi[-1]) < 1
        partial = np.where(stationary, phi[-1], 0)
        phi = (phi[:-1] + partial * phi[:-1][::-1]) / (1 - partial**2)
    return np.where(stationary, whole, -np.inf)


def _from_partials(parameters: Sequence[Parameter], uniforms: Array) -> Array:
    phi, log_density = np.zeros((0, len(uniforms))), np.zeros(len(uniforms))
    for k, partial in enumerate(2 * uniforms.T - 1):  # the partial autocorrelations
        phi = np.vstack([phi - partial * phi[::-1], partial])
        log_density += (k + 1) // 2 * np.log1p(-partial) + k // 2 * np.log1p(partial)
    for each, line in zip(parameters, phi, strict=True):
        log_density += each.log_densities(line)
    return log_density + len(parameters) * math.log(2)


def _effective_size(log_weights: Array) -> float:
    if not np.isfinite(log_weights.max()):
        return 0.0
    return float(1 / np.sum(special.softmax(log_weights) ** 2))
