import sys

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fieldfit as ff
from fieldfit.posterior import exchange
from tests.support import quick, surveyed

IS_OLD = az.__version__.startswith("0.")
# Those of ArviZ 0.x, about its own use of other libraries.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def loo_of(exported):
    return az.loo(exported).elpd_loo if IS_OLD else az.loo(exported).elpd


def assert_same_loo(fit, exported, tolerance):
    assert loo_of(exported) == pytest.approx(fit.criteria()["elpd_loo"], abs=tolerance)


@pytest.mark.parametrize("engine", [ff.MCMC(2, 500), "laplace", ff.SIR(1_000)], ids=str)
def test_every_engine_is_exported_in_the_units_of_the_response(trial, engine):
    trial = trial[:60].set_axis(range(100, 160))
    trial.loc[103, "yield"] = np.nan
    fit = ff.fit("log(yield) ~ N + I(N^2 / 100)", trial, engine=engine, seed=1)
    exported, seen = fit.to_arviz(), trial["yield"].dropna()
    assert_array_equal(exported.posterior["I(N ** 2 _ 100)"], fit.draws["I(N^2 / 100)"])
    assert_allclose(exported.observed_data["yield"], seen)
    assert_array_equal(exported.log_likelihood["row"], seen.index)
    simulated = fit.predict_draws(trial.dropna(), "response")
    assert_array_equal(exported.posterior_predictive["yield"], simulated)
    # Laplace's criteria use no draws. The error of these is about sqrt(rows × p_loo / draws).
    assert_same_loo(fit, exported, 0.5 if engine == "laplace" else 0.05)
    summary = az.summary(exported, kind="stats", round_to="none")
    assert_allclose(summary["sd"], fit.summary()["sd"], rtol=0.1)


def test_arviz_diagnoses_and_plots_counts(trial, monkeypatch):
    if IS_OLD:  # which would spend seconds compiling its histograms
        monkeypatch.setattr(az.Numba, "numba_flag", False)
    trial = trial[:40].assign(n=trial["yield"].round(), row=trial.ph, draw=trial.N)
    fit = quick("n ~ row + draw", trial, 400, family="poisson", priors={"Intercept": "fixed(1)"})
    exported, ours = fit.to_arviz(), fit.summary()
    assert list(exported.posterior.data_vars) == ["row", "draw_"]
    assert exported.constant_data["Intercept"] == 1
    assert exported.posterior_predictive["n"].dtype == exported.observed_data["n"].dtype == int
    assert float(az.rhat(exported)["row"]) == pytest.approx(ours.rhat["row"], abs=0.005)
    assert float(az.ess(exported)["row"]) >= 0.9 * ours.ess["row"]
    az.plot_trace(exported)
    az.plot_ppc(exported, num_pp_samples=5) if IS_OLD else az.plot_ppc_rootogram(exported)
    assert len(plt.get_fignums()) == 2
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_the_item_is_a_latent_covariates_unit(sensed):
    rows = sensed[sensed.cell < 30].iloc[::-1].copy()
    rows.loc[rows.date == "june", ["w1", "w2"]] = np.nan
    rows.loc[[0, 7, 157], "y"] = np.nan  # cell 0 has its readings in a row without a response
    fit = quick(["y ~ x", "x ~ measured(w1, w2, unit=cell)"], rows, 200)
    exported = fit.to_arviz()
    assert list(exported.log_likelihood["unit"]) == [str(n) for n in range(29, -1, -1) if n != 7]
    simulated = fit.predict_draws(what="response")[..., rows.y.notna()]
    assert_array_equal(exported.posterior_predictive["y"], simulated)
    assert_same_loo(fit, exported, 0.2)


@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.parametrize("term", ["ar(cell)", "known_error(cell, sd=0.7, range=2)"])
def test_dependent_rows_are_each_given_the_others(sensed, term):
    fit = quick(f"y ~ truth + {term}", sensed[:40], 200)
    assert_same_loo(fit, fit.to_arviz(posterior_predictive=False), 0.2)


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_laplace_pairs_each_draws_field_with_its_own_sigma():
    """With little noise, importance sampling errs upwards. Mismatched draws gave 45 too little."""
    fit = ff.fit("z ~ w + matern(x, y)", surveyed(150), engine="laplace", seed=1)
    with pytest.warns(UserWarning, match="Pareto"):
        assert loo_of(fit.to_arviz(posterior_predictive=False)) > fit.criteria()["elpd_loo"]


def test_a_large_fit_is_thinned_alike_in_all_groups(trial, monkeypatch):
    fit = quick("yield ~ 1", trial, 401)
    monkeypatch.setattr(exchange, "MOST_NUMBERS", 270 * len(trial))
    exported = fit.to_arviz()
    mu, sigma = exported.posterior["Intercept"], exported.posterior["sigma"]
    assert_array_equal(mu, [fit.draws["Intercept"][0, ::3], fit.draws["Intercept"][1, 1::3]])
    z = (exported.observed_data["yield"] - mu) / sigma
    difference = exported.log_likelihood["yield"] + z**2 / 2 + np.log(sigma * np.sqrt(2 * np.pi))
    assert_allclose(difference, np.zeros((2, 134, len(trial))), atol=1e-9)
    assert exported.posterior_predictive["yield"].shape == difference.shape
    bare = fit.to_arviz(posterior_predictive=False, log_likelihood=False)
    assert bare.posterior["sigma"].shape == (2, 401)
    assert "log_likelihood" not in bare and "posterior_predictive" not in bare


def test_the_missing_extra_is_named(trial, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz_base", None)
    with pytest.raises(ff.InputError, match=r"pip install arviz-base"):
        quick("yield ~ 1", trial).to_arviz()
