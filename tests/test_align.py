"""Aligning surveys, against brute force and known truths."""

import pickle

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from scipy import signal, spatial

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.formula.parser import parse_line
from fieldfit.formula.table import Table
from fieldfit.model.measured import read_measured
from fieldfit.model.readings import units_of
from fieldfit.plots.alignment import smoother

DEPTHS = ["eca_032", "eca_072", "eca_118"]
LATENT = 'soil ~ measured(a, b, c, cov="aligned", unit=cell)'


def scattered(count, seed, size=100):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(size * rng.random((count, 2)), columns=["x", "y"]), rng


def truth(frame):
    return 10 + 2 * np.sin(frame["x"] / 17) + 2 * np.cos(frame["y"] / 21)


@pytest.fixture
def soil():
    frame, rng = scattered(4000, 1)
    errors = rng.multivariate_normal([0, 0, 0], 4 + 4 * np.eye(3), len(frame), method="cholesky")
    frame[["a", "b", "c"]] = truth(frame).to_numpy()[:, None] + errors
    return frame


@pytest.fixture
def crop():
    frame, rng = scattered(6000, 2)
    date = np.where(np.arange(6000) < 2000, "may", "june")
    return frame.assign(
        date=date, ndvi=0.5 * truth(frame) + (date == "june") + rng.normal(0, 2, 6000)
    )


