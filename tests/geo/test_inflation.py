"""Known Matérn errors: inflation, block means and simulation, against dense algebra."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from scipy import sparse, spatial, special

import fieldfit as ff
from fieldfit.geo import inflation, matern, pair_sums, upscaling

ERROR = ff.Matern(np.sqrt(0.2), 0.2 * np.sqrt(8), 1)
GRID = 0.05 + 0.1 * np.indices((50, 50)).reshape(2, -1).T


def dense(error, points):
    scaled = spatial.distance.cdist(points, points) * np.sqrt(8 * error.nu) / error.range + 1e-30
    shape = scaled**error.nu * special.kv(error.nu, scaled) * 2 ** (1 - error.nu)
    return error.sd**2 * shape / special.gamma(error.nu)


@pytest.fixture
def as_if_large(monkeypatch):
    for module in (pair_sums, inflation, upscaling):
        monkeypatch.setattr(module, "MOST_EXACT", 0)


def test_the_published_factors_and_variances():
    fine = ff.inflation(ERROR, GRID)
    blocks = ff.upscale({"x": GRID[:, 0], "y": GRID[:, 1]}, cell=0.5, error=ERROR)
    coarse = ff.inflation(blocks.covariance)
    found = [fine.factor, coarse.factor, fine.variance, blocks.covariance[0, 0], coarse.variance]
    published = [44.4907088216, 3.39162846733, 8.89814176433, 0.104942411588, 0.355925670573]
    assert found == pytest.approx(published, rel=1e-10)
    assert [fine.effective_size, coarse.effective_size] == pytest.approx([56.1915, 29.4844], 1e-5)
    assert ff.inflation(ERROR.matrix(GRID)).factor == pytest.approx(published[0], rel=1e-10)


@pytest.mark.parametrize("axes", [1, 2])
def test_grids_with_gaps_and_repeats_are_exact(as_if_large, axes):
    points = GRID[np.random.default_rng(0).integers(2500, size=600), :axes] * [1, 2.5][:axes] + 5e3
    expected = dense(ERROR, points).sum() / 600 / 0.2
    assert ff.inflation(ERROR, points).factor == pytest.approx(expected, rel=1e-9)


def scattered():
    rng = np.random.default_rng(1)
    clumps = rng.random((10, 2)).repeat(60, axis=0) + rng.normal(0, 0.004, (600, 2))
    return np.vstack([rng.random((600, 2)), clumps, np.full((40, 2), 0.53)])


@pytest.mark.parametrize(("range_", "nu"), [(0.003, 0.5), (0.05, 0.2), (0.1, 5), (0.4, 1), (9, 1)])
def test_scattered_points_are_within_half_a_percent(as_if_large, range_, nu):
    error, points = ff.Matern(2, range_, nu), scattered()
    expected = dense(error, points).sum() / len(points) / 4
    assert ff.inflation(error, points).factor == pytest.approx(expected, rel=0.005)


def averaging(frame, side):
    cell = (frame[["x", "y"]] // side) @ [1, 1000]
    members = pd.get_dummies(cell).to_numpy(float).T
    return members / members.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["matern", "matrix", "column", "number"])
def test_block_means_and_their_covariance(kind):
    frame = pd.DataFrame(scattered()[::3], columns=["x", "y"]).eval("v = 1 + x").assign(tag="a")
    whole = dense(ERROR, frame[["x", "y"]])
    error, whole = {
        "matern": (ERROR, whole),
        "matrix": (whole, whole),
        "column": ("v", np.diag(frame.v)),
        "number": (3, 3 * np.eye(len(frame))),
    }[kind]
    found, means = ff.upscale(frame, cell=0.2, error=error), averaging(frame, 0.2)
    np.testing.assert_allclose(found.covariance, means @ whole @ means.T, atol=1e-12)
    np.testing.assert_allclose(found.cells["v"], means @ frame.v)
    np.testing.assert_allclose(found.cells[["x", "y"]] % 0.2, 0.1)
    assert list(found.cells) == ["cell", "x", "y", "v", "count", "error_var"]


@pytest.mark.parametrize("error", [ff.Matern(1, 0.1, 0.5), ff.Matern(1, 3, 2.5)])
def test_large_block_covariances_are_close_and_positive_definite(as_if_large, error):
    frame = pd.DataFrame(scattered(), columns=["x", "y"])
    found, means = ff.upscale(frame, cell=0.1, error=error).covariance, averaging(frame, 0.1)
    np.testing.assert_allclose(found, means @ dense(error, frame) @ means.T, atol=0.01)
    assert np.linalg.eigvalsh(found).min() > 0


def test_many_cells_get_a_sparse_covariance(monkeypatch):
    frame = {"x": GRID[:, 0], "y": GRID[:, 1]}
    expected = ff.upscale(frame, cell=0.5, error=ERROR).covariance
    monkeypatch.setattr(upscaling, "MOST_DENSE", 10)
    found = ff.upscale(frame, cell=0.5, error=ERROR).covariance
    assert sparse.issparse(found)
    assert ff.inflation(found).factor == pytest.approx(ff.inflation(expected).factor)


def test_degrees_are_measured_in_metres():
    frame = pd.DataFrame({"lat": [52.0, 52.001], "lon": [5.0, 5.002], "v": [1.0, 3.0]})
    metres = pyproj.Geod(ellps="WGS84").inv(5, 52, 5.002, 52.001)[2]
    error = ff.Matern(1, 400, 0.5)
    assert error.matrix(frame)[0, 1] == pytest.approx(np.exp(-metres / 200), rel=1e-5)
    found = ff.upscale(frame, cell=1, error=error)
    assert found.covariance[0, 1] == pytest.approx(np.exp(-metres / 200), rel=1e-3)
    assert found.cells.attrs["crs"] == "EPSG:32631"
    np.testing.assert_allclose(found.cells[["lat", "lon", "v"]], frame, atol=2e-5)


@pytest.mark.parametrize("most_exact", [4000, 1])
def test_simulations_whiten_to_independent_noise(monkeypatch, most_exact):
    monkeypatch.setattr(matern, "MOST_SIMULATED_EXACTLY", most_exact)
    points = GRID[::3]
    root = np.linalg.cholesky(dense(ERROR, points))
    white = np.linalg.solve(root, np.transpose([ERROR.simulate(points, seed) for seed in range(6)]))
    assert white.std() == pytest.approx(1, abs=0.035)
    assert np.mean(white[1:] * white[:-1]) == pytest.approx(0, abs=0.05)
    first, second = ERROR.simulate([[0, 0], [0, 0]], seed=1)
    assert first == second


def test_blank_values_leave_their_cells_blank():
    frame = {"x": [0.1, 0.2, 1.5], "y": [0.1, 0.1, 0.1], "v": [1, np.nan, 3]}
    with pytest.warns(ff.FitWarning, match="blanks in v"):
        assert ff.upscale(frame, cell=1, error=1).cells["v"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.Matern(1, 0), "range= must be a number above 0"),
        (lambda: ff.Matern(np.inf, 1), "sd= must be a number above 0"),
        (lambda: ff.Matern(1, 1, 11), "at most 10"),
        (lambda: ERROR.matrix(np.zeros((20_000, 2))), "too large"),
        (lambda: ERROR.matrix([[0, np.nan]]), "no blank"),
        (lambda: ERROR.matrix([]), "at least one point"),
        (lambda: ff.inflation(ERROR), "needs its coordinates"),
        (lambda: ff.inflation(GRID), "square matrix"),
        (lambda: ff.inflation([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: ff.inflation([[1, 2], [2, 1]]), "between −1 and 1"),
        (lambda: ff.upscale({"x": [0, 9], "y": [0, 9]}, cell=1e-4, error=1), "larger cell="),
        (lambda: ff.upscale({"a": [0], "b": [0]}, cell=1, error=1), "coords="),
        (lambda: ff.upscale({"x": [0], "y": [0]}, cell=1, error=np.eye(2)), "has 2 rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ff.InputError, match=message):
        call()


def in_utm():
    east, north = (GRID[:600] * 100 + (500_000, 5_300_000)).T
    return pd.DataFrame({"E": east, "N": north, "z": np.linspace(1, 2, 600)})


def test_a_map_s_own_coordinates_go_before_variables_called_x_and_y():
    points = in_utm().assign(x=lambda rows: rows.z, y=lambda rows: rows.z**2)
    points.attrs = {"crs": "EPSG:32633", "crs_columns": [["E"], ["N"]]}
    error, coords = ff.Matern(1, 30), points[["E", "N"]].to_numpy()
    assert ff.inflation(error, points) == ff.inflation(error, coords)
    assert len(ff.upscale(points, cell=50, error=1).cells) == 30
    assert np.array_equal(*(ff.sample.balanced(each, 20, seed=1) for each in (points, coords)))


def test_block_means_are_not_transposed_if_north_is_named_first():
    cells = ff.upscale(in_utm(), coords=["N", "E"], cell=50, error=1, crs=32633).cells
    assert cells.attrs["crs_columns"] == [["E"], ["N"]]
    assert cells.equals(ff.upscale(in_utm(), coords=["E", "N"], cell=50, error=1).cells)


def test_block_means_recover_a_utm_zone_from_degrees():
    points = in_utm().rename(columns={"E": "x", "N": "y"})
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True)
    points["lon"], points["lat"] = to_degrees.transform(points.x, points.y)
    assert ff.upscale(points, cell=50, error=1).cells.attrs["crs"] == "EPSG:32633"


def test_degrees_cannot_be_restated_as_metres():
    points = pd.DataFrame({"x": 15 + GRID[:, 0] / 1000, "y": 48 + GRID[:, 1] / 1000})
    points.attrs = {"crs": "EPSG:4326"}
    with pytest.raises(ff.InputError, match="in WGS 84, but crs= says WGS 84 / UTM zone 33N"):
        ff.upscale(points, cell=50, error=1, crs=32633)


def test_variances_that_were_sorted_apart_from_their_rows_are_refused():
    points = in_utm()
    with pytest.raises(ff.InputError, match="error= has the table's row labels in another order"):
        ff.upscale(points[::-1], coords=["E", "N"], cell=50, error=points.z)


def test_a_bad_seed_is_named():
    with pytest.raises(ff.InputError, match="seed= must be a whole number"):
        ERROR.simulate(GRID[:5], seed=-1)
