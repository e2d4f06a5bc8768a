"""SciPy's incomplete beta and gamma functions and some of their kin, for compiled code.

Calls go through named symbols, as addresses could not be cached.
"""

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils


def _function(name: str, count: int) -> Any:
    """Cython names the version for doubles of a fused function with the prefix __pyx_fuse_0."""
    symbol, double, flag = f"fieldfit_{name}", ir.DoubleType(), ir.IntType(32)
    address = extending.get_cython_function_address("scipy.special.cython_special", name)
    binding.add_symbol(symbol, address)

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(double, [*[double] * count, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, symbol)
        return builder.call(function, [*cgutils.unpack_tuple(builder, arguments[0]), flag(0)])

    def call(_: Any, *arguments: Any) -> Any:
        return types.float64(types.StarArgTuple.from_types([types.float64] * count)), generate

    return extending.intrinsic(call)


betainc = _function("__pyx_fuse_0betainc", 3)
gammainc = _function("gammainc", 2)
gammaincc = _function("gammaincc", 2)
ndtri = _function("ndtri", 1)
stdtr = _function("__pyx_fuse_0stdtr", 2)
