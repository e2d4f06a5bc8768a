"""Criteria, residuals and forecasts under `ar` by dense conditioning, and growth summaries."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import fieldfit as ff
from fieldfit.curves.shapes import SHAPES
from tests.model.test_autoregression import ar_covariance, series_data
from tests.model.test_composition import growing
from tests.model.test_tape import FORMS, TIMES

pytestmark = pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")  # the data are tiny

LIMIT = 4.5  # standard errors, for up to a few hundred comparisons in a test
DATA = series_data({"a": [0, 1, 2, 3, 4, 7, 8, 9, 10, 12], "b": [2, 3, 4, 5, 7, 9], "c": [5]})
DATA["size"] = np.exp(DATA.y)
PHIS = [(0.8,), (-0.6,), (1.1, -0.5), (0.5, -0.4, 0.6)]


def scale(rows):
    return np.exp(-0.3 + 0.25 * rows.x.to_numpy())


def process(phi, rows):
    return np.outer(scale(rows), scale(rows)) * ar_covariance(phi, rows.step, rows.plant)


def marginal(phi, rows):
    """The mean and covariance of `known_process`'s rows before any is seen."""
    x = rows.x.to_numpy()
    return 0.8 + 0.3 * x, process(phi, rows) + 0.3**2 + 0.2**2 * np.outer(x, x)


def conditional(mean, covariance, y, given, wanted):
    gain = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, wanted)]).T
    spread = covariance[np.ix_(wanted, wanted)] - gain @ covariance[np.ix_(given, wanted)]
    return mean[wanted] + gain @ (y[given] - mean[given]), spread


@functools.cache
def known_process(phi):
    """Only the line is unknown, so everything is Gaussian."""
    priors = {"Intercept": "normal(0.8, 0.3)", "x": "normal(0.3, 0.2)"}
    priors |= {"sigma_Intercept": "fixed(-0.3)", "sigma_x": "fixed(0.25)"}
    priors |= {f"ar.phi{j}": f"fixed({value})" for j, value in enumerate(phi, 1)}
    formula = [f"log(size) ~ x + ar(day, order={len(phi)}, group=plant)", "sigma ~ x"]
    return ff.fit(formula, DATA, priors=priors, engine=ff.SIR(4000), seed=1)


@pytest.mark.parametrize("phi", PHIS)
def test_cpo_is_each_observation_given_all_others(phi):
    (mean, covariance), y, rows = marginal(phi, DATA), DATA.y.to_numpy(), np.arange(len(DATA))
    wanted = -y.sum()
    for row in rows:
        centre, variance = conditional(mean, covariance, y, np.delete(rows, row), [row])
        wanted += stats.norm.logpdf(y[row], centre[0], np.sqrt(variance[0, 0]))
    fit, precision = known_process(phi), np.linalg.inv(process(phi, DATA))
    residuals = y - fit.predict_draws(what="link")[0]
    weights = special.softmax(0.5 * (residuals @ precision) ** 2 / np.diag(precision), axis=0)
    error = np.sqrt(1.5 * len(weights) * weights.sum(axis=1).var())  # 1.5 for the resampling
    assert np.abs(fit.criteria()[["lpml", "elpd_loo"]] - wanted).max() < LIMIT * error


@pytest.mark.parametrize("phi", PHIS)
def test_dic_of_a_line_is_that_of_the_whole_series(phi):
    fit, law = known_process(phi), stats.multivariate_normal(cov=process(phi, DATA))
    residuals = DATA.y.to_numpy() - fit.predict_draws(what="link")[0]
    mean, plugged_in = law.logpdf(residuals).mean(), law.logpdf(residuals.mean(axis=0))
    wanted = [2 * (plugged_in - 2 * mean + DATA.y.sum()), 2 * (plugged_in - mean)]
    np.testing.assert_allclose(fit.criteria()[["dic", "p_dic"]], wanted, 1e-7)


@pytest.mark.parametrize("order", [1, 2])
def test_criteria_and_residuals_of_a_curve_draw_by_draw(order):
    data = growing(2).sort_values("t")
    formula = [f"gappy ~ logistic(t) + ar(t, order={order}, group=g)", "sigma ~ log(mu)"]
    fit = ff.fit(formula, data, engine=ff.SIR(300), seed=1)
    draws, seen = {name: x[0][:, None] for name, x in fit.draws.items()}, data.dropna()
    curve = (draws[name] for name in ("asymptote", "inflection", "rate"))
    mu = FORMS["logistic"](seen.t.to_numpy(), *curve)
    log_sd = draws["sigma_Intercept"] + draws["sigma_log(mu)"] * np.log(mu)
    phi = np.hstack([draws[f"ar.phi{j + 1}"] for j in range(order)])

    def dense(mu, log_sd, phi):
        """The innovations, the deviance, and each row's log density given all others."""
        sd = np.exp(log_sd)
        covariance = sd[..., None] * sd[..., None, :] * ar_covariance(phi, seen.t, seen.g)
        root, residuals = np.linalg.cholesky(covariance), (seen.y.to_numpy() - mu)[..., None]
        u, precision = np.linalg.solve(root, residuals)[..., 0], np.linalg.inv(covariance)
        deviance = np.linalg.slogdet(2 * np.pi * covariance)[1] + np.sum(u * u, axis=-1)
        own = np.diagonal(precision, 0, -2, -1)
        return u, deviance, stats.norm.logpdf((precision @ residuals)[..., 0] / own, 0, own**-0.5)

    u, deviance, logs = dense(mu, log_sd, phi)
    p_dic = deviance.mean() - dense(*(x.mean(axis=0) for x in (mu, log_sd, phi)))[1]
    p_waic = logs.var(axis=0, ddof=1).sum()
    wanted = {
        "dic": deviance.mean() + p_dic,
        "p_dic": p_dic,
        "waic": 2 * (p_waic - special.logsumexp(logs, 0, 1 / len(logs)).sum()),
        "lpml": -special.logsumexp(-logs, 0, 1 / len(logs)).sum(),
    }
    np.testing.assert_allclose(fit.criteria()[list(wanted)], list(wanted.values()), 1e-8)
    residuals = special.ndtri(special.ndtr(u).mean(axis=0))
    np.testing.assert_allclose(fit.residuals()[seen.index], residuals, atol=1e-8)


