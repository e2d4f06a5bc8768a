"""Each family's scores, with and without limits, against sums over a fine grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from fieldfit.families import FAMILIES
from fieldfit.families.observed import Observed
from fieldfit.formula.syntax import Name
from fieldfit.model.response import Response
from fieldfit.model.structure import Structure
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.scores import scored
from tests.engines import twin
from tests.families.test_fits import TRIALS, TRUTHS

SD = 0.5  # of the first predictor
NODES = np.linspace(-6, 6, 49)
WEIGHTS = stats.norm.pdf(NODES) / stats.norm.pdf(NODES).sum()


def found_scores(name, eta, observed, sd=SD):
    family = FAMILIES[name]
    trials = Name("n") if "trials" in family.modifiers else None
    structure = Structure(name, Response(Name("y"), "y", trials=trials), (), (), 0)
    eta = np.tile(np.reshape(eta, (-1, 1, 1)), len(observed.z)).astype(float)
    mixture = RowMixture.of_draws(np.arange(len(observed.z)), eta)
    return scored(mixture._replace(sd=np.full(eta.shape[1:], sd)), structure, observed, 0.9)


@pytest.mark.parametrize("censored", [False, True], ids=["plain", "censored"])
@pytest.mark.parametrize("name", [name for name, each in FAMILIES.items() if not each.transform])
def test_scores_are_those_of_the_recorded_value(name, censored):
    family, (first, *others) = FAMILIES[name], TRUTHS[name]
    law = twin.RESPONSES[name](TRIALS, first + SD * NODES[:, None], *others)
    y = twin.RESPONSES[name](TRIALS, first, *others).ppf(np.array([0.01, 0.3, 0.5, 0.8, 0.999]))
    left, right = y[[1, 3]] if censored else (-np.inf, np.inf)
    side, y, ones = 1 * (y > right) - (y < left), np.clip(y, left, right), np.ones(len(y))
    trials = ones * (TRIALS if "trials" in family.modifiers else 1)
    found = found_scores(name, TRUTHS[name], Observed(y, trials, side, left * ones, right * ones))

    def likelihood(x, side=0):
        return WEIGHTS @ np.exp(twin.log_likelihood(family, law, np.array(x), np.array(side)))

    def total(function, low, high):
        """Over [low, high) for counts."""
        if family.discrete:
            return function(np.arange(max(low, 0), min(high, 2000))).sum()
        low, high = max(low, family.link.limits[0]), min(high, family.link.limits[1])
        return integrate.quad(lambda x: function(np.array([x]))[0], low, high, epsrel=1e-5)[0]

    crps = [
        total(lambda x: (WEIGHTS @ law.cdf(x)) ** 2, left, each)
        + total(lambda x: (WEIGHTS @ law.sf(x)) ** 2, each, right)
        for each in y
    ]
    norm = total(lambda x: likelihood(x) ** 2, left, right + family.discrete)
    norm += np.sum(likelihood([left, right], [-1, 1]) ** 2 if censored else 0)
    norm += 0 if censored else np.sum(likelihood(family.atoms) ** 2)
    density, mean = likelihood(y, side), WEIGHTS @ law.mean()
    sd = np.sqrt(WEIGHTS @ (law.std() ** 2 + (law.mean() - mean) ** 2))
    assert_allclose(found["log"], np.log(density), atol=1e-3)
    assert_allclose(found["crps"], crps, rtol=2e-3, atol=1e-4)
    assert_allclose(found["quadratic"], 2 * density - norm, atol=2e-3 * norm)
    assert_allclose(found["spherical"], density / np.sqrt(norm), rtol=2e-3)
    assert_allclose([found["mean"], found["sd"]], [mean * ones, sd * ones], rtol=2e-3)
    assert_allclose(found["pit"][side == 0], (WEIGHTS @ law.cdf(y))[side == 0], atol=1e-3)
    for end, share in ((found["lower"][:1], 0.05), (found["upper"][:1], 0.95)):
        assert likelihood(end, -1) - 2e-3 < share < WEIGHTS @ law.cdf(end) + 2e-3


def test_extra_zeros_far_below_large_counts():
    y = np.array([0.0, 99_700, 100_400])
    found = found_scores("zero_inflated_poisson", [np.log(1e5), -1], Observed.exact(y), sd=0)
    law, x = twin.RESPONSES["zero_inflated_poisson"](1, np.log(1e5), -1), np.arange(103_000)
    assert_allclose(found["crps"], np.sum((law.cdf(x) - (x >= y[:, None])) ** 2, axis=1), 1e-3)
    assert_allclose(found["sd"], law.std(), 1e-3)


def test_an_outlier_beside_an_uncertain_centre():
    """Its integrand over the centre has two peaks."""
    y, centres = np.array([0.0, 9, 14, 200]), np.linspace(-30, 30, 20_001)[:, None]
    found = found_scores("student_t", [0, np.log(0.3), np.log(3)], Observed.exact(y), sd=3)
    terms = stats.norm.pdf(centres, 0, 3) * stats.t.pdf(y, 3, centres, 0.3)
    assert_allclose(found["log"], np.log(integrate.trapezoid(terms, centres, axis=0)), atol=2e-3)
