"""Whole fits against closed forms and quadrature, to within their Monte Carlo error."""

import itertools

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import special, stats

import fieldfit as ff
from fieldfit.engines.mcmc.chain import Chain
from fieldfit.posterior import criteria, items
from fieldfit.posterior.terms import true_value_draws
from tests.engines import twin

LIMIT = 4.5  # in standard errors; the file makes some hundreds of comparisons
LONG = ff.MCMC(draws=5_000)
DATA = twin.example(rows=48, groups=12)


def assert_mean(draws, expected):
    """`draws` is (..., chain, draw)."""
    z = (draws.mean(axis=(-2, -1)) - expected) / array_stats.mcse(draws, method="mean")
    assert np.abs(z).max() < LIMIT


def assert_distribution(draws, law):
    for share in (0.025, 0.25, 0.5, 0.75, 0.975):
        assert_mean(1.0 * (draws < law.ppf(share)), share)


def assert_standard_normal(z):
    """Each column holds independent draws."""
    assert stats.kstest(z, "norm").pvalue.min() > 2 * stats.norm.sf(LIMIT)


def pooled(fit):
    """Each name's draws as a column."""
    return {name: draws.reshape(-1, 1) for name, draws in fit.draws.items()}


def normal_log_density(residuals, covariances):
    solved = np.linalg.solve(covariances, residuals[..., None])[..., 0]
    determinants = np.linalg.slogdet(2 * np.pi * covariances).logabsdet
    return -0.5 * (np.sum(residuals * solved, axis=-1) + determinants)


class Quadrature:
    """The trapezium rule on a grid, with each quantity's prior; positive ones on the log scale."""

    def __init__(self, fit, **axes):
        self.fit, self.names = fit, list(axes)
        self.points = [part.ravel() for part in np.meshgrid(*axes.values(), indexing="ij")]
        self.priors = {each.name: each.parameter for each in fit._result.structure.named()}

    def check(self, log_likelihood):
        """Compare the fit's first two moments, and return the points' weights."""
        log_weights = log_likelihood
        smooth = [(n, x) for n, x in zip(self.names, self.points, strict=True) if "aniso" not in n]
        for name, x in smooth:
            log_weights = log_weights + twin.distribution(self.priors[name].prior).logpdf(x)
            log_weights += np.log(x) if self.priors[name].lower == 0 else 0
        weights = special.softmax(log_weights)
        for _, x in smooth:
            assert weights[(x == x.min()) | (x == x.max())].sum() < 1e-3  # the grid is wide enough
        for name, x in zip(self.names, self.points, strict=True):
            mean, draws = weights @ x, self.fit.draws[name]
            assert_mean(draws, mean)
            assert_mean(np.abs(draws - mean) ** 2, weights @ (x - mean) ** 2)
        return weights


def test_conjugate_linear_model():
    data = DATA[:14]
    fit = ff.fit("y ~ u + v", data, priors="classic", engine=LONG, seed=1)
    design = np.column_stack([np.ones(len(data)), data.u, data.v])
    estimates, (squares,), *_ = np.linalg.lstsq(design, data.y)
    shape, scale = 0.001 + (len(data) - 3) / 2, 0.001 + squares / 2
    assert_distribution(fit.draws["sigma"] ** 2, stats.invgamma(shape, scale=scale))
    covariance = scale / shape * np.linalg.inv(design.T @ design)
    for name, estimate, variance in zip(
        ["Intercept", "u", "v"], estimates, np.diag(covariance), strict=True
    ):
        assert_distribution(fit.draws[name], stats.t(2 * shape, estimate, variance**0.5))
    row = np.array([1, 0.5, -0.5])
    new = stats.t(2 * shape, row @ estimates, (scale / shape + row @ covariance @ row) ** 0.5)
    assert_distribution(fit.predict_draws({"u": [0.5], "v": [-0.5]}, "response")[..., 0], new)


