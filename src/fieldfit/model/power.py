"""`sigma ~ log(mu)`: a spread that follows a power of the mean."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.model.structure import Predictor
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import normal
from fieldfit.terms.base import Site
from fieldfit.terms.linear import Linear

POWER_SD = 2.0


def power_shift(means: Array) -> float:
    """How far log(mu) puts the data from the scale's intercept, as `Term.intercept_shift`."""
    if means.mean() <= 0:
        raise InputError("log(mu) needs a positive mean, but the response's average is not.")
    return float((POWER_SD * np.log(means[means > 0]).mean() / WIDTH) ** 2)


def power_predictor(site: Site, start: int) -> Predictor:
    name = f"{site.prefix}log(mu)"
    parameter = site.priors.parameter(Parameter(name, normal(0, POWER_SD), 0.0, 1.0))
    return Predictor(name, (Linear(name, (), (), (parameter,)),), (), start)
