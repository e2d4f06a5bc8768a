"""Inputs on which other tools give a wrong answer without a word."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fieldfit as ff
from tests.support import assert_recovers, quick

SENSED = ["y ~ x", "x ~ measured(w1, w2, unit=cell)"]


def test_a_missing_covariate_is_refused_or_dropped_and_counted(trial):
    trial.loc[[3, 40], "ph"] = np.nan
    with pytest.raises(ff.InputError, match=r"'ph' in rows 3, 40.*missing='drop'"):
        quick("yield ~ ph", trial)
    dropped = quick("yield ~ ph", trial, missing="drop")
    assert "Dropped 2 rows" in repr(dropped)
    assert_array_equal(dropped.draws["ph"], quick("yield ~ ph", trial.dropna()).draws["ph"])
    assert dropped.predict().index.equals(trial.dropna().index)


def test_a_missing_response_is_left_out_counted_and_predicted(trial):
    trial["count"] = np.round(10 * trial["yield"])
    trial.loc[[0, 9], "count"] = np.nan
    fit = quick("count ~ N", trial, family="poisson")
    assert "2 rows without a response" in repr(fit)
    assert_array_equal(
        fit.draws["N"], quick("count ~ N", trial.dropna(), family="poisson").draws["N"]
    )
    expected = np.exp(fit.draws["Intercept"] + fit.draws["N"] * trial.N[9]).mean()
    assert fit.predict().loc[9, "mean"] == pytest.approx(expected)
    assert fit.residuals().isna().sum() == 2


@pytest.mark.parametrize(
    ("value", "remedy"), [(0, "inflated"), (1, "bounds"), (37, "percentages"), (-0.2, "bounds")]
)
def test_beta_data_at_or_beyond_the_ends_are_refused(trial, value, remedy):
    trial["cover"] = trial["yield"] / 20
    trial.loc[17, "cover"] = value
    with pytest.raises(ff.InputError, match=rf"'cover'.*row 17.*{remedy}"):
        quick("cover ~ N", trial, family="beta")


def test_equal_readings_do_not_make_one_unit(sensed):
    rows = sensed.assign(w1=sensed.w1.round(), w2=sensed.w2.round())
    fit = quick(["y ~ x", "x ~ measured(w1, w2)"], rows)
    latent = fit.latent("x")
    assert latent.index.equals(rows.index)
    alike = rows[(rows.w1 == 10) & (rows.w2 == 10)]
    assert np.corrcoef(latent["mean"][alike.index], alike.y)[0, 1] > 0.9  # each has its own truth
    assert len(quick(SENSED, rows).latent("x")) == 150


def test_readings_that_differ_within_a_unit_are_refused(sensed):
    sensed.loc[7, "w2"] += 1
    with pytest.raises(ff.InputError, match=r"'w2' differs.*'cell'.*rows 7, 157"):
        quick(SENSED, sensed)


def test_a_varying_scale_is_recovered_under_measurement_error():
    data = ff.datasets.simulate_sine(1500, cor=0, seed=3)
    data["y_gauss"] = np.sin(data.x_true) + (data.y_gauss - np.sin(data.x_true)) * np.exp(
        0.3 * data.v
    )
    fit = ff.fit(
        ["y_gauss ~ s(x)", "sigma ~ v", "x ~ measured(w1, w2, w3, var=error_var)"], data, seed=1
    )
    assert_recovers(
        fit, {"sigma_Intercept": np.log(0.3) / 2, "sigma_v": np.log(0.5 / 0.3) / 2 + 0.3}, 3
    )
    assert fit.summary().loc["sigma_v", "sd"] < 0.06


def test_readings_on_different_levels_get_shifts(sensed):
    fit = ff.fit(SENSED, sensed.assign(w2=sensed.w2 + 20), seed=1)
    assert_recovers(fit, {"x.shift[w1]": -10, "x.shift[w2]": 10, "x": 0.8, "x.error_sd": 0.5**0.5})
    assert_allclose(fit.draws["x.shift[w1]"] + fit.draws["x.shift[w2]"], 0, atol=1e-9)


def test_readings_on_different_scales_need_a_gain(sensed):
    sensed["w2"] += 2 * sensed.truth
    with pytest.raises(ff.InputError, match=r"not on one scale.*gain=True"):
        quick(SENSED, sensed)
    fit = ff.fit(["y ~ x", "x ~ measured(w1, w2, unit=cell, gain=True)"], sensed, seed=1)
    assert_recovers(fit, {"x.gain[w2]": 3, "x": 0.8, "x.error_sd": 0.5**0.5})


def test_a_change_of_units_only_rescales_the_answer(sensed):
    formula = ["y ~ date + s(x, k=8) + ridge(clay) + (1 | cell)", "sigma ~ clay", SENSED[1]]
    scaled = sensed.assign(
        y=1e6 * sensed.y, clay=1e-4 * sensed.clay, w1=1e3 * sensed.w1, w2=1e3 * sensed.w2
    )
    one, other = (ff.fit(formula, data, seed=1).summary() for data in (sensed, scaled))
    factors = pd.Series(1e6, one.index)
    factors[["clay", "sigma_clay", "sigma_Intercept"]] = 1e10, 1e4, 1
    factors[factors.index.str.match(r"x[._]")] = 1e3
    other.loc["sigma_Intercept", "mean"] -= np.log(1e6)
    error = one.sd * np.sqrt(1 / one.ess + 1 / other.ess)
    assert ((other["mean"] / factors - one["mean"]).abs() < 4 * error).all()
    assert_allclose(other.sd / factors, one.sd, rtol=0.2)


def test_the_order_of_rows_does_not_matter(sensed):
    formula = ["y ~ date + s(x, k=6)", SENSED[1]]
    one, other = (
        quick(formula, sensed, 20),
        quick(formula, sensed.sample(frac=1, random_state=0), 20),
    )
    assert_allclose(one.summary()["mean"], other.summary()["mean"], rtol=1e-4)
    assert_allclose(one.predict()["mean"], other.predict()["mean"].sort_index(), rtol=1e-4)
    assert_allclose(one.latent("x"), other.latent("x"), rtol=1e-3)


def test_a_prior_for_an_unknown_name_is_refused_with_the_names(trial):
    with pytest.raises(ff.InputError, match=r"'pH'.*Did you mean 'ph'.*Intercept, ph, sigma"):
        quick("yield ~ ph", trial, priors={"pH": "normal(0, 1)"})


def test_a_new_random_level_is_drawn_and_a_new_fixed_one_refused(trial):
    fit = quick("yield ~ variety + (1 | block)", trial, 2000)
    draws = fit.predict_draws({"variety": "ash", "block": [7, 8, 7]})
    effects = (draws - fit.draws["Intercept"][..., None]) / fit.draws["(1 | block).sd"][..., None]
    assert_allclose([effects.mean(), effects.std()], [0, 1], atol=0.05)
    assert_array_equal(draws[..., 0], draws[..., 2])
    assert abs(np.corrcoef(effects[..., 0].ravel(), effects[..., 1].ravel())[0, 1]) < 0.06
    with pytest.raises(ff.InputError, match=r"'variety'.*\(oak\).*ash, birch, cedar"):
        fit.predict({"variety": ["oak"], "block": [101]})


def test_whole_numbers_as_groups_are_labels(trial):
    fit = quick("yield ~ N + (1 | block)", trial)
    assert list(fit.effect("(1 | block)").block) == [str(block) for block in range(101, 113)]
    spellings = [
        fit.predict({"N": [0.0], "block": [block]})["mean"][0] for block in (103, 103.0, "103")
    ]
    assert len(set(spellings)) == 1
    observed = trial.groupby("block")["yield"].mean()
    assert np.corrcoef(fit.effect("(1 | block)")["mean"], observed)[0, 1] > 0.9


@pytest.mark.parametrize("what", ["mean", "response", "link", "sigma"])
def test_one_row_and_a_batch_get_the_same_numbers(sensed, what):
    fit = quick(["y ~ date + s(x) + s(clay) + (1 | cell)", "sigma ~ x", SENSED[1]], sensed)
    new = sensed.iloc[::11].assign(cell=lambda rows: rows.cell + 75)  # half of them new
    batch = fit.predict_draws(new, what)
    for row in (0, 13, 27):
        assert_allclose(
            fit.predict_draws(new.iloc[[row]], what)[..., 0], batch[..., row], rtol=1e-10
        )


def test_offsets_are_carried_everywhere(tmp_path):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"area": rng.uniform(1, 50, 200), "kind": ["a", "b"] * 100})
    data["count"] = rng.poisson(3 * data.area)
    ff.fit("count ~ kind + offset(log(area))", data, family="poisson", seed=1).save(
        tmp_path / "a.fit"
    )
    fit = ff.load(tmp_path / "a.fit")
    assert_recovers(fit, {"Intercept": np.log(3)})
    assert_allclose(fit.predict({"area": [1, 100], "kind": "a"})["mean"], [3, 300], rtol=0.04)
    assert_allclose(fit.means("kind")["mean"], 3 * data.area.mean(), rtol=0.04)
    assert fit.residuals().std() == pytest.approx(1, abs=0.15)
    assert fit.criteria()["p_waic"] == pytest.approx(2, abs=0.7)
    with pytest.raises(ff.InputError, match="no column 'area'"):
        fit.predict({"kind": ["a"]})
    rate = fit.predict({"kind": ["a"]}, exclude=["offset(log(area))"])["mean"][0]
    assert rate == pytest.approx(np.exp(fit.draws["Intercept"]).mean(), rel=1e-4)


@pytest.mark.parametrize("term", ["N", "s(N)", "te(N, ph, k=4)", "ridge(N, ph)"])
def test_a_covariate_far_outside_the_fitted_range_is_flagged(trial, term):
    fit = quick(f"yield ~ {term}", trial)
    with pytest.warns(ff.FitWarning, match=r"Extrapolating in 2 rows.*N"):
        predicted = fit.predict({"N": [0, 100, 210, 400, -80], "ph": 6.5})
    assert predicted.extrapolated.tolist() == [False, False, False, True, True]


def test_readings_far_outside_the_fitted_range_are_flagged(sensed):
    with pytest.warns(ff.FitWarning, match="Extrapolating in 1 row"):
        predicted = quick(SENSED, sensed).predict({"w1": [10, 40], "w2": [10, 40]})
    assert predicted.extrapolated.tolist() == [False, True]


def test_collinear_columns_are_named(trial):
    trial["total"] = trial.N + 3 * trial.ph
    with pytest.raises(ff.InputError, match="'total' is collinear with N, ph"):
        quick("yield ~ variety + N + ph + total", trial)


@pytest.mark.parametrize(
    ("family", "value"), [("gaussian", 2.5), ("beta", 0.5), ("poisson", 0), ("binomial", 1)]
)
def test_a_constant_response_is_named(trial, family, value):
    with pytest.raises(ff.InputError, match="'y' is constant"):
        quick("y ~ N", trial.assign(y=value), family=family)


def test_separation_gives_a_finite_posterior_and_says_why_it_is_wide(trial):
    trial["lodged"] = (trial.variety != "cedar") & (trial.ph > trial.ph.shift(1))
    with pytest.warns(ff.FitWarning, match=r"Separation: variety\[T.cedar\] can.*rows 14, 15"):
        fit = ff.fit("lodged ~ variety + N", trial, family="binomial", seed=1)
    assert not fit.check().ok
    assert (
        -30
        < fit.summary().loc["variety[T.cedar]", "lower"]
        < fit.summary().loc["variety[T.cedar]", "upper"]
        < -2
    )
    with pytest.raises(ff.InputError, match="separated"):
        quick("lodged ~ variety + N", trial, family="binomial", priors="classic")


def test_a_corner_of_a_surface_without_data_is_flagged():
    rng = np.random.default_rng(0)
    east, north = rng.random((2, 900))
    data = pd.DataFrame({"east": east, "north": north, "y": rng.normal(east)})
    fit = quick("y ~ te(east, north, k=5)", data[(east < 0.4) | (north < 0.4)])
    with pytest.warns(ff.FitWarning, match=r"1 row: \(east, north\)"):
        predicted = fit.predict({"east": [0.9, 0.9, 0.1], "north": [0.9, 0.1, 0.9]})
    assert predicted.extrapolated.tolist() == [True, False, False]
    assert fit.effect("te(east, north)", points=2).extrapolated.tolist() == [
        False,
        False,
        False,
        True,
    ]
