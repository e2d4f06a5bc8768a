"""The terms of a predictor. A new kind of term is one module and one entry here."""

from collections.abc import Callable

from fieldfit.formula.syntax import Call
from fieldfit.terms import ridge, smooth
from fieldfit.terms.base import Site, Term

TERMS: dict[str, Callable[[Call, Site], Term]] = {
    "s": smooth.curve,
    "te": smooth.surface,
    "ridge": ridge.ridge,
}
