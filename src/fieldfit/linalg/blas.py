"""SciPy's BLAS and LAPACK for compiled code, with the arguments of the reference manual.

Numbers and option letters are passed by value, matrices as pointers. A LAPACK routine returns
its `info`. Calls go through named symbols: an address would change from one process to the
next, and so could not be cached.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

LEFT, RIGHT, LOWER, PLAIN, TRANSPOSED, NON_UNIT = np.frombuffer(b"LRLNTN", np.uint8)

_ADDRESS = ir.IntType(8).as_pointer()


def _by_reference(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Integer) and kind != types.uint8:
        value = context.cast(builder, value, kind, types.int32)
    if not isinstance(kind, types.CPointer):
        value = cgutils.alloca_once_value(builder, value)
    return builder.bitcast(value, _ADDRESS)


def _routine(library: str, name: str) -> Any:
    symbol = f"fieldfit_{name}"
    address = extending.get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(symbol, address)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        references = [_by_reference(context, builder, *value) for value in values]
        info = cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        if library == "lapack":
            references.append(builder.bitcast(info, _ADDRESS))
        kind = ir.FunctionType(ir.VoidType(), [_ADDRESS] * len(references))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), references)
        return builder.load(info)

    def call(_: Any, *arguments: Any) -> Any:
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return extending.intrinsic(call)


gemm = _routine("blas", "dgemm")
symm = _routine("blas", "dsymm")
syrk = _routine("blas", "dsyrk")
trmm = _routine("blas", "dtrmm")
trsm = _routine("blas", "dtrsm")
lauum = _routine("lapack", "dlauum")
potrf = _routine("lapack", "dpotrf")
trtri = _routine("lapack", "dtrtri")
