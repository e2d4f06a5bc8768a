"""Separation: linear terms that sort discrete outcomes perfectly, so no finite estimate is best."""

import numpy as np
from scipy import sparse

from fieldfit.arrays import distinct, row_keys
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.priors.choice import Parameter


def separating(structure: Structure, table: Table) -> list[Parameter]:
    """The coefficients of a direction in which the likelihood never falls.

    Along it, the predictor may only sink in rows at the lowest outcome, only rise in rows at
    the highest, and not move in the rest. A linear programme finds it (Konis 2007).
    """
    from scipy import optimize  # slow to import

    response, mean = structure.response, structure.predictors[0]
    table = table.take(~np.isnan(response.read(table)))
    table = table.take(response.read_trials(table) > 0)
    latents = {latent.name for latent in structure.latents}
    terms = [
        term
        for term in mean.terms
        if term.parameters()
        and not any(latents.intersection(m.expression.names()) for m in term.margins)
    ]
    side = structure.family.extreme(response.read(table), response.read_trials(table))
    if not terms or not side.any():
        return []
    bases = [term.basis(table) for term in terms]
    first = distinct(
        row_keys(side, *(c for basis in bases for c in (basis.cell, *basis.values.T)))
    )[1]
    design = sparse.hstack([b.matrix(t.size) for b, t in zip(bases, terms, strict=True)], "csr")[
        first
    ]
    design, side = sparse.csr_array(design / abs(design).max(axis=0).toarray()), side[first]
    outward = sparse.csr_array(design * side[:, None])[side != 0]
    found = optimize.linprog(
        -outward.sum(axis=0),
        A_ub=-outward,
        b_ub=np.zeros(outward.shape[0]),
        A_eq=design[side == 0],
        b_eq=np.zeros(np.sum(side == 0)),
        bounds=(-1, 1),
    )
    if not found.success or -found.fun < 1e-5:
        return []
    parameters = [parameter for term in terms for parameter in term.parameters()]
    return [
        parameter for parameter, step in zip(parameters, found.x, strict=True) if abs(step) > 1e-6
    ]
