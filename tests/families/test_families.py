"""Checks that every registered family must pass."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fieldfit.families import FAMILIES
from fieldfit.families.base import DENSITY, SCORE, WEIGHT
from tests.engines.twin import RESPONSES, log_density

# Values of each predictor. Every combination is tried.
PREDICTORS = {
    "gaussian": ([-30, 0, 2.5], [-4, 0, 3]),
    "beta": ([-1.5, 0, 0.4], [1.5, 3, 9]),
    "poisson": ([-6, -1, 0, 2, 6],),
    "binomial": ([-9, -1, 0, 0.3, 7],),
}
TRIALS = 7.0
pytestmark = pytest.mark.parametrize("name", FAMILIES)


def predictors(name):
    """(predictor, combination, 1)"""
    return np.array(list(itertools.product(*PREDICTORS[name])), float).T[..., None]


def cases(name):
    """Predictors, SciPy's distribution, and responses from tail to tail."""
    eta = predictors(name)
    law = RESPONSES[name](TRIALS, *eta)
    return eta, law, law.ppf([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-5])


def evaluated(name, y, eta, order):
    """The log density, score and weight, in the shape of y."""
    rows = FAMILIES[name].rows(y.ravel(), np.full(y.size, TRIALS))
    rows.eta[:] = np.broadcast_to(eta, (len(eta), *y.shape)).reshape(len(eta), -1)
    FAMILIES[name].evaluate(rows, order)
    by_predictor = (part.reshape(-1, *y.shape) for part in (rows.score, rows.weight))
    return rows.log_density.reshape(y.shape), *by_predictor


@pytest.mark.parametrize("order", [DENSITY, SCORE, WEIGHT])
def test_log_density(name, order):
    eta, law, y = cases(name)
    assert_allclose(evaluated(name, y, eta, order)[0], log_density(law, y), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("order", [SCORE, WEIGHT])
def test_score_is_the_derivative(name, order):
    eta, _, y = cases(name)
    for score, step in zip(evaluated(name, y, eta, order)[1], 1e-4 * np.eye(len(eta)), strict=True):
        above, below = (
            log_density(RESPONSES[name](TRIALS, *(eta + sign * step[:, None, None])), y)
            for sign in (1, -1)
        )
        assert_allclose(score, (above - below) / 2e-4, rtol=1e-6, atol=1e-5)


def test_weight_is_the_expected_information(name):
    eta, law, _ = cases(name)
    if FAMILIES[name].discrete:
        y = np.tile(np.arange(min(np.max(law.support()), 1000) + 1.0), (eta.shape[1], 1))
        mass = law.pmf(y)
    else:  # the trapezium rule on normal scores, whose tails beyond ±7 hold under 1e-8 of it
        z = np.linspace(-7, 7, 201)
        y, mass = law.ppf(stats.norm.cdf(z)), stats.norm.pdf(z) * (z[1] - z[0])
    _, score, weight = evaluated(name, y, eta, WEIGHT)
    assert_allclose(weight, np.sum(mass * score**2, axis=-1, keepdims=True) + 0 * y, rtol=1e-7)


def test_wild_predictors_give_no_nan_or_negative_weight(name):
    y = cases(name)[2][:1]
    for eta in itertools.product([-300.0, -40, 40, 300], repeat=len(PREDICTORS[name])):
        density, score, weight = evaluated(name, y, np.reshape(eta, (-1, 1, 1)), WEIGHT)
        assert (density < np.inf).all() and not np.isnan(score).any() and (weight > 0).all()


def test_tails(name):
    family, (eta, law, y) = FAMILIES[name], cases(name)
    if family.discrete:
        y = np.hstack([y, y - 1, y + 20])
    arguments = y, family.parameters(eta), np.array(TRIALS)
    assert_allclose(family.cdf(*arguments), law.cdf(y), rtol=1e-8)
    assert_allclose(family.survival(*arguments), law.sf(y), rtol=1e-8)


def test_simulate(name):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    eta = predictors(name).repeat(5_000, axis=-1)
    law, y = (
        RESPONSES[name](TRIALS, *eta),
        family.simulate(family.parameters(eta), np.array(TRIALS), rng),
    )
    uniform = law.cdf(y) - (rng.random(y.shape) * law.pmf(y) if family.discrete else 0)
    assert stats.kstest(uniform, "uniform", axis=1).pvalue.min() > 1e-3 / len(y)
