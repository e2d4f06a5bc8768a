"""Subset fits: their rows, their combination against formulas and full fits, and their failures."""

from concurrent.futures import ThreadPoolExecutor

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.subsets import estimates, running, sources, stacking
from tests.support import surveyed

SPATIAL = "z ~ w + gp(x, y, nu=1, name='f')"


@pytest.fixture(scope="module")
def survey():
    return surveyed(600).assign(note="unused")


@pytest.fixture(scope="module")
def spatial(survey):
    return ff.subsemble(SPATIAL, survey[:500], parts=5, seed=1)


def rows_of(found):
    return [found.fit(number).data.index for number in found.estimates.index]


def test_a_partition_gives_each_row_to_one_subset_with_only_the_columns_in_use(spatial):
    assert sorted(np.concatenate(rows_of(spatial))) == list(range(500))
    assert spatial.subsets["rows"].tolist() == [100] * 5
    assert list(spatial.fit(1).data) == ["x", "y", "w", "z"]


def test_balanced_subsets_are_more_even_than_random_ones(survey):
    balances = {}
    for sampling in ("partition", "balanced", "random"):
        options = {"parts": 10} if sampling == "partition" else {"parts": 4, "size": 60}
        rows = rows_of(ff.subsemble("z ~ w", survey, sampling=sampling, seed=1, **options))
        assert {len(own) for own in rows} == {60}
        balances[sampling] = np.mean([ff.sample.balance(survey[["x", "y"]], own) for own in rows])
    assert max(balances["partition"], balances["balanced"]) < 0.6 * balances["random"]


def test_the_calibrated_variance_keeps_what_the_subsets_share(spatial):
    logs = [np.log(spatial.fit(k)._result.marginals["f.range"]) for k in range(1, 6)]
    centres, within = np.array([each.mean() for each in logs]), np.mean([x.var() for x in logs])
    between = centres.var(ddof=1) * 4 / stats.chi2.ppf(0.8, 4)
    sd = np.sqrt(max(within - 0.8 * between, within / 5))
    law, found = (
        stats.lognorm(sd, scale=np.exp(centres.mean())),
        spatial.summary(0.9).loc["f.range"],
    )
    np.testing.assert_allclose(found, [law.mean(), law.std(), law.median(), *law.interval(0.9)])
    medians = spatial.summary()["median"]
    assert medians["f.range_over_sill"] == pytest.approx(medians["f.range"] / medians["f.sd"] ** 2)


def test_the_combiners_by_spread(survey):
    found = ff.subsemble("z ~ w", survey, parts=20, combine="mean", seed=1)
    slopes = found.estimates["w"]
    wald = stats.norm.interval(0.95, slopes.mean(), slopes.sem())
    np.testing.assert_allclose(found.summary().loc["w", ["lower", "upper"]], wald)
    ends = found.summary(0.9, interval="percentile").loc["w", ["lower", "upper"]]
    np.testing.assert_allclose(ends, slopes.quantile([0.05, 0.95]))
    for combine, share in (("trim5", 0.05), ("trim10", 0.1)):
        mean = found.summary(combine=combine).loc["w", "mean"]
        assert mean == pytest.approx(stats.trim_mean(slopes, share))
    fits = map(found.fit, slopes.index)
    errors = np.array([np.mean((fit.predict()["mean"] - fit.data.z) ** 2) for fit in fits])
    expected = np.average(slopes, weights=1 / errors)
    assert found.summary(combine="inverse_mse").loc["w", "mean"] == pytest.approx(expected)
    assert "unreliable" in repr(found)


@pytest.mark.parametrize(("sampling", "factor"), [("partition", 1), ("random", 1.9**0.5)])
def test_without_anything_shared_the_fit_is_nearly_as_precise_as_the_full_one(sampling, factor):
    rng = np.random.default_rng(2)
    data = {"w": rng.standard_normal(3000)}
    data["z"] = rng.normal(data["w"])
    found = ff.subsemble("z ~ w", data, sampling=sampling, seed=1).summary()
    full = ff.fit("z ~ w", data, seed=1).summary()
    np.testing.assert_allclose(found["sd"], factor * full["sd"], rtol=0.05)
    assert (abs(found["mean"] - full["mean"]) < full["sd"] * (0.4 + 6 * (factor - 1))).all()


