"""Graded meshes, boundaries and `Mesh.build`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from scipy import spatial

from fieldfit.errors import InputError
from fieldfit.geo.elements import elements
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.meshing import MeshPlan, is_transect
from fieldfit.geo.regions import as_polygon

CLOUD = np.random.default_rng(0).random((150, 2))
GRID = np.indices((12, 12)).reshape(2, -1).T / 11
TURNS = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
CIRCLE = np.column_stack([np.cos(TURNS), np.sin(TURNS)])
CLUSTERS = np.vstack([CLOUD[:40] / 5, CLOUD[40:80] / 5 + [1e4, 3e3]])
SHELL, POND = [[-1, -1], [3, -1], [3, 2], [-1, 2]], [[1.5, 0], [2, 0], [2, 1], [1.5, 1]]
FARM = shapely.Polygon(SHELL, [POND])
COAST = shapely.Polygon(
    CIRCLE * (1 + 0.1 * np.sin(5 * TURNS) + 0.004 * np.sin(301 * TURNS))[:, None]
)
# Points; inner and outer edge and offset; options.
CASES = {
    "cloud": (CLOUD, (0.05, 0.17, 0.05, 0.5), {}),
    "uniform": (CLOUD, (0.06, 0.06, 0.0, 0.2), {}),
    "grid": (GRID, (1 / 22, 2 / 11, 1 / 11, 4 / 11), {"bridge": 1.0}),
    "ring": (CIRCLE[::9], (0.04, 0.1, 0.03, 0.25), {"bridge": 0.1}),
    "clusters": (CLUSTERS, (0.02, 0.08, 0.02, 0.2), {"bridge": 1.0}),
    "pinned": (CLOUD, (0.08, 0.3, 0.05, 0.4), {"cutoff": 0.03, "nodes_at_points": True}),
    "farm": (CLOUD, (0.06, 0.4, 0.1, 0.5), {"boundary": FARM}),
    "hull": (CLOUD, (0.05, 0.2, 0.0, 0.5), {"boundary": shapely.MultiPoint(CLOUD).convex_hull}),
    "coast": (shapely.get_coordinates(COAST)[::41], (0.08, 0.3, 0.1, 0.5), {"boundary": COAST}),
}


def planned(name):
    points, lengths, options = CASES[name]
    return MeshPlan(points, *lengths, **options)


def area(mesh):
    return elements(mesh).mass.sum()


def smallest_angle(mesh):
    corners = (mesh.vertices @ [1, 1j])[mesh.triangles]
    turns = (np.roll(corners, 1, axis=1) - corners) / (np.roll(corners, -1, axis=1) - corners)
    return np.abs(np.angle(turns, deg=True)).min()


def discs_around(points, radius):
    return (points[:, None] + radius * CIRCLE[::100]).reshape(-1, 2)


@pytest.mark.parametrize("name", CASES)
def test_keeps_its_promises(name):
    points, (inner_edge, outer_edge, inner_offset, outer_offset), options = CASES[name]
    plan = planned(name)
    mesh = plan.build()
    assert Mesh(mesh.vertices, mesh.triangles) == mesh
    assert smallest_angle(mesh) > 24.9
    assert mesh.longest_edges.max() <= outer_edge
    covered = points if "boundary" in options else discs_around(points, outer_offset)
    assert mesh.locate(covered)[0].min() >= 0
    near = mesh.locate(np.vstack([points, discs_around(points, inner_offset)]))[0]
    assert mesh.longest_edges[near[near >= 0]].max() <= inner_edge
    assert plan.nodes == pytest.approx(len(mesh.vertices), rel=0.25)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("scale", "origin"), [(1234.5, [5e5, 6e6]), (1e-7, [0, 0])])
def test_unit_origin_and_order_do_not_matter(name, scale, origin):
    points, lengths, options = CASES[name]
    options = {key: v * scale if isinstance(v, float) else v for key, v in options.items()}
    if "boundary" in options:
        options["boundary"] = shapely.transform(options["boundary"], lambda p: p * scale + origin)
    points = np.random.default_rng(1).permutation(points) * scale + origin
    mesh, other = planned(name).build(), MeshPlan(points, *np.multiply(lengths, scale), **options)
    np.testing.assert_array_equal(other.build().triangles, mesh.triangles)
    np.testing.assert_allclose((other.build().vertices - origin) / scale, mesh.vertices, atol=1e-7)


@pytest.mark.parametrize("name", ["cloud", "grid", "ring", "clusters"])
def test_covers_little_more_than_asked(name):
    points, (*_, offset), options = CASES[name]
    if bridge := options.get("bridge"):
        asked = shapely.MultiPoint(points).buffer(offset + bridge).buffer(-bridge)
    else:
        asked = shapely.MultiPoint(points).convex_hull.buffer(offset)
    assert 1 <= area(planned(name).build()) / asked.area < 1.2


def test_the_inside_is_a_lattice_near_the_limit():
    # A seam or rim that disturbed the lattice would spread through it.
    for options in {}, {"boundary": shapely.box(-0.01, -0.01, 1.01, 1.01)}:
        mesh = MeshPlan(GRID, 0.02, 0.033, 0.05, 0.5, **options).build()
        masses = elements(mesh).mass[(np.abs(mesh.vertices - 0.5) < 0.42).all(axis=1)]
        np.testing.assert_allclose(masses, np.sqrt(3) / 2 * (0.99 * 0.02) ** 2)


def test_narrow_gaps_are_fine_and_wide_ones_coarse():
    mesh = MeshPlan(np.vstack([CIRCLE, CIRCLE * 0.82]), 0.03, 0.2, 0.03, 0.3).build()
    assert mesh.longest_edges[mesh.locate(CIRCLE * 0.91)[0]].max() <= 0.03
    assert mesh.longest_edges[mesh.locate([[0, 0]])[0]] > 0.1


def test_a_boundary_is_followed_exactly():
    mesh = planned("farm").build()
    assert area(mesh) == pytest.approx(FARM.area, rel=1e-12)
    assert mesh.locate([[1.7, 0.5]])[0] == -1


def test_parts_and_holes_may_touch():
    pond = shapely.Polygon([[0.5, 0], [0.7, 0.3], [0.3, 0.3]])
    region = as_polygon([shapely.box(0, 0, 1, 1) - pond, shapely.box(1, 1, 2, 2)])
    mesh = MeshPlan(np.array([[0.5, 0.6], [1.5, 1.5]]), 0.1, 0.3, 0.1, 1, boundary=region).build()
    assert area(Mesh(mesh.vertices, mesh.triangles)) == pytest.approx(region.area)


def test_fine_detail_is_dropped_unless_it_holds_a_point():
    empty, occupied, puddle = (shapely.Point(x, 0).buffer(0.002) for x in (2, 3, 0))
    region = shapely.union_all([COAST - puddle, empty, occupied])
    mesh = MeshPlan(np.array([[0.5, 0], [3, 0]]), 0.1, 0.3, 0.1, 1, boundary=region).build()
    assert (mesh.locate([[0, 0], [2, 0], [3, 0]])[0] >= 0).tolist() == [True, False, True]
    assert len(mesh.vertices) < 700
    assert area(mesh) == pytest.approx(COAST.area, rel=0.01)


def test_points_become_nodes_if_far_enough_apart():
    distances = spatial.KDTree(planned("pinned").build().vertices).query(CLOUD)[0]
    assert spatial.distance.pdist(CLOUD[distances == 0]).min() >= 0.03
    assert spatial.KDTree(CLOUD[distances == 0]).query(CLOUD)[0].max() < 0.03


@pytest.mark.parametrize(("lengths", "expected"), [((1e-6, 1, 1, 1.1), 9e12), ((1e-4,) * 4, 1e8)])
def test_a_vast_mesh_is_counted_and_refused(lengths, expected):
    plan = MeshPlan(CLOUD, *lengths)
    assert plan.nodes == pytest.approx(expected, rel=0.25)
    with pytest.raises(InputError, match="the most is 1,000,000"):
        plan.build()


def test_transects():
    line = CLOUD[:, :1] * [300, 400] + 5e6
    assert is_transect(line.round(2))
    assert not is_transect(line + 5 * CLOUD[::-1])


def test_every_form_of_boundary():
    frame = gpd.GeoDataFrame(geometry=[FARM & shapely.box(x, -9, x + 9, 9) for x in (-9, 0)])
    rings = [pd.DataFrame(SHELL), np.array(POND)]
    for form in FARM, [SHELL, POND], rings, frame, frame.geometry, frame.__geo_interface__:
        assert as_polygon(form).equals(FARM)
    for form in SHELL, rings[0], FARM.exterior, gpd.GeoSeries(shapely.points(SHELL)):
        assert as_polygon(form).equals(shapely.Polygon(SHELL))


@pytest.mark.parametrize(
    ("boundary", "message"),
    [
        ([[0, 0], [1, 1], [1, 0], [0, 1]], "Self-intersection"),
        ([POND, SHELL], "not a valid polygon"),
        ([[0, 0], [1, 1]], "three different points"),
        ([[0, 0], [1, np.nan], [1, 0]], "missing"),
        ([0, 0, 1, 1], "2 columns"),
        (shapely.LineString(SHELL), "encloses no area"),
        (shapely.Polygon(), "empty"),
        ({"x": [0, 1, 1]}, "GeoJSON"),
        ("field.shp", "type str"),
    ],
)
def test_refuses_a_bad_boundary(boundary, message):
    with pytest.raises(InputError, match=message):
        as_polygon(boundary)


def test_build_reads_its_lengths():
    assert Mesh.build(CLOUD, max_edge=0.1).longest_edges.max() <= 0.1
    mesh = Mesh.build(pd.DataFrame(CLOUD), max_edge=(0.05, 0.2), offset=(0.1, 0.3), cutoff=0.02)
    assert mesh.locate(discs_around(CLOUD, 0.4))[0].min() >= 0
    assert mesh.longest_edges[mesh.locate(discs_around(CLOUD, 0.1))[0]].max() <= 0.05
    assert area(Mesh.build(CLOUD, boundary=[SHELL, POND])) == pytest.approx(FARM.area)
    np.testing.assert_array_equal(Mesh.build(CLOUD * 1e3).triangles, Mesh.build(CLOUD).triangles)


@pytest.mark.parametrize("west", [5.0, 179.99])
def test_build_in_degrees(west):
    frame = pd.DataFrame({"lat": 60 + CLOUD[:, 1] / 100, "lon": west + CLOUD[:, 0] / 50})
    mesh = Mesh.build(frame, max_edge=100)
    assert Mesh(mesh.vertices, mesh.triangles).locate(frame)[0].min() >= 0
    start, end = (mesh.vertices[mesh.triangles[:, k], ::-1].T for k in (0, 1))
    assert 98 < pyproj.Geod(ellps="WGS84").inv(*start, *end)[2].max() <= 100
    with pytest.raises(InputError, match="lengths are in metres"):
        Mesh.build(frame, max_edge=0.002)


@pytest.mark.parametrize("size", [0.001, 3])
def test_points_may_lie_on_a_boundary_in_degrees(size):
    boundary = shapely.box(5, 60, 5 + size, 60 + size)
    mesh = Mesh.build(GRID * size + [5, 60], boundary=boundary, crs=4326)
    assert area(mesh) == pytest.approx(boundary.area, rel=0.01)


def test_build_converts_a_boundary_to_the_coordinates():
    points = gpd.GeoSeries(shapely.points(CLOUD / 100 + [5, 52]), crs=4326)
    field = shapely.box(4.999, 51.999, 5.011, 52.011)
    swapped = points.get_coordinates().set_axis(["lon", "lat"], axis=1)[["lat", "lon"]]
    for boundary in field, gpd.GeoSeries([field], crs=4326).to_crs(28992):
        assert area(Mesh.build(points, boundary=boundary)) == pytest.approx(field.area, rel=1e-3)
        assert area(Mesh.build(swapped, boundary=boundary)) == pytest.approx(field.area, rel=1e-3)


@pytest.mark.parametrize(
    ("coords", "options", "message"),
    [
        ([[0, 0], [1, np.nan], [1, 0]], {}, "missing or infinite values in 1 row"),
        (np.ones((9, 2)), {}, "fewer than two different"),
        (CLOUD[:, [0, 0]], {}, r"gp\(x, y\)"),
        (CLOUD[:, 0], {}, "2 columns"),
        (CLOUD, {"max_edge": 0}, "above 0"),
        (CLOUD, {"max_edge": (0.2, 0.1)}, "inner length first"),
        (CLOUD, {"max_edge": "fine"}, "max_edge= must be"),
        (CLOUD, {"max_edge": 1e-12}, "too short"),
        (CLOUD, {"offset": -0.1}, "offset= must be"),
        (CLOUD, {"cutoff": (1, 2)}, "cutoff= must be"),
        (GRID, {"boundary": shapely.box(0, 0, 1, 0.95)}, "leaves out 12 of the 144"),
        (CLOUD * [300, 1] + [0, 88], {"crs": 4326}, "pole"),
    ],
)
def test_build_refuses(coords, options, message):
    with pytest.raises(InputError, match=message):
        Mesh.build(coords, **options)
