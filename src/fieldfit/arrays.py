"""Array types. In compiled code they also fix the dtype and the number of dimensions."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Vector = Annotated[Array, np.float64, 1]
Matrix = Annotated[Array, np.float64, 2]
Cube = Annotated[Array, np.float64, 3]
Integers = Annotated[Array, np.int64, 1]
# Unsigned, so that compiled loops skip the test for negative indices.
Indices = Annotated[Array, np.uint32, 1]
IndexMatrix = Annotated[Array, np.uint32, 2]


def indices(values: Any) -> Array:
    return np.ascontiguousarray(values, dtype=np.uint32)


def floats(values: Any) -> Array:
    """A contiguous, writeable float array, copied only if it is not one already."""
    return np.require(values, np.float64, ["C", "W"])
