"""A mesh's checks, point location and finite elements."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.tri import Triangulation
from scipy import sparse, spatial

from fieldfit.errors import InputError
from fieldfit.geo.elements import elements
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.mesh_checks import MAX_NODES
from fieldfit.io import archive

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
HALVES = [[0, 1, 2], [0, 2, 3]]


def scattered(count=300, seed=0):
    """The unit square, in triangles of both orientations."""
    rng = np.random.default_rng(seed)
    vertices = np.vstack([SQUARE, rng.random((count, 2))])
    return Mesh(vertices, rng.permuted(spatial.Delaunay(vertices).simplices, axis=1))


def test_takes_copies_of_lists_frames_and_arrays():
    vertices = np.array(SQUARE, float)
    mesh = Mesh(vertices, pd.DataFrame(HALVES, dtype=float))
    vertices[0] = 9
    assert mesh == Mesh(pd.DataFrame(SQUARE, dtype="Int64"), HALVES)
    assert mesh.triangles.dtype == np.int64
    assert repr(mesh) == "Mesh(4 nodes, 2 triangles)"
    np.testing.assert_allclose(mesh.longest_edges, np.sqrt(2))


def test_survives_storage(tmp_path):
    mesh = scattered()
    archive.write(mesh, tmp_path / "mesh")
    for copy in archive.read(tmp_path / "mesh"), pickle.loads(pickle.dumps(mesh)):
        assert copy == mesh
        assert copy.locate([[0.5, 0.5]])[0] == mesh.locate([[0.5, 0.5]])[0]


@pytest.mark.parametrize(
    ("vertices", "triangles", "message"),
    [
        (np.transpose(SQUARE), HALVES, r"shape is \(2, 4\). Transpose"),
        (SQUARE, [[0, 1, 2, 3]], "3 columns"),
        (SQUARE, [[0, 1, 2], [0, 2]], "unequal length"),
        (SQUARE, np.empty((0, 3)), "empty"),
        ([*SQUARE[:3], [0, np.nan]], HALVES, "first at row 3"),
        (SQUARE, [[0, 1, 2], [0, 2, 2.5]], "whole vertex numbers"),
        (SQUARE, np.add(HALVES, 1), "as in R"),
        (SQUARE, [[0, 1, 2], [0, 2, -1]], "numbered 0 to 3"),
        ([*SQUARE, [2, 0]], [*HALVES, [0, 1, 4]], "no area, first at row 2"),
        (SQUARE, [*HALVES, [2, 1, 0]], "more than once"),
        ([*SQUARE, [5, 5]], HALVES, "in no triangle, first at row 4"),
        ([*SQUARE, [0, 0]], [[0, 1, 2], [4, 2, 3]], "same place"),
        ([*SQUARE, [3, 0]], [*HALVES, [0, 2, 4]], "in 3 triangles"),
        (SQUARE, [[0, 1, 2], [0, 1, 3]], "folded"),
        ([*SQUARE, [0.5, 0.1], [0.9, 0.1], [0.9, 0.4]], [*HALVES, [4, 5, 6]], "overlapping"),
        ([*SQUARE, [0.9, 0.9], [5, 1], [1, 5]], [*HALVES, [4, 5, 6]], "overlapping"),
        ([*SQUARE, [0.5, 0.5]], [[0, 1, 2], [0, 4, 3], [4, 2, 3]], "only part of an edge"),
        (np.broadcast_to(0, (MAX_NODES + 1, 2)), HALVES, "the most is 1,000,000"),
    ],
)
def test_refuses_a_broken_mesh(vertices, triangles, message):
    with pytest.raises(InputError, match=message):
        Mesh(vertices, triangles)


def test_allows_holes_and_pieces():
    whole = scattered()
    centres = whole.vertices[whole.triangles].mean(axis=1)
    kept = whole.triangles[np.abs(np.hypot(*(centres - 0.5).T) - 0.3) > 0.08]
    used, triangles = np.unique(kept, return_inverse=True)
    mesh = Mesh(whole.vertices[used], triangles.reshape(-1, 3))
    assert (mesh.locate([[0.5, 0.5], [0.8, 0.5]])[0] >= 0).tolist() == [True, False]


def test_locates_as_matplotlib_does():
    mesh = scattered()
    points = np.random.default_rng(1).uniform(-0.2, 1.2, (20_000, 2))
    found, weights = mesh.locate(points)
    anticlockwise = spatial.Delaunay(mesh.vertices).simplices
    expected = Triangulation(*mesh.vertices.T, anticlockwise).get_trifinder()(*points.T)
    np.testing.assert_array_equal(found, expected)
    rebuilt = np.einsum("pc,pca->pa", weights, mesh.vertices[mesh.triangles[found]])
    np.testing.assert_allclose(rebuilt, points * (found >= 0)[:, None], atol=1e-12)


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-9, 0), (300, 6e6)])
def test_the_rim_is_inside_and_batches_do_not_matter(scale, origin):
    mesh = scattered()
    mesh = mesh.moved(mesh.vertices @ [[0.8, 0.6], [-0.6, 0.8]] * scale + origin)
    corners = mesh.vertices[mesh.triangles]
    points = np.vstack([mesh.vertices, *(0.3 * corners + 0.7 * np.roll(corners, 1, axis=1))])
    found, weights = mesh.locate(points)
    assert found.min() >= 0
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    np.testing.assert_array_equal(mesh.locate(points[::-7])[0], found[::-7])
    np.testing.assert_array_equal(mesh.locate(points[::-7])[1], weights[::-7])


def test_locates_in_pieces_of_any_size_and_distance():
    one = scattered(50)
    pieces = [one.vertices * 1e-3, one.vertices + 5, one.vertices * 1e6 + 1e9]
    mesh = Mesh(np.vstack(pieces), np.vstack([one.triangles + 54 * k for k in range(3)]))
    found, _ = mesh.locate(mesh.vertices[mesh.triangles].mean(axis=1))
    np.testing.assert_array_equal(found, np.arange(len(mesh.triangles)))
    assert (mesh.locate([[np.nan, 0], [np.inf, 0], [3, 3]])[0] == -1).all()


def test_elements_integrate_linear_functions_exactly():
    mesh = scattered()
    mass, rows, columns, stiffness = elements(mesh)
    (x, y), nodes = mesh.vertices.T, len(mesh.vertices)
    np.testing.assert_array_equal([rows[:nodes], columns[:nodes]], [np.arange(nodes)] * 2)
    assert (rows[nodes:] > columns[nodes:]).all()
    assert len(rows) - nodes == nodes + len(mesh.triangles) - 1  # Euler's formula
    np.testing.assert_allclose([mass.sum(), mass @ (x + 3 * y)], [1, 2])
    f, g = 2 * x + 3 * y + 1, 5 * x - 7 * y
    for entries, expected in zip(stiffness, [2 * 5, 2 * -7 + 3 * 5, 3 * -7], strict=True):
        lower = sparse.csr_array((entries, (rows, columns)))
        np.testing.assert_allclose(f @ (lower + sparse.tril(lower, -1).T) @ g, expected)


def test_elements_of_one_right_triangle():
    mass, _, _, stiffness = elements(Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]))
    np.testing.assert_allclose(mass, 1 / 6)
    expected = [[1, 1, 0, -1, 0, 0], [2, 0, 0, -1, -1, 1], [1, 0, 1, 0, -1, 0]]
    np.testing.assert_allclose(2 * stiffness, expected, atol=1e-15)
