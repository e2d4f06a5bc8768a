"""Held-out predictions by every route, against dense algebra and plain refits."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import fieldfit as ff
from fieldfit.engines.laplace import exploration
from fieldfit.validation import refits, running
from tests.support import quick, surveyed

PRIORS = {"Intercept": "normal(0, 3)", "w": "normal(0, 2)"}


@contextlib.contextmanager
def without_shortcuts():
    with (
        mock.patch.object(exploration, "WIDE", 0.0),  # the engine's finest integration
        mock.patch.object(running, "conditioned", return_value=()),
        mock.patch.object(running, "reweighted", return_value=()),
        mock.patch.object(refits, "refit_nearby", return_value=None),
    ):
        yield


def assert_close(found, mean, sd, within=0.05):
    assert np.abs((found["mean"] - mean) / sd).max() < within
    assert np.abs(found["sd"] / sd - 1).max() < within


def dense_folds(y, folds, covariances, log_priors):
    """Each row's predictive mean and sd, over a grid of the response's prior covariances."""
    mean, sd = np.empty((2, len(y)))
    for fold in np.unique(folds):
        out, kept = folds == fold, folds != fold
        inner, cross = covariances[:, kept][:, :, kept], covariances[:, out][:, :, kept]
        inverse = np.linalg.inv(inner)
        log_likelihood = -0.5 * (np.linalg.slogdet(inner)[1] + inverse @ y[kept] @ y[kept])
        weights, gains = special.softmax(log_priors + log_likelihood), cross @ inverse
        means = gains @ y[kept]
        variances = np.einsum("kii->ki", covariances)[:, out] - np.sum(gains * cross, axis=2)
        mean[out] = weights @ means
        sd[out] = np.sqrt(weights @ (variances + (means - mean[out]) ** 2))
    return mean, sd


@pytest.fixture(scope="module")
def plots():
    rng, plot = np.random.default_rng(3), np.arange(48) // 4
    w = rng.standard_normal(48)
    eta = 0.5 * w + rng.normal(0, 0.7, 12)[plot]
    frame = pd.DataFrame({"plot": plot, "w": w, "day": np.arange(48) % 4})
    return frame.assign(z=rng.normal(eta, 0.5), count=rng.poisson(np.exp(1 + eta)))


def fixed_part(data):
    return 9 + 4 * np.outer(data.w, data.w)


@pytest.mark.parametrize(
    ("engine", "scheme", "methods", "within"),
    [
        ("laplace", ff.KFold(4), ["conditioned"], 0.02),
        ("laplace", ff.Groups("plot"), ["conditioned"], 0.02),
        (ff.MCMC(draws=4000), ff.KFold(3), ["refitted"], 0.05),
        (ff.MCMC(draws=4000), ff.KFold(48), ["reweighted", "refitted"], 0.05),
    ],
    ids=repr,
)
def test_random_intercepts_against_quadrature(plots, engine, scheme, methods, within):
    priors = {**PRIORS, "sigma": "gamma(1, 1)", "(1 | plot).sd": "gamma(1, 1)"}
    fit = ff.fit("z ~ w + (1 | plot)", plots, priors=priors, engine=engine, seed=1)
    found = ff.cross_validate(fit, scheme)
    assert set(found.folds["method"]) == set(methods)
    grids = np.meshgrid(np.linspace(0.02, 2.5, 32), np.linspace(0.2, 1.3, 20))
    sd, sigma = (each.reshape(-1, 1, 1) for each in grids)
    same = np.equal.outer(*2 * [plots["plot"].to_numpy()])
    covariances = fixed_part(plots) + sd**2 * same + sigma**2 * np.eye(48)
    folds = found.predictions["fold"].to_numpy()
    exact = dense_folds(plots.z.to_numpy(), folds, covariances, -(sd + sigma).ravel())
    assert_close(found.predictions, *exact, within)


def test_without_hyperparameters_the_folds_are_exact(plots):
    fit = ff.fit("z ~ w", plots, priors={**PRIORS, "sigma": "fixed(0.8)"}, engine="laplace", seed=1)
    found = ff.cross_validate(fit, ff.KFold(5)).predictions
    covariance = fixed_part(plots) + 0.64 * np.eye(48)
    mean, sd = dense_folds(plots.z.to_numpy(), found["fold"].to_numpy(), covariance[None], 0)
    assert_close(found, mean, sd, 1e-4)
    alone = dense_folds(plots.z.to_numpy(), np.arange(48), covariance[None], 0)
    residuals = fit.residuals(leave_out=True)
    np.testing.assert_allclose(residuals, (plots.z - alone[0]) / alone[1], atol=1e-3)
    np.testing.assert_allclose(found["log"], stats.norm.logpdf(plots.z, mean, sd), 1e-6)


def test_a_series_is_predicted_from_its_training_rows_on_both_sides(plots):
    formula, priors = "z ~ w + ar(day, group=plot, order=1)", {**PRIORS, "sigma": "fixed(0.6)"}
    names = quick(formula, plots, 10).summary().index
    priors[next(name for name in names if "phi" in name)] = "fixed(0.7)"
    fit = ff.fit(formula, plots, priors=priors, engine=ff.MCMC(draws=2000), seed=1)
    found = ff.cross_validate(fit, ff.KFold(3)).predictions
    day, plot = plots.day.to_numpy(), plots["plot"].to_numpy()
    errors = 0.7 ** np.abs(day - day[:, None]) * (plot == plot[:, None]) * 0.36 / (1 - 0.49)
    covariance = (fixed_part(plots) + errors)[None]
    assert_close(found, *dense_folds(plots.z.to_numpy(), found["fold"].to_numpy(), covariance, 0))


@pytest.fixture(scope="module")
def survey():
    data, rng = surveyed(160), np.random.default_rng(1)
    share = special.expit(0.7 * data.field)
    return data.assign(
        count=rng.poisson(np.exp(2 + data.field / 2)), cover=rng.beta(30 * share, 30 * (1 - share))
    )


@pytest.mark.parametrize(
    ("formula", "family", "scheme", "method"),
    [
        ("z ~ w + matern(x, y)", "gaussian", ff.BufferedLOO(n=6), "conditioned"),
        ("z ~ w + gp(x, y)", "gaussian", ff.KFold(5), "conditioned"),
        ("count ~ w + matern(x, y)", "poisson", ff.KFold(4), "refitted nearby"),
        ("cover ~ w + matern(x, y)", "beta", ff.Blocks(k=5), "refitted nearby"),
    ],
)
def test_shortcuts_match_plain_refits(survey, formula, family, scheme, method):
    fit = ff.fit(formula, survey, family=family, seed=1)
    fast = ff.cross_validate(fit, scheme)
    with without_shortcuts():
        plain = ff.cross_validate(fit, scheme)
    assert method in set(fast.folds["method"])
    assert set(plain.folds["method"]) == {"refitted"}
    assert_close(fast.predictions, plain.predictions["mean"], plain.predictions["sd"])


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
@pytest.mark.parametrize(
    ("response", "family", "engine"),
    [("z", "gaussian", "laplace"), ("count", "poisson", "laplace"), ("z", "gaussian", "mcmc")],
)
def test_held_out_responses_do_not_reach_their_predictions(plots, response, family, engine):
    """The change more than doubles the full fit's sd between plots."""
    priors = {**PRIORS, "(1 | plot).sd": "gamma(1, 1)"}
    priors |= {"sigma": "gamma(1, 1)"} if response == "z" else {}
    own = plots["plot"] == 0
    changed = plots.assign(**{response: plots[response] + own * (7 if response == "z" else 900)})
    found, sds = [], []
    for data in (plots, changed):
        formula = f"{response} ~ w + (1 | plot)"
        fit = ff.fit(formula, data, family=family, priors=priors, engine=engine, seed=1)
        found.append(ff.cross_validate(fit, ff.Groups("plot")).predictions[own])
        sds.append(fit.summary().loc["(1 | plot).sd", "mean"])
    assert sds[1] > 2 * sds[0]
    for name in ("lower", "upper"):
        assert np.abs((found[1][name] - found[0][name]) / found[0]["sd"]).max() < 0.25
    assert np.abs((found[1]["mean"] - found[0]["mean"]) / found[0]["sd"]).max() < 0.05


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_a_held_out_outlier_does_not_reach_its_folds_other_rows():
    data = surveyed(150, noise=0.4, seed=1)
    data.loc[5, "z"] += 15
    fit = ff.fit("z ~ w + gp(x, y)", data, engine="laplace", seed=1)
    fast = ff.cross_validate(fit, ff.KFold(4)).predictions
    with without_shortcuts():
        plain = ff.cross_validate(fit, ff.KFold(4)).predictions
    own = plain["fold"] == plain["fold"][5]
    assert_close(fast[own], plain["mean"][own], plain["sd"][own])


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_new_groups_whose_mean_may_fall_below_zero_are_still_scored():
    rng, (tree, day) = np.random.default_rng(0), np.indices((4, 12)).reshape(2, -1)
    mean = np.array([15, 30, 60, 90])[tree] * special.expit((day - 5) / 2)
    data = {"tree": tree, "day": day, "h": rng.normal(mean, 0.05 * mean)}
    fit = quick(["h ~ logistic(day)", "asymptote ~ (1 | tree)", "sigma ~ log(mu)"], data, 300)
    new = {"tree": 9, "day": 6}
    assert (fit.predict_draws(new) < 0).any()
    assert fit.predict(new, "response").notna().all(axis=None)
    assert ff.cross_validate(fit, ff.Groups("tree", 2)).predictions.notna().all(axis=None)


