"""Spatial inputs on which other tools give a wrong answer without a word."""

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fieldfit as ff
from tests.support import assert_recovers, matern_field, square_mesh, surveyed

FIELD = "z ~ w + matern(x, y, name='f')"
GIVEN = "z ~ w + matern(x, y, mesh=mesh, name='f')"


@pytest.fixture(scope="module")
def data():
    return surveyed(200)


@pytest.fixture(scope="module")
def plain(data):
    return ff.fit(FIELD, data, seed=1)


@pytest.fixture(scope="module")
def northern(data):
    """The unit square as 10 km at 65° north, where a degree east is 0.42 of one north."""
    east, north = 10_000 * (data[["x", "y"]].to_numpy().T - 0.5)
    start = np.full((2, len(data)), [[20.0], [65.0]])
    azimuth, distance = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    lon, lat, _ = pyproj.Geod(ellps="WGS84").fwd(*start, azimuth, distance)
    return data[["z", "w"]].assign(lon=lon, lat=lat)


def as_points(frame, crs=4326):
    points = geopandas.points_from_xy(frame.lon, frame.lat)
    return geopandas.GeoDataFrame(frame[["z", "w"]], geometry=points, crs=4326).to_crs(crs)


@pytest.mark.parametrize("way", ["lon, lat", "lat, lon", "crs", "geopandas"])
def test_degrees_are_projected_to_metres(plain, northern, way):
    names, frame, crs = way, northern, None
    if way == "crs":
        names, frame, crs = "a, b", northern.rename(columns={"lon": "a", "lat": "b"}), 4326
    if way == "geopandas":
        names, frame = "x, y", as_points(northern)
    fit = ff.fit(f"z ~ w + matern({names}, name='f')", frame, crs=crs, seed=1)
    assert "ranges are in metres" in repr(fit)
    expected = plain.summary().loc["f.range", "median"] * 10_000
    assert fit.summary().loc["f.range", "median"] == pytest.approx(expected, rel=0.05)
    # The mesh may differ a little, as the plane has another centre.
    theirs = plain.predict()
    assert ((fit.predict(frame)["mean"] - theirs["mean"]).abs() / theirs.sd).mean() < 0.15


def test_new_points_in_another_crs_are_refused(northern):
    fit = ff.fit(FIELD, as_points(northern, 32634), seed=1)
    with pytest.raises(ff.InputError, match=r"UTM zone 35N.*to_crs\('EPSG:32634'\)"):
        fit.predict(as_points(northern, 32635))


@pytest.mark.parametrize("term", ["matern", "gp"])
def test_the_unit_and_origin_of_coordinates_do_not_matter(data, term):
    moved = data.assign(x=5e5 + 7_000 * data.x, y=5.8e6 + 7_000 * data.y)
    one, other = (ff.fit(f"z ~ w + {term}(x, y, name='f')", d, seed=1) for d in (data, moved))
    expected = one.summary()[["median", "lower", "upper"]]
    expected.loc["f.range"] *= 7_000
    assert_allclose(other.summary()[expected.columns], expected, rtol=1e-3)
    assert_allclose(other.predict()["mean"], one.predict()["mean"], atol=1e-3)


def test_a_fitted_point_outside_the_mesh_is_refused(data):
    stray = data.assign(x=data.x.mask(data.index == 7, 3.0))
    with pytest.raises(ff.InputError, match="leaves out 1 point, in row 7"):
        ff.fit(GIVEN, stray, context={"mesh": square_mesh(0.1)})


def test_outside_the_mesh_the_field_has_its_prior_variance(plain):
    new = {"x": [0.5, 40.0], "y": 0.5, "w": 0}
    with pytest.warns(ff.FitWarning, match="Extrapolating in 1 row"):
        rows, draws = plain.predict(new), plain.predict_draws(new)
    expected = np.sqrt(plain.draws["Intercept"].var() + np.mean(plain.draws["f.sd"] ** 2))
    assert rows.extrapolated.tolist() == [False, True]
    assert rows.sd[1] == pytest.approx(expected, rel=0.05)
    assert draws[..., 1].std() == pytest.approx(expected, rel=0.08)


