"""GIS files, checked with GDAL and pyproj directly."""

import json
import sys
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import rasterio
import shapely

import fieldfit as ff
from fieldfit.io import geotiff

RD = 28992
TO_DEGREES = pyproj.Transformer.from_crs(RD, 4326, always_xy=True).transform
SQUARE = shapely.box(180_000, 331_000, 180_400, 331_300)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cells():
    """An L of 10 m cells, in no order, whose value spells out the place."""
    column, row = np.indices((7, 5)).reshape(2, -1)
    frame = pd.DataFrame({"x": 180_003.0 + 10 * column, "y": 331_001.0 + 10 * row})
    frame["value"] = 100.0 * column + row
    return frame[(column < 3) | (row < 2)].sample(frac=1, random_state=1)


def sampled(path, frame, names=("x", "y")):
    with rasterio.open(path) as raster:
        values = list(raster.sample(frame[list(names)].to_numpy()))
        return pd.DataFrame(values, frame.index, raster.descriptions)


def save_raster(path, values, west=180_000, north=331_300, step=10, crs=RD, **profile):
    transform = rasterio.Affine(step, 0, west, 0, -step, north)
    height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, transform, values.dtype, **profile
    ) as raster:
        raster.write(values, 1)


def save_layer(path, shapes, crs=RD, **options):
    gpd.GeoDataFrame({"n": range(len(shapes))}, geometry=shapes, crs=crs).to_file(path, **options)


def test_a_raster_is_north_up_compressed_and_blank_where_there_are_no_rows(cells, tmp_path):
    ff.write(cells.assign(note="text", mean=-cells.value), "a.tif", crs=RD)
    with rasterio.open("a.tif") as raster:
        assert raster.crs.to_epsg() == RD
        assert tuple(raster.transform)[:6] == (10, 0, 179_998, 0, -10, 331_046)
        assert raster.descriptions == ("mean", "value")
        assert raster.compression.name == "deflate"
        assert raster.read(2, masked=True).count() == len(cells)
    assert sampled("a.tif", cells).value.tolist() == cells.value.tolist()
    assert [file.name for file in tmp_path.iterdir()] == ["a.tif"]


def test_long_form_gives_a_band_for_each_level(cells):
    dates = pd.to_datetime(["2026-06-09", "2026-05-12"])
    long = pd.concat(cells.assign(date=day, value=cells.value + day.month) for day in dates)
    ff.write(long, "a.tif", crs=RD)
    bands = sampled("a.tif", cells)
    assert list(bands) == ["value date=2026-05-12", "value date=2026-06-09"]
    np.testing.assert_array_equal(bands, cells[["value"]].to_numpy() + np.array([5, 6]))


def test_a_grid_in_rounded_degrees_with_latitude_first():
    column, row = np.indices((400, 3)).reshape(2, -1)
    frame = pd.DataFrame({"lat": 52 + row / 11_127, "lon": 5 + column / 6_868}).round(6)
    ff.write(frame.assign(value=3 * column + row), "a.tif")
    assert sampled("a.tif", frame, ("lon", "lat")).value.tolist() == list(range(1200))


def test_large_whole_numbers_stay_exact(cells):
    ff.write(cells.assign(value=2**30 + 1), "a.tif", crs=RD)
    assert set(sampled("a.tif", cells).value) == {2**30 + 1}


@pytest.mark.parametrize(
    ("change", "crs", "message"),
    [
        (lambda f: f, None, "reference system is not known"),
        (lambda f: f.assign(x=f.x + np.sqrt(f.value)), RD, "not the centres of a regular grid"),
        (lambda f: f.assign(x=f.value**2 % 997, y=f.value * 7 % 991), RD, "regular grid"),
        (lambda f: pd.concat([f, f.assign(value=f.value + 0.5)]), RD, "several rows"),
        (lambda f: f.assign(value="a"), RD, "needs a numeric column"),
        (lambda f: f.assign(x=f.x.where(f.value > 0)), RD, "missing in 1 row"),
        (lambda f: f.rename(columns={"x": "a"}), RD, "coords="),
        (lambda f: f[:0], RD, "no rows"),
        (lambda f: f, 4326, "should be degrees"),
    ],
)
def test_what_cannot_be_a_raster_is_refused(cells, tmp_path, change, crs, message):
    (tmp_path / "a.tif").write_text("old")
    with pytest.raises(ff.InputError, match=message):
        ff.write(change(cells), "a.tif", crs=crs)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_crs_does_not_relabel_known_coordinates(cells):
    cells.attrs["crs"] = f"EPSG:{RD}"
    with pytest.raises(ff.InputError, match="does not convert"):
        ff.write(cells, "a.gpkg", crs=32631)