def test_a_latent_covariate_is_predicted_from_its_readings_alone():
    rng, truth = np.random.default_rng(2), np.random.default_rng(1).standard_normal(300)
    data = {name: rng.normal(truth, 0.7) for name in "ab"} | {"z": rng.normal(2 * truth, 0.3)}
    fit = ff.fit(["z ~ v", "v ~ measured(a, b, var=0.49)"], data, seed=1)
    found = ff.cross_validate(fit, ff.KFold(3)).predictions
    variance = 1 / (1 + 2 / 0.49)
    expected = 2 * variance * (data["a"] + data["b"]) / 0.49
    sd = np.sqrt(4 * variance + 0.09)  # knowing the true value, it would be 0.3
    assert np.corrcoef(found["mean"], expected)[0, 1] > 0.995
    assert found["sd"].mean() == pytest.approx(sd, rel=0.1)
    assert np.std(found["mean"] - found["observed"]) == pytest.approx(sd, rel=0.1)


@pytest.mark.filterwarnings("ignore:Extrapolating")
def test_growth_curves_under_sir_match_refits_by_hand():
    rng, day = np.random.default_rng(4), np.arange(1.0, 41)
    data = pd.DataFrame({"day": day, "size": rng.normal(50 * special.expit((day - 18) / 4), 2)})
    fit = ff.fit("size ~ logistic(day)", data, engine="sir", seed=1)
    found = ff.cross_validate(fit, ff.KFold(4)).predictions
    for _, own in found.groupby("fold"):
        refit = ff.fit("size ~ logistic(day)", data.drop(own["row"]), engine="sir", seed=2)
        expected = refit.predict(data.loc[own["row"]], "response")
        assert_close(own, expected["mean"], expected["sd"], within=0.08)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (np.linalg.LinAlgError("not positive definite"), "not positive definite"),
        (MemoryError(), "MemoryError"),
    ],
)
def test_one_failed_fold_is_reported_and_the_others_are_kept(plots, monkeypatch, error, reason):
    real = refits.refit_nearby

    def fragile(around, fold):
        if fold.number == 1:
            raise error
        return real(around, fold)

    fit = ff.fit("count ~ w", plots, family="poisson", engine="laplace", seed=1)
    whole = ff.cross_validate(fit, ff.KFold(4)).predictions
    monkeypatch.setattr(refits, "refit_nearby", fragile)
    with pytest.warns(ff.FitWarning, match=f"Fold 2 failed: {reason}"):
        found = ff.cross_validate(fit, ff.KFold(4))
    assert found.folds["method"][2] == "failed"
    assert found.predictions.equals(whole[whole["fold"] != 2].reset_index(drop=True))


def test_a_loaded_fit_and_other_processes_give_the_same_result(plots, tmp_path):
    fit = ff.fit("count ~ w + (1 | plot)", plots, family="poisson", engine="laplace", seed=1)
    fit.save(tmp_path / "counts.fit")
    expected = ff.cross_validate(fit, ff.KFold(3))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        found = ff.cross_validate(ff.load(tmp_path / "counts.fit"), ff.KFold(3), executor=executor)
    pd.testing.assert_frame_equal(found.scores, expected.scores)
