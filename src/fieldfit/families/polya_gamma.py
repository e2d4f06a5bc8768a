"""Pólya-gamma draws, by the exact method of Polson, Scott and Windle (2013).

PG(1, z) is J(|z|/2)/4, where J has a density that is an alternating series. Its first term is an
inverse Gaussian up to `JOIN` and an exponential after it. That is the proposal, and the partial
sums squeeze the density until they decide on it.
"""

import math

import numpy as np

from fieldfit.compiled import helper, kernel

JOIN = 0.64


@kernel
def polya_gamma(logit: float, rng: np.random.Generator) -> float:
    """A draw from PG(1, logit)."""
    z = 0.5 * abs(logit)
    if not z < 500:  # its sd is then under 5% of its mean, and the terms below would overflow
        return 0.25 / z
    rate, root = math.pi**2 / 8 + 0.5 * z * z, math.sqrt(2 * JOIN)
    beyond = math.pi / (2 * rate) * math.exp(-rate * JOIN)
    within = math.exp(-z) * math.erfc((1 - JOIN * z) / root)
    within += math.exp(z) * math.erfc((1 + JOIN * z) / root)
    while True:
        if rng.random() * (beyond + within) < beyond:
            x = JOIN + _exponential(rng) / rate
        else:
            x = _inverse_gaussian(z, rng)
        if _is_accepted(x, rng.random()):
            return x / 4


@helper
def _exponential(rng: np.random.Generator) -> float:
    return -math.log(1 - rng.random())


@helper
def _inverse_gaussian(z: float, rng: np.random.Generator) -> float:
    """With the mean 1/z and the shape 1, cut off at `JOIN`."""
    while z < 1 / JOIN:
        step = _exponential(rng)
        x = JOIN / (1 + JOIN * step) ** 2
        if 0.5 * (JOIN * step * step + z * z * x) < _exponential(rng):
            return x
    while True:
        half = 0.5 * rng.standard_normal() ** 2 / z
        ratio = 1 + half + math.sqrt(half * (2 + half))  # the two roots are its multiples of 1/z
        x = (1 / ratio if rng.random() * (1 + ratio) < ratio else ratio) / z
        if x < JOIN:
            return x


@helper
def _is_accepted(x: float, uniform: float) -> bool:
    """Term n of the series is (2n + 1) exp(−n (n + 1) decay) times the first."""
    decay, total, n = 2 / x if x <= JOIN else 0.5 * math.pi**2 * x, 1.0, 1
    while True:
        total += (-1) ** n * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
        if (uniform <= total) == (n % 2 == 1):
            return n % 2 == 1
        n += 1