@pytest.mark.parametrize("term", ["s(u, k=8)", "(1 | g)", "te(u, v, k=5)"])
def test_sd_of_a_term_against_quadrature(term):
    data = DATA.assign(y=DATA.y + np.sin(4 * DATA.u) + np.sin(DATA.g.factorize()[0]))
    fit = ff.fit(f"y ~ {term}", data, engine=LONG, seed=1)
    intercept, term = fit._result.structure.predictors[0].terms
    axes = np.geomspace(1e-4, 40, 50), np.linspace(0.05, 0.95, 11)
    own = {each.name: axis for each, axis in zip(term.hyperparameters, axes, strict=False)}
    grid = Quadrature(fit, **own, sigma=np.geomspace(0.4, 2.5, 25))
    mean, sd = intercept.parameters()[0].prior.parameters
    design = twin.design(term, fit._result.table)
    log_likelihood = []
    for point in itertools.product(*own.values()):
        root = np.linalg.solve(np.linalg.cholesky(twin.precision(term, point)), design.T)
        variances, axes = np.linalg.eigh(sd**2 + root.T @ root)
        sds = np.sqrt(variances + np.unique(grid.points[-1])[:, None] ** 2)
        log_likelihood += list(stats.norm.logpdf((data.y - mean) @ axes, 0, sds).sum(axis=1))
    grid.check(np.array(log_likelihood))


def sensed(rows, sigma):
    """y = 1 + 0.8 x + N(0, sigma²), with a reading of x whose error variance is 0.3."""
    x, error, noise = np.random.default_rng(3).standard_normal((3, rows))
    return pd.DataFrame({"w": 2 + x + 0.3**0.5 * error, "y": 2.6 + 0.8 * x + sigma * noise})


def check_error_model(fit, data, grid, slope, sd, sigma):
    """The pairs (y, w) are normal. Their mean is linear in the intercepts, which integrate out."""
    one = np.ones_like(slope)
    loadings = np.array([[one, slope], [0 * one, one]]).transpose(2, 0, 1)
    covariance = np.array(
        [[(slope * sd) ** 2 + sigma**2, slope * sd**2], [slope * sd**2, sd**2 + 0.3]]
    ).transpose(2, 0, 1)
    pairs, names = data[["y", "w"]].to_numpy(), ["Intercept", "x_Intercept"]
    means, sds = np.array([grid.priors[name].prior.parameters for name in names]).T
    residual = pairs.mean(axis=0) - loadings @ means
    of_mean = covariance / len(data) + loadings * sds**2 @ loadings.mT
    scatter = np.trace(np.linalg.solve(covariance, np.cov(pairs.T)), axis1=1, axis2=2)
    within = -0.5 * (len(data) - 1) * (np.linalg.slogdet(covariance).logabsdet + scatter)
    weights = grid.check(within + normal_log_density(residual, of_mean))
    changes = sds**2 * (loadings.mT @ np.linalg.solve(of_mean, residual[..., None]))[..., 0]
    assert_mean(np.array([fit.draws[name] for name in names]), means + weights @ changes)


ERROR_MODEL = ["y ~ x", "x ~ measured(w, var=0.3)"]


def test_linear_error_model_against_quadrature():
    data = sensed(60, 0.8)
    fit = ff.fit(ERROR_MODEL, data, engine=LONG, seed=1)
    axes = {"x": np.linspace(-0.2, 2.5, 60), "x.sd": np.geomspace(0.4, 2, 40)}
    grid = Quadrature(fit, **axes, sigma=np.geomspace(0.01, 2, 90))
    check_error_model(fit, data, grid, *grid.points)


def test_true_values_pinned_by_the_response_are_carried(monkeypatch):
    carried, carry = [], Chain.carry
    monkeypatch.setattr(Chain, "carry", lambda c, along: (carried.append(along), carry(c, along)))
    data = sensed(100, 0.01)
    fit = ff.fit(ERROR_MODEL, data, priors={"sigma": "fixed(0.01)"}, seed=1)
    assert carried and carried[-1] is not None
    grid = Quadrature(fit, **{"x": np.linspace(0.5, 1.3, 90), "x.sd": np.geomspace(0.5, 2, 90)})
    check_error_model(fit, data, grid, *grid.points, 0.01)


@pytest.fixture(scope="module")
def linked():
    """Two latent covariates in 30 plots of 3 rows each, in no order, and their fit."""
    rng = np.random.default_rng(4)
    a, x, z = rng.standard_normal((3, 30))
    x += 5 + 0.5 * a
    z += 0.7 * x
    plots = pd.DataFrame({"plot": np.arange(30), "a": a, "truth": x - 0.6 * z})
    plots[["w1", "w2", "r"]] = rng.normal([x + 0.4, 1.3 * x - 2, z], 0.6).T
    plots.loc[:4, "w2"] = plots.loc[3:7, "r"] = np.nan
    data = plots.iloc[rng.permutation(90) % 30].reset_index(drop=True)
    data["y"] = rng.normal(data.truth, 0.7)
    lines = ["x ~ a + measured(w1, w2, var=0.36, cor=0.3, gain=True, unit=plot)"]
    lines += ["z ~ measured(r, var=0.36, unit=plot)"]
    return (
        data,
        plots,
        ff.fit(["y ~ x + z", *lines], data, engine=ff.MCMC(4, 250, thin=200), seed=1),
    )


