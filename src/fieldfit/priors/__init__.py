"""Prior distributions, for the `priors=` of a fit. Each may also be written as a string."""

from fieldfit.priors.distributions import (
    Prior,
    beta,
    fixed,
    flat,
    gamma,
    inverse_gamma,
    lognormal,
    normal,
    pc_range,
    pc_sd,
    student_t,
    uniform,
    variance_inverse_gamma,
)
from fieldfit.priors.elicitation import elicit

__all__ = [
    "Prior",
    "beta",
    "elicit",
    "fixed",
    "flat",
    "gamma",
    "inverse_gamma",
    "lognormal",
    "normal",
    "pc_range",
    "pc_sd",
    "student_t",
    "uniform",
    "variance_inverse_gamma",
]
