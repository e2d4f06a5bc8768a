"""Cut-offs of known curves, and the cells, patches and polygons of their zones."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from scipy import interpolate, ndimage, special

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.zones.cuts import find_cuts
from tests.support import quick

X = np.linspace(0, 1, 101)


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (2 * X, []),
        (0 * X, []),
        (X + 0.3 * X**2, []),
        (-((X - 0.333) ** 2), [("peak", 0.333)]),
        (np.sin(2 * np.pi * X), [("peak", 0.25), ("trough", 0.75)]),
        (np.minimum(X, 0.4), [("bend", 0.4)]),
        (np.maximum(X, 0.7), [("bend", 0.7)]),
        (np.clip(X, 0.3, 0.6), [("bend", 0.3), ("bend", 0.6)]),
        (np.minimum(np.minimum(X, 1 - X), 0.3), [("bend", 0.3), ("bend", 0.7)]),
        (np.interp(X, [0, 0.2, 0.5, 1], [0.7, 1, 0.1, 0]), [("peak", 0.2), ("bend", 0.5)]),
    ],
)
def test_features_of_known_curves(curve, expected):
    waves = np.cos(np.pi * np.arange(8)[:, None] * X)
    noise = 0.0004 * np.random.default_rng(0).standard_normal((401, 8)) @ waves
    found = find_cuts(curve + noise[0] + noise[1:])  # the first is the fit's own error
    assert [cut.kind for cut in found] == [kind for kind, _ in expected]
    places = [np.median(cut.places) / 100 for cut in found]
    assert places == pytest.approx([place for _, place in expected], abs=0.011)


def kinds_in_noisy_fits(truth, noise, fits=100):
    """The cuts' kinds in exact posteriors of a P-spline, each from 500 new rows."""
    spline = interpolate.BSpline(np.arange(-3, 21) / 17, np.eye(20), 3)
    differences, rng = np.diff(np.eye(20), 2, axis=0), np.random.default_rng(0)
    for _ in range(fits):
        x = rng.beta(2, 2, 500)
        basis, y = spline(x) / noise, rng.normal(truth(x), noise) / noise
        covariance = np.linalg.inv(basis.T @ basis + 300 * differences.T @ differences)
        draws = rng.multivariate_normal(covariance @ basis.T @ y, covariance, 200)
        yield [cut.kind for cut in find_cuts(draws @ spline(X).T)]


@pytest.mark.parametrize(
    ("truth", "noise", "expected", "least"),
    [
        (lambda x: -4 * (x - 0.5) ** 2, 0.15, ["peak"], 96),
        (lambda x: 4 * (x - 0.5) ** 2, 0.3, ["trough"], 96),
        (lambda x: 7 * x * np.exp(-2.5 * x), 0.1, ["peak"], 90),
        (lambda x: np.minimum(np.minimum(x, 1 - x) / 0.3, 1), 0.15, ["bend", "bend"], 70),
    ],
    ids=["peak", "trough", "skewed peak", "plateau"],
)
def test_noise_puts_no_bend_on_a_smooth_turn_and_most_plateaus_are_found(
    truth, noise, expected, least
):
    assert list(kinds_in_noisy_fits(truth, noise)).count(expected) >= least


def field(seed=0):
    rng, (x, y) = np.random.default_rng(seed), 10.0 * np.indices((24, 20)).reshape(2, -1) + 5
    v = 5 + 3 * np.sin(x / 40) * np.cos(y / 50) + rng.normal(0, 0.6, len(x))
    frame = pd.DataFrame({"x": x + 500_000, "y": y + 5_700_000, "v": v})
    return frame.assign(z=rng.normal(-0.2 * (v - 4.5) ** 2, 0.8))


@pytest.fixture(scope="module")
def fit():
    return ff.fit("z ~ v + I(v^2)", field(), crs=32631, seed=1)


def test_a_parabolas_peak_and_the_cells_chances_follow_its_coefficients(fit):
    peak = (-fit.draws["v"] / (2 * fit.draws["I(v^2)"])).ravel()
    zones = fit.zones("v", level=0.9)
    found = zones.cuts.loc[1, ["estimate", "lower", "upper"]].astype(float)
    np.testing.assert_allclose(found, np.quantile(peak, [0.5, 0.05, 0.95]), 1e-6)
    chance = np.mean(field().v.to_numpy() >= peak[:, None], axis=0)
    np.testing.assert_allclose(zones.cells["p_zone_2"], chance, atol=1e-3)
    assert zones.cells["zone"].tolist() == list(1 + (chance > 0.5))
    np.testing.assert_allclose(
        zones.cells["probability"], np.maximum(chance, 1 - chance), atol=1e-3
    )
    assert zones.summary()["trend"].tolist() == ["rises", "falls"]


