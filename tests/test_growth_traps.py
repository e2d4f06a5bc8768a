"""Series on which other tools give a wrong answer without a word."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import fieldfit as ff
from tests.support import assert_recovers


def series(phi, rows=400, seed=0):
    """y = 2 + 0.5 x + an autoregression with innovations of sd 1."""
    rng = np.random.default_rng(seed)
    errors = signal.lfilter([1], [1, *-np.array(phi)], rng.standard_normal(rows + 300))[300:]
    x = rng.standard_normal(rows)
    return pd.DataFrame({"t": np.arange(rows), "x": x, "y": 2 + 0.5 * x + errors})


def rain(**options):
    return ff.datasets.simulate_growth(**options).query("water == 'rain'")


@pytest.mark.parametrize("engine", ["sir", "mcmc"])
def test_row_order_and_the_unit_of_time_do_not_matter(engine):
    data, formula = series([0.6]), "y ~ x + ar(t)"
    plain = ff.fit(formula, data, engine=engine, seed=1)
    assert_recovers(plain, {"ar.phi1": 0.6, "sigma": 1, "x": 0.5})
    days = 90 * data.t + 1000
    for time, step in [(days, "90 in t"), (pd.to_datetime(days, unit="D"), "90 days")]:
        shuffled = data.assign(t=time).sample(frac=1, random_state=0)
        fit = ff.fit(formula, shuffled, engine=engine, seed=1)
        assert f"steps of {step}" in repr(fit)
        assert_allclose(fit.summary()["mean"], plain.summary()["mean"], atol=0.01)


def test_months_are_even_steps():
    data = series([0.5, 0.3], 120)
    monthly = data.assign(t=pd.date_range("2001-01-01", periods=120, freq="MS")).drop(index=[7, 8])
    fits = [ff.fit("y ~ ar(t, order=2)", d, seed=1) for d in (data.drop(index=[7, 8]), monthly)]
    assert_allclose(fits[0].summary(), fits[1].summary(), rtol=1e-6)


@pytest.mark.parametrize("phi", [[0.8], [-0.7], [0.2, 0.6]])
def test_gaps_count(phi):
    data = series(phi, 900).sample(frac=0.65, random_state=1)
    fit = ff.fit(f"y ~ x + ar(t, order={len(phi)})", data, seed=1)
    assert_recovers(fit, {"sigma": 1} | {f"ar.phi{j}": x for j, x in enumerate(phi, 1)}, sds=3)


def test_uneven_times_use_the_real_lags():
    rng = np.random.default_rng(2)
    t = np.cumsum(rng.exponential(5, 600))
    root = np.linalg.cholesky(np.exp(-np.abs(t - t[:, None]) / 12))
    fit = ff.fit("y ~ ar(t)", {"t": t, "y": root @ rng.standard_normal(600)}, seed=1)
    phi = np.exp(-np.median(np.diff(t)) / 12)
    assert "median gap" in repr(fit)
    assert_recovers(fit, {"ar.phi1": phi, "sigma": np.sqrt(1 - phi**2)}, sds=3)
    with pytest.raises(ff.InputError, match="evenly spaced"):
        ff.fit("y ~ ar(t, order=2)", fit.data)


@pytest.mark.parametrize("engine", ["sir", "mcmc"])
def test_order_2_is_stationary_even_on_a_random_walk(engine):
    data = {"t": np.arange(40), "y": np.random.default_rng(3).standard_normal(40).cumsum()}
    draws = ff.fit("y ~ ar(t, order=2)", data, engine=engine, seed=1).draws
    first, second = draws["ar.phi1"], draws["ar.phi2"]
    assert 0.99 < (np.abs(first) + second).max() < 1
    assert second.min() > -1


def test_repeated_times_ask_for_a_group():
    trees = rain(plants=8)
    with pytest.raises(ff.InputError, match=r"'day' repeats.*group=plant"):
        ff.fit("height ~ logistic(day) + ar(day)", trees)
    lines = ["height ~ logistic(day) + ar(day, group=tree)", "asymptote ~ (1 | tree)"]
    assert_recovers(ff.fit(lines, trees, seed=1), {"ar.phi1": 0.5, "sigma": 4, "inflection": 730})


def test_the_mean_and_the_forecast_are_separate():
    data = series([0.8], 200)
    fit = ff.fit("y ~ x + ar(t)", data, seed=1)
    a, b, phi, sigma = (fit.draws[name][0] for name in ("Intercept", "x", "ar.phi1", "sigma"))
    assert_allclose(fit.predict_draws()[0], a[:, None] + np.outer(b, data.x))
    last, new = data.y.iloc[-1] - a - b * data.x.iloc[-1], {"t": [200, 202, 900], "x": 0}
    steps = np.array([[1], [3], [701]])
    sd = sigma * np.sqrt((1 - phi ** (2 * steps)) / (1 - phi**2))
    z = (fit.predict_draws(new, "forecast")[0].T - a - phi**steps * last) / sd
    assert_allclose([z.mean(axis=1), z.std(axis=1)], [[0] * 3, [1] * 3], atol=4 / np.sqrt(len(a)))
    assert_allclose(
        fit.predict(new, "response").sd, np.sqrt(a.var() + np.mean(sd[2] ** 2)), rtol=0.06
    )


def test_data_that_stop_early_warn():
    with pytest.warns(ff.FitWarning, match="do not reach the plateau"):
        ff.fit("height ~ logistic(day)", rain().query("day < 800"), seed=1)


@pytest.mark.parametrize(("phi", "order"), [([0], 0), ([0.6], 1), ([0.1, 0.5], 2)])
def test_the_order_is_chosen_and_said(phi, order):
    fit = ff.fit("y ~ x + ar(t, order='auto')", series(phi, seed=4), seed=1)
    assert f"chose order {order}" in repr(fit)
    assert sum(name.startswith("ar.") for name in fit.draws) == order


@pytest.mark.parametrize("months", [[7, 8, 9], [1, 2, 3, 4]])
def test_some_months_of_each_year_are_even_steps(months):
    days = [pd.Timestamp(year, month, 1) for year in range(2015, 2023) for month in months]
    data = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=len(days))})
    assert "steps of 30.44 days" in repr(ff.fit("y ~ ar(day)", data, seed=1))


def test_a_monthly_series_can_be_forecast_two_years_ahead():
    days = pd.date_range("2021-01-01", periods=15, freq="MS")
    data = {"day": days, "y": np.random.default_rng(0).normal(size=15)}
    fit = ff.fit("y ~ ar(day, order=2)", data, seed=1)
    assert fit.predict({"day": [pd.Timestamp("2024-03-01")]}, "forecast")["sd"][0] > 0


def test_a_row_between_steps_leaves_the_next_forecast_alone():
    fit = ff.fit("y ~ ar(t)", series([-0.8], 40), priors={"ar.phi1": "fixed(-0.8)"}, seed=1)
    alone, after = (fit.predict_draws({"t": t}, "forecast")[..., -1] for t in ([40], [39.5, 40]))
    assert_allclose(after, alone)
