"""Array types, which in compiled code fix dtype and dimensions, and small array tools."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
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


def zeros(length: int, names: str) -> dict[str, Any]:
    """A vector for each of some space-separated names, to pass as keywords."""
    return {name: np.zeros(length) for name in names.split()}


def shared(array: Array) -> Array:
    """Mark an array read-only, so that the clones of a record share it."""
    array.flags.writeable = False
    return array


def row_keys(*columns: Array) -> Array:
    """A 64-bit hash of each row of some numeric columns. Equal rows get equal keys."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= (column + 0.0).view(np.uint64) if column.dtype.kind == "f" else column.astype("u8")
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
    return keys


def distinct(keys: Array) -> tuple[Array, Array]:
    """Number the keys in order of first appearance. Returns (numbers, first positions)."""
    numbers, values = pd.factorize(keys)
    first = np.empty(len(values), np.intp)
    first[numbers[::-1]] = np.arange(len(keys))[::-1]
    return numbers, first


def unexplained(correlation: Array) -> Array:
    """The share of each variable's variance that the others leave: about 1e-12 at the least."""
    inverse = np.linalg.inv(correlation + 1e-12 * np.eye(correlation.shape[-1]))
    return np.asarray(1 / np.abs(np.diagonal(inverse, axis1=-2, axis2=-1)))
