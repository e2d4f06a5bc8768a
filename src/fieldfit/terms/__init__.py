"""The terms of a predictor. A new kind of term is one module and one entry here."""

from collections.abc import Callable

from fieldfit.formula.syntax import Call, Node
from fieldfit.terms import gp, groups, icar, matern_call, ridge, smooth
from fieldfit.terms.base import Site, Term

TERMS: dict[str, Callable[[Call, Site], list[Term]]] = {
    "s": smooth.curve,
    "te": smooth.surface,
    "ridge": ridge.ridge,
    "matern": matern_call.matern,
    "gp": gp.gp,
    "icar": icar.icar,
}


def build_terms(node: Node, site: Site) -> list[Term]:
    """The terms of a call in `TERMS`, or of a bar such as (x || group)."""
    return TERMS[node.function](node, site) if isinstance(node, Call) else groups.groups(node, site)
