"""The log density of a `RowMixture` at any values of the response."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import DENSITY, WEIGHT, Family
from fieldfit.model.quadrature import normal_rule
from fieldfit.posterior.row_mixture import RowMixture

NUMBERS_AT_ONCE = 60_000
NODES_BY_SD = ((0.2, 3), (0.5, 5), (1.2, 11), (np.inf, 25))  # of the first predictor
MAX_STEPS = 40
CLOSE_ENOUGH = 0.05  # to the mode, in sds


def log_density(mixture: RowMixture, family: Family, y: Array, extra: Array) -> Array:
    """At y as (value, row). `extra` is what the family prepares of it, as (column, value, row)."""
    if family.robust and mixture.sd.any():  # no single peak will do
        out = np.empty(y.shape)
        for places, part in mixture.resolved(family, np.ones(y.shape[1])):
            out[:, places] = log_density(part, family, y[:, places], extra[..., places])
        return out
    size, out = max(NUMBERS_AT_ONCE // len(y) // len(mixture.weights), 1), np.empty(y.shape)
    site = _site(mixture, family, y, extra) if mixture.sd.any() else None
    for start in range(0, y.shape[1], size):
        own = slice(start, start + size)
        part = mixture.take(own)
        own_site = site[..., own] if site is not None and part.sd.any() else None
        terms = _by_component(part, family, y[:, own], extra[..., own], own_site)
        highest = np.maximum(terms.max(axis=0), -1e300)
        terms -= highest
        with np.errstate(divide="ignore"):
            total = np.einsum("kvr,kr->vr", np.exp(terms, out=terms), part.weights)
            out[:, own] = highest + np.log(total)
    return out


def _by_component(
    mixture: RowMixture, family: Family, y: Array, extra: Array, site: Array | None
) -> Array:
    """(component, value, row), by Gauss-Hermite quadrature around each integrand's peak.

    One large count can pin the predictor down far more than its own sd does.
    """
    count, (mean, sd) = len(mixture.weights), (mixture.eta[0, :, None], mixture.sd[:, None])
    rows = family.prepared_rows(
        np.tile(y.ravel(), count), np.tile(extra.reshape(-1, y.size), count)
    )
    eta, found = rows.eta.reshape(-1, count, *y.shape), rows.log_density.reshape(count, *y.shape)
    eta[:] = mixture.eta[:, :, None]
    if site is None:
        family.evaluate(rows, DENSITY)
        return np.asarray(found)
    mode, score, weight = site
    width = 1 / np.sqrt(1 + weight * sd**2)
    centre = sd * (weight * (mode - mean) + score) * width**2
    nodes, weights = normal_rule(next(n for limit, n in NODES_BY_SD if sd.max() < limit))
    total, first = 0.0, None
    for j in np.argsort(np.abs(nodes)):
        z = centre + nodes[j] * width
        eta[0] = mean + sd * z
        family.evaluate(rows, DENSITY)
        term = found - 0.5 * z * z
        first = term if first is None else first
        total = total + np.exp(np.minimum(term - first, 700)) * (
            weights[j] * np.exp(0.5 * nodes[j] ** 2)
        )
    return np.asarray(first + np.log(total * width))


def _site(mixture: RowMixture, family: Family, y: Array, extra: Array) -> Array:
    """The first predictor's mode given each y, and the log likelihood's slope and bend there."""
    rows = family.prepared_rows(y.ravel(), extra.reshape(-1, y.size))
    eta, score, weight = (
        each.reshape(-1, *y.shape) for each in (rows.eta, rows.score, rows.weight)
    )
    eta[:] = np.array([mixture.average(line) for line in mixture.eta])[:, None]
    mean, sd = mixture.predictor()
    precision, limit, before = 1 / np.maximum(sd, 1e-8) ** 2, np.full(y.shape, 2.0), 0.0
    for _ in range(MAX_STEPS):
        family.evaluate(rows, WEIGHT)
        step = (score[0] - precision * (eta[0] - mean)) / (weight[0] + precision)
        if np.max(step * step * (weight[0] + precision)) < CLOSE_ENOUGH**2:
            break
        limit[step * before < 0] /= 2  # or else it may swing to and fro
        eta[0] += (before := np.clip(step, -limit, limit))
    else:
        family.evaluate(rows, WEIGHT)
    return np.array([eta[0], score[0], weight[0]])
