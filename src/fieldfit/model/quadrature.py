"""Expectations over each row's Gaussian predictor, by Gauss-Hermite quadrature."""

import functools

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import DENSITY
from fieldfit.model.likelihood import Likelihood

NODES = 12
# Derivatives are read off differences between the nodes, so these must not coincide.
SMALLEST_VARIANCE = 1e-14


@functools.cache
def normal_rule(count: int = NODES) -> tuple[Array, Array]:
    """Nodes and weights for the standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def log_densities(likelihood: Likelihood, eta: Array, sd: Array) -> Array:
    """(node, row), where the first of the predictors `eta` is Gaussian with this sd."""
    rows, out = likelihood.trial, np.empty((NODES, len(sd)))
    rows.eta[:], evaluate = eta, likelihood.family
    mean, log_density = rows.eta[0], rows.log_density
    for line, node in zip(out, normal_rule()[0], strict=True):
        np.multiply(sd, node, out=mean)
        mean += eta[0]
        evaluate(rows, DENSITY)
        line[:] = log_density
    return out


def expected_derivative(at_nodes: Array, order: int) -> Array:
    """E f⁽ᵏ⁾(z) = E f(z) Heₖ(z) for a standard normal z, given f as (node, row)."""
    nodes, weights = normal_rule()
    hermite = np.polynomial.hermite_e.hermeval(nodes, [0] * order + [1])
    return np.asarray((weights * hermite) @ at_nodes)