def conditioned(mean, covariance, loadings, residual, noise):
    """A normal, given that loadings × it + N(0, noise) exceeds its expectation by `residual`."""
    gain = np.linalg.solve(loadings @ covariance @ loadings.mT + noise, loadings @ covariance).mT
    return mean + (gain @ residual[..., None])[..., 0], covariance - gain @ loadings @ covariance


def given_readings(fit, plot):
    """For each draw: the mean and covariance of a plot's (x, z), and their slopes in y."""
    d = {name: draws.ravel() for name, draws in fit.draws.items()}
    centre, one = fit._result.structure.latents[0].readings.centre, np.ones_like(d["x"])
    x = d["x_Intercept"] + d["x_a"] * plot.a
    z = d["z_Intercept"] + d["z_x"] * x
    root = np.array([[d["x.sd"], 0 * one], [d["z_x"] * d["x.sd"], d["z.sd"]]]).transpose(2, 0, 1)
    second = d["x.shift[w2]"] + centre + d["x.gain[w2]"] * (x - centre)
    residual = np.column_stack([plot.w1 - d["x.shift[w1]"] - x, plot.w2 - second, plot.r - z])
    loadings = np.array([[one, d["x.gain[w2]"], 0 * one], [0 * one, 0 * one, one]]).T
    noise, seen = 0.36 * np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]]), ~np.isnan(residual[0])
    prior = np.column_stack([x, z]), root @ root.mT
    found = conditioned(*prior, loadings[:, seen], residual[:, seen], noise[seen][:, seen])
    return *found, np.column_stack([d["x"], d["z"]])[:, None, :]


def mean_response(fit, mean, covariance, slopes):
    """The expectation and variance of y's mean, each as (draw, 1)."""
    expected = pooled(fit)["Intercept"] + (slopes @ mean[..., None])[..., 0]
    return expected, (slopes @ covariance @ slopes.mT)[..., 0]


@pytest.mark.parametrize("true_column", [None, "x", "z"])
def test_prediction_from_readings(linked, true_column):
    _, plots, fit = linked
    new = plots[:10].assign(**({true_column: 4.0} if true_column else {}))
    predicted = fit.predict_draws(new).reshape(-1, len(new))
    for plot in new.itertuples():
        mean, covariance, slopes = given_readings(fit, plot)
        if true_column:
            picks = np.eye(2)[["xz".index(true_column)]]
            mean, covariance = conditioned(mean, covariance, picks, 4 - mean @ picks.T, 0)
        expected, variance = mean_response(fit, mean, covariance, slopes)
        assert_standard_normal((predicted[:, [plot.Index]] - expected) / np.sqrt(variance))


def test_latent_given_all_the_data(linked):
    data, plots, fit = linked
    noise, means = pooled(fit)["sigma"][..., None] ** 2 / 3, data.groupby("plot").y.mean()
    draws = np.array([true_value_draws(fit._result, name)[1] for name in "xz"])
    for plot in plots.itertuples():
        mean, covariance, slopes = given_readings(fit, plot)
        residual = means[plot.plot] - mean_response(fit, mean, covariance, slopes)[0]
        mean, covariance = conditioned(mean, covariance, slopes, residual, noise)
        z = (draws[..., plot.plot] - mean.T) / np.sqrt(np.diagonal(covariance, 0, 1, 2).T)
        assert_mean(z.reshape(2, 4, -1), 0)
        assert_mean(z.reshape(2, 4, -1) ** 2, 1)
    assert_allclose(fit.latent("z").loc[plots["plot"], "mean"], draws[1].mean(axis=0))