@pytest.mark.parametrize("family", ["gaussian", "beta"])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_a_straight_curve_gives_one_zone(family, slope):
    for seed in range(4):
        data, rng = field(seed), np.random.default_rng(seed + 10)
        eta = slope * (data.v - 4)
        share = special.expit(eta)
        data["z"] = rng.beta(30 * share, 30 * (1 - share)) if family == "beta" else rng.normal(eta)
        zones = ff.fit("z ~ s(v)", data, family=family, seed=1).zones("v")
        assert zones.cuts.empty
        assert (zones.cells[["zone", "probability"]] == 1).all(axis=None)
    assert "1 zone of v" in repr(zones)


@pytest.mark.parametrize("partner", ["kind", "skewed"])
def test_interactions_are_averaged_over_all_the_rows(partner):
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"v": rng.uniform(0, 10, 2000), "other": rng.standard_normal(2000)})
    data = data.assign(kind=1 * (rng.random(2000) < 0.3), skewed=rng.lognormal(-1, 1, 2000))
    data["z"] = rng.normal(data.v * (4 + data[partner]) - data.v**2 / 2 + 9 * data.other)
    fit = ff.fit(f"z ~ v * {partner} + I(v^2) + other", data, seed=1)
    slope = fit.draws["v"] + fit.draws[f"v:{partner}"] * data[partner].mean()
    peak = -slope / (2 * fit.draws["I(v^2)"])
    assert fit.zones("v").cuts["estimate"].tolist() == pytest.approx([np.median(peak)])
    assert fit.optimum("v")["median"].tolist() == pytest.approx([np.median(peak)])


def test_a_peak_is_found_beside_a_long_sparse_tail():
    for seed in range(12, 20):
        rng = np.random.default_rng(seed)
        v = rng.lognormal(1, 0.7, 500)
        fit = ff.fit("z ~ s(v)", {"v": v, "z": rng.normal(-0.1 * (v - 4) ** 2, 0.4)}, seed=1)
        cuts = fit.zones("v").cuts
        assert cuts["estimate"][cuts["kind"] == "peak"].tolist() == pytest.approx([4], abs=0.7)


def test_noise_has_no_trend_and_a_plateau_gives_its_join():
    data = field()
    noise = (np.random.default_rng(seed).standard_normal(480) for seed in range(30))
    trends = [
        ff.fit("z ~ v", data.assign(z=z), seed=1).zones("v").summary()["trend"][1] for z in noise
    ]
    assert trends.count("unclear") >= 26
    fit = ff.fit(
        "z ~ linear_plateau(v)", data.assign(z=data.z / 9 + 5 + data.v.clip(upper=5)), seed=1
    )
    assert fit.zones("v").cuts["estimate"].tolist() == pytest.approx([np.median(fit.draws["join"])])


def test_a_latent_covariates_cells_carry_its_uncertainty():
    cells, rng = field().assign(cell=np.arange(480)[::-1]), np.random.default_rng(1)
    cells["w"] = rng.normal(cells.v, 0.5)
    data = pd.concat([cells.assign(z=rng.normal(0.3 * cells.v, 0.5)) for _ in range(2)])
    fit = ff.fit(["z ~ u", "u ~ measured(w, var=0.25, unit=cell)"], data, seed=1)
    found = fit.zones("u", cuts=[6, 4]).cells.set_index("cell")
    truth = fit.latent("u").loc[found.index]
    assert len(found) == 480
    np.testing.assert_allclose(found["u"], truth["mean"], 1e-6)
    expected = special.ndtr((4 - truth["mean"]) / truth["sd"])
    np.testing.assert_allclose(found["p_zone_1"], expected, atol=0.05)
    new = cells[["x", "y"]].assign(w=np.r_[np.nan, np.linspace(2, 8, 479)])
    mean, sd = fit.summary().loc[["u_Intercept", "u.sd"], "mean"]
    shrunk = mean + (new.w[1:] - mean) * sd**2 / (sd**2 + 0.25)
    np.testing.assert_allclose(fit.zones("u", 5, grid=new).cells["u"], shrunk, atol=0.15)


def test_a_curve_that_imitates_the_cells_own_effects_is_reported():
    rng, cell = np.random.default_rng(0), np.arange(1200) // 4
    truth, effect = rng.normal(16, 5, 300), rng.standard_normal(300)
    data = {"cell": cell, "w": rng.normal(truth, 0.5)[cell], "z": rng.normal(effect[cell], 0.2)}
    reading = "u ~ measured(w, var=0.25, unit=cell)"
    problems = quick(["z ~ s(u)", reading], data, 300).check().problems
    assert any("zigzags" in each.message and "(1 | cell)" in each.remedy for each in problems)
    assert ff.fit(["z ~ s(u) + (1 | cell)", reading], data, seed=1).zones("u").cuts.empty


