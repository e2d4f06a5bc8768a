"""known_error in each form, against generalised least squares and dense Gaussian algebra."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import spatial, special, stats

import fieldfit as ff
from fieldfit.cli import run

PRIORS = {"Intercept": "normal(0, 3)", "w": "normal(0, 2)"}
ENGINES = ["laplace", ff.MCMC(2, 2000)]


def correlation(data, reach=0.4):
    scaled = spatial.distance.cdist(*2 * [data[["x", "y"]]]) * np.sqrt(8) / reach + 1e-30
    return scaled * special.k1(scaled)


def survey(rows):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({name: rng.random(rows) for name in "xy"})
    data = data.assign(w=data.x + rng.normal(0, 0.2, rows), se=rng.uniform(0.4, 0.8, rows))
    error = data.se * (np.linalg.cholesky(correlation(data)) @ rng.standard_normal(rows))
    return data.assign(z=1 + data.w + error, day=np.arange(rows) % 2)


DATA = survey(60)
SPATIAL = correlation(DATA) * np.outer(DATA.se, DATA.se)
FACTOR, OWN = SPATIAL.sum() / np.trace(SPATIAL), np.diag(DATA.se**2)
CONTEXT = {"matrix": SPATIAL, "each": DATA.se**2, "shape": ff.Matern(0.5, 0.4, 1)}
FORMS = {
    "var=0.3": 0.3 * np.eye(60),
    "var=se^2": OWN,
    "var=each": OWN,
    "x, y, sd=se, range=0.4": SPATIAL,
    "x, y, cov=shape": 0.25 * correlation(DATA),
    "x, y, sd=se, range=0.4, by=day": SPATIAL * np.equal.outer(*2 * [DATA.day.to_numpy()]),
    "x, y, sd=se, range=0.4, method='inflate'": FACTOR * OWN,
    "x, y, sd=se, range=0.4, method='ignore'": OWN,
    "cov=matrix": SPATIAL,
    "cov=matrix, method='inflate'": FACTOR * OWN,
    "cov=matrix, nugget=True": SPATIAL + 0.09 * np.eye(60),
    "sd=se, nugget=True": OWN + 0.09 * np.eye(60),
}


def fitted(form, engine="laplace", data=DATA, **options):
    priors = PRIORS | ({"sigma": "fixed(0.3)"} if "nugget" in form else {})
    options = {"priors": priors, "context": CONTEXT, "seed": 1, **options}
    return ff.fit(f"z ~ w + known_error({form})", data, engine=engine, **options)


def exact(data, errors):
    """The mean and sd of each row's true value, and the response's prior covariance."""
    signal = 9 + 4 * np.outer(data.w, data.w)
    gain = signal @ np.linalg.inv(signal + errors)
    return gain @ data.z.to_numpy(), np.sqrt(np.diag(signal - gain @ signal)), signal + errors


def left_out(covariance, z):
    precision = np.linalg.inv(covariance)
    return z - precision @ z / precision.diagonal(), precision.diagonal() ** -0.5


@pytest.mark.parametrize("engine", ENGINES, ids=["laplace", "mcmc"])
@pytest.mark.parametrize("form", FORMS)
def test_predictions_are_those_of_the_truth(form, engine):
    fit, (mean, sd, covariance) = fitted(form, engine), exact(DATA, FORMS[form])
    found, within = fit.predict(DATA[["w"]]), 0.003 if engine == "laplace" else 0.07
    assert np.abs((found["mean"] - mean) / sd).max() < within
    np.testing.assert_allclose(found["sd"], sd, within)
    expected = np.sqrt(sd**2 + FORMS[form].diagonal() / (FACTOR if "inflate" in form else 1))
    np.testing.assert_allclose(fit.predict(what="response")["sd"], expected, within)
    assert ("sigma" in fit.summary().index) == ("nugget" in form)
    if engine == "laplace":
        evidence = stats.multivariate_normal.logpdf(DATA.z, cov=covariance)
        assert fit.criteria()["log_evidence"] == pytest.approx(evidence, abs=0.03)


@pytest.mark.parametrize("engine", ENGINES, ids=["laplace", "mcmc"])
@pytest.mark.parametrize("form", ["var=se^2", "x, y, sd=se, range=0.4", "cov=matrix"])
def test_criteria_residuals_and_folds_follow_the_correlation(form, engine):
    fit, (truth, _, covariance) = fitted(form, engine), exact(DATA, FORMS[form])
    mean, sd = left_out(covariance, DATA.z.to_numpy())
    found = fit.criteria()
    assert found["elpd_loo"] == pytest.approx(stats.norm.logpdf(DATA.z, mean, sd).sum(), abs=0.3)
    assert found["p_dic"] == pytest.approx(2, abs=0.2)
    deviance = -2 * stats.multivariate_normal.logpdf(DATA.z, truth, FORMS[form])
    assert found["dic"] - 2 * found["p_dic"] == pytest.approx(deviance, abs=0.05)
    np.testing.assert_allclose(fit.residuals(leave_out=True), (DATA.z - mean) / sd, atol=0.08)
    held = ff.cross_validate(fit, ff.KFold(3)).predictions
    out = (held["fold"] == 1).to_numpy()
    gain = covariance[out][:, ~out] @ np.linalg.inv(covariance[~out][:, ~out])
    sd = np.sqrt(np.diag(covariance[out][:, out] - gain @ covariance[~out][:, out]))
    assert np.abs((held["mean"][out] - gain @ DATA.z[~out]) / sd).max() < 0.06
    np.testing.assert_allclose(held["sd"][out], sd, 0.05)


def test_many_places_stay_close_to_the_dense_answer():
    data = survey(900)
    mean, sd, _ = exact(data, correlation(data) * np.outer(data.se, data.se))
    found = fitted("x, y, sd=se, range=0.4", data=data).predict()
    assert np.abs((found["mean"] - mean) / sd).max() < 0.05
    np.testing.assert_allclose(found["sd"], sd, 0.03)


@pytest.mark.parametrize("engine", ENGINES, ids=["laplace", "mcmc"])
def test_a_fields_sd_matches_quadrature(engine):
    data = DATA.assign(z=DATA.z + np.sin(3 * DATA.x) * 2)
    priors = PRIORS | {"f.range": "fixed(1.2)", "f.sd": "gamma(2, 1)"}
    formula = "z ~ w + gp(x, y, nu=1, name='f') + known_error(x, y, sd=se, range=0.4)"
    found = ff.fit(formula, data, priors=priors, engine=engine, seed=1).summary().loc["f.sd"]
    sds, rest = np.linspace(0.01, 9, 300), exact(data, SPATIAL)[2]
    heights = [
        stats.multivariate_normal.logpdf(data.z, cov=rest + sd**2 * correlation(data, 1.2))
        for sd in sds
    ]
    weights = special.softmax(heights + stats.gamma.logpdf(sds, 2))
    spread = np.sqrt(weights @ (sds - weights @ sds) ** 2)
    assert found["mean"] == pytest.approx(weights @ sds, abs=0.1 * spread)
    assert found["sd"] == pytest.approx(spread, rel=0.1)


@pytest.mark.filterwarnings("ignore:Extrapolating")
def test_dropped_and_blank_rows_take_their_part_of_the_matrix_with_them():
    data = DATA.assign(w=DATA.w.mask(DATA.index == 3), z=DATA.z.mask(DATA.index == 8))
    kept = np.delete(np.arange(60), [3, 8])
    mean, sd, _ = exact(DATA.iloc[kept], SPATIAL[np.ix_(kept, kept)])
    blank_se = data.assign(se=data.se.mask(data.index == 8))
    for form, own in (("cov=matrix", data), ("x, y, sd=se, range=0.4", blank_se)):
        fit = fitted(form, data=own, missing="drop")
        assert np.abs((fit.predict()["mean"][kept] - mean) / sd).max() < 0.003
        assert fit.residuals().isna().sum() == 1
        assert np.isfinite(fit.criteria()).all()


@pytest.mark.parametrize("form", ["sd=se", "cov=matrix", "cov=matrix, method='inflate'"])
def test_the_mean_of_a_logged_response_is_free_of_the_error(form):
    data = DATA.assign(amount=np.exp(DATA.z))
    fit = ff.fit(f"log(amount) ~ w + known_error({form})", data, context=CONTEXT, seed=1)
    link = fit.predict(what="link")
    np.testing.assert_allclose(fit.predict()["mean"], np.exp(link["mean"] + link["sd"] ** 2 / 2))


def test_a_mesh_beside_a_very_smooth_error_warns():
    with pytest.warns(ff.FitWarning, match="range and sd come out too small"):
        ff.fit("z ~ matern(x, y) + known_error(x, y, sd=se, range=0.1, nu=2)", DATA, seed=1)


def test_coordinates_far_from_zero_can_be_a_covariate():
    data = DATA.assign(east=800_000 + 300 * DATA.x)
    found = ff.fit("z ~ east + known_error(cov=matrix)", data, context=CONTEXT, seed=1)
    design, precision = np.c_[np.ones(60), 300 * DATA.x], np.linalg.inv(SPATIAL)
    slope = np.linalg.solve(design.T @ precision @ design, design.T @ precision @ DATA.z)[1]
    mean, sd = found.summary().loc["east", ["mean", "sd"]]
    assert mean == pytest.approx(slope, abs=0.1 * sd)


def test_row_order_does_not_matter():
    order = np.random.default_rng(0).permutation(60)
    context = {"matrix": SPATIAL[np.ix_(order, order)]}
    shuffled = fitted("cov=matrix", ENGINES[1], DATA.iloc[order], context=context)
    np.testing.assert_allclose(shuffled.draws["w"], fitted("cov=matrix", ENGINES[1]).draws["w"])


def test_new_rows_bring_their_own_error_or_get_the_typical_one():
    fit = fitted("x, y, sd=se, range=0.4")
    truth = fit.predict({"w": 0.5})["sd"][0]
    for new, sd in (({"w": 0.5, "se": 2}, 2), ({"w": 0.5}, np.sqrt(np.mean(DATA.se**2)))):
        assert fit.predict(new, "response")["sd"][0] == pytest.approx(np.hypot(truth, sd), 1e-4)


@pytest.mark.parametrize("form", ["var=each", "x, y, sd=se, range=0.4", "cov=matrix, nugget=True"])
def test_it_is_saved_plotted_and_reported(form, tmp_path):
    fit = fitted(form)
    fit.save(tmp_path / "known.fit")
    loaded = ff.load(tmp_path / "known.fit")
    pd.testing.assert_series_equal(loaded.criteria(), fit.criteria())
    observed = loaded.plot(["observed", "qq", "variogram"]).axes[0].lines[0]
    np.testing.assert_allclose(np.sort(observed.get_xdata()), np.sort(fit.predict()["mean"]))
    plt.close("all")
    loaded.report(tmp_path / "known.html")
    assert "known" in (tmp_path / "known.html").read_text()


def test_it_combines_with_a_curve_and_with_a_latent_covariate():
    rng, day = np.random.default_rng(2), np.linspace(0, 40, 80)
    data = {"day": day, "v": rng.uniform(0.5, 9, 80), "truth": rng.standard_normal(80)}
    noise = rng.normal(0, np.sqrt(data["v"]))
    data |= {"size": 50 * special.expit((day - 18) / 4) + noise, "z": 5 * data["truth"] + noise}
    data["reading"] = rng.normal(data["truth"], 0.5)
    cases = [
        ("size ~ logistic(day) + known_error(var=v)", "asymptote", 50),
        (["z ~ u + known_error(var=v)", "u ~ measured(reading, var=0.25)"], "u", 5),
    ]
    for formula, name, truth in cases:
        found = ff.fit(formula, data, seed=1).summary().loc[name]
        assert abs(found["mean"] - truth) < 3 * found["sd"] < 0.4 * truth


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ known_error()", "needs one of var="),
        ("z ~ known_error(var=1, range=2)", "needs one of var="),
        ("z ~ known_error(x, y, sd=1)", "needs the error's range="),
        ("z ~ known_error(x, y, sd=1, range=-1)", "range= must be a number above 0"),
        ("z ~ known_error(x, y, sd=1, range=1, method='fast')", "'exact', 'inflate' or 'ignore'"),
        ("z ~ known_error(day, sd=1, range=1)", "repeated.*nugget=True"),
        ("z ~ known_error(var=day)", "above 0, unlike that of rows 0, 2"),
        ("z ~ known_error(var='se')", "without quotes"),
        ("z ~ known_error(var=sse)", "no column 'sse'"),
        ("z ~ known_error(cov=small)", "one row for each of the 60"),
        ("z ~ known_error(cov=indefinite)", "positive definite"),
        ("z ~ known_error(x, y, cov=matrix)", "coordinates go with"),
        ("z ~ known_error(var=1) + ar(x)", "cannot be combined"),
        ("z ~ logistic(x) + known_error(cov=matrix)", "noise of their own"),
        (["z ~ known_error(var=1)", "sigma ~ w"], "replaces sigma"),
        (["z ~ 1", "sigma ~ known_error(var=1)"], "belongs on the response's line"),
    ],
)
def test_refusals(formula, message):
    context = CONTEXT | {"small": np.eye(3), "indefinite": 1.5 * np.eye(60) - 0.5}
    with pytest.raises(ff.InputError, match=message):
        ff.fit(formula, DATA, context=context)


def test_the_command_inflates_and_upscales_for_a_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ff.write(DATA, "points.csv")
    flags = "--sd 0.5 --range 0.4 --cell 0.25 -o cells.csv --covariance cov.csv"
    assert run(["inflate", "points.csv", *flags.split()]) == 0
    points, cells = capsys.readouterr().out.splitlines()
    assert f"60 points: inflation factor {correlation(DATA).sum() / 60:.6g}," in points
    assert run(["inflate", "cov.csv"]) == 0
    assert capsys.readouterr().out.strip() == cells.replace("cells", "errors")
    blocks = ff.upscale(DATA, cell=0.25, error=CONTEXT["shape"])
    found = fitted("cov='cov.csv'", data="cells.csv").predict()["mean"]
    np.testing.assert_allclose(found, exact(blocks.cells, blocks.covariance)[0], 1e-3)
    assert run(["inflate", "points.csv", "--sd", "1"]) == 2
