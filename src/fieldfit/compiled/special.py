"""Special functions without branches or library calls, so that loops over rows vectorise.

`exp` and `log` are good to a few units in the last place; the gamma functions to about 1e-12.
"""

import math
from typing import Any

import numpy as np
from numba import extending, types

from fieldfit.compiled.kernels import inlined

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LOG_TWO = math.log(2)
_TWO_TO_52 = 2.0**52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS = 1023 << 52


def _reinterpret(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return extending.intrinsic(lambda typing_context, value: (target(source), generate))


_to_bits = _reinterpret(types.float64, types.int64)
from_bits = _reinterpret(types.int64, types.float64)


@inlined
def clamp(x: float, low: float, high: float) -> float:
    """Limit x to [low, high]. NaN passes through."""
    x = low if x < low else x
    return high if x > high else x


@inlined
def exp(x: float) -> float:
    """exp(x) = 2ᵏ exp(r) with |r| ≤ log(2)/2. It saturates at exp(±700)."""
    x = clamp(x, -700.0, 700.0)
    k = np.floor(x * (1 / _LOG_TWO) + 0.5)
    r = x - k * _LOG_TWO
    s = r * r
    even = 1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600))
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * even)))
    odd = 1 / 5040 + s * (1 / 362880 + s * (1 / 39916800))
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * odd))
    power: float = from_bits(_to_bits(k + (_TWO_TO_52 + 1023)) << 52)
    return float(even + r * odd) * power


@inlined
def log(x: float) -> float:
    """log(x) = k log(2) + 2 atanh((m − 1)/(m + 1)) with m near 1, for normal x > 0."""
    shifted = _to_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    k = np.float64(np.int32((shifted >> 52) - 1023))  # 32 bits convert in a vector register
    m = from_bits((shifted & ((1 << 52) - 1)) + _SQRT_HALF_BITS)
    t = (m - 1) / (m + 1)
    s = t * t
    q = s * s
    even = 1 + q * (1 / 5 + q * (1 / 9 + q * (1 / 13 + q * (1 / 17))))
    odd = 1 / 3 + q * (1 / 7 + q * (1 / 11 + q * (1 / 15 + q * (1 / 19))))
    return float(k * _LOG_TWO + 2 * t * (even + s * odd))


@inlined
def gamma_functions(x: float) -> tuple[float, float, float, float]:
    """Return (s, p, ψ(x), ψ′(x)), where log Γ(x) = s − log(p), for 1e-100 < x < 1e30.

    Stirling's series is taken at x + 8, and p = x (x + 1) … (x + 7) undoes the shift. A caller
    that adds several log Γ multiplies their p and takes one logarithm. The compiler drops
    whatever a caller does not use.
    """
    # The factors pair up: (x + j)(x + 7 − j) = u + j (7 − j).
    u, du = x * (x + 7), 2 * x + 7
    a, b = u * (u + 6), (u + 10) * (u + 12)
    da, db = 2 * u + 6, 2 * u + 22
    p, dp, ddp = a * b, da * b + a * db, 2 * (a + b + da * db)
    z = x + 8
    inverse = 1 / (p * z)
    r, first, second = inverse * p, inverse * z * dp, inverse * z * ddp
    s, log_z = r * r, log(z)
    tail = 1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188))))
    stirling = (z - 0.5) * log_z - z + HALF_LOG_TWO_PI + r * tail
    tail = 1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132))))
    digamma = log_z - 0.5 * r - s * tail - first * du
    tail = 1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66))))
    trigamma = r + s * (0.5 + r * tail) + (first * first - second) * du * du - 2 * first
    return stirling, p, digamma, trigamma