def by_definition(log_densities, at_mean):
    """The criteria, from (draw, item) and from the items at the posterior mean."""
    deviance, densities = -2 * log_densities.sum(axis=1).mean(), np.exp(log_densities)
    p_dic, p_waic = deviance + 2 * at_mean.sum(), log_densities.var(axis=0, ddof=1).sum()
    return {
        "dic": deviance + p_dic,
        "p_dic": p_dic,
        "waic": -2 * (np.log(densities.mean(axis=0)).sum() - p_waic),
        "p_waic": p_waic,
        "lpml": -np.log(np.mean(1 / densities, axis=0)).sum(),
    }


def _beta(eta, phi):
    return stats.beta(special.expit(eta) * phi, special.expit(-eta) * phi, -1, 4)


@pytest.mark.parametrize(
    ("response", "family", "y", "law"),
    [
        ("log(y)", "gaussian", np.exp(DATA.y), lambda eta, sd: stats.lognorm(sd, 0, np.exp(eta))),
        (
            "log10(y + 2)",
            "gaussian",
            np.exp(DATA.y),
            lambda eta, sd: stats.lognorm(sd * np.log(10), -2, 10**eta),
        ),
        (
            "sqrt(y)",
            "gaussian",
            (9 + DATA.y) ** 2,
            lambda eta, sd: stats.ncx2(1, (eta / sd) ** 2, 0, sd**2),
        ),
        ("y | bounds(-1, 3)", "beta", 4 * DATA.share - 1, _beta),
        (
            "y | trials(n)",
            "binomial",
            DATA["count"],
            lambda eta, _: stats.binom(DATA.n, special.expit(eta)),
        ),
    ],
    ids=["log", "log10", "sqrt", "bounds", "trials"],
)
def test_criteria_are_in_the_units_of_the_response(response, family, y, law):
    fit = ff.fit(f"{response} ~ u", DATA.assign(y=y), family=family, engine=ff.MCMC(4, 500), seed=1)
    draws = pooled(fit)
    eta = draws["Intercept"] + draws["u"] * DATA.u.to_numpy()
    scale = draws.get("sigma", draws.get("phi", 1.0))
    expected = by_definition(
        twin.log_density(law(eta, scale), y),
        twin.log_density(law(eta.mean(axis=0), np.exp(np.log(scale).mean())), y),
    )
    assert fit.criteria()[list(expected)].to_dict() == pytest.approx(expected, abs=1e-6)


def test_leave_one_out_against_the_closed_form():
    priors = {"sigma": "fixed(0.7)", "Intercept": "normal(0, 2)", "u": "normal(0, 2)"}
    fit = ff.fit("y ~ u", DATA, priors=priors, engine=ff.MCMC(4, 1_000), seed=1)
    y, u, draws = DATA.y.to_numpy(), DATA.u.to_numpy(), pooled(fit)
    precision = np.linalg.inv(4 + 4 * np.outer(u, u) + 0.7**2 * np.eye(len(y)))
    variances = 1 / np.diag(precision)
    held_out = stats.norm.logpdf(variances * (precision @ y), 0, np.sqrt(variances))
    # To first order, both estimates err by the mean of these sums of importance weights.
    weights = np.exp(held_out - stats.norm.logpdf(y, draws["Intercept"] + draws["u"] * u, 0.7))
    error = array_stats.mcse(weights.sum(axis=1).reshape(4, -1), method="mean")
    assert_allclose(fit.criteria()[["lpml", "elpd_loo"]], held_out.sum(), 0, LIMIT * error)


def test_criteria_integrate_each_unit_over_its_readings(linked, monkeypatch):
    monkeypatch.setattr(criteria, "MOST_DRAWS_WITH_LATENTS", 200)  # every fifth, to save time
    data, plots, fit = linked
    log_densities, noise = [], pooled(fit)["sigma"][..., None] ** 2 * np.eye(3)
    for plot in plots.itertuples():
        expected, variance = mean_response(fit, *given_readings(fit, plot))
        residuals = data.y[data["plot"] == plot.plot].to_numpy() - expected
        log_densities.append(normal_log_density(residuals, variance[..., None] + noise)[::5])
    expected, found = by_definition(np.transpose(log_densities), np.zeros(1)), fit.criteria()
    budget = items.NODE_TOLERANCE * len(plots)  # of the quadrature, if all its errors had one sign
    assert found["lpml"] == pytest.approx(expected["lpml"], abs=budget)
    assert found["waic"] == pytest.approx(expected["waic"], abs=2 * budget)
    mean_deviance = expected["dic"] - expected["p_dic"]
    assert found["dic"] - found["p_dic"] == pytest.approx(mean_deviance, abs=2 * budget)
