"""The named curves, and what the data's ranges alone say about their parameters."""

import math
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import lognormal, normal, uniform


class Shape(NamedTuple):
    expression: str  # in the parameters and t
    parameters: str


SHAPES = {
    "logistic": Shape(
        "asymptote / (1 + exp(rate * (inflection - t)))", "asymptote inflection rate"
    ),
    "brody": Shape("asymptote * (1 - scale * exp(rate * (-t)))", "asymptote scale rate"),
    "von_bertalanffy": Shape(
        "asymptote * (1 - scale * exp(rate * (-t)))^3", "asymptote scale rate"
    ),
    # asymptote / (1 + shape × E)^(1/shape), written so that it passes through shape = 0.
    "richards": Shape(
        "asymptote * exp(-exp(rate * (inflection - t))"
        " * log1p_ratio(shape * exp(rate * (inflection - t))))",
        "asymptote inflection rate shape",
    ),
    "gompertz": Shape(
        "asymptote * exp(-exp(rate * (inflection - t)))", "asymptote inflection rate"
    ),
    "linear_plateau": Shape(
        "baseline + (plateau - baseline) * minimum(t / join, 1)", "baseline plateau join"
    ),
    "quadratic_plateau": Shape(
        "plateau - (plateau - baseline) * (1 - minimum(t / join, 1))^2", "baseline plateau join"
    ),
}
LEVELS = ("asymptote", "baseline", "plateau")  # a named curve is linear in these


class Guess(NamedTuple):
    """A parameter's default if it has no formula, and values on its own scale to start from."""

    parameter: Parameter  # whose `spread` is on its link scale
    starts: Array


def guess(name: str, t: Array, y: Array, limits: tuple[float, float]) -> Guess:
    """`limits` are those of the family's mean."""
    first, last, span = float(t.min()), float(t.max()), float(np.ptp(t))
    if name in LEVELS:
        # The baseline lies at t = 0, which may be well before the data.
        reach = (1 + 2 * max(first / span, 0)) ** 2 if name == "baseline" else 1.0
        return Guess(_level(name, y, limits, reach), np.ones(1))
    if name == "inflection":
        middle = (first + last) / 2
        parameter = Parameter(name, normal(middle, span), middle, span / WIDTH)
        return Guess(parameter, first + span * np.linspace(-0.25, 1.5, 15))
    if name == "rate":
        prior = lognormal(math.log(5 / span), 1.5)
        return Guess(Parameter(name, prior, 5 / span, 0.6, 0.0), 2 ** np.arange(-1, 7.0) / span)
    if name == "scale":  # near 1 if the curve starts at t = 0, and otherwise near e^(rate × first)
        late = first / span
        parameter = Parameter(name, lognormal(3 * late, 1 + 4 * abs(late)), 1.0, 0.5, 0.0)
        return Guess(parameter, np.outer([0.3, 0.6, 1], np.exp(late * np.r_[1, 2, 4, 8])).ravel())
    if name == "shape":
        return Guess(Parameter(name, normal(0.5, 2), 0.5, 0.8, -1.0), np.array([-0.5, 0.3, 2]))
    parameter = Parameter(name, lognormal(math.log(0.6 * last), 0.7), 0.6 * last, 0.3 * last, 0.0)
    return Guess(parameter, np.linspace(max(first, 0), 1.2 * last, 41)[1:])


def _level(name: str, y: Array, limits: tuple[float, float], reach: float) -> Parameter:
    centre, spread = float(y.mean()), reach * float(np.ptp(y)) / 2
    if limits[1] < math.inf:
        return Parameter(name, uniform(*limits), centre, 0.2, *limits)
    if name != "asymptote":
        return Parameter(name, normal(centre, WIDTH * spread), centre, spread, *limits)
    top = float(y.max())
    return Parameter(name, lognormal(math.log(top), 0.7), top, max(y.std(), top / 4), 0.0)
