"""Letting a function's loops use the processor's widest vectors."""

from typing import Any

from numba import extending, types


def _widest_vectors(_: Any) -> Any:
    """LLVM stops at 256 bits unless a function asks. Long arithmetic gains half again from 512."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        # llvmlite's own `add` knows only the attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


widest_vectors: Any = extending.intrinsic(_widest_vectors)
