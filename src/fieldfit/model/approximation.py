"""The Gaussian approximation of one predictor's coefficients, with all else held where it is.

Its precision is Q = Z′WZ + the prior's, where W is the family's expected information.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Vector, zeros
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.linalg import Analysis, Factor, backward, factorise, forward, new_factor
from fieldfit.model.coefficient_prior import add_penalties, refill
from fieldfit.model.component import Component, coefficients_of, log_posterior, predict
from fieldfit.model.likelihood import accept_trial, begin_trial

# In log density. The determinant's error grows with the distance from the mode, not its square.
CONVERGED = 1e-7
SLOW = 0.03  # an old factor is renewed when a step leaves more than this share of the gain
MAX_STEPS = 200
MAX_HALVINGS = 40


class Approximation(Record):
    component: Component
    factor: Factor
    precision: Vector  # the component's entries, and then zeros for any that the analysis adds
    gradient: Vector
    whitened: Vector
    step: Vector
    proposal: Vector


def new_approximation(component: Component, analysis: Analysis) -> Approximation:
    return Approximation(
        component=component,
        factor=new_factor(analysis),
        precision=np.zeros(len(analysis.rows)),
        **zeros(component.size, "gradient whitened step proposal"),
    )


def prior_precision(approximation: Approximation) -> Array:
    """The prior's part of `precision`, with the penalties as they were last filled."""
    component, precision = approximation.component, np.zeros(len(approximation.precision))
    _write_prior(component, precision)
    return precision


@kernel
def _write_prior(component: Component, out: Vector) -> None:
    vectors.copy(out[: len(component.rows)], component.anchor_precision)
    add_penalties(component.prior, out)


@kernel
def follow_values(component: Component) -> None:
    """Bring the penalties and the predictor up to date with the model's values."""
    for term in component.prior.terms:
        refill(term, component.values)
    predict(component, coefficients_of(component), component.likelihood.current)


@kernel
def expand(approximation: Approximation) -> bool:
    """Factorise Q at the current state. Returns whether it is positive definite."""
    component = approximation.component
    precision = approximation.precision[: len(component.rows)]
    component.information(component, precision)
    vectors.add(precision, 1.0, component.anchor_precision)
    add_penalties(component.prior, precision)
    return factorise(approximation.factor, approximation.precision)


@helper
def _promised_gain(approximation: Approximation) -> float:
    forward(approximation.factor, approximation.gradient, approximation.whitened)
    return 0.5 * vectors.dot(approximation.whitened, approximation.whitened)


@helper
def _advance(approximation: Approximation, height: float, least: float, halvings: int) -> float:
    """Take the Newton step, or a share of it that gains that share of `least`.

    Returns the new height, or NaN if no step would do.
    """
    component, proposal = approximation.component, approximation.proposal
    likelihood, coefficients = component.likelihood, coefficients_of(component)
    backward(approximation.factor, approximation.whitened, approximation.step)
    begin_trial(likelihood, component.line)
    for halving in range(halvings + 1):
        vectors.copy(proposal, coefficients)
        vectors.add(proposal, 0.5**halving, approximation.step)
        predict(component, proposal, likelihood.trial)
        reached = log_posterior(component, proposal, likelihood.trial, approximation.gradient)
        if reached > height + 0.5**halving * least:
            vectors.copy(coefficients, proposal)
            accept_trial(likelihood)
            return reached
    log_posterior(component, coefficients, likelihood.current, approximation.gradient)
    return math.nan


@kernel
def find_mode(approximation: Approximation) -> float:
    """Move the coefficients to their mode and factorise Q there, after `follow_values`.

    Returns the log posterior at the mode, or −∞ if there is none. A step with the last call's
    factor costs far less than a new factor, so such steps are taken while they converge quickly.
    """
    component = approximation.component
    height = log_posterior(
        component, coefficients_of(component), component.likelihood.current, approximation.gradient
    )
    exact = component.quadratic and len(component.prior.corrected) == 0
    renew, fresh = exact or not abs(approximation.factor.log_determinant) < math.inf, False
    before = math.inf
    for _ in range(MAX_STEPS):
        if renew:
            if not expand(approximation):
                break
            fresh, before = True, math.inf
        gain = _promised_gain(approximation)
        renew = not fresh and not CONVERGED < gain < SLOW * before
        if renew:
            continue
        if gain < CONVERGED:
            return height
        # Where the expected information is half the observed, full steps swing to and fro.
        least = 0.0 if exact else 0.5 * gain
        reached = _advance(approximation, height, least, MAX_HALVINGS if fresh else 0)
        if not reached > height:
            if fresh:  # rounding hides what is left
                return height if gain < 1e-3 else -math.inf
            renew = True
            continue
        if exact:
            return reached
        height, before, fresh = reached, gain, False
    return -math.inf
