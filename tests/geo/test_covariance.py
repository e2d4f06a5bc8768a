import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, special

from fieldfit.geo.covariance import MAX_SMOOTHNESS, correlation, correlation_matrix
from fieldfit.geo.neighbours import coarse_to_fine, earlier_neighbours, without_twins
from fieldfit.geo.waves import WAVES, prior_draws


def matern(distances, range_, nu):
    x = np.sqrt(8 * nu) * np.maximum(distances / range_, 1e-25)
    return 2 ** (1 - nu) / special.gamma(nu) * x**nu * special.kv(nu, x)


def normals(count):
    return lambda key: np.random.default_rng(zlib.crc32(key.encode())).standard_normal(count)


def loadings(points, range_, nu):
    """Each draw gets a single 1 among its normals, so the draws are a root of the covariance."""
    rows, ranges = iter(np.eye(2 * WAVES)), np.full(2 * WAVES, range_)
    return prior_draws(points, ranges, nu, 0.005, 1.5, lambda _: next(rows))


@pytest.mark.parametrize("nu", [0.05, 0.5, 1, 1.7, 2.5, MAX_SMOOTHNESS])
def test_the_correlation_is_the_bessel_formula(nu):
    distances = np.geomspace(1e-12, 1e4, 5000)
    assert_allclose(correlation(distances, 7, nu), matern(distances, 7, nu), rtol=0, atol=5e-14)
    assert_array_equal(correlation(np.array([[0, np.inf]]), 7, nu), [[1, 0]])


def test_the_correlation_has_its_closed_forms():
    d = np.linspace(0, 9, 50)
    assert_allclose(correlation(d, 2.0, 0.5), np.exp(-d), atol=1e-14)
    assert_allclose(correlation(d, 12**0.5, 1.5), (1 + d) * np.exp(-d), atol=1e-14)


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("nu", [0.5, 1, 2.5])
@pytest.mark.parametrize(("range_", "error"), [(1e-4, 0.2), (0.1, 0.07), (1, 0.01), (1e3, 0.02)])
def test_waves_have_unit_variance_and_nearly_the_right_correlation(axes, nu, range_, error):
    points = np.random.default_rng(0).random((200, axes))
    root = loadings(points, range_, nu)
    errors = root @ root.T - correlation_matrix(points, points, range_, nu)
    assert_allclose(np.diag(errors), 0, atol=1e-12)
    assert errors.std() < error
    assert abs(errors.mean()) < 0.02


def test_waves_represent_short_distances_far_from_the_origin():
    steps = np.array([0, 0.02, 0.05, 0.1])
    root = loadings(np.array([5e5, 6e6]) + np.outer(steps, [0.6, 0.8]), 1.0, 1)
    assert_allclose(1 - root[1:] @ root[0], 1 - matern(steps[1:], 1.0, 1), rtol=0.05)


def test_a_places_waves_do_not_depend_on_other_places_or_draws():
    points, ranges = np.random.default_rng(1).random((30, 2)), np.geomspace(0.1, 2, 40)
    whole = prior_draws(points, ranges, 1, 0.01, 1, normals(40))
    part = prior_draws(points[7:8], ranges[::4], 1, 0.01, 1, lambda key: normals(40)(key)[::4])
    assert_allclose(part, whole[7:8, ::4], atol=1e-12)


@pytest.mark.parametrize("axes", [1, 2])
def test_earlier_neighbours_are_the_nearest_earlier_places(axes):
    points = np.random.default_rng(2).standard_t(2, (400, axes))
    order = coarse_to_fine(points)
    assert sorted(order) == list(range(400))
    distances = spatial.distance.cdist(points[order], points[order])
    for place, found in enumerate(earlier_neighbours(points[order], 6)):
        assert set(found) - {-1} == set(np.argsort(distances[place, :place])[:6])


def test_every_place_of_a_chain_of_twins_is_near_one_that_is_kept():
    points = np.r_[0.7 * np.arange(9), 20][:, None]
    kept = without_twins(points, 1.0)
    assert spatial.distance.cdist(points, kept).min(axis=1).max() <= 1
    assert spatial.distance.pdist(kept).min() > 1
