"""Penalised coefficients, whitened given everything else.

On their own scale they form a funnel as their sd shrinks, and no candidate reaches into its neck.
So a position z stands for Q⁻¹ pull + L′⁻¹ z, where Q = L L′ is the information at the mode plus
the penalty at the candidate's own hyperparameters.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, Matrix, Vector, indices
from fieldfit.compiled import Record, helper, vectors
from fieldfit.model.coefficient_prior import CoefficientPrior, add_penalties, refill
from fieldfit.model.component import Component, coefficients_of


class Shrunk(Record):
    component: Component
    prior: CoefficientPrior  # of its penalised terms
    own: Indices  # their coefficients
    place: Integers  # of each of the component's coefficients among those, or −1
    information: Matrix  # (own, coefficient), with the anchors
    target: Vector
    entries: Vector
    root: Matrix
    pull: Vector


def new_shrunk(component: Component, penalised: Array) -> Shrunk:
    """`penalised` holds places in the model's values."""
    is_own = np.isin(component.start + np.arange(component.size), penalised)
    count = int(is_own.sum())
    return Shrunk(
        component=component,
        prior=of_terms(component.prior),
        own=indices(np.flatnonzero(is_own)),
        place=np.where(is_own, np.cumsum(is_own) - 1, -1),
        information=np.zeros((count, component.size)),
        target=np.zeros(count),
        entries=np.zeros(len(component.rows)),
        root=np.zeros((count, count)),
        pull=np.zeros(count),
    )


def of_terms(prior: CoefficientPrior) -> CoefficientPrior:
    anchors = prior.anchors[: prior.of_terms]
    return CoefficientPrior(anchors=anchors, of_terms=len(anchors), terms=prior.terms, corrected=())


def dense(component: Component, entries: Array) -> Array:
    matrix = np.zeros((component.size, component.size))
    matrix[component.rows, component.columns] = matrix[component.columns, component.rows] = entries
    return matrix


def expand_at_mode(shrunk: Shrunk, precision: Array, root: Array) -> Array:
    """From a root of the coefficients' covariance to one for their positions."""
    component, rest = shrunk.component, shrunk.place < 0
    component.information(component, shrunk.entries)
    shrunk.information[:] = dense(component, shrunk.entries + component.anchor_precision)[~rest]
    shrunk.target[:] = precision[~rest] @ component.values[component.start :][: component.size]
    whitened = np.eye(component.size)
    whitened[np.ix_(rest, rest)] = np.linalg.qr(root[rest].T).R.T
    return whitened


@helper
def _conditional(shrunk: Shrunk) -> None:
    """Write the lower triangle of Q, and the pull."""
    component, own, place, root = shrunk.component, shrunk.own, shrunk.place, shrunk.root
    coefficients, entries = coefficients_of(component), shrunk.entries
    for a in range(len(own)):
        shrunk.pull[a] = shrunk.target[a]
        for j in range(len(place)):
            if place[j] < 0:
                shrunk.pull[a] -= shrunk.information[a, j] * coefficients[j]
            else:
                root[a, place[j]] = shrunk.information[a, j]
    for term in shrunk.prior.terms:
        refill(term, component.values)
    vectors.fill(entries, 0.0)
    add_penalties(shrunk.prior, entries)
    for k in range(len(entries)):
        row, column = place[component.rows[k]], place[component.columns[k]]
        if min(row, column) >= 0:
            root[max(row, column), min(row, column)] += entries[k]


@helper
def take_along(shrunk: Shrunk) -> float:
    """Replace the positions by the coefficients. Returns the log Jacobian."""
    _conditional(shrunk)
    own, root, pull, log_jacobian = shrunk.own, shrunk.root, shrunk.pull, 0.0
    coefficients = coefficients_of(shrunk.component)
    for a in range(len(own)):
        for b in range(a + 1):
            total = root[a, b] - vectors.dot(root[a, :b], root[b])
            root[a, b] = math.sqrt(total) if a == b else total / root[b, b]
        pull[a] = (pull[a] - vectors.dot(root[a, :a], pull)) / root[a, a]
        log_jacobian -= math.log(root[a, a])
    for a in range(len(own) - 1, -1, -1):
        total = pull[a] + coefficients[own[a]]
        for b in range(a + 1, len(own)):
            total -= root[b, a] * coefficients[own[b]]
        coefficients[own[a]] = total / root[a, a]
    return log_jacobian
