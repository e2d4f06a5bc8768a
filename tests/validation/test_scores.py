"""The scores of given predictive distributions, against closed forms and scoringrules."""

import numpy as np
import pandas as pd
import pytest
import scoringrules as rules
from scipy import integrate, special, stats

from fieldfit.families.observed import Observed
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation import intervals
from fieldfit.validation.scores import scored
from tests.support import quick

ROWS = 12
DATA = {"y": np.linspace(0.1, 0.9, 20), "count": np.arange(20) % 4, "n": np.full(20, 9)}


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def scores(formula, family, eta, z, weights=None, sd=0.0, trials=1.0):
    """`eta` is (predictor, component, row)."""
    structure = quick(formula, DATA, draws=10, family=family)._result.structure
    mixture = RowMixture.of_draws(np.arange(len(z)), np.array(eta), weights)
    mixture = mixture._replace(sd=np.broadcast_to(sd, mixture.sd.shape))
    observed = Observed.exact(z * 1.0, trials * np.ones(len(z)))
    return pd.DataFrame(scored(mixture, structure, observed, 0.9))


def assert_matches(found, law, y, crps, squared_norm, rtol=2e-4):
    density = law.pmf(y) if hasattr(law.dist, "pmf") else law.pdf(y)
    expected = {
        "observed": y,
        "mean": law.mean(),
        "sd": law.std(),
        "log": np.log(density),
        "crps": crps,
        "spherical": density / np.sqrt(squared_norm),
        "quadratic": 2 * density - squared_norm,
        "pit": law.cdf(y),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol, rtol / 2, err_msg=name)
    for name, share in (("lower", 0.05), ("upper", 0.95)):
        assert np.all(np.abs(found[name] - law.ppf(share)) < 0.02 * law.std()), name


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e5])
def test_gaussian(rng, unit):
    mean, sd = unit * rng.normal(50, 1, ROWS), unit * rng.uniform(0.2, 2, ROWS)
    y = mean + sd * np.r_[-9, 30, rng.standard_normal(ROWS - 2)]
    found = scores("y ~ 1", "gaussian", [[mean], [np.log(0.6 * sd)]], y, sd=0.8 * sd)
    norm = 1 / (2 * np.sqrt(np.pi) * sd)
    assert_matches(found, stats.norm(mean, sd), y, rules.crps_normal(y, mean, sd), norm)
    np.testing.assert_allclose(-found["log"][2:], rules.logs_normal(y[2:], mean[2:], sd[2:]))


def test_mixture_of_gaussians(rng):
    mean, sd = rng.normal(0, 1.5, (5, ROWS)), rng.uniform(0.3, 1.5, (5, ROWS))
    weights, y = rng.dirichlet(np.ones(5), ROWS).T, rng.normal(0, 2, ROWS)
    found = scores("y ~ 1", "gaussian", [mean, np.log(0.6 * sd)], y, weights, 0.8 * sd)
    parts = mean.T, sd.T, weights.T
    np.testing.assert_allclose(found["crps"], rules.crps_mixnorm(y, *parts), 1e-3)
    np.testing.assert_allclose(-found["log"], rules.logs_mixnorm(y, *parts))
    overlaps = stats.norm.pdf(mean - mean[:, None], 0, np.hypot(sd, sd[:, None]))
    norm = np.einsum("ir,jr,ijr->r", weights, weights, overlaps)
    np.testing.assert_allclose(2 * np.exp(found["log"]) - found["quadratic"], norm, 1e-3)


def test_many_draws_give_the_distribution_that_they_stand_for(rng):
    """Even where the noise is far narrower than the gaps between the draws."""
    draws = special.ndtri((np.arange(2000) + 0.5) / 2000)[:, None] * np.ones(ROWS)
    y = np.linspace(-2, 2, ROWS)
    found = scores("y ~ 1", "gaussian", [draws, np.full_like(draws, np.log(1e-5))], y)
    norm = 1 / (2 * np.sqrt(np.pi))
    assert_matches(found, stats.norm(), y, rules.crps_normal(y, 0.0, 1.0), norm, rtol=3e-3)


def test_logged_response_is_scored_in_its_own_units(rng):
    mean, sd = rng.normal(3, 1, ROWS), np.linspace(0.05, 1.5, ROWS)
    y = np.exp(rng.normal(mean, sd))
    found = scores("log(y) ~ 1", "gaussian", [[mean], [np.log(sd)]], np.log(y))
    norm = np.exp(sd**2 / 4 - mean) / (2 * np.sqrt(np.pi) * sd)
    law = stats.lognorm(sd, scale=np.exp(mean))
    assert_matches(found, law, y, rules.crps_lognormal(y, mean, sd), norm)