def test_a_covariate_of_the_groups_keeps_the_uncertainty_of_their_effects():
    rng, plot = np.random.default_rng(3), np.arange(3000) % 30
    data = {"plot": plot, "dose": rng.random(30)[plot], "w": rng.random(3000)}
    data["z"] = rng.normal(data["dose"] + rng.standard_normal(30)[plot], 0.5)
    formula = "z ~ dose + w + (1 | plot)"
    found, full = (each(formula, data, seed=1).summary() for each in (ff.subsemble, ff.fit))
    names = ["Intercept", "dose", "w"]
    np.testing.assert_allclose(found.loc[names, "sd"], full.loc[names, "sd"], rtol=0.2)


def test_stacked_predictions_beat_any_subset_and_cover_the_truth(survey, spatial):
    new = survey[500:]
    truth = 1 + 0.5 * new.w + new.field
    with pytest.warns(ff.FitWarning, match="Extrapolating"):
        found = spatial.predict(pd.concat([new, new[:1].assign(w=50)]))[:100]
        alone = np.array([spatial.fit(k).predict(new)["mean"] for k in range(1, 6)])
    assert spatial.weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(found["mean"], spatial.weights.to_numpy() @ alone)
    assert np.std(found["mean"] - truth) < np.std(alone - truth.to_numpy(), axis=1).min()
    assert truth.between(found["lower"], found["upper"]).mean() >= 0.9


def test_the_chance_of_exceeding_agrees_with_the_interval(spatial):
    new = {"x": [0.5], "y": [0.5], "w": [0.0]}
    lower = spatial.predict(new, level=0.6)["lower"][0]
    assert spatial.predict(new, above=lower)["p_above"][0] == pytest.approx(0.8, abs=0.02)


def test_stacking_gives_a_spoilt_subset_little_weight_and_lets_no_row_predict_itself(survey):
    spoilt = rows_of(ff.subsemble("z ~ w", survey, parts=4, seed=1))[2]
    data = survey.assign(z=survey.w + 0.1 * survey.field)
    data.loc[spoilt, "z"] *= -1
    assert ff.subsemble("z ~ w", data, parts=4, seed=1).weights[:2].min() > 0.2
    noise = survey.assign(z=np.random.default_rng(0).standard_normal(600), row=survey.index)
    priors = {"sigma": "fixed(0.05)"}  # each row's own effect could explain it fully
    fit = ff.subsemble("z ~ (1 | row)", noise, parts=2, priors=priors, seed=1).fit(1)
    own = fit._result.table.take(np.arange(30))
    means = fit.predict()["mean"].to_numpy()[:30]
    assert np.std(stacking._without_own(fit._result, own, means, 1)) < 0.01 < np.std(means)


def test_units_and_series_stay_whole():
    rng, unit = np.random.default_rng(4), np.arange(400) // 4
    data = {"unit": unit, "day": np.arange(400) % 4, "a": rng.standard_normal(100)[unit]}
    data["z"] = rng.normal(data["a"])
    for formula in ("z ~ ar(day, group=unit)", ["z ~ v", "v ~ measured(a, var=0.1, unit=unit)"]):
        found = ff.subsemble(formula, data, parts=2, seed=1)
        assert all(set(np.bincount(unit[rows])) == {0, 4} for rows in rows_of(found))


def test_smoothness_is_measured_between_neighbours_in_the_whole_survey():
    rng, x = np.random.default_rng(5), np.arange(2000.0)
    data = {"x": x, "wave": np.sin(x / 3), "white": rng.standard_normal(2000)}
    found = ff.subsemble("z ~ wave + white + s(x)", data | {"z": rng.standard_normal(2000)}, seed=1)
    expected = {"wave": np.cos(1 / 3), "white": 0}
    assert found._ensemble.smoothness == pytest.approx(expected, abs=0.1)


