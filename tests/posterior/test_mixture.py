"""Mixtures of normals, and the predictions and summaries that a Laplace fit makes from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from fieldfit.formula.table import Table
from fieldfit.posterior.normal_mixture import NormalMixture
from tests.engines.test_laplace import Dense, example, fitted

pytestmark = pytest.mark.filterwarnings("ignore:Extrapolating", "ignore:A few extreme draws")

Z = 4.5  # one false alarm in 150,000 comparisons
SUPPORT_ERROR = 0.01  # in a probability, from standing for the hyperparameters by a few points


def random_mixture(scale=1.0):
    rng = np.random.default_rng(0)
    means, sds = rng.normal(0, 1, (6, 200)), rng.lognormal(-0.3, 0.3, (6, 200))
    return NormalMixture(rng.dirichlet(np.ones(6)), scale * means, scale * sds)


def cdf(mixture, x):
    return mixture.weights @ stats.norm.cdf(x, mixture.means, mixture.sds)


def test_moments_and_survival():
    mixture, x = random_mixture(), np.linspace(-15, 15, 301)[:, None, None]
    masses = 0.1 * mixture.weights @ stats.norm.pdf(x, mixture.means, mixture.sds)
    mean, square = x.ravel() @ masses, x.ravel() ** 2 @ masses
    assert_allclose(mixture.moments(), [mean, np.sqrt(square - mean**2)], atol=1e-9)
    assert_allclose(mixture.survival(mean + 1), 1 - cdf(mixture, mean + 1))


@pytest.mark.parametrize("scale", [1e-9, 0.2, 1.0])
def test_moments_of_the_exponential(scale):
    """Five nodes miss E exp(a z) by a¹⁰ 5!/10!, which is 3e-8 at a = 0.5."""
    weights, means, sds = mixture = random_mixture(scale)
    first, second = (weights @ np.expm1(k * means + (k * sds) ** 2 / 2) for k in (1, 2))
    sd = np.sqrt(second - 2 * first - first**2) if scale > 1e-6 else mixture.moments()[1]
    assert_allclose(mixture.moments_of(np.exp), [1 + first, sd], rtol=1e-5)


@pytest.mark.parametrize("p", [1e-6, 0.025, 0.3, 0.5, 0.975])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_quantiles(p, scale):
    mixture = random_mixture(scale)
    assert_allclose(special.ndtri(cdf(mixture, mixture.quantile(p))), special.ndtri(p), atol=1e-4)


def test_quantiles_of_separate_and_of_certain_components():
    means, sds = np.array([[0, 0, 3.0], [100, 1, 3]]), np.array([[1, 0, 0.0], [2, 0, 0]])
    mixture = NormalMixture(np.array([0.4, 0.6]), means, sds)
    assert_allclose(mixture.quantile(0.2), [0, 0, 3], atol=0.01)
    assert_allclose(mixture.quantile(0.7), [100, 1, 3], atol=0.01)


def test_even_quantiles_stand_in_for_a_sample():
    """The budget is 0.005 in a probability, and in the mean and sd as shares of the sd."""
    mixture = random_mixture().take(slice(20))
    sample, (mean, sd) = mixture.evenly(4_000), mixture.moments()
    shares = np.array([cdf(mixture, column) for column in sample.T[::50]]).T
    assert_allclose(shares - (np.arange(0, 4_000, 50) + 0.5) / 4_000, 0, atol=0.005)
    assert_allclose((sample.mean(axis=1) - mean) / sd, 0, atol=0.005)
    assert_allclose(sample.std(axis=1), sd, rtol=0.005)


def new_rows():
    """Fitted rows, new groups, points outside the mesh, and both at once."""
    new = example().iloc[:6].copy()
    new.loc[[1, 4], "g"], new.loc[[2, 4], "u"], new.loc[5, "v"] = ["new", "newer"], [1.5, -3], 0.9
    return new


@pytest.mark.parametrize(
    ("formula", "family", "whats"),
    [
        (
            ["y ~ offset(b) + (a || g) + matern(u, v, mesh=m, by=a)", "sigma ~ v"],
            "gaussian",
            "mean response",
        ),
        (
            "log10(mass + 1) ~ a + (1 | g) + matern(u, v, mesh=m, by=f)",
            "gaussian",
            "mean link mu median response",
        ),
        ("log(mass) ~ (0 + f || g) + s(v, k=6)", "gaussian", "mean response"),
        (
            "hits | trials(n) ~ (1 | g) + matern(u, v, mesh=m, anisotropic=True)",
            "binomial",
            "mean mu",
        ),
        ("count ~ offset(a) + (1 | g) + icar(region, graph=ring)", "poisson", "mean link"),
        ("ndvi | bounds(-1, 3) ~ a + (1 | g)", "beta", "mean mu"),
    ],
)
def test_marginal_predictions_agree_with_draws(formula, family, whats):
    """Opposite pairs of draws count as one."""
    fit, new = fitted(formula, family), new_rows()
    for what in whats.split():
        draws = fit.predict_draws(new, what)[0]
        above, pairs = float(np.median(draws)), len(draws) / 2
        found = fit.predict(new, what, level=0.8, above=above)
        assert not np.allclose(found["lower"], np.quantile(draws, 0.1, axis=0), rtol=1e-6)
        for edge, p in ((found["lower"], 0.9), (found["upper"], 0.1), (above, found["p_above"])):
            error = np.mean(draws > np.asarray(edge), axis=0) - p
            assert (np.abs(error) < Z * np.sqrt(p * (1 - p) / pairs) + SUPPORT_ERROR).all(), what
        # Beyond the mesh, an exponential's moments rest on tails that no draw reaches.
        inside = np.abs(new.u.to_numpy()) < 1
        draws, found = draws[:, inside], found[inside]
        squares = (draws - draws.mean(axis=0)) ** 2
        for each, expected in ((draws, found["mean"]), (squares, found["sd"] ** 2)):
            error = np.abs(each.mean(axis=0) - expected)
            assert (error < Z * each.std(axis=0) / np.sqrt(pairs)).all(), what


def test_predictions_at_known_hyperparameters_are_kriging():
    """Rows 0 and 1 join coefficients that no fitted row joins."""
    known = {"sigma": 0.5, "f.range": 1, "f.sd": 0.7, "(1 | g).sd": 0.4}
    formula, data = "y ~ a + (1 | g) + matern(u, v, mesh=m, name='f')", example()
    data.loc[:1, ["u", "v"]] = [[0.99, -0.99], [-0.99, 0.99]]
    priors = {name: f"fixed({value})" for name, value in known.items()}
    fit = fitted(formula, priors=priors, data=data.iloc[2:])
    result = fit._result
    dense = Dense(result.structure, Table(data))
    prior = dense.covariance(result.mean_values)
    gain = np.linalg.solve(prior[2:, 2:] + 0.25 * np.eye(len(data) - 2), prior[2:, :2]).T
    mean = dense.centre[:2] + gain @ (dense.y - dense.centre)[2:]
    sd = np.sqrt(np.diag(prior[:2, :2] - gain @ prior[2:, :2]) + 0.25)
    found = fit.predict(data.iloc[:2], "response", above=0.0)
    expected = [mean, sd, mean + special.ndtri(0.975) * sd, special.ndtr(mean / sd)]
    assert_allclose(found[["mean", "sd", "upper", "p_above"]].T, expected, atol=1e-7)

    unseen = data.iloc[:1].assign(g="new", u=5.0)
    whole, fixed = fit.predict(unseen), fit.predict(unseen, exclude=["f", "(1 | g)"])
    assert_allclose(whole["mean"], fixed["mean"])
    assert_allclose(whole["sd"] ** 2, fixed["sd"] ** 2 + 0.7**2 + 0.4**2)


def test_summary_of_a_regression_is_students_t():
    """With flat priors there are n − 3 degrees of freedom. The budget is 0.02 sd."""
    data = example().iloc[:20]
    fit = fitted("y ~ a", priors=dict.fromkeys(["Intercept", "a", "sigma"], "flat()"), data=data)
    design, degrees = np.c_[np.ones(20), data.a], 17
    estimate, (squares,), *_ = np.linalg.lstsq(design, data.y)
    scale = np.sqrt(squares / degrees * np.diag(np.linalg.inv(design.T @ design)))
    law, summary = stats.t(degrees, estimate, scale), fit.summary()
    expected = np.array([law.mean(), law.std(), law.median(), *law.interval(0.95)])
    found = summary.loc[["Intercept", "a"], ["mean", "sd", "median", "lower", "upper"]].T
    assert_allclose((found - expected) / law.std(), 0, atol=0.02)
    sigma = np.sqrt(squares / stats.chi2.isf([0.025, 0.5, 0.975], degrees))
    found = summary.loc["sigma", ["lower", "median", "upper"]]
    assert_allclose(found, sigma, atol=0.05 * summary.loc["sigma", "sd"])

    leverage = np.sum(design * np.linalg.pinv(design).T, axis=1)
    t = (data.y - design @ estimate) / np.sqrt(squares / degrees * (1 + leverage))
    assert_allclose(fit.residuals(), special.ndtri(stats.t.cdf(t, degrees)), atol=0.02)


@pytest.mark.parametrize("spread", [1, 2])
def test_quantiles_of_very_unequal_components(spread):
    rng = np.random.default_rng(0)
    weights, sds = rng.dirichlet(np.ones(8)), rng.lognormal(0, spread, (8, 20_000))
    mixture = NormalMixture(weights, rng.normal(0, np.minimum(sds, 1)), sds)
    for p in (0.025, 0.3, 0.5):
        assert_allclose(mixture.survival(mixture.quantile(p)), 1 - p, atol=1e-3)
