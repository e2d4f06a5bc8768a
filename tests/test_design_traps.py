"""Trial designs and ways of writing a model that could give a wrong answer without a word."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff


def split_plot(levels, seed=0):
    rng = np.random.default_rng(seed)
    block, main, sub = np.indices((4, len(levels), 4)).reshape(3, -1)
    plot = block * len(levels) + main
    y = rng.normal(10, 1, 4)[block] + rng.normal(0, 1, plot.max() + 1)[plot]
    columns = {"block": block, "water": np.array(levels)[main], "sub": sub, "plot": plot}
    return pd.DataFrame(columns).assign(y=rng.normal(y, 0.3))


@pytest.mark.parametrize("random", ["(1 | block/water)", "(water || block)"])
def test_a_whole_plot_contrast_has_the_whole_plots_error(random):
    fit = ff.fit(f"y ~ water + {random}", split_plot(["dry", "wet"]), seed=1)
    effect, contrast = fit.draws["water[T.wet]"], fit.contrast("water").iloc[0]
    assert_allclose(contrast[["mean", "sd"]], [effect.mean(), effect.std(ddof=1)])
    # Within a block, the question is about its two plots.
    assert (fit.contrast("water", by="block")["sd"] < 0.5 * contrast["sd"]).all()


def test_an_optimum_does_not_depend_on_how_plots_are_named():
    data = split_plot([0, 50, 100, 150, 200])
    data["y"] += 0.12 * data["water"] - 0.0005 * data["water"] ** 2
    nested, named = (
        ff.fit(f"y ~ water + I(water^2) + {random}", data, seed=1).optimum("water").iloc[0]
        for random in ("(1 | block/water)", "(1 | block) + (1 | plot)")
    )
    assert_allclose(nested[["median", "lower", "upper"]], named[["median", "lower", "upper"]], 0.02)


def test_means_of_a_factor_that_is_only_random_still_differ():
    data = split_plot(["dry", "wet"])
    data["y"] += 5 * (data["water"] == "wet")
    contrast = ff.fit("y ~ (1 | block:water)", data, seed=1).contrast("water")["mean"].item()
    assert contrast == pytest.approx(data.groupby("water")["y"].mean().diff().iloc[1], abs=0.1)


def test_treatments_coded_by_numbers_are_pointed_out():
    fit = ff.fit("y ~ water", split_plot([1, 2, 3]), seed=1)
    with pytest.warns(ff.FitWarning, match=r"write C\(water\)"):
        fit.contrast("water")


@pytest.mark.parametrize(
    ("scaled", "plain"),
    [
        ("log(carbon / 100)", "log(carbon)"),
        ("sqrt(2 * carbon + 1)", "sqrt(carbon + 0.5)"),
        ("log((carbon + 3) * 4 / 5 - 1)", "log(carbon + 1.75)"),
    ],
)
def test_a_scaled_response_is_predicted_in_its_own_units(scaled, plain):
    soil = ff.datasets.simulate_soil(60)
    fits = [ff.fit(f"{each} ~ clay", soil, seed=1) for each in (scaled, plain)]
    assert_allclose(*(fit.predict()["mean"] for fit in fits), 0.003)
    assert_allclose(*(fit.criteria()["waic"] for fit in fits), atol=0.1)


def test_a_reflected_response_says_what_it_predicts():
    fit = ff.fit("log(100 - clay) ~ east", ff.datasets.simulate_soil(60), seed=1)
    assert "are of 100 - clay, not of clay" in fit.notes[0]


def test_a_known_error_is_checked_against_the_scatter():
    rng = np.random.default_rng(0)
    data = {"x": rng.random(50), "z": rng.normal(2500, 500, 50), "se": 30.0}
    assert ff.fit("z ~ x + known_error(sd=500)", data, seed=1).check().ok
    with pytest.warns(ff.FitWarning, match="nugget=True"):
        ff.fit("z ~ x + known_error(sd=se)", data, seed=1)
    with pytest.raises(ff.InputError, match="sd=se / z"):
        ff.fit("z ~ x + known_error(sd=se)", data, family="lognormal")


def test_part_of_a_cycle():
    rng = np.random.default_rng(0)
    day = rng.integers(120, 271, 150)
    data = pd.DataFrame({"day": day, "y": rng.normal(day / 30, 0.3)})
    with pytest.warns(ff.FitWarning, match="cyclic=365"):
        ff.fit("y ~ s(day, cyclic=True)", data, seed=1)
    fit = ff.fit("y ~ s(day, cyclic=365)", data, seed=1)
    with pytest.warns(ff.FitWarning, match="Extrapolating"):
        assert fit.predict({"day": [10, 200, 565]})["extrapolated"].tolist() == [True, False, False]
    with pytest.warns(ff.FitWarning, match="at an end"):
        assert fit.optimum("day")["upper"].item() == pytest.approx(day.max())


def test_the_best_date_of_a_cycle_lies_among_the_data():
    rng, day = np.random.default_rng(0), np.arange(0, 365, 3)
    dates = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
    data = {"date": dates, "y": rng.normal(np.cos((day - 180) / 365 * 2 * np.pi), 0.05)}
    best = ff.fit("y ~ s(date, cyclic=365)", data, seed=1).optimum("date")["median"].item()
    assert abs(best - pd.Timestamp("2026-06-30")).days < 15


def test_crs_cannot_restate_a_files_own(tmp_path):
    soil = ff.datasets.simulate_soil(40).drop(columns=["lon", "lat"])
    soil = soil.rename(columns={"east": "x", "north": "y"})
    ff.write(soil, path := tmp_path / "soil.gpkg", crs=32631)
    with pytest.raises(ff.InputError, match=r"zone 31N, but crs= says .* 33N"):
        ff.fit("carbon ~ x + y", path, crs=32633)
    with pytest.raises(ff.InputError, match=r"zone 31N, but crs= says WGS 84\."):
        ff.Mesh.build(ff.read(path)[["x", "y"]], crs=4326)
    assert len(ff.fit("carbon ~ x + y", path, crs=32631, seed=1).data) == 40


def test_a_code_for_no_data_is_not_predicted_from():
    fit = ff.fit("carbon ~ clay", ff.datasets.simulate_soil(40), seed=1)
    with pytest.raises(ff.InputError, match="'clay' is -9999"):
        fit.predict({"clay": [-9999]})
