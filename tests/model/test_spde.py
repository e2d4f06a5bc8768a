"""The SPDE precision against dense algebra, and its inverse against the Matérn covariance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, spatial, special, stats
from scipy.sparse.linalg import spsolve

import fieldfit as ff
from fieldfit.terms import spde
from fieldfit.terms.matern import ranges
from fieldfit.terms.misfit import leftover_correlation, leftover_scale
from tests.engines import twin


def lattice_mesh(side, half_width=1.0, jitter=0.0):
    """A square about the origin, with side × side nodes. Only the inner ones are jittered."""
    vertices = np.indices((side, side)).reshape(2, -1).T * 2 / (side - 1) - 1
    inner = np.abs(vertices).max(axis=1, keepdims=True) < 0.999
    vertices += inner * np.random.default_rng(0).uniform(-jitter, jitter, vertices.shape) / side
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corner + np.array([0, other, side + 1]) for other in (1, side)])
    return ff.Mesh(half_width * vertices, triangles)


def dense_precision(mesh, hyperparameters):
    """τ² (κ²C + G) C⁻¹ (κ²C + G) with τ² = 1/(4π κ² sd²). There may be leading axes."""
    size = len(mesh.vertices)
    mass, products = np.zeros(size), np.zeros((2, 2, size, size))
    for nodes in mesh.triangles:
        corners = np.c_[np.ones(3), mesh.vertices[nodes]]
        area, slopes = abs(np.linalg.det(corners)) / 2, np.linalg.inv(corners)[1:]
        mass[nodes] += area / 3
        products[..., nodes[:, None], nodes] += area * np.einsum("ai,bj->abij", slopes, slopes)
    reach, sd, *stretch = np.moveaxis(np.asarray(hyperparameters, float), -1, 0)[..., None, None]
    v1, v2 = stretch or (0.0, 0.0)
    metric = linalg.expm(v1 * np.diag([1, -1]) + v2 * np.eye(2)[::-1])
    kappa_squared = 8 / reach**2
    operator = kappa_squared * np.diag(mass) + np.tensordot(metric, products, 2)
    return operator / mass @ operator / (4 * np.pi * kappa_squared * sd**2)


def term_on(mesh, options=""):
    data = twin.example(60)
    data[["u", "v"]] *= mesh.vertices.max()
    structure, table = twin.frozen(f"y ~ matern(u, v, mesh=m{options})", data, m=mesh)
    return structure.predictors[0].terms[-1], table


def filled(penalty, *hyperparameters):
    """The sparse precision, and what `fill` gives as its log determinant."""
    log_determinant = penalty.fill(penalty, np.array(hyperparameters, float))
    half = penalty.values / np.where(penalty.rows == penalty.columns, 2, 1)
    triangle = sparse.csc_array((half, (penalty.rows, penalty.columns)))
    return triangle + triangle.T, log_determinant


STRETCHES = [(0, 0), (0.7, 0), (0, -0.9), (-0.5, 0.8)]


@pytest.mark.parametrize("unit", [1e-3, 1e5])
@pytest.mark.parametrize(("by", "copies"), [("", 1), (", by=f", 3), (", by=a", 1)])
def test_precision_and_direct_determinant(unit, by, copies):
    mesh = lattice_mesh(6, unit, jitter=0.6)
    penalty, gaps = term_on(mesh, f", anisotropic=True{by}")[0].penalty(), []
    # Each line changes one thing, so that nothing stale is kept.
    for reach, *others in [(1, 2, 0, 0), (1, 3, 0, 0), (1, 3, 1, 0), (1, 3, 1, -1), (4, 3, 1, -1)]:
        found, log_determinant = filled(penalty, unit * reach, *others)
        expected = np.kron(np.eye(copies), dense_precision(mesh, [unit * reach, *others]))
        assert_allclose(found.toarray(), expected, atol=1e-12 * expected.max())
        gaps.append(log_determinant - np.linalg.slogdet(expected)[1])
    assert np.ptp(gaps) < 1e-8


def test_interpolated_determinant():
    """log |K| = Σ log(κ² + λ), and each term's sixth derivative in log κ² is at most 0.41."""
    mesh = lattice_mesh(9, jitter=0.6)
    penalty, gaps = term_on(mesh)[0].penalty(), []
    for reach in np.geomspace(0.01, 30, 60):
        found, log_determinant = filled(penalty, reach, 1.5)
        assert_allclose(found.toarray(), dense_precision(mesh, [reach, 1.5]), 1e-9, 1e-12)
        gaps.append(log_determinant - np.linalg.slogdet(found.toarray())[1])
    remainder = 0.41 * (0.5 * 1.5 * 2.5) ** 2 / 720 * spde.KNOT_SPACING**6
    assert np.ptp(gaps) < 4 * len(mesh.vertices) * remainder
    # Beyond the knots it is computed directly, with the same constant.
    found, log_determinant = filled(penalty, 1e-9, 1.5)
    gap = log_determinant - np.linalg.slogdet(found.toarray())[1]
    assert gap == pytest.approx(np.median(gaps), abs=2 * len(mesh.vertices) * remainder)


