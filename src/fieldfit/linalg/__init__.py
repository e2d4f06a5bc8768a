"""Sparse Cholesky factorisation, P A P' = L L', for matrices that keep one pattern.

`analyse` the pattern once, make a `new_factor` for each thread, and `factorise` it as often as
the values change. `factorise`, `forward` and `backward` may be called from compiled code.
"""

from fieldfit.linalg.analysis import Analysis, analyse
from fieldfit.linalg.factor import Factor, factorise, new_factor
from fieldfit.linalg.inverse import selected_inverse
from fieldfit.linalg.products import InverseProducts
from fieldfit.linalg.solving import sample, solve
from fieldfit.linalg.substitution import backward, forward
from fieldfit.linalg.threads import one_thread

__all__ = [
    "Analysis",
    "Factor",
    "InverseProducts",
    "analyse",
    "backward",
    "factorise",
    "forward",
    "new_factor",
    "one_thread",
    "sample",
    "selected_inverse",
    "solve",
]