def test_the_automatic_mesh_is_refined_for_a_short_range():
    fit = ff.fit(FIELD, surveyed(1500, reach=0.05), seed=1)
    mesh = fit.mesh()
    assert fit.check().ok
    assert mesh.longest_edges[mesh.locate(fit.data[["x", "y"]])[0]].max() < 0.05 / 3
    assert_recovers(fit, {"f.range": 0.05, "f.sd": 1, "sigma": 0.3})


@pytest.mark.parametrize(
    ("priors", "sign"),
    [({}, "the range is"), ({"f.range": "pc_range(0.5, 0.01)"}, "residuals of closer neighbours")],
)
def test_a_given_mesh_that_is_too_coarse_warns(priors, sign):
    data, context = surveyed(400, reach=0.04), {"mesh": square_mesh(0.25)}
    with pytest.warns(ff.FitWarning, match=f"too coarse.*{sign}.*Leave out mesh="):
        ff.fit(GIVEN, data, priors=priors, context=context, engine="laplace", seed=1)


def test_a_second_scale_is_found_and_mends_the_intervals_across_a_gap():
    data = surveyed(2200, reach=0.04, noise=0.2, seed=2)
    data["z"] += matern_field(data[["x", "y"]], 0.8, np.random.default_rng(11))
    gap = data.x.between(0.6, 1) & data.y.between(0, 0.4)
    with pytest.warns(ff.FitWarning, match="scales=2"):
        one = ff.fit(FIELD, data[~gap], seed=1)
    two = ff.fit(FIELD.replace("name", "scales=2, name"), data[~gap], seed=1)
    assert two.check().ok
    assert two.criteria()["log_evidence"] > one.criteria()["log_evidence"] + 5
    assert_recovers(two, {"f.range": 0.04, "f.sd": 1})
    with pytest.warns(ff.FitWarning, match="Extrapolating"):
        rows = two.predict(data[gap], "response")
    assert data.z[gap].between(rows.lower, rows.upper).mean() > 0.88


@pytest.mark.parametrize("term", ["matern(x, y)", "gp(x, y, nu=1)"])
def test_repeated_coordinates_share_one_value(data, term):
    again = data.assign(z=np.random.default_rng(1).normal(1 + 0.5 * data.w + data.field, 0.3))
    fit = ff.fit(f"z ~ w + {term}", pd.concat([data, again], ignore_index=True), seed=1)
    draws = fit.predict_draws()
    assert_array_equal(draws[..., :200], draws[..., 200:])
    assert_recovers(fit, {"sigma": 0.3, "w": 0.5})


def test_distant_sites_get_the_fit_of_the_exact_field():
    sites = pd.concat([surveyed(100, seed=5), surveyed(100, seed=6).eval("x = x + 5000")])
    found = ff.fit(FIELD, sites, seed=1).summary()
    exact = ff.fit("z ~ w + gp(x, y, nu=1, name='f')", sites, seed=1).summary()
    assert ((found["median"] - exact["median"]).abs() / exact.sd).max() < 0.25


def test_a_stray_point_is_named_and_spoils_nothing(data):
    utm = data.assign(x=5e5 + 1_000 * data.x, y=5.8e6 + 1_000 * data.y)
    expected = ff.fit(FIELD, utm.drop(index=3), seed=1).summary()
    utm.loc[3, ["x", "y"]] = 0
    with pytest.warns(ff.FitWarning, match="in row 3 .* as far out"):
        found = ff.fit(FIELD, utm, seed=1).summary()
    assert ((found["median"] - expected["median"]).abs() / expected.sd).max() < 0.25


def test_copied_rows_are_refused_unless_other_replicates_differ(data):
    with pytest.raises(ff.InputError, match=r"repeat 12 rows exactly.*rows 200, 201"):
        ff.fit(FIELD, pd.concat([data, data[:12]], ignore_index=True))
    again = data[12:60].assign(z=np.random.default_rng(0).normal(data.z[12:60], 0.4))
    assert ff.fit(FIELD, pd.concat([data, data[:12], again]), seed=1).check().ok
