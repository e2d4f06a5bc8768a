"""Random numbers by the vector, about four times faster than a `Generator` gives them one by one.

Each call takes one seed from the generator, and expands it with SplitMix64 (Steele et al. 2014),
whose numbers do not depend on each other and so can be computed side by side.
"""

import math

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled.kernels import inlined, kernel
from fieldfit.compiled.special import from_bits, log
from fieldfit.compiled.width import widest_vectors

_GOLDEN, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@kernel
def fill_uniform(out: Vector, rng: np.random.Generator) -> None:
    """Uniform on [0, 1)."""
    widest_vectors()
    state = np.uint64(rng.random() * 2.0**53)
    for i in range(len(out)):
        state += _GOLDEN
        z = (state ^ (state >> np.uint64(30))) * _FIRST
        z = (z ^ (z >> np.uint64(27))) * _SECOND
        out[i] = from_bits(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) | (1023 << 52)) - 1


@inlined
def _on_circle(share: float) -> tuple[float, float]:
    """The cosine and sine of 2π (share − ½), from the series for a quarter of that angle."""
    x = 0.5 * math.pi * (share - 0.5)
    s = x * x
    sine = 1 / 5040 - s * (1 / 362880 - s * (1 / 39916800 - s * (1 / 6227020800)))
    sine = x * (1 - s * (1 / 6 - s * (1 / 120 - s * sine)))
    cosine = 1 / 720 - s * (1 / 40320 - s * (1 / 3628800 - s * (1 / 479001600)))
    cosine = 1 - s * (1 / 2 - s * (1 / 24 - s * cosine))
    cosine, sine = 1 - 2 * sine * sine, 2 * sine * cosine
    return 1 - 2 * sine * sine, 2 * sine * cosine


@kernel
def fill_normal(out: Vector, rng: np.random.Generator) -> None:
    """Standard normal, by the Box-Muller transform."""
    widest_vectors()
    fill_uniform(out, rng)
    half = len(out) // 2
    first, second = out[:half], out[half:]
    for i in range(half):
        radius = math.sqrt(abs(2 * log(1 - first[i])))
        cosine, sine = _on_circle(second[i])
        first[i], second[i] = radius * cosine, radius * sine
    if len(out) % 2:
        radius = math.sqrt(-2 * math.log(1 - rng.random()))
        second[half] = radius * math.cos(2 * math.pi * second[half])