def test_points_go_to_a_geopackage_in_their_crs_and_to_geojson_in_degrees(cells, tmp_path):
    frame = cells.assign(fid="é", flag=pd.array([True, *[None] * (len(cells) - 1)], "boolean"))
    ff.write(frame, "a.gpkg", crs=RD)
    ff.write(frame, "a.geojson", crs=RD)
    layer = pyogrio.read_dataframe("a.gpkg")
    assert layer.crs.to_epsg() == RD
    np.testing.assert_array_equal(layer.get_coordinates(), cells[["x", "y"]])
    assert (set(layer.fid), layer.flag.count()) == ({"é"}, 1)
    content = json.loads((tmp_path / "a.geojson").read_text("utf-8"))
    assert "crs" not in content
    places = [feature["geometry"]["coordinates"] for feature in content["features"]]
    np.testing.assert_allclose(np.transpose(places), TO_DEGREES(cells.x, cells.y), 0, 1e-8)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.geojson", "a.gpkg"]


@pytest.mark.parametrize("name", ["zones.gpkg", "zones.geojson"])
def test_shapes_are_written_and_read(name):
    two = shapely.MultiPolygon([SQUARE.centroid.buffer(9), shapely.box(*[200_000] * 2, 2.1e5, 4e5)])
    zones = pd.DataFrame({"zone": pd.Categorical(["low", "high"]), "geometry": [SQUARE, two]})
    zones.attrs["crs"] = RD
    ff.write(zones, name)
    layer = pyogrio.read_dataframe(name)
    assert layer.zone.tolist() == ["low", "high"]
    assert (shapely.hausdorff_distance(layer.to_crs(RD).geometry, zones.geometry) < 0.01).all()
    frame = ff.read(name)
    assert layer.crs == frame.attrs["crs"]
    assert shapely.equals(frame.geometry, layer.geometry).all()


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp", "a.zip", "o!d d: 'a'.gpkg"])
def test_points_are_read_with_their_crs(cells, tmp_path, name):
    points = gpd.points_from_xy(cells.x, cells.y, z=1, crs=RD)
    layer = gpd.GeoDataFrame({"value": cells.value, "soil": "löss"}, geometry=points)
    written = tmp_path / f"a{(tmp_path / name).suffix}".replace(".zip", ".shp")
    layer.to_file(written)
    if name == "a.zip":
        with zipfile.ZipFile(name, "w") as archive:
            for part in set(tmp_path.glob("a.*")) - {tmp_path / name}:
                archive.write(part, f"export/{part.name}")
                archive.writestr(f"__MACOSX/export/._{part.name}", "")
    else:
        written.rename(name)
    frame = ff.read(name)
    assert pyproj.CRS(frame.attrs["crs"]).to_epsg() == RD
    np.testing.assert_array_equal(frame[["x", "y", "value"]], cells)
    assert set(frame.soil) == {"löss"}


def test_a_file_without_a_crs_has_none():
    with pytest.warns(UserWarning, match="crs"):
        save_layer("a.gpkg", [shapely.Point(1, 2)], crs=None)
    assert "crs" not in ff.read("a.gpkg").attrs


def test_one_of_several_layers_must_be_chosen():
    save_layer("a.gpkg", [SQUARE], layer="field")
    save_layer("a.gpkg", [SQUARE.centroid], layer="samples")
    with pytest.raises(ff.InputError, match="several layers: field, samples"):
        ff.read("a.gpkg")
    with pytest.raises(ff.InputError, match="Did you mean 'samples'"):
        ff.read("a.gpkg", layer="sample")
    assert ff.read("a.gpkg", layer="samples").x.tolist() == [180_200]
    assert ff.read("a.gpkg#samples").x.tolist() == [180_200]


def test_mixed_and_empty_geometries():
    save_layer("mixed.gpkg", [SQUARE.centroid, None, SQUARE])
    with pytest.raises(ff.InputError, match="row 0 is a Point, row 2 is a Polygon"):
        ff.read("mixed.gpkg")
    save_layer("empty.gpkg", [shapely.Point(), None])
    with pytest.raises(ff.InputError, match="no features with a geometry"):
        ff.read("empty.gpkg")
    save_layer("gaps.gpkg", [shapely.MultiPoint([(1, 2)]), shapely.Point(), None])
    np.testing.assert_array_equal(ff.read("gaps.gpkg").y, [2, np.nan, np.nan])


