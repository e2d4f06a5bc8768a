"""The symbolic factorisation of a predictor's precision, and the limit on its size."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.linalg import Analysis, analyse
from fieldfit.model.structure import Predictor

MAX_FACTOR_ENTRIES = 250_000_000


def analysis_of(
    predictor: Predictor, rows: Array, columns: Array, most: int = MAX_FACTOR_ENTRIES
) -> Analysis:
    """Refuses a factor of more than `most` entries, before any room is made for it."""
    analysis = analyse(rows, columns, predictor.size, _positions(predictor))
    if analysis.nonzeros > most:
        raise InputError(
            f"The model is too large for memory: its precision's factor has {analysis.nonzeros:,} "
            f"entries, and this engine allows {most:,}. Use a coarser mesh, or fewer crossed "
            "groups or basis functions."
        )
    return analysis


def _positions(predictor: Predictor) -> Array | None:
    positions = np.full((predictor.size, 2), np.nan)
    for term, coefficients, _ in predictor.placed():
        if (own := term.positions()) is not None:
            start = coefficients.start - predictor.start
            positions[start : start + term.size] = own
    return None if np.isnan(positions).all() else positions