def test_rooted_response_is_scored_in_its_own_units(rng):
    mean, z = np.linspace(5, 9, ROWS), rng.normal(7, 1, ROWS)
    found = scores("sqrt(y) ~ 1", "gaussian", [[mean], [np.zeros(ROWS)]], z)
    grid = np.linspace(0.01, 16, 20_000)[:, None] ** 2
    law = stats.ncx2(1, mean**2)
    norm = integrate.trapezoid(law.pdf(grid) ** 2, grid, axis=0)
    crps = integrate.trapezoid((law.cdf(grid) - (grid > z**2)) ** 2, grid, axis=0)
    assert_matches(found, law, z**2, crps, norm, rtol=5e-3)


def beta_scores(a, b, y):
    return scores("y ~ 1", "beta", [[np.log(a / b)], [np.log(a + b)]], y)


def test_beta(rng):
    a, b = np.geomspace(0.9, 300, ROWS), rng.permutation(np.geomspace(0.9, 80, ROWS))
    y = rng.beta(a, b)
    norm = np.exp(special.betaln(2 * a - 1, 2 * b - 1) - 2 * special.betaln(a, b))
    assert_matches(beta_scores(a, b, y), stats.beta(a, b), y, rules.crps_beta(y, a, b), norm, 1e-3)


def test_beta_without_a_square_integral():
    a, b, y = (
        np.array([0.3, 4, 0.5, 0.7]),
        np.array([3, 0.45, 2, 2]),
        np.array([0.1, 0.9, 0.2, 0.3]),
    )
    found = beta_scores(a, b, y)
    for name in ("spherical", "quadratic"):
        assert found[name].isna().tolist() == [True, True, True, False]
    np.testing.assert_allclose(found["crps"], rules.crps_beta(y, a, b), 1e-3)
    np.testing.assert_allclose(found["log"], stats.beta.logpdf(y, a, b))


def test_poisson(rng):
    mean = np.geomspace(0.01, 100, ROWS)
    y = rng.poisson(mean + 0.5)
    found = scores("count ~ 1", "poisson", [[np.log(mean)]], y)
    crps = rules.crps_poisson(y, mean)
    assert_matches(found, stats.poisson(mean), y, crps, special.ive(0, 2 * mean))


def test_binomial_and_binary(rng):
    trials, chance = np.r_[1, 1, 1, rng.integers(2, 60, ROWS - 3)], rng.uniform(0.02, 0.98, ROWS)
    y, law = rng.binomial(trials, chance), stats.binom(trials, chance)
    found = scores("count | trials(n) ~ 1", "binomial", [[special.logit(chance)]], y, trials=trials)
    norm = np.sum(law.pmf(np.arange(60)[:, None]) ** 2, axis=0)
    assert_matches(found, law, y, rules.crps_binomial(y, trials, chance), norm)
    np.testing.assert_allclose(found["crps"][:3], rules.brier_score(y[:3], chance[:3]))


@pytest.mark.parametrize(("mean", "sd", "y"), [(0, 1, 3), (-2, 1.5, 0), (7, 0.4, 2500), (5, 1, 9)])
def test_poisson_with_an_uncertain_mean(mean, sd, y):
    found = scores("count ~ 1", "poisson", [[[mean * 1.0]]], np.array([y]), sd=sd).iloc[0]
    counts, nodes = np.arange(12_000), np.linspace(-7, 7, 1_500)
    p = stats.poisson.pmf(counts[:, None], np.exp(mean + sd * nodes)) @ special.softmax(
        -(nodes**2) / 2
    )
    expected = {
        "mean": np.exp(mean + sd**2 / 2),
        "log": np.log(p[y]),
        "crps": np.sum((p.cumsum() - (counts >= y)) ** 2),
        "spherical": p[y] / np.linalg.norm(p),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=4e-3)


def test_intervals_cover_a_skewed_score_in_clusters(rng):
    clusters, hits = np.repeat(np.arange(25), 8), []
    bootstrap = intervals.Bootstrap(clusters, 0.9, rng)
    for _ in range(600):
        errors = rng.standard_normal(25)[clusters] + rng.standard_normal(200)
        _, lower, upper = bootstrap.mean(errors**2)
        hits.append(lower < 2 < upper)
    assert np.mean(hits) == pytest.approx(0.9, abs=0.045)


def test_few_clusters_get_students_interval(rng):
    values = rng.standard_normal(6)
    found = intervals.Bootstrap(np.arange(6), 0.95, rng).mean(values)
    np.testing.assert_allclose(found[1:], stats.ttest_1samp(values, 0).confidence_interval())


def test_coverage_of_independent_rows_gets_wilsons_interval(rng):
    found = intervals.Bootstrap(np.arange(400), 0.95, rng).share(1.0 * (np.arange(400) < 390))
    expected = stats.binomtest(390, 400).proportion_ci(method="wilson")
    np.testing.assert_allclose(found[1:], expected, atol=3e-4)