def test_small_patches_join_their_neighbours(fit):
    def patches(zones):
        image = zones.cells["zone"].to_numpy().reshape(24, 20)
        sizes = [np.bincount(ndimage.label(image == z)[0].ravel())[1:] for z in (1, 2, 3)]
        return image, 100 * np.concatenate(sizes)

    (before, all_areas), (after, areas) = (patches(fit.zones("v", [4, 6], a)) for a in (0, 800))
    assert all_areas.min() == 100
    assert areas.min() >= 800
    assert 0 < 100 * (before != after).sum() <= all_areas[all_areas < 800].sum()
    assert len(np.unique(patches(fit.zones("v", [4, 6], 1e9))[0])) == 1


@pytest.mark.parametrize("scattered", [False, True])
def test_polygons_hold_their_own_cells_and_do_not_overlap(scattered):
    data = field()
    data[["x", "y"]] += scattered * np.random.default_rng(2).uniform(-4, 4, (480, 2))
    zones = ff.fit("z ~ v", data, seed=1).zones("v", [4, 6], min_area=500)
    shapes = zones.polygons.set_index("zone")["geometry"]
    assert shapely.contains_xy(shapes[zones.cells["zone"]].to_numpy(), data.x, data.y).all()
    np.testing.assert_allclose(shapely.area(shapes), zones.polygons["area"])
    assert shapely.union_all(shapes).area == pytest.approx(zones.polygons["area"].sum())
    assert zones.polygons["area"].sum() == pytest.approx(48_000, rel=0.1 if scattered else 1e-9)


def test_degrees_give_areas_in_square_metres_and_files_in_the_right_place(tmp_path):
    data = field()
    lon, lat = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform(data.x, data.y)
    data = data.drop(columns=["x", "y"]).assign(lat=lat, lon=lon)
    zones = ff.fit("z ~ v", data, seed=1).zones("v", 5)
    assert zones.summary()["area"].sum() == pytest.approx(48_000, rel=1e-4)
    zones.write(tmp_path / "zones.geojson")
    shapes = ff.read(tmp_path / "zones.geojson")["geometry"].to_numpy()
    assert shapely.contains_xy(shapes[1 * (data.v >= 5)], lon, lat).all()


def test_another_grid_is_divided_but_for_its_holes(fit):
    grid = field(3).drop(columns="z")
    grid.loc[7, "v"] = np.nan
    cells = fit.zones("v", 5, grid=grid).cells
    assert cells["zone"].equals(1 + (grid.v.dropna() >= 5).rename("zone"))
    assert cells.attrs["crs"] == "EPSG:32631"


def test_the_plot_shows_the_cut_offs_and_each_cell(fit):
    zones = fit.zones("v", [4, 6])
    curve, chart, _ = zones.plot().axes[:3]
    assert [line.get_xdata()[0] for line in curve.lines if line.get_gid() == "cut"] == [4, 6]
    colours = np.unique(chart.collections[0].get_facecolors(), axis=0, return_inverse=True)[1]
    assert (pd.crosstab(colours.ravel(), zones.cells["zone"]) > 0).sum().tolist() == [1, 1, 1]
    assert chart.get_aspect() == 1
    plt.close("all")


def test_the_command_writes_polygons_and_rasters(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit.save("z.fit")
    expected = fit.zones("v", [4, 6], 300)
    for name in ("z.gpkg", "z.tif"):
        assert run(f"zones z.fit v --cuts 4 6 --min-area 300 -o {name}".split()) == 0
        assert capsys.readouterr().out == f"{expected}\n"
        assert ff.read(name).attrs["crs"] == "EPSG:32631"
    assert ff.read("z.gpkg")["cells"].tolist() == expected.summary()["cells"].tolist()
    assert ff.read("z.tif").sort_values(["x", "y"])["zone"].tolist() == list(expected.cells["zone"])


def test_refusals_and_a_fit_without_places(fit):
    for options, message in (({"cuts": "auto"}, "list of numbers"), ({"min_area": -1}, "at least")):
        with pytest.raises(ff.InputError, match=message):
            fit.zones("v", **options)
    with pytest.raises(ff.InputError, match="no covariate 'w'"):
        fit.zones("w")
    data = field()[["v", "z"]].assign(kind=["a", "b"] * 240)
    nowhere = ff.fit("z ~ v + kind", data, seed=1)
    assert len(nowhere.zones("v", 5).cells) == 480
    with pytest.raises(ff.InputError, match="needs the cells' places"):
        nowhere.zones("v", min_area=5)
    with pytest.raises(ff.InputError, match="'kind' is not one"):
        nowhere.zones("kind")


@pytest.mark.parametrize("width", [0.15, 0.25])
def test_a_narrow_but_clear_plateau_gives_its_ends(width):
    ends = [0.5 - width / 2, 0.5 + width / 2]
    noise = np.random.default_rng(0).normal(0, 0.003, (500, 4)) @ np.cos(
        np.pi * np.outer(range(4), X)
    )
    cuts = find_cuts(np.interp(X, [0, *ends, 1], [0, 1, 1, 0]) + noise)
    assert [np.median(cut.places) / (len(X) - 1) for cut in cuts] == pytest.approx(ends, abs=0.02)
