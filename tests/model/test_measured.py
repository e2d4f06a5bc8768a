"""Each form of measured() recovers the truth that its readings hide."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from fieldfit.model.reading_checks import refuse_computed_readings
from fieldfit.model.readings import Observed
from tests.support import assert_recovers, quick


def sample(rows, covariance, seed=0):
    """x ~ N(5, 1) with readings w1, w2, ..., and standard normal noise e."""
    rng = np.random.default_rng(seed)
    x, count = rng.normal(5, 1, rows), covariance.shape[-1]
    errors = (np.linalg.cholesky(covariance) @ rng.normal(size=(rows, count, 1)))[..., 0]
    frame = pd.DataFrame(x[:, None] + errors, columns=[f"w{m + 1}" for m in range(count)])
    return frame.assign(truth=x, e=rng.normal(size=rows), y=lambda d: x + d.e)


@pytest.mark.parametrize("sds", [[1, 1, 1], [1e-4, 1e-4, 1e-4], [1e-4, 1, 3], [0.1] * 12])
@pytest.mark.parametrize("cor", [0, 0.99])
def test_real_readings_do_not_pass_for_computed_ones(sds, cor):
    covariance = np.outer(sds, sds) * (cor + (1 - cor) * np.eye(len(sds)))
    for seed in range(50):
        readings = sample(len(sds) + 11, covariance, seed).filter(like="w")
        refuse_computed_readings(list(readings), Observed(None, readings.to_numpy(), None))
        readings["mean"] = readings.mean(axis=1)
        with pytest.raises(ff.InputError, match="combination"):
            refuse_computed_readings(list(readings), Observed(None, readings.to_numpy(), None))


def test_all_spellings_of_a_known_covariance_agree():
    covariance = np.array([[0.5, 0.3], [0.3, 2.0]])
    data = sample(200, covariance).assign(v1=0.5, v2=2.0)
    context = {"c": covariance, "each": np.tile(covariance, (200, 1, 1)), "v": [0.5, 2], "r": 0.3}
    spellings = [
        "cov=c",
        "cov=each",
        "cov=[[0.5, 0.3], [0.3, 2]]",
        "var=[v1, v2], cor=0.3",
        "var=v, cor=r",
        "var=[0.5, v2], cor=[[1, 0.3], [0.3, 1]]",
    ]
    fits = [
        quick(["y ~ x", f"x ~ measured(w1, w2, {how})"], data, 20, context=context)
        for how in spellings
    ]
    for fit in fits[1:]:
        assert_allclose(fit.draws["x"], fits[0].draws["x"], rtol=1e-5)
        assert_allclose(fit.predict(data[5:9])["mean"], fits[0].predict()["mean"][5:9], rtol=0.1)


def test_heterogeneous_correlated_errors_with_missing_readings():
    variances = np.linspace(0.2, 3, 1200)
    data = sample(1200, variances[:, None, None] * (0.6 + 0.4 * np.eye(3))).assign(v=variances)
    readings = ["w1", "w2", "w3"]
    data[readings] = data[readings].mask(np.random.default_rng(1).random((1200, 3)) < 0.4)
    fit = ff.fit(["y ~ x", "x ~ measured(w1, w2, w3, var=v, cor=0.6)"], data, seed=1)
    assert_recovers(fit, {"x": 1, "sigma": 1, "x.sd": 1, "x_Intercept": 5})
    latent = fit.latent("x")
    assert data.truth.between(latent.lower, latent.upper).mean() == pytest.approx(0.95, abs=0.025)
    unread = data[readings].isna().all(axis=1)
    assert latent.sd[unread].mean() > latent.sd[~unread].mean()


def test_separate_error_variances():
    data = sample(800, np.diag([0.2, 0.6, 1.5]))
    fit = ff.fit(["y ~ x", "x ~ measured(w1, w2, w3, var='separate', shift=False)"], data, seed=1)
    assert_recovers(fit, {f"x.error_sd[w{m}]": v**0.5 for m, v in enumerate([0.2, 0.6, 1.5], 1)})
    assert not any("shift" in name for name in fit.draws)


def test_a_prior_can_stand_in_for_a_second_reading():
    lines = ["y ~ x", "x ~ measured(w1)"]
    fit = ff.fit(
        lines, sample(600, np.eye(1) / 2), priors={"x.error_sd": "normal(0.707, 0.03)"}, seed=1
    )
    assert_recovers(fit, {"x": 1})


def test_a_covariate_of_the_true_value(sensed):
    fit = ff.fit(["y ~ x", "x ~ measured(w1, w2, unit=cell) + clay"], sensed, seed=1)
    assert_recovers(fit, {"x": 0.8, "x_clay": 1.5**2 / (1.5**2 + 4), "x.sd": 1.2})
    assert list(fit.latent("x").index) == list(range(150))


def test_powers_interactions_and_the_scale():
    data = sample(1500, 0.3 * np.eye(2)).assign(f=["a", "b"] * 750)
    x = data.truth - 5
    data[["w1", "w2"]] -= 5
    data["y"] = 0.5 * x**2 + x * (data.f == "b") + np.exp(0.4 * x) * data.e
    fit = ff.fit(["y ~ x * f + I(x^2)", "sigma ~ x", "x ~ measured(w1, w2)"], data, seed=1)
    assert_recovers(
        fit, {"x": 0, "I(x ** 2)": 0.5, "x:f[T.b]": 1, "sigma_x": 0.4, "sigma_Intercept": 0}
    )


def test_two_correlated_latent_covariates():
    data, other = sample(1500, np.eye(2)), sample(1500, np.eye(2), seed=1)
    z = 0.8 * data.truth + 0.6 * other.truth
    data[["z1", "z2"]] = other[["w1", "w2"]].add(z - other.truth, axis=0)
    data["y"] = 2 * data.truth + data.e
    fit = ff.fit(["y ~ x + z", "x ~ measured(w1, w2)", "z ~ measured(z1, z2)"], data, seed=1)
    assert_recovers(fit, {"x": 2, "z": 0, "z_x": 0.8, "z.sd": 0.6})


def test_a_latent_covariate_in_a_surface():
    data = sample(700, 0.3 * np.eye(2)).assign(depth=np.linspace(-1, 1, 700))
    data["y"] = np.sin(1.5 * data.truth) * data.depth + 0.3 * data.e
    fit = ff.fit(["y ~ te(x, depth, k=[8, 4])", "x ~ measured(w1, w2)"], data, seed=1)
    naive = ff.fit("y ~ te(x, depth, k=[8, 4])", data.assign(x=(data.w1 + data.w2) / 2), seed=1)
    grid = pd.DataFrame({"x": np.linspace(3.5, 6.5, 30), "depth": 1.0})
    errors = [np.std(each.predict(grid)["mean"] - np.sin(1.5 * grid.x)) for each in (fit, naive)]
    assert errors[0] < 0.6 * errors[1]


def test_prediction_takes_a_column_as_true_and_otherwise_infers_it(sensed):
    fit = quick(["y ~ x", "x ~ measured(w1, w2, unit=cell)"], sensed, 500)
    draws = fit.draws
    true = fit.predict_draws({"x": [12.0], "w1": [5.0], "w2": [5.0]})[..., 0]
    assert_allclose(true, draws["Intercept"] + 12 * draws["x"])
    read = fit.predict_draws({"w1": [12.0, 12.0], "w2": [12.0, np.nan]})
    assert true.mean() > read[..., 0].mean() > read[..., 1].mean()  # shrunk towards the mean
    assert true.std() < read[..., 0].std() < read[..., 1].std()
    with pytest.raises(ff.InputError, match=r"either the true 'x'.*lack w2"):
        fit.predict({"w1": [12.0]})


@pytest.mark.parametrize("shift", [True, False])
def test_a_reading_in_other_units_has_its_own_error(shift):
    data = sample(600, 0.5 * np.eye(2)).assign(w2=lambda d: 10 * d.w2)
    fit = ff.fit(["y ~ x", f"x ~ measured(w1, w2, gain=True, shift={shift})"], data, seed=1)
    truth = {
        "x": 1,
        "sigma": 1,
        "x.gain[w2]": 10,
        "x.error_sd": 0.5**0.5,
        "x.error_sd[w2]": 50**0.5,
    }
    assert_recovers(fit, truth, 3)


@pytest.mark.parametrize("var", [0.05, 0.8])
def test_known_variances_that_the_readings_contradict_are_a_problem(var):
    with pytest.warns(ff.FitWarning, match=r"difference of 'w1' and 'w2' has the variance 0\.[45]"):
        fit = ff.fit(
            ["y ~ x", f"x ~ measured(w1, w2, var={var})"], sample(300, np.eye(2) / 4), seed=1
        )
    assert not fit.check().ok
