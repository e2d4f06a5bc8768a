"""The product of two small matrices, a tile at a time. A tile stays in registers."""

from collections.abc import Callable
from typing import Any

from numba.core import codegen

from fieldfit.compiled import inlined
from fieldfit.linalg.pointers import LANES, Pointer, at, load, load_twice, store

TILE = 4  # columns
# With AVX-512, it takes twice the rows to keep both multipliers busy. Others lack the registers.
_TALL = "+avx512f" in codegen.get_host_cpu_features()

Block = tuple[Pointer, int]  # a matrix stored by columns, and their stride
Factors = tuple[Pointer, int, int]  # a matrix, and the strides of its rows and its columns


def _tile_of(load: Any) -> Callable[..., None]:
    @inlined
    def subtract(target: Block, last: int, left: Block, right: Factors, terms: int, i: int) -> None:
        one, two, three = min(1, last), min(2, last), min(3, last)
        tile, stride = at(target[0], i), target[1]
        sum_0, sum_1 = load(tile, 0), load(tile, one * stride)
        sum_2, sum_3 = load(tile, two * stride), load(tile, three * stride)
        for k in range(terms):
            lanes, factors = load(left[0], k * left[1] + i), at(right[0], k * right[2])
            sum_0 = sum_0 - lanes * factors[0]
            sum_1 = sum_1 - lanes * factors[one * right[1]]
            sum_2 = sum_2 - lanes * factors[two * right[1]]
            sum_3 = sum_3 - lanes * factors[three * right[1]]
        store(tile, 0, sum_0)
        store(tile, one * stride, sum_1)
        store(tile, two * stride, sum_2)
        store(tile, three * stride, sum_3)

    return subtract


_subtract_short, _subtract_tall = _tile_of(load), _tile_of(load_twice)


@inlined
def subtract_products(
    target: Block, columns: int, start: int, stop: int, left: Block, right: Factors, terms: int
) -> None:
    """T[i, j] −= Σₖ A[i, k] B[j, k] for k < terms, in at most TILE of the columns.

    The rows from `start` to `stop` are rounded outwards to whole lanes.
    """
    start -= start % LANES
    while _TALL and start + LANES < stop:
        _subtract_tall(target, columns - 1, left, right, terms, start)
        start += 2 * LANES
    for i in range(start, stop, LANES):
        _subtract_short(target, columns - 1, left, right, terms, i)