@pytest.mark.parametrize("name", ["a.tif", "a.gpkg", "a.geojson", "a.shp", "a.dbf"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_that_was_cut_short_is_refused(cells, tmp_path, name, share):
    opened = name.replace(".dbf", ".shp")
    if opened == "a.shp":
        save_layer(opened, shapely.points(cells[["x", "y"]]))
    else:
        ff.write(cells, name, crs=RD)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ff.InputError, match=f"Cannot read '{opened}'.*damaged"):
        ff.read(opened)


def test_a_shapefile_needs_its_parts(tmp_path):
    save_layer("a.shp", [SQUARE])
    (tmp_path / "a.dbf").unlink()
    with pytest.raises(ff.InputError, match=r"lacks its \.dbf"):
        ff.read("a.shp")


@pytest.mark.parametrize(
    ("name", "driver"),
    [("a.gpkg", "GPKG"), ("a.geojson", "GeoJSON"), ("a.shp", "ESRI Shapefile")],
)
def test_a_vector_file_cannot_point_to_another(tmp_path, name, driver):
    save_layer("other.gpkg", [SQUARE])
    (tmp_path / name).write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>other.gpkg</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    assert len(pyogrio.read_dataframe(name)) == 1  # GDAL alone follows it
    with pytest.raises(ff.InputError, match=f"{driver} driver cannot read"):
        ff.read(name)


@pytest.mark.parametrize("name", ["a.tif", "a.tif.msk", "a.tif.ovr"])
def test_a_raster_cannot_point_to_another(tmp_path, name):
    for path in ("a.tif", "other.tif"):
        save_raster(path, np.ones((2, 2)))
    (tmp_path / name).write_text(
        '<VRTDataset rasterXSize="2" rasterYSize="2"><GeoTransform>0,2,0,0,0,-2</GeoTransform>'
        '<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename>other.tif'
        "</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(ff.InputError, match="GTiff driver cannot read"):
        ff.read("a.tif")


def test_a_malformed_feature_is_not_skipped(cells, tmp_path):
    ff.write(cells, file := tmp_path / "a.geojson", crs=RD)
    file.write_text(file.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(ff.InputError, match="Only 22 of its 23 features"):
        ff.read(file)


def test_a_linked_crs_is_not_followed(tmp_path):
    crs = {"type": "link", "properties": {"href": "other.prj"}}
    point = {"type": "Point", "coordinates": [1, 2], "crs": crs}
    (tmp_path / "a.geojson").write_text(json.dumps(point))
    with pytest.raises(ff.InputError, match="CRS is a link"):
        ff.read("a.geojson")


@pytest.mark.parametrize("path", ["/vsizip/a.zip/a.shp", "/vsimem/a.tif", "file:///a.gpkg"])
def test_only_plain_paths_are_opened(path):
    with pytest.raises(ff.InputError, match="Only local files"):
        ff.read(path)


def test_a_raster_is_read_as_cells_with_its_scale_and_nodata(monkeypatch):
    save_raster("clay.tif", np.array([[1, -9], [3, 4]], np.int16), nodata=-9)
    with rasterio.open("clay.tif", "r+") as raster:
        raster.scales, raster.offsets = [0.5], [10]
    frame = ff.read("clay.tif")
    assert frame.attrs["crs"] == f"EPSG:{RD}"
    assert frame.to_dict("list") == {
        "x": [180_005, 180_005, 180_015],
        "y": [331_295, 331_285, 331_285],
        "clay": [10.5, 11.5, 12],
    }


def test_a_vast_raster_is_sampled_by_window_but_not_read_whole(tmp_path):
    transform = rasterio.Affine(1, 0, 0, 0, -1, 100_000)
    with rasterio.open(
        "a.tif", "w", "GTiff", 100_000, 100_000, 1, RD, transform, "uint8", 0, tiled=True,
        sparse_ok=True,
    ) as raster:  # fmt: skip
        raster.write(np.full((1, 1), 7, np.uint8), 1, window=((99_990, 99_991), (70_000, 70_001)))
    with pytest.raises(ff.InputError, match="10,000,000,000 values"):
        ff.read("a.tif")
    points = np.array([[70_000.5, 9.5], [1, 99_999], [-1, 5]])
    found = geotiff.sample(tmp_path / "a.tif", "a", lambda crs: points)
    np.testing.assert_array_equal(found, [7, np.nan, np.nan])


@pytest.mark.parametrize(("name", "library"), [("a.tif", "rasterio"), ("a.gpkg", "pyogrio")])
def test_a_missing_library_is_named(cells, monkeypatch, name, library):
    ff.write(cells, name, crs=RD)
    monkeypatch.setitem(sys.modules, library, None)
    for call in (lambda: ff.read(name), lambda: ff.write(cells, name, crs=RD)):
        with pytest.raises(ff.InputError, match=rf"need {library}.*pip install {library}"):
            call()
