"""Named quantities as positions on the real line."""

import math

from fieldfit.arrays import Vector
from fieldfit.compiled import helper
from fieldfit.model.structure import Named
from fieldfit.priors.density import Unknown, place, unconstrain


class Coordinate(Unknown):
    logged: bool  # the model's values hold its logarithm


def coordinate_of(named: Named) -> Coordinate:
    assert named.parameter
    density = named.parameter.density()
    return Coordinate(index=named.position, density=density, logged=named.exponentiate)


@helper
def set_position(coordinate: Coordinate, values: Vector, position: float) -> float:
    """Returns the position's log prior."""
    log_prior = place(coordinate, values, position)
    if coordinate.logged:
        values[coordinate.index] = math.log(values[coordinate.index])
    return log_prior


@helper
def position_of(coordinate: Coordinate, values: Vector) -> float:
    value = values[coordinate.index]
    return unconstrain(coordinate.density, math.exp(value) if coordinate.logged else value, 0.5)
