"""Pointers into arrays, and short vectors of floats, for compiled code.

The blocks of a sparse factor are so small that slicing an array, or setting up a loop that the
compiler has vectorised, costs more than the arithmetic. A pointer is indexed like an array,
without the test for negative indices. `Lanes` are LLVM's portable vectors.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types

Pointer = Any
LANES = 8

_LANE_INDEX = ir.IntType(32)
_intrinsic: Any = extending.intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    """Consecutive floats. They support `lanes - lanes`, and `*` by a float or by lanes."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


def _pointer_at(_: Any, source: Any, offset: Any) -> Any:
    """The address of `source[offset]`, where `source` is a pointer or a contiguous array."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [arguments[1]], inbounds=True)

    return types.CPointer(source.dtype)(source, types.intp), generate


def _lanes_at(builder: Any, vector: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset], inbounds=True), vector.as_pointer())


def _loader(count: int) -> Any:
    """Reads so many lanes from `pointer[offset]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_lanes_at(builder, vector, *arguments), align=8)

    return _intrinsic(lambda _, pointer, offset: (_LanesType(count)(pointer, types.intp), generate))


def _store(_: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    """Overwrite the lanes that start at `pointer[offset]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _lanes_at(builder, arguments[2].type, *arguments[:2]), align=8)

    return types.none(pointer, types.intp, lanes), generate


def _total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sums, half = arguments[0], LANES
        while half := half // 2:
            turned = ir.VectorType(_LANE_INDEX, LANES)([(k + half) % LANES for k in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, turned))
        return builder.extract_element(sums, _LANE_INDEX(0))

    return types.float64(lanes), generate


total = _intrinsic(_total)
at = _intrinsic(_pointer_at)
load, load_twice = _loader(LANES), _loader(2 * LANES)
store = _intrinsic(_store)


def _type_subtraction(_: Any) -> Any:
    return lambda left, right: left if isinstance(left, _LanesType) and left == right else None


def _subtract(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.fsub(*arguments)


def _type_scaling(_: Any) -> Any:
    return lambda left, right: (
        left if isinstance(left, _LanesType) and right in (left, types.float64) else None
    )


def _multiply(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.fmul(*arguments)


def _scale(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    vector = arguments[0].type
    single = builder.insert_element(vector(ir.Undefined), arguments[1], _LANE_INDEX(0))
    repeated = builder.shuffle_vector(single, single, ir.VectorType(_LANE_INDEX, len(vector))(None))
    return builder.fmul(arguments[0], repeated)


extending.type_callable(operator.sub)(_type_subtraction)
extending.lower_builtin(operator.sub, _LanesType, _LanesType)(_subtract)
extending.type_callable(operator.mul)(_type_scaling)
extending.lower_builtin(operator.mul, _LanesType, types.float64)(_scale)
extending.lower_builtin(operator.mul, _LanesType, _LanesType)(_multiply)