def forecast_errors(phi, steps, what="forecast"):
    """All rows, the fitted residuals (draw, row) and the new rows' residuals (draw, row)."""
    fit, new = known_process(phi), series_data(steps, seed=1).drop(columns="y")
    rows = pd.concat([DATA, new], ignore_index=True)
    fitted = DATA.y.to_numpy() - fit.predict_draws(what="link")[0]
    found = np.log(fit.predict_draws(new, what)[0]) - fit.predict_draws(new, "link")[0]
    return rows, fitted, found


def assert_conditioned(covariance, fitted, given, wanted, found):
    """Less its conditional mean and whitened, each draw is independent standard noise."""
    gain = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, wanted)])
    root = np.linalg.cholesky(
        covariance[np.ix_(wanted, wanted)] - covariance[np.ix_(wanted, given)] @ gain
    )
    white, count = np.linalg.solve(root, (found - fitted[:, given] @ gain).T), len(found)
    identity = np.eye(len(white))
    assert np.abs(white.mean(axis=1)).max() < LIMIT / np.sqrt(count)
    assert (
        np.abs(white @ white.T / count - identity) < LIMIT * np.sqrt((1 + identity) / count)
    ).all()


@pytest.mark.parametrize("phi", PHIS)
def test_forecast_paths_beyond_the_end_and_of_new_series(phi):
    steps = {"a": [13, 14, 17, 18, 400], "b": [11, 12], "c": [6, 8], "new": [3, 4, 6]}
    rows, fitted, found = forecast_errors(phi, steps)
    given, wanted = np.split(np.arange(len(rows)), [len(DATA)])
    assert_conditioned(process(phi, rows), fitted, given, wanted, found)


@pytest.mark.parametrize("phi", PHIS)
def test_forecasts_within_a_series_use_only_its_earlier_rows(phi):
    steps = {"a": [-2, 0, 3, 5, 6, 11, 12, 13], "b": [6, 8, 9], "c": [4]}
    rows, fitted, found = forecast_errors(phi, steps)
    for column, row in enumerate(range(len(DATA), len(rows))):
        given = np.flatnonzero(DATA.step < rows.step[row])
        assert_conditioned(process(phi, rows), fitted, given, [row], found[:, [column]])


def test_forecasts_between_steps():
    rows, fitted, found = forecast_errors((0.8,), {"a": [12.25, 13, 14.5]})
    given, wanted = np.split(np.arange(len(rows)), [len(DATA)])
    assert_conditioned(process((0.8,), rows), fitted, given, wanted, found)


@pytest.mark.parametrize("phi", PHIS)
def test_new_observations_are_independent_with_the_stationary_sd(phi):
    rows, fitted, found = forecast_errors(phi, {"a": [13, 14]}, "response")
    variances = np.diag(process(phi, rows))
    assert_conditioned(np.diag(variances), fitted, np.arange(0), [-2, -1], found)


def richards_growth(top, middle, rate, shape):
    size = top * (1 + shape) ** (-1 / shape)
    return (
        top,
        middle,
        rate * size / (1 + shape),
        size,
        middle - np.log((0.9**-shape - 1) / shape) / rate,
    )


GROWTH = [
    ("logistic", [20, 4, 0.9], lambda *own: richards_growth(*own, 1)),
    ("richards", [20, 4, 0.6, 2], richards_growth),
    ("richards", [20, 4, 0.6, -0.4], richards_growth),
    (
        "gompertz",
        [20, 4, 0.6],
        lambda a, m, k: (a, m, a * k / np.e, a / np.e, m - np.log(-np.log(0.9)) / k),
    ),
    (
        "brody",
        [20, 0.8, 0.3],
        lambda a, b, k: (a, 0 * a, a * b * k, a * (1 - b), np.log(10 * b) / k),
    ),
    (
        "von_bertalanffy",
        [20, 0.7, 0.4],
        lambda a, b, k: (
            a,
            np.log(3 * b) / k,
            4 * a * k / 9,
            8 * a / 27,
            np.log(b / (1 - 0.9 ** (1 / 3))) / k,
        ),
    ),
    (
        "linear_plateau",
        [3, 8, 6],
        lambda b, p, j: (p, 0 * p, (p - b) / j, b, j * (0.9 * p - b) / (p - b)),
    ),
    (
        "quadratic_plateau",
        [3, 8, 6],
        lambda b, p, j: (p, 0 * p, 2 * (p - b) / j, b, j * (1 - np.sqrt(0.1 * p / (p - b)))),
    ),
]


@pytest.mark.parametrize(("kind", "parameters", "closed_form"), GROWTH)
def test_growth_summaries_have_their_closed_forms(kind, parameters, closed_form):
    y = np.random.default_rng(1).normal(FORMS[kind](TIMES, *parameters), 0.1)
    fit = ff.fit(f"y ~ {kind}(t)", {"t": TIMES, "y": y}, engine=ff.SIR(100), seed=1)
    wanted = closed_form(*(fit.draws[name] for name in SHAPES[kind].parameters.split()))
    # Six zooms, each by 3/16, place the fastest time within 5e-5 of some 20 days.
    np.testing.assert_allclose(fit.growth()["mean"], np.mean(wanted, axis=(1, 2)), atol=1e-3)
