"""A hint that brings memory into the cache while other work goes on."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_INT32 = ir.IntType(32)


def _typed(_: Any, array: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


# prefetch(array, item) counts items as in the flattened array. One out of bounds is harmless.
prefetch = extending.intrinsic(_typed)
