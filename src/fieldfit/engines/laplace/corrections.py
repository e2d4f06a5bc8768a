"""What a Gaussian at the mode misses when the likelihood is not Gaussian.

Let q = N(m, Q⁻¹). The mean m maximises the expected log joint density under q (van Niekerk and
Rue 2024). With e a row's predictor less its mean, and g its expected score,

    r = l(m + e) − l(m) − g e + ½ W e²

is what q leaves out of the row's log likelihood l, and log p(y | θ) gains log E exp Σ r.
"""

from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array, Matrix, Vector
from fieldfit.compiled import kernel, vectors
from fieldfit.compiled.noise import fill_normal
from fieldfit.engines.laplace.marginal import Marginal, Spread
from fieldfit.families.base import DENSITY
from fieldfit.linalg import backward, solve
from fieldfit.model import quadrature
from fieldfit.model.approximation import Approximation, follow_values
from fieldfit.model.component import coefficients_of, log_posterior, predict, transposed
from fieldfit.model.likelihood import begin_trial, require

CONVERGED = 1e-4
MAX_STEPS = 30


class Recentred(NamedTuple):
    rise: float  # of the log joint density, from the mode to the mean; it is negative
    sd: Array  # of each row's predictor
    at_nodes: Array  # (node, row) of the log likelihood


def recentre(marginal: Marginal, spread: Spread) -> Recentred:
    """Move the coefficients from their mode to their mean. The factor stays that of the mode."""
    component, coefficients = marginal.component, marginal.coefficients
    likelihood, gradient = component.likelihood, np.zeros(component.size)
    sd, rows = np.sqrt(np.maximum(spread.rows, quadrature.SMALLEST_VARIANCE)), likelihood.current
    heights, best, step = [], -np.inf, np.zeros(component.size)
    for _ in range(MAX_STEPS):
        follow_values(component)
        heights.append(log_posterior(component, coefficients, rows, gradient))
        at_nodes = quadrature.log_densities(likelihood, rows.eta, sd)
        expected = heights[-1] - rows.total + quadrature.expected_derivative(at_nodes, 0).sum()
        if not expected >= best - CONVERGED:
            step /= 2
            coefficients -= step
            continue
        scores = quadrature.expected_derivative(at_nodes, 1) / sd
        gradient += transposed(component, scores - rows.score[0])
        best, step = expected, solve(marginal.approximation.factor, gradient)
        if step @ gradient < CONVERGED:
            break
        coefficients += step
    return Recentred(heights[-1] - heights[0], sd, at_nodes)


def evidence_gain(marginal: Marginal, recentred: Recentred, pairs: int, seed: int) -> float:
    """E Σ r by quadrature, and the rest from draws. One seed at every θ keeps it smooth."""
    rows, weight = marginal.component.likelihood.current, marginal.component.cross_products.weight
    expected = quadrature.expected_derivative(recentred.at_nodes, 0) - rows.log_density
    scores = quadrature.expected_derivative(recentred.at_nodes, 1) / recentred.sd
    remainders = np.empty((pairs, 2))
    _draw_remainders(marginal.approximation, scores, np.random.default_rng(seed), remainders)
    mean = np.sum(expected + 0.5 * weight * recentred.sd**2)
    return float(recentred.rise + mean + 0.5 * remainders.var())


@kernel
def _draw_remainders(
    approximation: Approximation, scores: Vector, rng: np.random.Generator, out: Matrix
) -> None:
    """Σ r, up to a constant, at opposite pairs of draws."""
    component, proposal = approximation.component, approximation.proposal
    likelihood, weight = component.likelihood, component.cross_products.weight
    centre, eta = likelihood.current.eta[0], likelihood.trial.eta[0]
    for pair in range(len(out)):
        fill_normal(approximation.whitened, rng)
        backward(approximation.factor, approximation.whitened, proposal)
        vectors.add(proposal, 1.0, coefficients_of(component))
        begin_trial(likelihood, 0)
        predict(component, proposal, likelihood.trial)
        for side in range(2):
            total = require(likelihood, likelihood.trial, DENSITY)
            for i in range(len(eta)):
                change = eta[i] - centre[i]
                total += change * (0.5 * weight[i] * change - scores[i])
                eta[i] = centre[i] - change
            out[pair, side] = total
            begin_trial(likelihood, 0)


def distortions(marginal: Marginal, recentred: Recentred, probes: Array) -> tuple[Array, Array]:
    """To first order, the skewness of each probe′x, and the relative error of its sd."""
    component, rows = marginal.component, marginal.component.likelihood.trial
    bend = quadrature.expected_derivative(recentred.at_nodes, 2)
    bend += component.cross_products.weight * recentred.sd**2
    twist = quadrature.expected_derivative(recentred.at_nodes, 3)
    found = []
    for probe in probes:
        covariances = solve(marginal.approximation.factor, probe)
        predict(component, covariances / np.sqrt(probe @ covariances), rows)
        correlations = (rows.eta[0] - component.offset) / recentred.sd
        squares = correlations * correlations
        found.append((twist @ (squares * correlations), 0.5 * bend @ squares))
    skewness, error = np.reshape(found, (-1, 2)).T
    return skewness, error + 0.5 * skewness**2
