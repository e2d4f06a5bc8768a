"""Recognising and projecting degrees, and the CRS of a GeoPandas frame."""

from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

from fieldfit.errors import InputError
from fieldfit.geo.projection import projection_for
from fieldfit.io.frames import frame_crs, from_memory

UNIT = np.random.default_rng(0).uniform(-1, 1, (200, 2))
DUTCH = UNIT / 10 + [5, 52]
NAMES = ["lon", "lat"]


@pytest.mark.parametrize("centre", [(5, 52), (180, -17), (0, 0), (250, 40), (30, 88.9)])
@pytest.mark.parametrize("west", [-180, 0])
def test_distances_are_geodesic(centre, west):
    degrees = UNIT + centre
    degrees[:, 0] = (degrees[:, 0] - west) % 360 + west
    projection = projection_for(degrees, NAMES, None)
    points = projection.to_plane(degrees)
    expected = pyproj.Geod(ellps="WGS84").inv(*degrees[1:].T, *degrees[:-1].T)[2]
    np.testing.assert_allclose(np.hypot(*np.diff(points, axis=0).T), expected, rtol=1e-4)
    back = projection.from_plane(points)
    np.testing.assert_allclose((back - degrees + 180) % 360, 180, atol=1e-8)
    np.testing.assert_allclose(projection.to_plane(back), points, atol=1e-3)


def test_east_and_north_whatever_the_order_of_rows_and_columns():
    usual = projection_for(DUTCH, NAMES, None)
    other = projection_for(DUTCH[::-1, ::-1], NAMES[::-1], None)
    points = usual.to_plane(DUTCH)
    np.testing.assert_array_equal(other.to_plane(DUTCH[:, ::-1]), points)
    np.testing.assert_allclose(other.from_plane(points), DUTCH[:, ::-1])
    assert min(np.corrcoef(points[:, k], DUTCH[:, k])[0, 1] for k in (0, 1)) > 0.999


def test_threads_and_batches_agree():
    projection = projection_for(DUTCH, NAMES, None)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(projection.to_plane, DUTCH[:, None]))
    np.testing.assert_array_equal(np.vstack(rows), projection.to_plane(DUTCH))


def test_new_points():
    projection = projection_for(DUTCH, NAMES, None)
    far = [[projection.longitude - 180, -projection.latitude], [0, -90], [360, 90]]
    assert np.isfinite(projection.to_plane(far)).all()
    assert np.isnan(projection.to_plane([[np.nan, 52]])).all()
    assert projection.to_plane(np.empty((0, 2))).shape == (0, 2)
    for impossible in [5, 91], [400, 52], [181_000, 333_000], [np.inf, 0]:
        with pytest.raises(InputError, match="must be degrees"):
            projection.to_plane([[5, 52], impossible])


@pytest.mark.parametrize(
    "names",
    ["long lat", "LNG LAT", "Lon_dd Lat_dd", "gps.lon gps.lat", "decimalLongitude decimalLatitude"],
)
@pytest.mark.parametrize("crs", [None, 28992])
def test_names_of_degrees(names, crs):
    assert not projection_for(DUTCH, names.split(), crs).latitude_first
    assert projection_for(DUTCH[:, ::-1], names.split()[::-1], crs).latitude_first


@pytest.mark.parametrize(
    "names", ["x y", "length plate", "along lateral", "lon depth", "lon_km lat_km", "I(lon*9) lat"]
)
def test_other_names(names):
    assert projection_for(DUTCH, names.split(), None) is None


def test_lengths_and_single_coordinates_stay():
    assert projection_for(DUTCH * 1e4, NAMES, None) is None
    assert projection_for(DUTCH, "xy", 28992) is None
    assert projection_for(DUTCH[:, :1], ["lon"], 4326) is None


@pytest.mark.parametrize("crs", [4326, np.int64(4326), "4326", "EPSG:4326", pyproj.CRS(4269)])
def test_a_geographic_crs(crs):
    assert not projection_for(DUTCH, "ab", crs).latitude_first
    assert projection_for(UNIT + np.array([37, -95]), "ab", crs).latitude_first
    assert projection_for(DUTCH[:, ::-1], ["lat", "b"], crs).latitude_first


@pytest.mark.parametrize(
    ("coordinates", "names", "crs", "message"),
    [
        (DUTCH * 1e4, "xy", 4326, "by their CRS"),
        (np.vstack([DUTCH, [5, -999]]), NAMES, None, "1 point, such as"),
        (UNIT + np.array([37, -95]), NAMES, None, "swapped"),
        (DUTCH, "xy", "nowhere", "not a known"),
        (DUTCH, "xy", 4807, "not degrees"),
        (UNIT * [180, 80], NAMES, None, "5,000 km"),
    ],
)
def test_refusals(coordinates, names, crs, message):
    with pytest.raises(InputError, match=message):
        projection_for(coordinates, names, crs)


def projection_of(data, *names):
    frame = from_memory(data).copy()
    return projection_for(frame[list(names)].to_numpy(), names, frame_crs(frame))


@pytest.fixture
def places():
    return gpd.GeoDataFrame({"ph": UNIT[:, 0] + 7}, geometry=shapely.points(DUTCH), crs=4326)


def test_points_supply_coordinates(places):
    places.loc[3, "geometry"] = None
    frame = from_memory(places)
    assert type(frame) is pd.DataFrame
    assert frame.attrs["crs"] == "EPSG:4326"
    assert list(places) == ["ph", "geometry"]
    assert not places.attrs
    assert frame.x.isna().sum() == 1
    np.testing.assert_array_equal(frame[["x", "y"]][4:], DUTCH[4:])


def test_a_frames_crs_applies_to_the_columns_that_follow_its_geometry(places):
    assert not projection_of(places, "x", "y").latitude_first
    assert projection_of(places, "y", "x").latitude_first
    assert projection_of(places.to_crs(28992), "x", "y") is None
    plots = places.set_geometry(shapely.buffer(places.geometry.to_numpy(), 0.001), crs=4326)
    assert projection_of(plots.assign(a=DUTCH[:, 0], b=DUTCH[:, 1]), "a", "b")
    for metres in DUTCH * 1e5, UNIT * 20 + 30:
        assert projection_of(places.assign(x=metres[:, 0], y=metres[:, 1]), "x", "y") is None
    kept = places.assign(lon=DUTCH[:, 0], lat=DUTCH[:, 1]).to_crs(28992)
    assert projection_of(kept, "lon", "lat")


def test_frames_without_a_crs_or_geometry():
    assert frame_crs(from_memory(gpd.GeoDataFrame(geometry=shapely.points(DUTCH)))) is None
    assert list(from_memory(gpd.GeoDataFrame({"ph": [7.0]}))) == ["ph"]