def test_a_curve_on_dates_counts_from_one_day_in_all_subsets():
    rng = np.random.default_rng(6)
    day = np.r_[0, rng.integers(30, 170, 599)]
    data = {"date": pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")}
    data["size"] = rng.normal(50 / (1 + np.exp((100 - day) / 12)), 2)
    found = ff.subsemble("size ~ logistic(date)", data, parts=3, seed=1)
    np.testing.assert_allclose(found.estimates["inflection"], 100, atol=1.5)


def test_angles_are_averaged_around_the_circle():
    index = pd.MultiIndex.from_product([[1, 2, 3], ["angle"]], names=["subset", "name"])
    table = pd.DataFrame(
        {"mean": [172.0, 178, 1], "centre": [172.0, 178, 1], "period": 180.0}, index
    )
    assert estimates.unwrapped(table)["centre"].tolist() == [172, 178, 181]


def test_intervals_for_new_counts_are_whole_numbers_and_cover():
    rng = np.random.default_rng(7)
    data = pd.DataFrame({"w": rng.random(3000)}).assign(n=lambda d: rng.poisson(np.exp(d.w - 1)))
    found = ff.subsemble("n ~ w", data[:2500], family="poisson", parts=3, seed=1)
    new = found.predict(data[2500:], "response")
    assert data.n[2500:].between(new["lower"], new["upper"]).mean() > 0.95


def test_bias_that_averaging_keeps_is_reported(survey):
    with pytest.warns(ff.FitWarning, match="prior of w .* counts 10 times"):
        ff.subsemble("z ~ w", survey, priors={"w": "normal(0.3, 0.1)"}, seed=1)
    data = survey.assign(found=1 * (survey.index % 2))
    with pytest.warns(ff.FitWarning) as caught:
        ff.subsemble(
            "found ~ w + x + y", data, family="binomial", parts=20, engine="laplace", seed=1
        )
    assert any("30 rows for 4 parameters" in str(each.message) for each in caught)


def test_a_failed_subset_is_reported_and_counted(survey, monkeypatch):
    real = running.fit_subset

    def fragile(task):
        if 0 in task.frame.index:
            raise MemoryError
        return real(task)

    monkeypatch.setattr(running, "fit_subset", fragile)
    with pytest.warns(ff.FitWarning, match="failed: MemoryError.* rests on 4 of 5 subsets"):
        found = ff.subsemble("z ~ w", survey, parts=5, seed=1)
    assert sorted(found.subsets["failure"]) == ["", "", "", "", "MemoryError"]
    assert "1 failed" in repr(found)


def test_a_subset_without_a_level_is_not_averaged_with_the_others(survey):
    data = survey.assign(soil=np.where(survey.w > 0, "loam", "sand"))
    firsts = [rows[0] for rows in rows_of(ff.subsemble("z ~ w", data, parts=4, seed=1))]
    data.loc[firsts[:3], "soil"] = "clay"
    with pytest.warns(ff.FitWarning, match="Subset 4 failed: It lacks the level 'clay' of soil"):
        assert len(ff.subsemble("z ~ soil", data, parts=4, seed=1).estimates) == 3


def test_an_interrupted_run_resumes_and_other_data_do_not(survey, tmp_path, monkeypatch):
    real, calls = running.fit_subset, []

    def counted(task):
        calls.append(task)
        return real(task)

    monkeypatch.setattr(running, "fit_subset", counted)
    whole = ff.subsemble("z ~ w", survey, parts=4, keep=tmp_path)
    sorted(tmp_path.glob("*.fit"))[1].write_bytes(b"cut short")
    resumed = ff.subsemble("z ~ w", survey, parts=4, keep=tmp_path)
    assert len(calls) == 5
    pd.testing.assert_frame_equal(resumed.summary(), whole.summary(), check_exact=True)
    ff.subsemble(
        "z ~ w", survey.assign(z=survey.z.mask(survey.index == 3, 0)), parts=4, keep=tmp_path
    )
    assert len(calls) == 6


@pytest.mark.parametrize("sampling", ["partition", "balanced"])
def test_a_parquet_file_in_pieces_gives_the_frames_result(survey, tmp_path, monkeypatch, sampling):
    monkeypatch.setattr(sources, "ROWS_AT_ONCE", 70)
    data = survey.assign(soil=pd.Categorical(np.where(survey.w > 0, "loam", "sand")))
    data.to_parquet(tmp_path / "survey.parquet", row_group_size=200)
    options = {"parts": 3, "sampling": sampling, "seed": 1}
    found = ff.subsemble("z ~ w + soil", tmp_path / "survey.parquet", **options)
    with ThreadPoolExecutor(1) as serial:
        expected = ff.subsemble("z ~ w + soil", data, executor=serial, **options)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), check_exact=True)
    pd.testing.assert_frame_equal(found.predict(data[:5]), expected.predict(data[:5]))


