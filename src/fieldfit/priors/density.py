"""A prior's log density in compiled code, and the map from the real line onto its support."""

import math

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, helper, kernel

# The shapes of density, up to a constant, with z = (v − a)/b:
NORMAL = 0  # exp(−z²/2)
STUDENT = 1  # (1 + z²/c)^(−(c + 1)/2)
LOGNORMAL = 2  # a normal density of log(v), divided by v
POWER = 3  # v^a exp(−b v^c): the gamma, its inverse, and both penalised-complexity priors
BETA = 4  # (v − first)^a (last − v)^b
FLAT = 5


class Density(Record):
    shape: int
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    first: float = 0.0  # the ends of a beta, which `lower` and `upper` may cut short
    last: float = 0.0
    steps: int = 0  # if set, only the midpoints of this many equal parts of the support occur


@helper
def log_density(density: Density, value: float) -> tuple[float, float]:
    """The log density up to a constant, and its derivative."""
    a, b, c = density.a, density.b, density.c
    if not density.lower < value < density.upper:
        return -math.inf, 0.0
    if density.shape == NORMAL:
        z = (value - a) / b
        return -0.5 * z * z, -z / b
    if density.shape == STUDENT:
        z = (value - a) / b
        return -0.5 * (c + 1) * math.log1p(z * z / c), -(c + 1) * z / (b * (c + z * z))
    if density.shape == LOGNORMAL:
        z = (math.log(value) - a) / b
        return -0.5 * z * z - math.log(value), -(z / b + 1) / value
    if density.shape == POWER:
        decay = b * math.exp(c * math.log(value))
        return a * math.log(value) - decay, (a - c * decay) / value
    if density.shape == BETA:
        above, below = value - density.first, density.last - value
        return a * math.log(above) + b * math.log(below), a / above - b / below
    return 0.0, 0.0


@kernel
def write_log_densities(density: Density, values: Vector) -> None:
    for i in range(len(values)):
        values[i] = log_density(density, values[i])[0]


@helper
def constrain(density: Density, position: float) -> tuple[float, float]:
    """The value at a point of the real line, and the log Jacobian of that map."""
    if density.lower == -math.inf:
        return position, 0.0
    if density.upper == math.inf:
        return density.lower + math.exp(position), position
    share = 1 / (1 + math.exp(-position))
    log_jacobian = math.log(share * (1 - share) * (density.upper - density.lower))
    if density.steps:
        share = (np.floor(share * density.steps) + 0.5) / density.steps
    return density.lower + share * (density.upper - density.lower), log_jacobian


@helper
def unconstrain(density: Density, value: float, uniform: float) -> float:
    """The inverse of `constrain`. With steps, `uniform` picks a point within the step."""
    if density.lower == -math.inf:
        return value
    if density.upper == math.inf:
        return math.log(value - density.lower)
    share = (value - density.lower) / (density.upper - density.lower)
    if density.steps:
        share += (uniform - 0.5) / density.steps
    return math.log(share / (1 - share))


class Unknown(Record):
    """A number of the model, by its place in the vector of values, with its prior."""

    index: int
    density: Density


@helper
def place(unknown: Unknown, values: Vector, position: float) -> float:
    """Set a value from its position on the real line. Returns the position's log prior."""
    value, log_jacobian = constrain(unknown.density, position)
    values[unknown.index] = value
    return log_density(unknown.density, value)[0] + log_jacobian
