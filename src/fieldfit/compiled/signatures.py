"""From type annotations to Numba's types."""

import typing
from collections.abc import Callable
from typing import Annotated, Any

import numba
import numpy as np
from numba import types

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def numba_type(hint: Any, owner: Any = None) -> Any:
    """`owner` is the record class that `Self` stands for."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return types.Array(numba.from_dtype(arguments[1]), arguments[2], "C")
    if origin is tuple:
        return types.Array(numba_type(arguments[0]), 1, "C")
    if origin is Callable:
        return types.ExternalFunctionPointer(_signature(arguments[0], arguments[1], owner), None)
    if hint is np.random.Generator:
        return numba.typeof(np.random.default_rng(0))
    if hint in (None, type(None)):
        return types.none
    return _NUMBERS.get(hint) or (owner if hint is typing.Self else hint)._numba_type_


def signature_of(function: Callable[..., Any]) -> Any:
    hints = typing.get_type_hints(function, include_extras=True)
    result = hints.pop("return")
    return _signature(hints.values(), result)


def _signature(arguments: Any, result: Any, owner: Any = None) -> Any:
    return numba_type(result)(*(numba_type(hint, owner) for hint in arguments))
