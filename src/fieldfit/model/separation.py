"""Separation: linear terms that sort outcomes perfectly, so that no finite estimate is best."""

import itertools

import numpy as np
from scipy import sparse

from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.priors.choice import Parameter

MOST_RETRIES = 20


def separating(structure: Structure, table: Table) -> tuple[list[Parameter], str] | None:
    """The coefficients of a direction in which the likelihood never falls, and its rows.

    Along it, the predictor may only sink in rows at the lowest outcome, only rise in rows at
    the highest, and not move in the rest. A linear programme finds it (Konis 2007).
    """
    from scipy import optimize  # slow to import

    response, mean = structure.response, structure.predictors[0]
    table = table.take(response.present(table))
    table = table.take(response.read_trials(table) > 0)
    latents = {latent.name for latent in structure.latents}
    terms = [
        term
        for term in mean.terms
        if term.parameters()
        and not any(latents.intersection(m.expression.names()) for m in term.margins)
    ]
    z, trials, side, *_ = response.observed(table)
    side = np.where(side, side, structure.family.extreme(z, trials))
    if not terms or not side.any():
        return None
    bases = [term.basis(table) for term in terms]
    alike, first = distinct(
        row_keys(side, *(c for basis in bases for c in (basis.cell, *basis.values.T)))
    )
    design = sparse.hstack([b.matrix(t.size) for b, t in zip(bases, terms, strict=True)], "csr")[
        first
    ]
    design, side = sparse.csr_array(design / abs(design).max(axis=0).toarray()), side[first]
    outward, level = sparse.csr_array(design * side[:, None])[side != 0], design[side == 0]

    def direction(gain: Array, least: Array, free: Array) -> Array | None:
        bounds = np.where(free[:, None], [-1.0, 1.0], 0.0)
        found = optimize.linprog(-gain, -outward, -least, level, np.zeros(level.shape[0]), bounds)
        return np.asarray(found.x) if found.success else None

    free = np.ones(design.shape[1], bool)
    step, separated = np.zeros(len(free)), np.zeros(outward.shape[0], bool)
    while not separated.all():  # one solution need not separate all the rows that can be
        more = direction(outward[~separated].sum(axis=0), np.zeros(len(separated)), free)
        if more is None or not (outward[~separated] @ more > 1e-6).any():
            break
        step, separated = step + more, separated | (outward @ more > 1e-6)
    if not separated.any():
        return None
    # Bystanders can widen the gap, but the same rows are separated without them.
    free = np.abs(step) > 1e-9
    for j in [j for j in np.argsort(np.abs(step)) if free[j]][:MOST_RETRIES]:
        free[j] = False
        free[j] = direction(np.zeros(len(free)), 1e-6 * separated, free) is None
    parameters = [parameter for term in terms for parameter in term.parameters()]
    rows = np.isin(alike, np.flatnonzero(side)[separated])
    return list(itertools.compress(parameters, free)), table.where(rows)
