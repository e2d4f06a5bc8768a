"""The constants that the priors' densities leave out, which the evidence needs."""

import math

from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.linalg import factorise
from fieldfit.model.approximation import prior_precision


def log_constant(marginal: Marginal) -> float:
    """What turns the integral of `marginal` into p(y), or NaN if a prior is improper.

    This uses up the approximation's factor.
    """
    prior, factor = marginal.component.prior, marginal.approximation.factor
    proper = all((anchors.precision > 0).all() for anchors in prior.anchors)
    if not (proper and factorise(factor, prior_precision(marginal.approximation))):
        return math.nan
    total = 0.5 * (factor.log_determinant - sum(term.log_determinant for term in prior.terms))
    for _, _, parameter, _ in marginal.free:
        assert parameter
        total -= parameter.prior.log_integral(parameter.lower, parameter.upper)
    return total + marginal.log_volume