@pytest.mark.parametrize("stretch", STRETCHES)
def test_covariance_is_matern_with_the_reported_ratio_and_angle(stretch):
    """The budget is 5% for a mesh on which the shortest range spans at least 9 edges."""
    mesh, reach, sd = lattice_mesh(101, 2.5), 1.0, 1.7
    term, _ = term_on(mesh, ", anisotropic=True")
    hyperparameters = np.array([reach, sd, *stretch])
    centre = np.eye(1, term.size, term.size // 2)[0]
    covariance = spsolve(filled(term.penalty(), *hyperparameters)[0], centre)
    ratio, angle = (each[0] for each in term.derived(list(hyperparameters[:, None])).values())
    shortest, longest = reach / ratio**0.5, reach * ratio**0.5
    assert_allclose(ranges(hyperparameters), (shortest, longest))
    turned = mesh.vertices @ [1, 1j] * np.exp(-1j * np.radians(angle))
    distance = np.sqrt(8) * np.hypot(turned.real / longest, turned.imag / shortest) + 1e-12
    assert_allclose(covariance / sd**2, distance * special.k1(distance), atol=0.05)
    at_range = np.abs(distance / np.sqrt(8) - 1) < 0.02
    assert_allclose(covariance[at_range] / sd**2, 0.14, atol=0.05 * 0.14 + 0.007)


def test_angles_near_the_cut_stay_together():
    term, _ = term_on(lattice_mesh(3), ", anisotropic=True")
    degrees = np.array([-12.0, -3, 2, 5])
    doubled, ones = np.radians(2 * degrees), np.ones(4)
    found = term.derived([ones, ones, np.cos(doubled), np.sin(doubled)])
    assert_allclose(found["matern(u, v).angle"], 180 + degrees)


@pytest.mark.parametrize("by", ["f", "a"])
def test_each_copy_interpolates_its_own_plane(by):
    mesh = lattice_mesh(5, jitter=0.6)
    term, table = term_on(mesh, f", by={by}")
    planes = np.random.default_rng(1).normal(size=(term.copy_count, 2))
    found = term.basis(table).matrix(term.size) @ (planes @ mesh.vertices.T).ravel()
    data = table.frame
    own = planes[pd.factorize(data.f, sort=True)[0]] if by == "f" else planes * data[["a"]].values
    assert_allclose(found, np.sum(own * data[["u", "v"]], axis=1), atol=1e-12)


def test_second_scale_is_found_only_where_there_is_one():
    mesh, rng = lattice_mesh(31), np.random.default_rng(2)
    penalty, hyperparameters = term_on(mesh)[0].penalty(), np.array([0.25, 2.0])
    root = np.linalg.cholesky(filled(penalty, *hyperparameters)[0].toarray())
    fields = linalg.solve_triangular(root.T, rng.standard_normal((len(root), 10))).T
    everywhere, broad = np.ones(len(root), bool), 4 * np.sin(3 * mesh.vertices[:, 0])

    def found(field):
        return leftover_scale(penalty, mesh, everywhere, field[None], hyperparameters)

    assert not any(map(found, fields))
    assert all(map(found, fields + broad))
    # Twice the sd is four times the variance. The fewest blocks, four, allow no less than this.
    ratio = leftover_scale(penalty, mesh, everywhere, 2 * fields, hyperparameters)[1]
    assert stats.chi2.ppf(1e-3, 40) < 40 * ratio / 4 < stats.chi2.isf(1e-3, 40)


def test_leftover_correlation_is_that_of_twins():
    rng = np.random.default_rng(3)
    sites = rng.random((1_000, 2))
    points = np.vstack([sites, sites + 1e-6])
    noise = rng.standard_normal(2_000)
    assert spatial.distance.pdist(sites).min() > 1e-5
    assert leftover_correlation(points, noise, 0.1) is None
    found = leftover_correlation(points, noise + np.tile(rng.standard_normal(1_000), 2), 0.1)
    assert found == pytest.approx(0.5, abs=4 * 0.75 / 1_000**0.5)
