"""Each kind of term recovers an effect of its kind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from tests.support import assert_recovers, quick


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    columns = {
        "x": rng.uniform(0, 6, 600),
        "z": rng.uniform(-1, 1, 600),
        "e": rng.normal(0, 0.3, 600),
    }
    return pd.DataFrame(
        {**columns, "f": rng.choice(["a", "b"], 600), "g": rng.integers(0, 40, 600)}
    )


def assert_covers(band, truth, tolerance):
    assert np.sqrt(np.mean((band["mean"] - truth) ** 2)) < tolerance
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.85


def test_a_curve_per_level_brings_its_levels_means(data):
    truth = np.where(data.f == "a", np.sin(data.x), 3 + 0.3 * data.x)
    fit = ff.fit("y ~ s(x, by=f)", data.assign(y=truth + data.e), seed=1)
    assert list(fit.draws) == ["Intercept", "f[T.b]", "s(x, by=f).sd", "sigma"]
    assert_covers(fit.predict(), truth, 0.07)


def test_a_varying_coefficient(data):
    fit = ff.fit("y ~ s(x, by=z)", data.assign(y=(2 + np.sin(data.x)) * data.z + data.e), seed=1)
    effect = fit.effect("s(x, by=z)")
    assert_covers(effect, 2 + np.sin(effect.x), 0.12)


def test_a_cyclic_curve_repeats(data):
    rows = data.assign(day=60 * data.x, y=np.cos(data.x * np.pi / 3) + data.e)
    fit = ff.fit("y ~ s(day, cyclic=360, k=12)", rows, seed=1)
    draws = fit.predict_draws({"day": [0, 360, 45, 405, -315]})
    assert_allclose(draws[..., [1, 3, 4]], draws[..., [0, 2, 2]], atol=1e-10)
    assert_covers(fit.predict(), rows.y - data.e, 0.06)


def test_a_surface_learns_its_rough_direction(data):
    truth = np.sin(2 * data.x) + 0.5 * data.z
    rows = data.assign(y=truth + data.e)
    fit, turned = (ff.fit(f"y ~ te({axes})", rows, seed=1) for axes in ("x, z", "z, x"))
    assert (
        fit.draws["te(x, z).anisotropy"].mean()
        < 0.1
        < 0.9
        < turned.draws["te(z, x).anisotropy"].mean()
    )
    assert_covers(fit.predict(), truth, 0.13)


def test_a_smooth_is_centred_and_does_not_repeat_a_linear_term(data):
    rows = data.assign(y=5 + 2 * data.x + np.cos(2 * np.pi * data.x / 3) + data.e)
    fit = ff.fit("y ~ x + s(x)", rows, seed=1)
    assert fit.summary().loc["x", "sd"] < 0.05
    assert fit.summary().loc["x", "mean"] == pytest.approx(2, abs=0.1)
    smooth = fit.predict_draws(exclude=["x", "Intercept"])
    assert_allclose(smooth.mean(axis=-1), 0, atol=1e-3)


def test_a_smooth_without_an_intercept_carries_the_level(data):
    truth = 500 + np.sin(data.x)
    assert_covers(
        ff.fit("y ~ 0 + s(x)", data.assign(y=truth + data.e), seed=1).predict(), truth, 0.06
    )


def test_random_intercepts_and_slopes(data):
    intercepts, slopes = np.random.default_rng(4).normal(0, [[1.0], [0.4]], (2, 40))
    rows = data.assign(y=intercepts[data.g] + (1 + slopes[data.g]) * data.z + data.e)
    fit = ff.fit("y ~ z + (z || g)", rows, seed=1)
    assert_recovers(fit, {"z": 1, "(1 | g).sd": 1, "(z | g).sd": 0.4, "sigma": 0.3})
    assert np.corrcoef(fit.effect("(z | g)")["mean"], slopes)[0, 1] > 0.85


def test_nested_groups(data):
    assert list(quick("e ~ (1 | f/g)", data).draws)[1:3] == ["(1 | f).sd", "(1 | f:g).sd"]


def test_ridge_handles_more_columns_than_rows():
    rng = np.random.default_rng(5)
    x, effects = 100 + rng.normal(size=(160, 60)), rng.normal(0, 0.5, 60)
    rows = pd.DataFrame(x).add_prefix("b").assign(y=x @ effects + rng.normal(0, 1, 160))
    fit = ff.fit(f"y ~ ridge({', '.join(rows.columns[:-1])}, name='bands')", rows[:50], seed=1)
    assert_recovers(fit, {"bands.sd": 0.5})
    held_out = fit.predict(rows[50:].clip(rows[:50].min(), rows[:50].max(), axis=1), "response")
    assert np.corrcoef(held_out["mean"], rows.y[50:])[0, 1] > 0.6


def test_any_term_can_enter_the_scale(data):
    log_sd = 0.5 * np.sin(data.x) + np.random.default_rng(6).normal(0, 0.4, 40)[data.g] + data.z
    rows = data.assign(y=data.e / 0.3 * np.exp(log_sd))
    fit = ff.fit(["y ~ 1", "sigma ~ s(x) + (1 | g) + offset(z)"], rows, seed=1)
    assert_recovers(fit, {"sigma_(1 | g).sd": 0.4})
    assert_covers(fit.predict(what="sigma"), np.exp(log_sd), 0.45)


def test_polynomials_in_large_numbers_are_not_shrunk(data):
    rows = data.assign(year=2000 + 3 * data.x, y=(data.x - 3) ** 2 + data.e)
    fit = ff.fit("y ~ year + I(year^2)", rows, seed=1)
    exact = np.polyfit(rows.year, rows.y, 2)[0]
    assert_recovers(fit, {"I(year ** 2)": exact}, sds=0.1)


def test_binomial_trials_and_beta_bounds(data):
    rng, chance = np.random.default_rng(7), 1 / (1 + np.exp(-0.5 - data.z))
    rows = data.assign(
        n=data.g, k=rng.binomial(data.g, chance), v=2 * rng.beta(20 * chance, 20 - 20 * chance) - 1
    )
    counts = ff.fit("k | trials(n) ~ z", rows, family="binomial", seed=1)
    shares = ff.fit("v | bounds(-1, 1) ~ z", rows, family="beta", seed=1)
    assert_recovers(counts, {"Intercept": 0.5, "z": 1})
    assert_recovers(shares, {"Intercept": 0.5, "z": 1, "phi": 20})
    assert_allclose(counts.predict()["mean"], rows.n * chance, rtol=0.05)
    assert_allclose(counts.predict(what="mu")["mean"], chance, atol=0.02)
    assert_allclose(shares.predict()["mean"], 2 * chance - 1, atol=0.04)


def test_the_users_priors_are_obeyed(data):
    priors = {
        "x": "fixed(0.25)",
        "z": ff.priors.uniform(1, 2),
        "s( x ).sd": "fixed(0.1)",
        "sigma": "fixed(2)",
    }
    fit = ff.fit("e ~ x + z + s(x)", data, priors=priors, seed=1)
    assert [set(fit.draws[name].ravel()) for name in ("x", "s(x).sd", "sigma")] == [
        {0.25},
        {0.1},
        {2},
    ]
    assert 1 < fit.draws["z"].min() < fit.draws["z"].mean() < 1.1
    assert "uniform(1, 2)" in repr(fit)


@pytest.mark.parametrize(
    ("values", "period"),
    [(range(1, 13), 12), (range(24), 24), (range(0, 360, 30), 360), (range(0, 361, 30), 360)],
)
def test_a_cycle_of_whole_steps_keeps_its_last_step(values, period):
    t = np.tile(values, 20)
    truth = np.sin(2 * np.pi * t / period)
    y = np.random.default_rng(0).normal(truth, 0.1)
    fit = ff.fit("y ~ s(t, k=10, cyclic=True)", {"t": t, "y": y}, seed=1)
    assert f"the period is {period}." in repr(fit)
    assert_allclose(fit.predict()["mean"], truth, atol=4 * 0.1 / np.sqrt(20))