@pytest.fixture(scope="module")
def logs():
    return ff.datasets.simulate_logs(seed=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def matrices(cells, channels):
    """The covariances as measured() reads them."""
    call = parse_line(f"t ~ measured({', '.join(channels)}, cov='aligned')")[1]
    table = Table(pd.DataFrame(cells))
    return read_measured("t", call, table).readings.read(table, units_of(None, table)).covariance


def nearest(cells, log, count):
    return np.argsort(spatial.distance.cdist(cells[["x", "y"]], log[["x", "y"]]))[:, :count]


def assert_same(first, second):
    pd.testing.assert_frame_equal(pd.DataFrame(first), pd.DataFrame(second), check_exact=True)


def test_neighbours_match_brute_force(soil):
    cells = ff.align(soil, cell=10, neighbours=30, covariance="readings")
    values = soil[["a", "b", "c"]].to_numpy()[nearest(cells, soil, 30)]
    expected = np.array([np.cov(each.T) for each in values])
    assert len(cells) == 100 and set(cells["x"]) == set(range(5, 100, 10))
    np.testing.assert_allclose(cells[["a", "b", "c"]], values.mean(axis=1))
    np.testing.assert_allclose(matrices(cells, "abc"), expected)
    np.testing.assert_allclose(matrices(cells, "ca"), expected[:, [2, 0]][:, :, [2, 0]])


def test_variances_of_means_are_pooled_only_as_far_as_they_are_alike(soil):
    def both(log):
        options = {"cell": 10, "neighbours": 30}
        return ff.align(log, **options), ff.align(log, covariance="readings", **options)

    means, readings = both(soil)
    np.testing.assert_allclose(
        matrices(means, "abc").mean(0), matrices(readings, "abc").mean(0) / 30, rtol=0.03
    )
    assert means["var_a"].std() < 0.5 * readings["var_a"].std() / 30
    soil.loc[nearest(means, soil, 1)[0], "a"] = 1000
    means, readings = both(soil)
    assert means["var_a"][0] == pytest.approx(readings["var_a"][0] / 30, rel=0.01)


def test_cell_means_match_a_group_by(soil):
    cells = ff.align(soil, cell=20, method="mean", covariance="readings")
    groups = soil.groupby([soil["y"] // 20, soil["x"] // 20])["b"]
    np.testing.assert_allclose(cells[["b", "n_b", "var_b"]], groups.agg(["mean", "size", "var"]))


def test_repeated_surveys_stay_long(soil, crop):
    cells = ff.align([crop, soil], cell=10, by="date", neighbours=10)
    june, may = (rows.set_index("cell") for _, rows in cells.groupby("date"))
    assert_same(june[["a", "cov_a_b"]], may[["a", "cov_a_b"]])
    assert [set(n) for n in (may["n_ndvi"], june["n_ndvi"], may["n_a"])] == [{10}, {20}, {20}]
    own = crop[crop["date"] == "may"]
    np.testing.assert_allclose(may["ndvi"], own["ndvi"].to_numpy()[nearest(may, own, 10)].mean(1))
    assert not matrices(cells, ["a", "ndvi"])[:, 0, 1].any()
    named = {date: rows.drop(columns="date") for date, rows in crop.groupby("date")}
    assert_same(ff.align({**named, "soil": soil}, cell=10, by="date", neighbours=10), cells)
    pieces = [crop[:3000], crop[3000:], soil]
    assert_same(ff.align(pieces, cell=10, by="date", neighbours=10), cells)


def test_a_level_that_one_sensor_lacks_stays_empty(soil, crop):
    crop["date"] = pd.to_datetime(crop["date"].map({"may": "2026-05-01", "june": "2026-06-01"}))
    cells = ff.align([crop, soil.assign(date="2026-05-01")], cell=10, by="date")
    assert cells.groupby("date")["a"].count().tolist() == [100, 0]
    assert cells["date"].dtype.kind == "M" and cells["ndvi"].notna().all()


def test_the_papers_size(logs):
    cells = ff.align(logs, cell=logs.cell, by="date", neighbours=27)
    counts = cells.counts[:5]
    assert counts["readings"].tolist() == [186_667, 202_172, 91_438, 222_278, 120_261]
    assert counts["neighbours"].tolist() == [55, 59, 27, 65, 35]
    assert cells["cell"].nunique() == pytest.approx(2574, rel=0.01)
    assert logs["ndvi"]["ndvi"].between(0, 1, inclusive="neither").all()
    true = logs.resistivity(cells["lon"], cells["lat"])
    assert np.mean((cells["er100"] - true) ** 2) == pytest.approx(
        cells["var_er100"].mean(), rel=0.3
    )
    change = cells["ndvi"] - cells.groupby("date")["ndvi"].transform("mean")
    assert np.polyfit(logs.curve(true), change.fillna(0), 1)[0] == pytest.approx(1, abs=0.1)
    grid = np.arange(2, 30, 0.01)
    assert grid[logs.curve(grid).argmax()] == pytest.approx(logs.turning_point)
    assert grid[np.diff(logs.curve(grid), 2).argmax()] == pytest.approx(logs.bend, abs=0.03)


def test_row_order_and_ties_on_a_grid():
    x, y = np.indices((40, 40)).reshape(2, -1) + 0.5
    noise = np.random.default_rng(0).normal(size=3 * len(x))
    grid = pd.concat([pd.DataFrame({"x": x, "y": y, "plane": x + 3 * y})] * 3).assign(a=noise)
    cells = ff.align(grid, cell=4, neighbours=5)
    assert set(cells["n_a"]) == {12}
    np.testing.assert_allclose(cells["plane"], cells["x"] + 3 * cells["y"])
    assert_same(ff.align(grid.sample(frac=1, random_state=1), cell=4, neighbours=5), cells)


@pytest.mark.parametrize("method", ["nearest", "mean"])
@pytest.mark.parametrize("wander", [0, 0.2])
def test_a_parked_sensor_does_not_take_over(soil, method, wander):
    places = np.random.default_rng(3).normal(45, wander, (2000, 2))
    parked = pd.DataFrame(places, columns=["x", "y"]).assign(a=30.0, b=30.0, c=30.0)
    before, after = (ff.align(f, cell=10, method=method) for f in (soil, pd.concat([soil, parked])))
    assert (after["a"] - before["a"]).abs().max() < 1.5
    assert after.counts["repeated"][0] >= 1998


def test_bad_readings_are_dropped_and_counted(soil):
    dirty = soil.assign(speed=5.0).astype({"b": object})
    dirty.loc[:9, "a"], dirty.loc[10:11, "a"], dirty.loc[20:22, "b"] = -999, [np.inf, 3.4e38], "ERR"
    dirty.loc[30:33, "x"], dirty.loc[40:44, "speed"] = np.nan, 0
    cells = ff.align(dirty, cell=10, neighbours=25, valid={"a": (-50, None), "speed": (1, 9)})
    assert cells.counts[["missing", "invalid"]].to_numpy().tolist() == [[4, 17], [7, 5], [4, 5]]
    assert "speed" not in cells and "3,979" in repr(cells)
    clean = soil.drop([*range(12), *range(30, 34), *range(40, 45)])
    np.testing.assert_allclose(cells["a"], clean["a"].to_numpy()[nearest(cells, clean, 25)].mean(1))


def test_other_columns_do_not_spoil_the_covariance(soil):
    more = soil.assign(altitude=soil["x"].where(soil["y"] > 30), flag=1, east_m=soil["x"])
    for neighbours in (2, 30):
        plain, full = (ff.align(f, cell=10, neighbours=neighbours) for f in (soil, more))
        np.testing.assert_allclose(matrices(full, "abc"), matrices(plain, "abc"))
    assert "nominal variance: flag" in full.summary()


def test_sensors_that_share_a_column(soil, crop):
    cells = ff.align(
        {"em": soil.assign(z=soil.x), "eye": crop.assign(z=crop.y)}, cell=10, by="date"
    )
    np.testing.assert_allclose(cells[["z_em", "z_eye"]], cells[["x", "y"]], atol=2.5)


@pytest.mark.parametrize("neighbours", [1, 2, 3, 30])
def test_singular_covariances_become_honest_ones(soil, neighbours):
    stuck = soil.assign(a=soil["a"].where(soil["x"] > 30, 10.1), d=soil["b"] + soil["c"], e=7.0)
    cells = ff.align(stuck, cell=10, neighbours=neighbours)
    assert (np.linalg.eigvalsh(matrices(cells, "abcd")) > 0.01 / neighbours).all()
    assert (np.linalg.eigvalsh(matrices(cells, "abcde")) > 0).all()
    for variances in (cells["var_a"][cells["x"] < 20], cells["var_b"]):
        assert variances.mean() == pytest.approx(8 / neighbours, rel=0.5)  # 3 standard errors


def test_a_fit_refuses_a_channel_that_is_the_mean_of_others(soil, crop):
    logged = soil.assign(c=(soil["a"] + soil["b"]) / 2).round(1)
    with pytest.raises(ff.InputError, match="combination of others"):
        ff.fit(["ndvi ~ date + soil", LATENT], ff.align([crop, logged], cell=10, by="date"))


@pytest.mark.parametrize("smoothing", [0, 0.7])
def test_variances_match_the_real_errors(smoothing):
    rng = np.random.default_rng(4)
    y, x = np.indices((120, 360)).reshape(2, -1) + rng.uniform(0.4, 0.6, (2, 43_200))
    errors = signal.lfilter([1], [1, -smoothing], rng.standard_normal(len(x)))
    cells = ff.align({"x": x / 1.2, "y": y * 2.5, "a": errors}, cell=10)
    assert cells["var_a"].mean() == pytest.approx(np.mean(cells["a"] ** 2), rel=0.2)


def passes(gap, rho, *, step=0.5, white=0.0, jitter=0.0, angle=0.0):
    """Errors of sd 1 over 300 m square, with an AR(1) along passes that are `gap` apart."""
    rng = np.random.default_rng(5)
    along, across = np.meshgrid(np.arange(-250, 250, step), np.arange(-250 + 0.37 * gap, 250, gap))
    slow = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=along.shape))
    errors = np.sqrt(1 - white) * slow + np.sqrt(white) * rng.normal(size=along.shape)
    places = (along + step * rng.random((len(along), 1)) + 1j * across).ravel() * np.exp(1j * angle)
    x, y = rng.normal([places.real, places.imag], jitter)
    return pd.DataFrame({"x": x, "y": y, "a": errors.ravel()}).query("abs(x) < 150 > abs(y)")


@pytest.mark.parametrize(
    ("gap", "rho", "options", "is_few"),
    [
        (10, 0.8, {}, True),
        (10, 0.9, {}, True),
        (10, 0.5, {"step": 2}, True),
        (10, 0.8, {"jitter": 1}, True),
        (3, 0.5, {}, False),
        (3, 0.9, {"white": 0.5, "angle": 0.6}, False),
        (3, 0.8, {"jitter": 1, "angle": 2}, False),
    ],
)
def test_variances_allow_for_slow_errors(gap, rho, options, is_few):
    cells = ff.align(passes(gap, rho, **options), cell=10)
    # The real variance of 900 cells has an sd of 6%, and the stated one of up to 10%.
    assert cells["var_a"].mean() == pytest.approx(np.mean(cells["a"] ** 2), rel=0.25)
    assert ("under 5 independent" in cells.summary()) == is_few


@pytest.mark.parametrize(("gap", "rho"), [(3, 0), (10, 0), (3, 0.8)])
def test_a_slope_is_error_only_as_far_as_it_moves_the_mean(gap, rho):
    log = passes(gap, rho).eval("a = a + 0.5 * x + 0.3 * y")
    cells = ff.align(log, cell=10)
    errors = cells.eval("a - 0.5 * x - 0.3 * y")
    assert cells["var_a"].mean() == pytest.approx(np.mean(errors**2), rel=0.18)


def test_far_cells_stay_empty_but_gaps_between_passes_are_filled(soil):
    pond = np.hypot(soil["x"] - 50, soil["y"] - 50) < 25
    stray = pd.DataFrame({"x": [250.0], "y": 200.0, "a": 99.0, "b": 1.0, "c": 1.0})
    cells = ff.align(log := pd.concat([soil[~pond], stray]), cell=5)
    assert spatial.distance.cdist(cells[["x", "y"]], log[["x", "y"]]).min(axis=1).max() < 7.1
    assert len(ff.align(soil[(soil["x"] < 50) | (soil["y"] < 50)], cell=10)) == 75
    assert cells.iloc[-1][["a", "n_a"]].tolist() == [99, 1]
    assert f"stray GPS fix: {cells['cell'].iloc[-1]}." in cells.summary()
    sparse = soil.assign(y=soil["y"] // 20 * 20 + 1)
    assert len(ff.align(sparse, cell=4)) == 25 * 21
    assert len(ff.align(sparse, cell=4, max_distance=2)) == 25 * 5
    assert len(ff.align(soil.assign(y=3.0), cell=10)) == 10


def test_a_boundary_clips_cells_and_readings(soil):
    triangle = shapely.Polygon([(0, 0), (101, 0), (0, 101)])
    outside = soil["x"] + soil["y"] > 101
    cells = ff.align(soil.assign(a=soil["a"].mask(outside, 1e6)), cell=10, boundary=triangle)
    assert len(cells) == 55 and cells["a"].max() < 20
    assert cells.counts["outside"][0] == outside.sum()


def test_degrees_in_any_order_and_form(tmp_path):
    logs = ff.datasets.simulate_logs(readings=20_000)
    soil, options = logs["er"], {"cell": 20, "boundary": logs.boundary}
    cells = ff.align(soil, **options)
    assert cells.attrs["crs"] == "EPSG:32633"
    assert len(cells) == pytest.approx(70_000 / 400, rel=0.03)
    assert_same(ff.align(soil, coords=["lat", "lon"], **options), cells)
    points = gpd.points_from_xy(soil["lon"], soil["lat"], crs=4326)
    layer = gpd.GeoDataFrame(soil.drop(columns=["lon", "lat"]), geometry=points)
    outline = gpd.GeoSeries([shapely.Polygon(logs.boundary)], crs=4326).to_crs(3857)
    outline.to_file(path := tmp_path / "field.gpkg")
    assert_same(ff.align(layer, cell=20, boundary=path), cells)
    metres = ff.align(layer.to_crs(32633), coords=["y", "x"], cell=20, boundary=outline)
    np.testing.assert_allclose(metres[["x", "y"]], cells[["x", "y"]])
    assert np.isclose(metres["er50"], cells["er50"]).mean() > 0.98  # some lie on the boundary
    assert ff.align(soil, cell=20, crs=7794).attrs["crs"] == "EPSG:7794"


def with_crs(frame, crs):
    frame = frame.copy()
    frame.attrs["crs"] = crs
    return frame


def in_degrees(frame):
    return frame.assign(lon=frame["x"] / 1e5, lat=frame["y"] / 1e5).drop(columns=["x", "y"])


@pytest.mark.parametrize(
    ("surveys", "options", "message"),
    [
        (lambda s, c: [s, c.assign(x=c.x + 1e7)], {}, "do not overlap"),
        (lambda s, c: [s, c.assign(x=c.x + 100)], {}, "do not overlap"),
        (lambda s, c: [s[s.x > s.y + 30], c[c.x < c.y - 30]], {}, "do not overlap"),
        (lambda s, c: [in_degrees(s), c], {}, "mix coordinate systems"),
        (lambda s, c: [with_crs(s, 32633), with_crs(c, 32634)], {}, "mix coordinate systems"),
        (lambda s, c: with_crs(s, 32633), {"crs": 28992}, "Leave out crs="),
        (lambda s, c: s, {"cell": 1e-4}, "larger cell="),
        (lambda s, c: s, {"cell": 0.02}, "larger cell="),
        (lambda s, c: s, {"cell": 0.5, "neighbours": 3000}, "fewer neighbours="),
        (lambda s, c: s / 1e5, {}, "crs=4326"),
        (lambda s, c: s, {"cell": -1}, "above 0"),
        (lambda s, c: s, {"max_distance": 1e-6}, "Raise max_distance="),
        (lambda s, c: s, {"neighbours": 2.5}, "whole number"),
        (lambda s, c: s, {"method": "mean", "neighbours": 5}, "Leave out neighbours="),
        (lambda s, c: s, {"covariance": "means"}, "Did you mean 'mean'"),
        (lambda s, c: s, {"valid": {"a": (2, 1)}}, "low, high"),
        (lambda s, c: s, {"valid": {"a": (90, 99)}}, "no usable reading of 'a'"),
        (lambda s, c: s, {"valid": {"z": (0, 1)}}, "No survey has a column 'z'"),
        (lambda s, c: c, {"by": "Date"}, "Did you mean 'date'"),
        (lambda s, c: s, {"by": "a"}, "whole surveys"),
        (lambda s, c: c, {"channels": "date"}, "must hold numbers"),
        (lambda s, c: [s, c], {"channels": "a"}, "0 numeric channels"),
        (lambda s, c: [s, s], {}, "same channels"),
        (lambda s, c: s.assign(n_a=s.b), {}, "two columns named n_a"),
        (lambda s, c: s.rename(columns={"x": "u"}), {}, "coords="),
        (lambda s, c: s, {"boundary": shapely.box(110, 0, 150, 50)}, "inside the boundary"),
        (lambda s, c: s[:0], {}, "no rows"),
        (lambda s, c: [], {}, "no surveys"),
    ],
)
def test_refusals(soil, crop, surveys, options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.align(surveys(soil, crop), **{"cell": 10, **options})


@pytest.mark.filterwarnings("ignore:Extrapolating")  # the new cells cover more ground
def test_a_fit_takes_partly_covered_cells_from_a_file(soil, crop, tmp_path):
    cells = ff.align([crop[crop["x"] > 25], soil[soil["y"] > 25]], cell=7, by="date")
    assert cells["a"].hasnans and cells["ndvi"].hasnans
    ff.write(cells, tmp_path / "cells.csv")
    ff.fit(["ndvi ~ date + soil", LATENT], tmp_path / "cells.csv", seed=1).save(tmp_path / "a.fit")
    fit = ff.load(tmp_path / "a.fit")
    slope = fit.summary().loc["soil"]
    assert abs(slope["mean"] - 0.5) < 3 * slope["sd"] < 0.1
    new = ff.align(soil, cell=12).assign(date="may")
    assert np.abs(fit.predict(new)["mean"] - 0.5 * truth(new)).mean() < 0.3


def test_aligned_covariances_must_be_there(soil):
    cells = ff.align(soil, cell=10).assign(crop=np.arange(100))
    with pytest.raises(ff.InputError, match=r"ff\.align writes, but the data lack var_b"):
        ff.fit(["crop ~ soil", LATENT], cells.drop(columns="var_b"))
    with pytest.raises(ff.InputError, match="plain column"):
        ff.fit(["crop ~ soil", "soil ~ measured(log(a), cov='aligned')"], cells)


def test_channels_that_differ_by_more_than_noise_are_reported(soil):
    cells = ff.align(soil.assign(c=soil["c"] + 2 * np.sin(soil["y"] / 6)), cell=10)
    cells["crop"] = np.random.default_rng(0).normal(truth(cells))
    with pytest.warns(ff.FitWarning, match="more than noise"):
        ff.fit(["crop ~ soil", LATENT], cells, seed=1)


def test_it_is_an_ordinary_frame(soil):
    cells = ff.align(soil, cell=10, crs=28992)
    assert cells[cells["a"] > 10].attrs["crs"] == "EPSG:28992"
    assert pickle.loads(pickle.dumps(cells)).summary() == cells.summary()
    assert "EPSG:28992" in cells._repr_html_()


def test_four_cuts_of_alfalfa(shared):
    log = pd.read_csv(shared / "data/kayad_alfalfa.csv")
    cells = ff.align(shared / "data/kayad_alfalfa.csv", cell=30, by="harvest")
    assert cells.attrs["crs"] == "EPSG:32639" and len(cells) == 4 * cells["cell"].nunique()
    to_utm = pyproj.Transformer.from_crs(4326, 32639, always_xy=True).transform
    log["x"], log["y"] = to_utm(log["long"], log["lat"])
    np.testing.assert_allclose(np.transpose(to_utm(cells["lon"], cells["lat"])), cells[["x", "y"]])
    for harvest, rows in cells.dropna().groupby("harvest"):
        own = log[log["harvest"] == harvest]
        sums = own["yield"].to_numpy()[nearest(rows, own, 10)].cumsum(axis=1)
        expected = sums[np.arange(len(rows)), rows["n_yield"] - 1] / rows["n_yield"]
        np.testing.assert_allclose(rows["yield"], expected)
    fit = ff.fit(["yield ~ harvest", "sigma ~ harvest"], cells, seed=1)
    sigma = fit.predict({"harvest": ["H10", "H11", "H8", "H9"]}, what="sigma")["mean"]
    np.testing.assert_allclose(sigma, cells.groupby("harvest")["yield"].std(), rtol=0.03)


@pytest.mark.parametrize("east", [0, 100])
def test_a_lost_fix_has_no_say_in_the_plane(shared, east):
    log = pd.read_csv(shared / "data/kayad_alfalfa.csv").eval(f"long = long + {east}")
    field = shapely.box(*log[["long", "lat"]].min() - 1e-4, *log[["long", "lat"]].max() + 1e-4)
    options = {"cell": 30, "by": "harvest"}
    expected = ff.align(log.drop(7), boundary=field, **options)
    log.loc[7, ["long", "lat"]] = 0
    cells = ff.align(log, boundary=field, **options)
    assert cells.attrs["crs"] == expected.attrs["crs"] and cells.counts["outside"].sum() == 1
    assert_same(cells, expected)
    with pytest.raises(ff.InputError, match=r'row 7 at \(0, 0\).*valid=\{"long"'):
        ff.align(log, **options)
    log.loc[7, ["long", "lat"]] = log.loc[8, ["long", "lat"]] + [0, 0.045]
    with pytest.raises(ff.InputError, match=r'1 position far.*valid=\{"lat": \(24.1'):
        ff.align(log, **options)


def test_a_survey_on_a_day_of_its_own_is_repeated(soil, crop):
    cells = ff.align([soil.assign(date="april"), crop], cell=10, by="date")
    assert_same(cells, ff.align([soil, crop], cell=10, by="date"))
    assert "repeated for each of theirs: survey1" in cells.summary()
    once = ff.align([crop[:2000], soil.assign(date="april")], cell=10, by="date")
    assert set(once["date"]) == {"may"} and len(once.dropna()) == 100


def test_codes_for_no_data_are_dropped(soil):
    coded = soil.assign(a=soil["a"].mask(soil.index < 400, -9999), b=soil["b"] * 100)
    coded.loc[0, "b"] = 999
    cells = ff.align(coded, cell=10)
    assert cells.counts["invalid"].tolist() == [400, 0, 0] and cells["a"].min() > 0
    assert "'a' is -9999 in 400 rows" in cells.summary()
    assert ff.align(coded, cell=10, valid={"a": (-1e4, 1e4)})["a"].min() < -500


def test_repeats_are_not_pooled_unasked(crop):
    with pytest.raises(ff.InputError, match=r"2 values of 'date' \(may, june\). Give by='date'"):
        ff.align(crop, cell=10)
    assert "by='date'" in ff.align(crop, cell=10, channels="ndvi").summary()
    assert "by='rig'" in ff.align(crop.rename(columns={"date": "rig"}), cell=10).summary()
    two_days = crop.assign(date=np.where(crop["x"] < 45, "monday", "tuesday"))
    assert "by=" not in ff.align(two_days, cell=10).summary()


def test_a_long_table_counts_each_cells_readings_once(soil, crop):
    cells = ff.align([crop, soil], cell=10, by="date")
    stated, default = (
        ff.fit(["ndvi ~ date + soil", latent], cells, seed=1).summary()
        for latent in (LATENT, LATENT.replace(", unit=cell", ""))
    )
    assert_same(default, stated)
    call = parse_line("t ~ measured(ndvi, cov='aligned')")[1]
    assert read_measured("t", call, Table(pd.DataFrame(cells))).readings.unit is None


def test_the_legend_leaves_the_close_up_clear(soil, crop):
    figure = ff.align([crop, soil, scattered(900, 3)[0].eval("z = x")], cell=10, by="date").plot()
    figure.draw_without_rendering()
    close_up = figure.axes[1]
    legend = close_up.get_legend().get_window_extent()
    assert not any(legend.padded(-1).overlaps(ax.get_window_extent()) for ax in figure.axes)


def test_three_depths_under_potatoes(shared):
    log = pd.read_csv(shared / "data/emi_potato_survey.csv")
    cells = ff.align(log, cell=15, neighbours=25, covariance="readings", max_distance=100)
    places = log.groupby(["lon", "lat"], as_index=False)[DEPTHS].mean()
    assert set(cells.counts["repeated"]) == {len(log) - len(places)}
    to_utm = pyproj.Transformer.from_crs(4326, 32630, always_xy=True).transform
    places["x"], places["y"] = to_utm(places["lon"], places["lat"])
    expected = [np.cov(each.T) for each in places[DEPTHS].to_numpy()[nearest(cells, places, 25)]]
    np.testing.assert_allclose(matrices(cells, DEPTHS), expected)
    for options in ({"cell": 10, "valid": {"eca_032": (0, None)}}, {"cell": 2, "method": "mean"}):
        assert (np.linalg.eigvalsh(matrices(ff.align(log, **options), DEPTHS)) > 1e-4).all()


def drawn(ax, gid):
    return [line for line in ax.lines if line.get_gid() == gid]


def test_plots_show_the_cells(soil, crop):
    cells = ff.align([crop, soil], cell=10, by="date")
    where, dates, depths, *responses = cells.plot().axes
    assert [len(line.get_xdata()) for line in drawn(where, "points")] == [4000, 2000, 4000]
    medians = [line.get_ydata()[0] for ax in (dates, depths) for line in drawn(ax, "median")]
    expected = [*cells.groupby("date")["ndvi"].median(), *cells[["a", "b", "c"]].median()]
    np.testing.assert_allclose(medians, expected)
    assert [ax.get_xlabel() for ax in responses] == ["a", "b", "c"]
    x, y = drawn(responses[0], "smoother")[1].get_data()
    assert np.abs(y - 0.5 * x).mean() < 0.2
    figure, axes = plt.subplots(3)
    assert cells.plot("response", ax=axes, response="b") is figure and axes[0].get_ylabel() == "b"
    with pytest.raises(ff.InputError, match="Did you mean 'locations'"):
        cells.plot("location")
    with pytest.raises(ff.InputError, match="no channel besides"):
        ff.align(crop, cell=10, by="date").plot("response")


def test_the_smoother_keeps_a_line_and_survives_ties():
    x = np.r_[np.zeros(80), np.random.default_rng(0).exponential(size=60)]
    grid, fitted = smoother(x, 2 + 3 * x)
    np.testing.assert_allclose(fitted, 2 + 3 * grid, rtol=1e-6)


def test_command_line(soil, crop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ff.write(soil, "soil.csv")
    ff.write(crop, "crop.csv")
    start = ["align", "crop.csv", "soil.csv", "--cell", "10"]
    flags = "--by date --valid a=-1: --channels ndvi a b --neighbours 9 --crs 28992 --coords x y"
    assert run([*start, *flags.split(), "-o", "cells.csv", "--plot", "cells.png"]) == 0
    options = {"valid": {"a": (-1, None)}, "channels": ["ndvi", "a", "b"], "neighbours": 9}
    expected = ff.align([crop, soil], cell=10, by="date", **options)
    pd.testing.assert_frame_equal(ff.read("cells.csv"), pd.DataFrame(expected), check_dtype=False)
    assert "EPSG:28992" in capsys.readouterr().out and (tmp_path / "cells.png").stat().st_size
    assert run([*start, "--valid", "a=1"]) == run([*start, "-o", "soil.csv"]) == 2
    assert "COLUMN=LOW:HIGH" in capsys.readouterr().err
