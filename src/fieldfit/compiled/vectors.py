"""Loops over vectors. They compile far faster than NumPy's expressions, and allocate nothing."""

from fieldfit.arrays import Indices, Vector
from fieldfit.compiled.kernels import helper


@helper
def fill(out: Vector, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@helper
def copy(out: Vector, source: Vector) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@helper
def add(out: Vector, factor: float, source: Vector) -> None:
    for i in range(len(out)):
        out[i] += factor * source[i]


@helper
def scatter_add(out: Vector, places: Indices, source: Vector) -> None:
    for i in range(len(places)):
        out[places[i]] += source[i]


@helper
def total(values: Vector) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@helper
def dot(first: Vector, second: Vector) -> float:
    result = 0.0
    for i in range(len(first)):
        result += first[i] * second[i]
    return result
