"""Checks that every registered family must pass."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fieldfit.families import FAMILIES
from fieldfit.families.base import DENSITY, SCORE, WEIGHT
from fieldfit.families.observed import Observed
from fieldfit.families.tails import beyond, rows_of
from tests.engines.twin import RESPONSES, chance_of, log_density, log_likelihood

# Values of each predictor. Every combination is tried.
PREDICTORS = {
    "gaussian": ([-30, 0, 2.5], [-4, 0, 3]),
    "beta": ([-1.5, 0, 0.4], [1.5, 3, 9]),
    "poisson": ([-6, -1, 0, 2, 6],),
    "binomial": ([-9, -1, 0, 0.3, 7],),
    "student_t": ([-30, 2.5], [-4, 3], [0.5, 1.5, 4]),
    "gamma": ([-8, 0, 12], [-0.5, 1, 8]),
    "lognormal": ([-3, 2.5], [-2, 0]),
    "negative_binomial": ([-4, 0, 2.5], [-1.5, 0.5, 6]),
    "zero_inflated_poisson": ([-4, 0, 1.2, 5], [-5, 0, 2]),
    "hurdle_gamma": ([-3, 4], [0, 3], [-4, 1]),
    "zero_one_inflated_beta": ([-1, 0.4], [1.5, 5], [-2, 0.5], [-1, 2]),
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
    return eta, law, law.ppf(np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-5]))


def evaluated(name, y, eta, order, side=0):
    """The log density, score and weight, in the shape of y."""
    observed = Observed.exact(y.ravel(), np.full(y.size, TRIALS))
    rows, evaluate = rows_of(FAMILIES[name], observed._replace(side=np.full(y.size, side)))
    rows.eta[:] = np.broadcast_to(eta, (len(eta), *y.shape)).reshape(len(eta), -1)
    evaluate(rows, order)
    by_predictor = (part.reshape(-1, *y.shape) for part in (rows.score, rows.weight))
    return rows.log_density.reshape(y.shape), *by_predictor


@pytest.mark.parametrize("order", [DENSITY, SCORE, WEIGHT])
def test_log_density(name, order):
    eta, law, y = cases(name)
    assert_allclose(evaluated(name, y, eta, order)[0], log_density(law, y), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("order", [SCORE, WEIGHT])
def test_score_is_the_derivative(name, order):
    eta, _, y = cases(name)
    for score, step in zip(evaluated(name, y, eta, order)[1], 1e-5 * np.eye(len(eta)), strict=True):
        above, below = (
            log_density(RESPONSES[name](TRIALS, *(eta + sign * step[:, None, None])), y)
            for sign in (1, -1)
        )
        assert_allclose(score, (above - below) / 2e-5, rtol=1e-6, atol=1e-5)


def outcomes(name, law):
    """Values and their probabilities, for sums over the whole distribution."""
    family, count = FAMILIES[name], predictors(name).shape[1]
    if family.discrete:
        y = np.tile(np.arange(TRIALS + 1 if "trials" in family.modifiers else 3000.0), (count, 1))
        return y, np.exp(log_density(law, y))
    # The trapezium rule on normal scores, whose tails beyond ±7 hold under 1e-8 of any sum here.
    z, ends = np.linspace(-7, 7, 201), np.tile(family.atoms, (count, 1))
    at_ends = chance_of(family, law, ends)
    mass = stats.norm.pdf(z) * (z[1] - z[0]) * (1 - at_ends.sum(axis=1, keepdims=True))
    inside = (law.law if family.atoms else law).ppf(stats.norm.cdf(z))
    return np.hstack([inside, ends]), np.hstack([mass, at_ends])


def test_weights_average_to_the_information(name):
    eta, law, _ = cases(name)
    y, mass = outcomes(name, law)
    _, score, weight = evaluated(name, y, eta, WEIGHT)
    weight, information = (np.sum(mass * each, axis=-1) for each in (weight, score**2))
    if name == "negative_binomial":  # its shape's has no closed form
        assert np.abs(np.log(weight[1] / information[1])).max() < np.log(3)
        weight, information = weight[:1], information[:1]
    assert_allclose(weight, information, rtol=1e-6, atol=2e-8)


def test_mean(name):
    family, (eta, law, _) = FAMILIES[name], cases(name)
    trials = TRIALS if "trials" in family.modifiers else 1
    assert_allclose(trials * family.mean(family.parameters(eta)), law.mean())
    if family.mean_shift:
        assert_allclose(family.link.inverse(eta[0] + family.mean_shift(eta[1:])), law.mean())


def test_wild_predictors_give_no_nan_or_negative_weight(name):
    y = cases(name)[2][-1:]
    for eta in itertools.product([-300.0, -40, 40, 300], repeat=len(PREDICTORS[name])):
        density, score, weight = evaluated(name, y, np.reshape(eta, (-1, 1, 1)), WEIGHT)
        assert (density < np.inf).all() and not np.isnan(score).any() and (weight > 0).all()


def test_tails(name):
    family, (eta, law, y) = FAMILIES[name], cases(name)
    if family.discrete:
        y = np.hstack([y, y - 1, y + 0.5, y + 20])
    for side in (-1, 1):
        found = [beyond(family, column, np.array(TRIALS), side, eta[..., 0]) for column in y.T]
        expected = np.exp(log_likelihood(family, law, y, np.array(side)))
        assert_allclose(np.transpose(found), expected, rtol=1e-8, atol=1e-300)


@pytest.mark.parametrize("side", [-1, 1])
def test_censored_rows_have_the_tail_and_its_derivatives(name, side):
    family, (eta, _, y) = FAMILIES[name], cases(name)
    y = y[:, 1:-1]

    def height(shift):
        return log_likelihood(family, RESPONSES[name](TRIALS, *(eta + shift)), y, np.array(side))

    density, scores, weights = evaluated(name, y, eta, WEIGHT, side)
    possible = height(0) > -np.inf
    assert possible.sum() > 0.2 * y.size
    assert_allclose(density[possible], height(0)[possible], rtol=1e-8, atol=1e-12)
    assert (weights > 0).all()
    for line, unit in enumerate(np.eye(len(eta))[..., None, None]):
        scale = np.exp(eta[1]) if family.link.name == "identity" and line == 0 else 1.0
        step = 1e-4 * scale
        with np.errstate(invalid="ignore"):
            up, down = height(step * unit), height(-step * unit)
            slope, bend = (up - down) / (2 * step), (2 * height(0) - up - down) / step**2
        assert_allclose((scale * scores[line])[possible], (scale * slope)[possible], 1e-4, 1e-5)
        found, expected = scale**2 * weights[line], scale**2 * np.maximum(bend, 0)
        assert_allclose(found[possible], expected[possible], 1e-3, 2e-3)


def test_a_censored_row_far_from_its_limit_is_still_pulled_towards_it(name):
    family, (eta, _, y) = FAMILIES[name], cases(name)
    eta, y = eta[:, -1:].copy(), np.full((1, 1), 3.0 if family.discrete else 0.3)
    eta[0] = 1e4 if family.link.name == "identity" else 40
    density, score, weight = evaluated(name, y, eta, WEIGHT, -1)
    assert np.isfinite([density, score[0], weight[0]]).all()
    is_limited = len(family.links) > 1 and not family.plain_mean  # the extra zeros explain it
    assert abs(score[0]) < 1e-6 if is_limited else score[0] < 0


def test_simulate(name):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    eta = predictors(name).repeat(5_000, axis=-1)
    law, y = (
        RESPONSES[name](TRIALS, *eta),
        family.simulate(family.parameters(eta), np.array(TRIALS), rng),
    )
    uniform = law.cdf(y) - rng.random(y.shape) * chance_of(family, law, y)
    assert stats.kstest(uniform, "uniform", axis=1).pvalue.min() > 1e-3 / len(y)
