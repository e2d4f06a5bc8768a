"""Several fits side by side: their criteria, paired scores, plots and commands."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyproj
import pytest
from scipy import special

import fieldfit as ff
from fieldfit.cli import run
from tests.support import surveyed


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def survey():
    data = surveyed(120, reach=0.5, noise=0.6)
    return data.set_axis([f"core {k}" for k in data.index])


@pytest.fixture(scope="module")
def fits(survey):
    return {
        "plain": ff.fit("z ~ w", survey, engine="laplace", seed=1),
        "spatial": ff.fit("z ~ w + gp(x, y)", survey[::-1], seed=1),
    }


@pytest.fixture(scope="module")
def buffered(fits):
    return ff.cross_validate(fits, ff.BufferedLOO(0.1, 15))


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def test_criteria_agree_with_each_fits_own_and_with_leaving_rows_out(fits):
    table = ff.compare(fits)
    assert list(table.index) == ["spatial", "plain"]
    for name, fit in fits.items():
        own = fit.criteria()[["dic", "waic", "lpml", "elpd_loo"]]
        np.testing.assert_allclose(table.loc[name, own.index].astype(float), own)
    logs = ff.cross_validate(fits, ff.KFold(120)).predictions.pivot(
        index="row", columns="model", values="log"
    )
    np.testing.assert_allclose(table["elpd_loo"], logs.sum()[table.index], atol=0.5)
    gaps = logs["plain"] - logs["spatial"]
    assert table.loc["plain", "elpd_loo_se"] == pytest.approx(gaps.std() * 120**0.5, rel=0.03)
    assert "best" in repr(table)


def test_an_unreliable_criterion_is_named(survey):
    data = survey.assign(w=np.r_[60, survey.w[1:]])
    fits = {"level": ff.fit("z ~ 1", data, seed=1), "sloped": ff.fit("z ~ w", data, seed=1)}
    with pytest.warns(ff.FitWarning, match="'sloped' are unreliable: leaving out 1 row"):
        table = ff.compare(fits)
    assert not table.loc["level", "unreliable"]
    assert "waic" in table.loc["sloped", "unreliable"]


def test_differences_are_paired_row_by_row(survey, fits):
    found = ff.cross_validate(fits, ff.KFold(5))
    rows = found.predictions.set_index(["model", "row"])
    assert rows.loc["plain", "observed"].equals(survey.z.rename_axis("row"))
    assert rows.loc["plain", "fold"].equals(rows.loc["spatial", "fold"])
    gaps = rows.loc["plain", "crps"] - rows.loc["spatial", "crps"]
    difference = found.differences.loc["plain", "spatial", "crps"]
    assert difference["estimate"] == pytest.approx(gaps.mean())
    assert difference["upper"] - difference["lower"] == pytest.approx(3.96 * gaps.sem(), rel=0.1)
    assert set(found.differences["better"]) == {"spatial"}


def test_families_share_the_folds_and_the_true_one_wins():
    rng = np.random.default_rng(6)
    mean = special.expit(-1.5 + (w := rng.standard_normal(300)))
    data = {"w": w, "cover": rng.beta(25 * mean, 25 * (1 - mean))}
    fits = {
        family: ff.fit("cover ~ w", data, family=family, engine="laplace", seed=1)
        for family in ("gaussian", "beta")
    }
    found = ff.cross_validate(fits, ff.KFold(3))
    assert found.differences.loc[("gaussian", "beta", "log"), "better"] == "beta"
    assert found.scores.loc[("beta", "coverage"), "estimate"] == pytest.approx(0.95, abs=0.035)


def test_scores_without_a_value_are_called_undefined():
    data = {"cover": np.random.default_rng(7).beta(0.3, 2, 150)}
    found = ff.cross_validate(ff.fit("cover ~ 1", data, family="beta", seed=1), ff.KFold(2))
    assert set(found.scores.index[found.scores["estimate"].isna()]) == {"spherical", "quadratic"}
    assert repr(found).count("undefined") == 3


def test_the_plot_shows_the_predictions_and_buffers_at_true_size(survey, buffered):
    *models, chart = buffered.plot().axes
    for ax, (name, rows) in zip(models, buffered.predictions.groupby("model"), strict=True):
        (points,) = drawn(ax, "points")
        assert {*map(tuple, points.get_xydata())} == {
            *zip(rows["observed"], rows["mean"], strict=True)
        }
        assert f"RMSE {buffered.scores.loc[(name, 'rmse'), 'estimate']:.3g}" in ax.get_title()
    centres = survey.loc[rows.sort_values("fold")["row"], ["x", "y"]].to_numpy()
    for ring, centre in zip(drawn(chart, "buffers")[0].get_paths(), centres, strict=True):
        np.testing.assert_allclose(np.linalg.norm(ring.vertices - centre, axis=1), 0.1)
    numbers = {int(text.get_text()): text.xy for text in drawn(chart, "number")}
    np.testing.assert_allclose([numbers[fold + 1] for fold in range(15)], centres)
    assert chart.get_aspect() == 1


def test_of_many_buffers_only_a_few_are_drawn(fits):
    (chart,) = ff.cross_validate(fits["plain"], ff.BufferedLOO(0.2, 40)).plot("folds").axes
    assert len(drawn(chart, "held out")[0].get_xdata()) == 40
    assert len(drawn(chart, "buffers")[0].get_paths()) == len(drawn(chart, "number")) == 3


def test_buffers_around_degrees_are_circles_on_the_ground(survey):
    data = pd.DataFrame({"z": survey.z, "lat": 60 + survey.y / 50, "lon": 8 + survey.x / 25})
    found = ff.cross_validate(ff.fit("z ~ 1", data, engine="laplace"), ff.BufferedLOO(300, 1))
    _, ax = plt.subplots()
    found.plot("folds", ax=ax, outline=data[["lon", "lat"]][:4])
    ring = drawn(ax, "buffers")[0].get_paths()[0].vertices
    centre = data.loc[found.predictions["row"].repeat(len(ring)), ["lon", "lat"]].to_numpy()
    np.testing.assert_allclose(pyproj.Geod(ellps="WGS84").inv(*centre.T, *ring.T)[2], 300, 1e-3)
    np.testing.assert_allclose(drawn(ax, "outline")[0].get_segments()[0], data[["lon", "lat"]][:4])


def test_blocks_transects_and_the_pit_are_drawn(fits):
    found = ff.cross_validate(fits["plain"], ff.Blocks(k=4))
    pit, chart = found.plot(["pit", "folds"]).axes
    assert sum(bar.get_height() * bar.get_width() for bar in drawn(pit, "pit")) == pytest.approx(1)
    assert sorted(text.get_text() for text in drawn(chart, "number")) == list("1234")
    along = ff.cross_validate(fits["plain"], ff.BufferedLOO(0.05, 5, coords="x")).plot("folds")
    widths = np.ptp(drawn(along.axes[0], "buffers")[0].get_segments(), axis=1)[:, 0]
    np.testing.assert_allclose(widths, [0.1] * 5)
    with pytest.raises(ff.InputError, match="no plot 'map'"):
        found.plot("map")


def test_a_comparison_overlays_the_shared_posteriors(fits):
    gaps, *shared = ff.compare(fits).plot().axes
    assert [ax.get_title() for ax in shared] == ["Intercept", "w", "sigma"]
    for line, fit in zip(drawn(shared[1], "posterior"), fits.values(), strict=True):
        mean = np.average(line.get_xdata(), weights=line.get_ydata())
        assert mean == pytest.approx(fit.summary().loc["w", "mean"], abs=0.01)
    assert [label.get_text() for label in gaps.get_yticklabels()] == ["spatial", "plain"]


@pytest.fixture
def saved(fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, fit in fits.items():
        fit.save(f"{name}.fit")
    return tmp_path


def test_commands_give_what_python_gives(saved, fits, buffered, capsys):
    flags = "--radius 0.1 --n 15 -o scores.csv --predictions rows.csv --plot cv.png --progress"
    assert run(["cv", "plain.fit", "spatial.fit", *flags.split()]) == 0
    printed = capsys.readouterr()
    assert printed.out == f"{buffered}\n"
    assert "Cross-validating" in printed.err
    np.testing.assert_allclose(pd.read_csv("scores.csv")["estimate"], buffered.scores["estimate"])
    assert pd.read_csv("rows.csv")["row"].tolist() == buffered.predictions["row"].tolist()
    assert run(["compare", "plain.fit", "spatial.fit", "-o", "table.csv", "--plot", "gap.svg"]) == 0
    assert capsys.readouterr().out == f"{ff.compare(fits)}\n"
    assert pd.read_csv("table.csv")["model"].tolist() == ["spatial", "plain"]
    assert run(["report", "plain.fit"]) == 0
    assert "z ~ w" in (saved / "plain.html").read_text()
    assert {"cv.png", "gap.svg"} <= {path.name for path in saved.iterdir()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cv", "Name the saved fits"),
        ("cv plain.fit ./plain.fit", "named twice"),
        ("cv plain.fit --scheme groups", "needs --column"),
        ("cv plain.fit --scheme kfold --radius 3", "--radius does not apply"),
        ("cv plain.fit --scheme spatial", "must be kfold"),
        ("cv plain.fit -o a.csv --predictions a.csv", "already an input or output"),
        ("report plain.fit -o spatial.fit", "End 'spatial.fit' in .html"),
    ],
)
def test_commands_refuse(saved, capsys, line, message):
    assert run(line.split()) == 2
    assert message in capsys.readouterr().err
