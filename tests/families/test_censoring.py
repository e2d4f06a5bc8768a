"""How censored() reads non-detects, what it refuses, and what it combines with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from tests.support import assert_recovers, quick, surveyed

LIMIT = 0.8
PLAIN = f"log(y) | censored(left={LIMIT}) ~ x"


@pytest.fixture(scope="module")
def lab():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    y = np.exp(rng.normal(x, 0.6))
    return pd.DataFrame({"x": x, "y": y, "flag": y < LIMIT, "lod": LIMIT})


def numbers(formula, data, **options):
    return ff.fit(formula, data, seed=1, **options).summary()[["mean", "sd"]]


def test_non_detects_do_not_flatten_the_slope(lab):
    fit = ff.fit(PLAIN, lab, seed=1)
    assert_recovers(fit, {"Intercept": 0, "x": 1, "sigma": 0.6}, sds=2.5)
    assert f"Censored: {lab.flag.sum()} rows below a limit" in repr(fit)
    mean, sd = numbers("log(y) ~ x", lab.assign(y=lab.y.clip(LIMIT))).loc["x"]
    assert mean < 1 - 5 * sd


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (0.0, "left=0.8"),
        (LIMIT / 2, "left=lod"),
        (np.nan, "left=0.8, when=flag"),
        ("<0.8", "left=lod, when=flag"),
        (-999, "left=sparse"),
        (LIMIT, "left=y, when=flag"),
        (LIMIT, "left=0.8, when=y <= 0.8"),
        (np.nan, "left=sparse, when=mark == '<'"),
        (LIMIT, "left=y, when=mark"),
        (LIMIT, "left=y, when=word"),
        ("<0.8", "left=0.8, when=y == '<0.8'"),
        (0.0, "left=0.8, right=1000, when=flag"),
    ],
)
def test_ways_to_record_a_non_detect(lab, written, options):
    data = lab.assign(
        y=lab.y.astype(object).mask(lab.flag, written).infer_objects(),
        sparse=lab.lod.where(lab.flag),
        word=np.where(lab.flag, "Yes", "no"),
        mark=np.where(lab.flag, "<", None),
    )
    found = numbers(f"log(y) | censored({options}) ~ x", data)
    assert_allclose(found, numbers(PLAIN, lab), atol=2e-3)


@pytest.mark.parametrize(
    ("family", "share"), [("student_t", 0.5), ("student_t", 0.9), ("gaussian", 0.95)]
)
def test_heavy_censoring_does_not_tighten_the_priors(family, share):
    x, noise = np.random.default_rng(8).normal(size=(2, 200))
    formula = f"y | censored(left={np.quantile(2 * x + noise, share)}) ~ x"
    mean, sd = (
        quick(formula, {"x": x, "y": 2 * x + noise}, 500, family=family).summary().iloc[1, :2]
    )
    assert abs(mean - 2) < 2.5 * sd


def test_scores_do_not_depend_on_how_the_limit_is_written(lab):
    found = [
        ff.cross_validate(ff.fit(formula, lab.assign(y=lab.y.clip(LIMIT))), ff.KFold(2), seed=1)
        for formula in (f"log(y) | censored(left={left}, when=flag) ~ x" for left in (LIMIT, "y"))
    ]
    assert_allclose(found[0].scores["estimate"], found[1].scores["estimate"], rtol=1e-3)


def test_unknown_limits_are_scored_as_the_highest(lab):
    lod = np.resize([0.4, LIMIT], len(lab))
    data = lab.assign(y=lab.y.clip(lod), flag=lab.y < lod, lod=lod)
    known, unknown = (
        ff.cross_validate(ff.fit(formula, data), ff.KFold(2), seed=1).predictions
        for formula in (f"log(y) | censored(left={left}, when=flag) ~ x" for left in ("lod", "y"))
    )
    assert_allclose(known["log"], unknown["log"], atol=0.02)
    assert_allclose(known["crps"][lod == LIMIT], unknown["crps"][lod == LIMIT], atol=0.01)
    assert (unknown["crps"] < known["crps"])[lod < LIMIT].mean() > 0.9


def test_a_response_with_text_survives_saving(lab, tmp_path):
    data = lab.assign(y=lab.y.astype(object).mask(lab.flag, "<0.8"))
    fit = ff.fit("log(y) | censored(left=0.8, when=y == '<0.8') ~ x", data, seed=1)
    fit.save(tmp_path / "lab.fit")
    assert_allclose(ff.load(tmp_path / "lab.fit").criteria(), fit.criteria())


def test_lognormal_is_the_same_model(lab):
    found = numbers(f"y | censored(left={LIMIT}) ~ x", lab, family="lognormal")
    assert_allclose(found, numbers(PLAIN, lab))


def test_values_at_the_limit_are_pointed_out(lab):
    with pytest.warns(ff.FitWarning, match="equals its limit.*when=y <= limit"):
        ff.fit(PLAIN, lab.assign(y=lab.y.clip(LIMIT)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("left=0.0008", "applies to no value"),
        ("left=800, when=flag", "Most left limits lie above"),
        ("left=varied, when=y == varied", "Most left limits lie above"),
    ],
)
def test_limits_in_other_units_and_reversed_flags_are_pointed_out(lab, options, message):
    data = lab.assign(varied=np.maximum(lab.y, np.resize([0.4, 0.6, 0.8], len(lab))))
    response = "varied" if "varied" in options else "y"
    assert message in repr(quick(f"log({response}) | censored({options}) ~ x", data).check())


def test_a_level_of_non_detects_is_pointed_out(lab):
    data = lab.assign(site=np.where(lab.flag & (lab.x < -0.7), "clean", "a"))
    assert "Separation: site[T.clean]" in repr(quick(PLAIN + " + site", data).check())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y | censored() ~ x", "gaussian", "needs a limit"),
        ("y | censored(0.8) ~ x", "gaussian", "needs a limit by name"),
        ("y | censored(below=1) ~ x", "gaussian", "no option 'below'"),
        ("y | censored(left=1) + censored(right=3) ~ x", "gaussian", "twice"),
        ("y | censored(left=limit) ~ x", "gaussian", "no column 'limit'"),
        ("y | censored(left=3, right=1) ~ x", "gaussian", "not below its right"),
        ("y | censored(left=1000) ~ x", "gaussian", "All values of 'y' are censored"),
        ("y | censored(left=0.8, when=y > 0.8) ~ x", "gaussian", "within the limits"),
        ("floored | censored(left=floored, when=y > 0.8) ~ x", "gaussian", "only measured value"),
        ("floored | censored(right=0.8) ~ x", "gaussian", "not swapped"),
        ("y | censored(left=0.8, when=x) ~ x", "gaussian", "true or false"),
        ("gaps | censored(left=0.8, right=9, when=flag) ~ x", "gaussian", "which limit"),
        ("gaps | censored(left=gaps, when=flag) ~ x", "gaussian", "has no limit"),
        ("gaps | censored(left=0, when=flag) ~ x", "hurdle_gamma", "cannot pass"),
        ("log(gaps) | censored(left=0, when=flag) ~ x", "gaussian", "infinite or undefined"),
        ("y | censored(left=0.8) ~ ar(x)", "gaussian", "needs independent rows"),
        ("y | censored(left=1) ~ known_error(x, lod, sd=1, range=1)", "gaussian", "nugget=True"),
        ("zeros ~ x", "lognormal", "hurdle_gamma"),
        ("zeros ~ x", "gamma", "hurdle_gamma"),
        ("log(y) ~ x", "lognormal", "needs family='gaussian'"),
        ("flag ~ x", "hurdle_gamma", "binomial"),
        ("flag ~ x", "zero_one_inflated_beta", "binomial"),
    ],
)
def test_refusals(lab, formula, family, message):
    data = lab.assign(
        gaps=lab.y.mask(lab.flag), zeros=lab.y.mask(lab.flag, 0), floored=lab.y.clip(LIMIT)
    )
    with pytest.raises(ff.InputError, match=message):
        ff.fit(formula, data, family=family)


def test_new_rows_need_no_limits_and_are_not_censored(lab):
    fit = ff.fit("log(y) | censored(left=lod, when=flag) ~ x", lab, seed=1)
    found = fit.predict({"x": [-0.9]}, "response", above=LIMIT).iloc[0]
    assert found["lower"] < 0.2 and 0.05 < found["p_above"] < 0.25


def test_fits_that_censor_differently_are_not_compared(lab):
    data = lab.assign(y=lab.y.clip(LIMIT))
    fits = {
        "censored": ff.fit("log(y) | censored(left=y, when=flag) ~ x", data),
        "plain": ff.fit("log(y) ~ x", data),
    }
    with pytest.raises(ff.InputError, match="censor different rows"):
        ff.compare(fits)


def test_a_chance_of_zero_is_not_compared_with_a_density(lab):
    data = lab.assign(y=lab.y.mask(lab.flag, 0))
    fits = {name: ff.fit("y ~ 1", data, family=name) for name in ("hurdle_gamma", "gaussian")}
    with pytest.warns(ff.FitWarning) as caught:
        ff.compare(fits)
    assert any("which do not compare" in str(each.message) for each in caught)


def test_a_field_under_spatial_cross_validation():
    data = surveyed(250, noise=0.5)
    limit = round(data.z.quantile(0.25), 2)
    formula = f"z | censored(left={limit}) ~ w + gp(x, y, nu=1)"
    fit = ff.fit(formula, data, seed=1)
    assert_recovers(fit, {"w": 0.5, "sigma": 0.5})
    found = ff.cross_validate(fit, ff.Blocks(k=4), seed=1)
    held = found.predictions.set_index("row").sort_index()
    assert held["censored"].eq("left").equals((data.z < limit).rename_axis("row"))
    assert found.scores.loc["coverage", "estimate"] > 0.88


@pytest.mark.parametrize("censoring", ["", " | censored(left=3)"])
def test_a_lognormal_curve_is_in_the_responses_units(censoring):
    day, rng = np.linspace(0, 20, 120), np.random.default_rng(1)
    data = {"day": day, "y": 40 / (1 + np.exp(0.5 * (9 - day))) * rng.lognormal(0, 0.15, 120)}
    fit = ff.fit(f"y{censoring} ~ logistic(day)", data, family="lognormal", seed=1)
    assert_recovers(fit, {"asymptote": 40, "rate": 0.5, "inflection": 9, "sigma": 0.15})
    assert fit.growth().loc["asymptote", "mean"] == pytest.approx(40, rel=0.06)


def test_with_a_covariate_measured_with_error(lab):
    readings = lab.x.to_numpy() + np.random.default_rng(2).normal(0, 0.5, (2, len(lab)))
    data = lab.drop(columns="x").assign(a=readings[0], b=readings[1])
    fit = ff.fit([PLAIN, "x ~ measured(a, b)"], data, seed=1)
    assert_recovers(fit, {"x": 1, "sigma": 0.6, "x.error_sd": 0.5}, sds=3)


@pytest.mark.parametrize("inner", ["1 + y", "y + c", "y + 2 / 2", "3 + y - 2"])
def test_limits_and_predictions_are_of_y_however_a_shift_is_written(lab, inner):
    plain, other = (
        ff.fit(f"log({text}) | censored(left=0.8) ~ x", lab, context={"c": 1}, seed=1)
        for text in ("y + 1", inner)
    )
    assert f"Censored: {lab.flag.sum()} rows" in repr(other)
    assert_allclose(other.predict()["mean"], plain.predict()["mean"])


def test_a_reflected_response_is_predicted_as_written(lab):
    reflected = ff.fit("log(100 - y) ~ x", lab, seed=1).predict()["mean"]
    assert reflected.mean() == pytest.approx(100 - lab.y.mean(), rel=1e-3)