def test_geoparquet_gives_its_points(survey, tmp_path):
    points = geopandas.points_from_xy(survey.x, survey.y, crs=32631)
    geopandas.GeoDataFrame(survey[["z", "w"]], geometry=points).to_parquet(tmp_path / "s.parquet")
    found, expected = (
        ff.subsemble("z ~ w + x", data, parts=2, seed=1)
        for data in (tmp_path / "s.parquet", survey)
    )
    pd.testing.assert_frame_equal(found.summary(), expected.summary())


def test_the_plot_shows_the_samples_and_each_estimate(survey, spatial):
    chart, slope = spatial.plot(["samples", "w"]).axes
    np.testing.assert_allclose(chart.lines[0].get_xydata(), spatial.fit(1).data[["x", "y"]])
    (means,) = (line for line in slope.lines if line.get_gid() == "mean")
    np.testing.assert_allclose(means.get_ydata(), spatial.estimates["w"])
    assert len(spatial.plot().axes) == 1 + len(spatial.summary())
    plt.close("all")


def test_the_command(survey, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ff.write(survey, "survey.csv")
    flags = "--parts 3 --seed 1 -o table.csv --new survey.csv --predictions p.csv --progress"
    assert run(["subsemble", "survey.csv", "z ~ w", *flags.split(), "--plot", "p.png"]) == 0
    printed, expected = capsys.readouterr(), ff.subsemble("z ~ w", "survey.csv", parts=3, seed=1)
    assert printed.out == f"{expected}\n"
    assert "Fitting subsets" in printed.err
    np.testing.assert_allclose(ff.read("p.csv")["mean"], expected.predict(survey)["mean"])
    np.testing.assert_allclose(ff.read("table.csv")["sd"], expected.summary()["sd"])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("z ~ w", {"parts": 50}, "Subsets of 12 rows are too small"),
        ("z ~ w * x * y", {"parts": 25}, "24 rows are too few for the model's 9 parameters"),
        ("z ~ w", {"parts": 1}, "at least 2"),
        ("z ~ w", {"parts": 3, "size": 50}, "parts= or size="),
        ("z ~ w", {"sampling": "random", "size": 600}, "below the data's 600 rows"),
        ("z ~ w", {"sampling": "blocks"}, "no sampling 'blocks'"),
        ("z ~ w", {"combine": "median"}, "no combiner 'median'"),
        ("z ~ w", {"interval": "wald"}, "own interval"),
        ("z ~ w", {"executor": 4}, "executor= must be"),
        ("z ~ ww", {}, "no column 'ww'.*'w'"),
        ("z ~ w", {"family": "poisson"}, "'z' has .* one subset"),
        ("z ~ ar(x)", {}, "thin the one series"),
        ("z ~ gap", {}, "Values are missing: 'gap' in row 7"),
    ],
)
def test_refusals(survey, formula, options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.subsemble(formula, survey.assign(gap=survey.w.mask(survey.index == 7)), **options)
