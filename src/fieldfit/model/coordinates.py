"""Named quantities as positions on the real line."""

from fieldfit.arrays import Vector
from fieldfit.compiled import helper
from fieldfit.model.structure import Named
from fieldfit.priors.density import Unknown, place, unconstrain
from fieldfit.priors.links import linked, unlinked


class Coordinate(Unknown):
    link: int  # through which the model's values hold it


def coordinate_of(named: Named) -> Coordinate:
    assert named.parameter
    density = named.parameter.density()
    return Coordinate(index=named.position, density=density, link=named.link.code)


@helper
def set_position(coordinate: Coordinate, values: Vector, position: float) -> float:
    """Returns the position's log prior."""
    log_prior = place(coordinate, values, position)
    values[coordinate.index] = linked(coordinate.link, values[coordinate.index])
    return log_prior


@helper
def position_of(coordinate: Coordinate, values: Vector) -> float:
    value = unlinked(coordinate.link, values[coordinate.index])[0]
    return unconstrain(coordinate.density, value, 0.5)
