"""Arithmetic on short runs of a vector, four numbers to an instruction.

The compiler vectorises long loops by itself, but not the 4 to 16 entries of a spline's row.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from fieldfit.arrays import Vector
from fieldfit.compiled.kernels import inlined

_FOUR = ir.VectorType(ir.DoubleType(), 4)
_LANE = ir.IntType(32)
_FAST = ("contract", "reassoc")
_VECTOR = types.float64[::1]


def _place(context: Any, builder: Any, array: Any, at: Any) -> Any:
    data = context.make_array(_VECTOR)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _FOUR.as_pointer())


@extending.intrinsic  # type: ignore[untyped-decorator]
def _add_four(_: Any, out: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        target = _place(context, builder, *arguments[:2])
        values = builder.load(_place(context, builder, *arguments[3:]), align=8)
        factors = _FOUR(ir.Undefined)
        for lane in range(4):
            factors = builder.insert_element(factors, arguments[2], _LANE(lane))
        scaled = builder.fmul(factors, values, flags=_FAST)
        builder.store(builder.fadd(builder.load(target, align=8), scaled, flags=_FAST), target, 8)
        return context.get_dummy_value()

    return types.none(_VECTOR, types.int64, types.float64, _VECTOR, types.int64), generate


@extending.intrinsic  # type: ignore[untyped-decorator]
def _dot_four(_: Any, first: Any, at: Any, second: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        a, b = (
            builder.load(_place(context, builder, *arguments[k : k + 2]), align=8) for k in (0, 2)
        )
        products = builder.fmul(a, b)
        swapped = builder.shuffle_vector(products, products, ir.VectorType(_LANE, 4)([2, 3, 0, 1]))
        halves = builder.fadd(products, swapped)
        return builder.fadd(*(builder.extract_element(halves, _LANE(lane)) for lane in (0, 1)))

    return types.float64(_VECTOR, types.int64, _VECTOR, types.int64), generate


@inlined
def add_run(out: Vector, at: int, factor: float, source: Vector, start: int, length: int) -> None:
    """out[at : at + length] += factor × source[start : start + length]."""
    j = 0
    while j + 4 <= length:
        _add_four(out, at + j, factor, source, start + j)
        j += 4
    for _ in range(length & 3):
        out[np.uint64(at + j)] += factor * source[np.uint64(start + j)]
        j += 1


@inlined
def dot_run(first: Vector, at: int, second: Vector, start: int, length: int) -> float:
    j, total = 0, 0.0
    while j + 4 <= length:
        total += _dot_four(first, at + j, second, start + j)
        j += 4
    for _ in range(length & 3):
        total += first[np.uint64(at + j)] * second[np.uint64(start + j)]
        j += 1
    return total
