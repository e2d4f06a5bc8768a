"""For each draw, a weighted sum over rows of a linear predictor's inverse link."""

import numpy as np
from scipy import sparse

from fieldfit.arrays import Array, Indices, Matrix, Vector, floats, indices
from fieldfit.compiled import kernel, vectors, widest_vectors
from fieldfit.compiled.special import exp
from fieldfit.priors.links import IDENTITY, LOGIT, Link

DRAWS_AT_ONCE = 256  # so that their coefficients stay in the cache


def linked_sum(
    terms: list[tuple[sparse.csr_array, Array]],
    offset: Array,
    link: Link,
    weights: Array,
    draws: int,
) -> Array:
    """Each term has a design and (coefficient, draw). No array of rows × draws is ever made."""
    if link is IDENTITY or not terms:
        totals = np.full(draws, link.inverse(offset) @ weights)
        return sum(((weights @ design) @ coefficients for design, coefficients in terms), totals)
    whole, totals = sparse.hstack([design for design, _ in terms], "csr"), np.zeros(draws)
    whole.eliminate_zeros()
    rows = indices(whole.indptr), indices(whole.indices), floats(whole.data), floats(offset)
    for start in range(0, draws, DRAWS_AT_ONCE):
        some = slice(start, start + DRAWS_AT_ONCE)
        own, out = floats(np.vstack([each[:, some] for _, each in terms])), totals[some]
        _add_rows(*rows, floats(weights), own, link is LOGIT, np.empty(len(out)), out)
    return totals


@kernel
def _add_rows(
    starts: Indices,
    columns: Indices,
    values: Vector,
    offset: Vector,
    weights: Vector,
    coefficients: Matrix,
    is_logit: bool,
    eta: Vector,
    out: Vector,
) -> None:
    widest_vectors()
    for row in range(len(offset)):
        vectors.fill(eta, offset[row])
        for k in range(starts[row], starts[row + 1]):
            vectors.add(eta, values[k], coefficients[columns[k]])
        weight = weights[row]
        for draw in range(len(out)):
            odds = exp(eta[draw])
            out[draw] += weight * (odds / (1 + odds) if is_logit else odds)
