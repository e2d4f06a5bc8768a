"""From a fit to a map. Files are read back with GDAL, and places are checked with pyproj."""

import pickle
import time

import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import rasterio
import shapely

import fieldfit as ff
from fieldfit.cli import run
from tests.io.test_gis import RD, SQUARE, TO_DEGREES, sampled, save_layer, save_raster

pytestmark = pytest.mark.filterwarnings("ignore:Extrapolating:fieldfit.FitWarning")
BANDS = ["mean", "sd", "lower", "upper", "extrapolated"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def soil():
    """Samples in `SQUARE`, with z = 0.01 east + 0.1 clay."""
    rng = np.random.default_rng(1)
    east, north, clay = rng.random((3, 150)) * [[400], [300], [40]]
    frame = pd.DataFrame({"x": 180_000 + east, "y": 331_000 + north, "clay": clay})
    frame["lon"], frame["lat"] = TO_DEGREES(frame.x, frame.y)
    frame["crew"], frame["crop"] = rng.integers(0, 6, 150), rng.choice(["oat", "rye"], 150)
    return frame.assign(z=rng.normal(0.01 * east + 0.1 * clay, 0.1))


@pytest.fixture(scope="module")
def plain(soil):
    return ff.fit("z ~ clay", soil, crs=RD, seed=1)


@pytest.fixture(scope="module")
def zinc(shared):
    return ff.fit("log(zinc) ~ dist + matern(x, y)", shared / "data/meuse.csv", crs=RD, seed=1)


def assert_mapped(path, rows, predicted, crs=RD, names=("x", "y")):
    with rasterio.open(path) as raster:
        assert raster.crs.to_epsg() == crs
        assert raster.read(1, masked=True).count() == predicted["mean"].count()
    np.testing.assert_allclose(sampled(path, rows, names)["mean"], predicted["mean"], 1e-6)


WAYS = {
    "alone": lambda grid, predicted: predicted,
    "join": lambda grid, predicted: grid.join(predicted),
    "concat": lambda grid, predicted: pd.concat([grid, predicted], axis=1),
    "assign": lambda grid, predicted: grid.assign(mean=predicted["mean"].to_numpy()),
    "filtered": lambda grid, predicted: predicted[predicted["mean"] > 4].sort_values("mean"),
    "sparse": lambda grid, predicted: grid.join(predicted).iloc[::97],
    "pickled": lambda grid, predicted: pickle.loads(pickle.dumps(predicted[["mean"]])),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_writing_lands_in_place(soil, way):
    fit = ff.fit("z ~ clay + x + y", soil, crs=RD, seed=1)
    grid = fit.grid(10, at={"clay": 20})
    predicted = fit.predict(grid)
    frame = WAYS[way](grid, predicted)
    ff.write(frame, "a.tif")
    assert_mapped("a.tif", grid.loc[frame.index], predicted.loc[frame.index])
    ff.write(frame, "a.gpkg")
    layer = pyogrio.read_dataframe("a.gpkg")
    np.testing.assert_array_equal(layer.get_coordinates(), grid.loc[frame.index, ["x", "y"]])


def test_renumbered_predictions_are_refused_rather_than_misplaced(soil):
    fit = ff.fit("z ~ x + y", soil, crs=RD, seed=1)
    predicted = fit.predict(fit.grid(20))
    for frame in (predicted.sort_values("mean"), predicted[5:], pd.concat([predicted] * 2)):
        with pytest.raises(ff.InputError, match="renumbered"):
            ff.write(frame.reset_index(drop=True), "a.tif")


def test_predictions_may_change_their_units(soil):
    fit = ff.fit(
        "z ~ te(x, y, k=4) + known_error(var=v)", soil.assign(v=1 + soil.crew), crs=RD, seed=1
    )
    grid = fit.grid(20)
    grams = (1000 * fit.predict(grid)[["mean", "sd"]]).round()
    ff.write(grams, "a.tif")
    assert_mapped("a.tif", grid, grams)


def test_meuse_on_its_own_grid(zinc, shared):
    path = shared / "data/meuse_grid.csv"
    grid = pd.read_csv(path)
    predicted = zinc.predict(grid, above=500)
    ff.write(predicted, "python.tif")
    zinc.save("zinc.fit")
    for name in ("cli.tif", "cli.geojson"):
        assert run(["predict", "zinc.fit", str(path), "--above", "500", "-o", name]) == 0
    for name in ("python.tif", "cli.tif"):
        assert_mapped(name, grid, predicted)
        bands = sampled(name, grid)
        assert list(bands) == [*BANDS[:4], "p_above", "extrapolated"]
        np.testing.assert_allclose(bands, predicted[list(bands)].astype(float), 1e-6, 1e-30)
    layer = pyogrio.read_dataframe("cli.geojson")
    np.testing.assert_allclose(layer.get_coordinates().T, TO_DEGREES(grid.x, grid.y), 0, 1e-8)
    np.testing.assert_allclose(layer["mean"], predicted["mean"])
    with pytest.raises(ff.InputError, match="not the centres of a regular grid"):
        ff.write(zinc.predict(), "samples.tif")
    own = zinc.grid(40, at={"dist": path}).merge(grid, "left", ["x", "y"])
    np.testing.assert_array_equal(own.dist_x, own.dist_y)
    assert own.dist_x.count() > 0.8 * len(grid)  # which reaches beyond the samples


def test_holes_in_a_covariate_raster_have_no_data(plain):
    """TRAPS: another tool fills them from afar."""
    clay = np.tile(np.arange(30, dtype=np.int16), (30, 1))  # it stops 100 m short in the east
    clay[10:15, 5:12] = -9
    save_raster("clay.tif", clay, nodata=-9)
    with rasterio.open("clay.tif", "r+") as raster:
        raster.scales, raster.offsets = [0.5], [10]
    grid = plain.grid(10, SQUARE, {"clay": "clay.tif"})
    east, south = (grid.x - 180_005) / 10, (331_295 - grid.y) / 10
    hole = (east >= 30) | (east.between(5, 11) & south.between(10, 14))
    np.testing.assert_array_equal(grid.clay, (10 + east / 2).mask(hole))
    predicted = plain.predict(grid, above=3)
    assert predicted[hole].drop(columns="extrapolated").isna().all(axis=None)
    expected = plain.predict({"clay": grid.clay[~hole]}, above=3)
    pd.testing.assert_frame_equal(predicted[~hole].reset_index(drop=True), expected)
    draws = plain.predict_draws(grid[::7])
    np.testing.assert_array_equal(np.isnan(draws).any(axis=(0, 1)), hole[::7])
    ff.write(predicted, "a.tif")
    assert sampled("a.tif", grid).isna().eq(hole, axis=0).all(axis=None)


def test_a_raster_is_sampled_in_its_own_crs(plain):
    west, north = TO_DEGREES(179_900, 331_400)
    values = np.random.default_rng(2).random((90, 120))
    save_raster("clay.tif", values, west, north, 1e-4, 4326)
    grid = plain.grid(25, at={"clay": "clay.tif"})
    grid["lon"], grid["lat"] = TO_DEGREES(grid.x, grid.y)
    np.testing.assert_array_equal(grid.clay, sampled("clay.tif", grid, ("lon", "lat")).iloc[:, 0])
    save_raster("far.tif", values, 0, 0)
    with pytest.raises(ff.InputError, match="no data in any cell"):
        plain.grid(25, at={"clay": "far.tif"})


def test_covariates_from_points_and_polygons(soil):
    fit = ff.fit("z ~ clay + crop", soil, crs=RD, seed=1)
    crops = pd.DataFrame(
        {"crop": ["oat"], "geometry": [shapely.box(180_000, 331_000, 180_200, 331_300)]}
    )
    ff.write(crops, "crops.geojson", crs=RD)
    grid = fit.grid(50, SQUARE, {"clay": soil[["lat", "lon", "clay"]], "crop": "crops.geojson"})
    means = soil.groupby([soil.x // 50 * 50 + 25, soil.y // 50 * 50 + 25]).clay.mean()
    np.testing.assert_allclose(grid.clay, means.reindex(pd.MultiIndex.from_frame(grid[["x", "y"]])))
    assert grid.crop.eq("oat").tolist() == grid.crop.notna().tolist() == list(grid.x < 180_200)


@pytest.mark.parametrize("form", ["shape", "table", "degrees.csv", "a.geojson", "a.shp", "a.gpkg"])
def test_boundaries_in_each_form_and_crs(plain, form):
    corners = pd.DataFrame(SQUARE.exterior.coords, columns=["x", "y"])
    lon, lat = TO_DEGREES(corners.x, corners.y)
    pd.DataFrame({"lat": lat, "lon": lon}).to_csv("degrees.csv", index=False)
    if form.startswith("a."):
        shapes = shapely.points(lon, lat)
        save_layer(form, shapes if form == "a.gpkg" else [shapely.Polygon(shapes)], 4326)
    grid = plain.grid(20, {"shape": SQUARE, "table": corners}.get(form, form), {"clay": 1})
    assert len(grid) == 20 * 15
    assert [*grid.iloc[0, :2], *grid.iloc[-1, :2]] == [180_010, 331_010, 180_390, 331_290]


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_a_field_and_its_plot_take_gis_files(soil):
    outer = SQUARE.buffer(30, join_style="mitre")
    ff.write(pd.DataFrame({"geometry": [outer]}), "field.geojson", crs=RD)
    ff.write(soil.drop(columns=["lon", "lat"]), "soil.gpkg", crs=RD)
    fit = ff.fit("z ~ clay + matern(x, y, boundary='field.geojson')", "soil.gpkg", seed=1)
    vertices = fit.mesh().vertices
    np.testing.assert_allclose([*vertices.min(0), *vertices.max(0)], outer.bounds, 0, 0.1)
    surface = ff.fit("z ~ clay + te(x, y, k=4)", "soil.gpkg", seed=1)
    for figure in (
        fit.plot("field", outline="field.geojson"),
        surface.plot("surfaces", outline="field.geojson"),
    ):
        lines = figure.findobj(lambda each: each.get_gid() == "outline")[0].get_segments()
        assert shapely.Polygon(lines[0]).hausdorff_distance(outer) < 0.1


def test_the_footprint_leaves_out_the_gap_between_two_fields(soil):
    soil = soil[["x", "y", "z"]]
    fit = ff.fit("z ~ 1", pd.concat([soil, soil.assign(x=soil.x + 2000, z=-soil.z)]), seed=1)
    grid = fit.grid(10)
    assert not grid.x.between(180_410, 181_990).any()
    assert 0.85 < len(grid) / 2400 < 1.05
    with pytest.raises(ff.InputError, match="reference system is not known"):
        ff.write(fit.predict(grid), "a.tif")
    ff.write(fit.predict(grid), "a.tif", crs=RD)
    assert_mapped("a.tif", grid, fit.predict(grid))


@pytest.mark.parametrize("source", ["crs=", "file", "north first"])
def test_a_loaded_fit_remembers_its_crs(soil, source):
    ff.write(soil, "soil.gpkg", crs=RD)
    data, crs = ("soil.gpkg", None) if source == "file" else (soil, RD)
    term = "gp(y, x)" if source == "north first" else "te(x, y, k=4)"
    ff.fit(f"z ~ clay + {term}", data, crs=crs, seed=1).save("a.fit")
    fit = ff.load("a.fit")
    grid = fit.grid(50, SQUARE, {"clay": 20})
    predicted = fit.predict(grid)
    ff.write(predicted, "a.tif")
    assert_mapped("a.tif", grid, predicted)
    np.testing.assert_allclose(predicted["mean"], 2 + 0.01 * (grid.x - 180_000), atol=0.5)
    ff.write(grid, "grid.geojson")
    with pytest.raises(ff.InputError, match="new coordinates are in WGS 84"):
        fit.predict("grid.geojson")


@pytest.mark.parametrize(
    ("names", "on_map"), [(("lat", "lon"), ("x", "y")), (("x", "y"), ("map_x", "map_y"))]
)
def test_degrees_get_square_cells_in_their_utm_zone(soil, names, on_map):
    data = soil.assign(x=soil.lon, y=soil.lat)[["z", "clay", *names]]
    fit = ff.fit(f"z ~ clay + te({', '.join(names)}, k=4)", data, crs=4326, seed=1)
    save_layer("field.gpkg", [SQUARE])
    grid = fit.grid(10, "field.gpkg", {"clay": 20})
    assert len(grid) == pytest.approx(1200, abs=15)
    to_utm = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform
    np.testing.assert_allclose(to_utm(*grid.iloc[:, :2].T.values), grid[list(on_map)].T, 0, 1e-6)
    ff.write(grid.join(fit.predict(grid)), "a.tif")
    ff.write(grid, "grid.csv")
    ff.write(fit.predict("grid.csv"), "b.tif")
    for name in ("a.tif", "b.tif"):
        assert_mapped(name, grid, fit.predict(grid), 32631, on_map)
    assert list(sampled("a.tif", grid, on_map)) == [*BANDS, "clay"]


def test_levels_make_long_form_and_a_group_is_new(soil):
    fit = ff.fit("z ~ clay + crop + (1 | crew)", soil, crs=RD, seed=1)
    grid = fit.grid(50, SQUARE, {"crop": ["oat", "rye"], "clay": [10, 30]})
    predicted = fit.predict(grid)
    new = fit.predict({"crop": "oat", "clay": 10, "crew": [99]})
    assert predicted.sd[0] == pytest.approx(new.sd[0])
    ff.write(predicted, "a.tif")
    own = (grid.crop == "rye") & (grid.clay == 10)
    band = sampled("a.tif", grid[own])["mean crop=rye clay=10"]
    np.testing.assert_allclose(band, predicted["mean"][own], 1e-6)


@pytest.fixture(scope="module")
def surveyed():
    """Cells of 10 m on two dates, with two readings of each cell and a moisture for each date."""
    rng = np.random.default_rng(3)
    column, row = np.indices((12, 8)).reshape(2, -1)[:, 5:]
    cells = pd.DataFrame({"x": 180_005.0 + 10 * column, "y": 331_005.0 + 10 * row})
    cells = cells.assign(cell=range(91), strip=column // 2, truth=rng.normal(10, 2, 91))
    cells[["w1", "w2"]] = rng.normal(cells[["truth"]], 0.5, (91, 2))
    rows = pd.concat(cells.assign(date=day, wet=rng.random(91)) for day in ("june", "may"))
    return rows.assign(z=rng.normal(rows.truth + rows.wet + rows.strip, 0.5)).reset_index()


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_fitted_rows_on_the_lattice_supply_their_covariates(surveyed):
    lines = ["z ~ date + wet + ec + (1 | strip)", "ec ~ measured(w1, w2, unit=cell)"]
    fit = ff.fit(lines, surveyed, crs=RD, engine=ff.MCMC(1, draws=50, warmup=50), seed=1)
    grid = fit.grid(10)
    columns = ["date", "x", "y", "wet", "w1", "w2", "strip"]
    assert set(map(tuple, grid[columns].values)) == set(map(tuple, surveyed[columns].values))
    assert set(fit.grid(10, at={"date": "may"}).wet) == set(surveyed.wet[surveyed.date == "may"])
    wider = fit.grid(10, SQUARE, {"date": "may", "wet": 0.5})
    assert fit.predict(wider)["mean"].count() == 91
    with pytest.raises(ff.InputError, match="needs ec, date, wet, and the fitted rows are not"):
        fit.grid(20)
    assert fit.predict(fit.grid(20, at={"ec": 10, "date": "may", "wet": 0})).notna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": {}}, "needs clay"),
        ({"at": {"caly": 1}}, "Did you mean 'clay'"),
        ({"at": {"clay": []}}, "one value, a list"),
        ({"at": {"clay": "absent.tif"}}, "no such file"),
        ({"cell": 0.001}, "Use a larger cell"),
        ({"cell": 0.07}, "rows, and the most is 10,000,000"),
        ({"cell": -1}, "above 0"),
        ({"boundary": shapely.box(5, 50, 6, 51)}, "far from the data"),
        ({"boundary": SQUARE, "cell": 1e5}, "No cell"),
        ({"coords": ["x", "north"]}, "no column 'north'"),
    ],
)
def test_bad_grids_are_refused_quickly(plain, arguments, message):
    start = time.process_time()
    with pytest.raises(ff.InputError, match=message):
        plain.grid(**{"cell": 10, "at": {"clay": 1}, **arguments})
    assert time.process_time() - start < 1


def test_the_command_makes_a_grid(soil, capsys):
    fit = ff.fit("z ~ clay + crop", soil, crs=RD, seed=1)
    fit.save("a.fit")
    save_layer("field.gpkg", [SQUARE])
    save_raster("clay.tif", np.arange(1200.0).reshape(30, 40) / 40)
    command = "predict a.fit --cell 20 --boundary field.gpkg --at clay=clay.tif --at crop=oat"
    grid = fit.grid(20, SQUARE, {"clay": "clay.tif", "crop": "oat"})
    assert run([*command.split(), "-o", "a.tif"]) == 0
    assert_mapped("a.tif", grid, fit.predict(grid))
    assert run([*command.split(), "--at", "crop=rye", "-o", "a.gpkg"]) == 0
    assert pyogrio.read_dataframe("a.gpkg").groupby("crop")["mean"].count().tolist() == [300, 300]
    for flags, message in [("-o clay.tif", "already an input"), ("-o a.shp", "End the name")]:
        assert run(f"{command} {flags}".split()) == 2
        assert message in capsys.readouterr().err
    assert run(["predict", "a.fit", "--at", "clay=1"]) == 2


def test_a_million_cells_take_seconds(plain):
    save_raster("clay.tif", np.random.default_rng(4).random((1200, 1600)), step=0.25)
    start = time.process_time()
    grid = plain.grid(0.34, SQUARE, {"clay": "clay.tif"})
    ff.write(grid, "a.tif")
    assert time.process_time() - start < 10
    assert len(grid) > 1_000_000
    np.testing.assert_allclose(sampled("a.tif", grid[::9999]).clay, grid.clay[::9999], 1e-6)


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_four_cuts_of_alfalfa_from_degrees_to_a_raster(shared):
    logs = pd.read_csv(shared / "data/kayad_alfalfa.csv")
    cells = ff.align(logs, cell=40, by="harvest")
    fit = ff.fit(["yield ~ harvest + te(x, y, k=6)", "sigma ~ harvest"], cells, seed=1)
    ff.write(fit.predict(fit.grid(40)), "a.tif")
    to_utm = pyproj.Transformer.from_crs(4326, 32639, always_xy=True).transform
    logs["x"], logs["y"] = to_utm(logs.long, logs.lat)
    with rasterio.open("a.tif") as raster:
        assert (raster.crs.to_epsg(), raster.res, raster.count) == (32639, (40, 40), 20)
        np.testing.assert_allclose(
            raster.bounds, [*logs[["x", "y"]].min(), *logs[["x", "y"]].max()], 0, 40
        )
    for harvest, own in logs[::10].groupby("harvest"):
        mapped = sampled("a.tif", own)[f"mean harvest={harvest}"]
        assert mapped.notna().mean() > 0.9
        assert mapped.mean() == pytest.approx(own["yield"].mean(), rel=0.1)
    rows = cells[cells.harvest == "H8"]
    band = sampled("a.tif", rows)["mean harvest=H8"]
    np.testing.assert_allclose(band, fit.predict(rows)["mean"], 1e-5)


@pytest.fixture(scope="module")
def aligned():
    logs = ff.datasets.simulate_logs(readings=20_000)
    cells = ff.align(logs, cell=15, by="date").dropna()
    return cells[cells["date"] == cells["date"].iloc[0]].reset_index(drop=True)


def test_degrees_show_the_crs_that_a_csv_file_lost(aligned):
    ff.write(aligned, "a.csv")
    with pytest.raises(ff.InputError, match=r"zone 32N, which puts them 50. km.*EPSG:32633"):
        ff.fit("ndvi ~ er100", "a.csv", crs=32632)
    with pytest.raises(ff.InputError, match="EPSG:32633"):
        ff.write(ff.read("a.csv"), "a.tif", crs=32632)
    for crs in (None, 32633):
        fit = ff.fit("ndvi ~ er100 + x", "a.csv", crs=crs, seed=1)
        ff.write(fit.predict(fit.grid(15)), "a.tif")
        assert_mapped("a.tif", aligned, fit.predict(aligned), 32633)
    ff.fit("ndvi ~ er100", "a.csv", seed=1).zones("er100", cuts=[15]).write("z.tif")
    ff.write(ff.read("a.csv"), "a.tif")
    for path in ("z.tif", "a.tif"):
        with rasterio.open(path) as raster:
            assert (raster.crs.to_epsg(), raster.res) == (32633, (15, 15))


def test_cells_in_geojson_are_still_a_lattice(aligned):
    fit = ff.fit("ndvi ~ er100", aligned, seed=1)
    ff.write(aligned, "a.geojson")
    found, expected = (fit.grid(5, at={"er100": source}) for source in ("a.geojson", aligned))
    np.testing.assert_allclose(found["er100"], expected["er100"])
    assert found["er100"].isna().mean() < 0.05
    ff.fit("ndvi ~ er100", "a.geojson", seed=1).zones("er100", cuts=[15]).write("z.gpkg")
    zones = pyogrio.read_dataframe("z.gpkg").to_crs(32633)
    corners = shapely.get_coordinates(zones.geometry) / 15
    np.testing.assert_allclose(corners, corners.round(), rtol=0, atol=1e-3)


def test_messages_name_the_likely_slip(plain, capsys):
    with pytest.raises(ff.InputError, match="Check that it is this field's"):
        plain.grid(10, boundary=shapely.box(0, 0, 99, 99), at={"clay": 1})
    plain.save("a.fit")
    assert run(["predict", "a.fit", "--cell", "50", "--at", "clay=0.1,0.3"]) == 2
    assert "--at clay=0.1 --at clay=0.3" in " ".join(capsys.readouterr().err.split())
