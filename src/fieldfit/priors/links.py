"""Links: from a parameter on its own scale to a predictor on the whole line."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.compiled import helper

_IDENTITY, _LOG, _LOGIT = range(3)


@dataclass(frozen=True)
class Link:
    name: str
    code: int  # for compiled code
    apply: Callable[[Array | float], Array]
    inverse: Callable[[Array], Array]
    expression: str  # the link and its inverse as formulas in x, for curves
    inverse_expression: str
    limits: tuple[float, float]


def _log(value: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(value, 0)))


def _logit(value: Array | float) -> Array:
    return np.asarray(special.logit(np.clip(value, 0, 1)))


IDENTITY = Link("identity", _IDENTITY, np.asarray, np.asarray, "x", "x", (-np.inf, np.inf))
LOG = Link("log", _LOG, _log, np.exp, "log(x)", "exp(x)", (0.0, np.inf))
LOGIT = Link(
    "logit", _LOGIT, _logit, special.expit, "log(x / (1 - x))", "1 / (1 + exp(-x))", (0.0, 1.0)
)


@helper
def linked(code: int, value: float) -> float:
    if code == _IDENTITY:
        return value
    return math.log(value if code == _LOG else value / (1 - value))


@helper
def unlinked(code: int, eta: float) -> tuple[float, float, float]:
    """The inverse link, its slope, and the derivative of that slope's logarithm."""
    if code == _IDENTITY:
        return eta, 1.0, 0.0
    if code == _LOG:
        return math.exp(eta), math.exp(eta), 1.0
    share, rest = 1 / (1 + math.exp(-eta)), 1 / (1 + math.exp(eta))
    return share, share * rest, rest - share
