import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fieldfit as ff
from fieldfit import linalg
from fieldfit.terms import icar
from tests.model.test_gp import dense, term_of

# A triangle with a tail, a pair, and an island.
REGIONS = [1, 2, 3, 4, 9, 10, 11]
PAIRS = [(1, 2), (2, 3), (1, 3), (3, 4), (9, 10), (11, 11)]
PARTS = [[0, 1, 2, 3], [4, 5]]
BOXES = [(0, 0, 1, 1), (0, 1, 1, 2), (1, 0, 2, 2), (2, 2, 3, 3), (5, 0, 6, 1), (6 + 1e-12, 0, 7, 1)]
POLYGONS = dict(zip(REGIONS, shapely.box(*np.transpose([*BOXES, (9, 9, 10, 10)])), strict=True))
MATRIX = np.zeros((7, 7), int)
MATRIX[[0, 1, 0, 2, 4], [1, 2, 2, 3, 5]] = 1
MATRIX += MATRIX.T
LABELLED = pd.DataFrame(MATRIX, REGIONS, REGIONS)


def scaled_covariance(adjacency, parts):
    found = np.eye(len(adjacency))
    for part in parts:
        own = adjacency[np.ix_(part, part)]
        inverse = np.linalg.pinv(np.diag(own.sum(axis=1)) - own, rtol=1e-10, hermitian=True)
        found[np.ix_(part, part)] = inverse / np.exp(np.log(np.diag(inverse)).mean())
    return found


def term_on(graph, regions=(1, 3, 10)):
    return term_of("icar(region, graph=g)", pd.DataFrame({"region": regions}), g=graph)


def implied_covariance(term, sd=1):
    design = term.grid(2).basis.matrix(term.size)
    return design @ np.linalg.inv(dense(term.penalty(), sd)[0]) @ design.T


def lattice(side):
    cells = np.arange(side * side).reshape(side, side)
    return np.vstack([np.c_[grid[1:].ravel(), grid[:-1].ravel()] for grid in (cells, cells.T)])


GRAPHS = {
    "pairs": PAIRS,
    "both ways": [*PAIRS[::-1], *(pair[::-1] for pair in PAIRS)],
    "array": np.array(PAIRS, float),
    "frame": pd.DataFrame([*PAIRS[:-1], (11, None)], columns=["from", "to"]),
    "polars": pl.DataFrame(PAIRS, orient="row"),
    "one-sided": {"1": [2, 3.0], 2.0: {"3"}, 4: 3, 10: np.array([9]), 11: []},
    "nested": {1: {2: 1, 3: 1.0, 4: 0}, 3: {2: {}, 4: {}}, 9: {10: True}, 11: {}},
    "labelled": LABELLED.iloc[::-1],
    "header only": LABELLED.reset_index(drop=True).rename(columns=str) > 0,
    "polygons": POLYGONS,
    "series": geopandas.GeoSeries(POLYGONS),
    "map": geopandas.GeoDataFrame({"region": REGIONS}, geometry=list(POLYGONS.values())),
}


@pytest.mark.parametrize("form", GRAPHS)
def test_every_form_of_graph_gives_the_scaled_covariance(form):
    term = term_on(GRAPHS[form])
    assert list(term.grid(2).columns["region"]) == list(map(str, REGIONS))
    assert_allclose(implied_covariance(term, 2), 4 * scaled_covariance(MATRIX, PARTS), atol=1e-12)


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.tolist(), sparse.csr_matrix(np.triu(MATRIX))])
def test_an_unlabelled_matrix_needs_regions_that_show_its_numbering(matrix):
    for regions in ([0, 2, 3], [2, 3, 7]):
        found = implied_covariance(term_on(matrix, regions))
        assert_allclose(found, scaled_covariance(MATRIX, PARTS), atol=1e-12)
    for regions in ([1, 2, 3], REGIONS, [*"abcdefg"]):
        with pytest.raises(ff.InputError, match="which of its 7 rows is which region"):
            term_on(matrix, regions)


def test_a_file_of_pairs_needs_a_header(tmp_path):
    path, data = tmp_path / "pairs.csv", pd.DataFrame({"region": REGIONS})
    GRAPHS["frame"].to_csv(path, index=False)
    term = term_of(f"icar(region, graph='{path.as_posix()}')", data)
    assert_allclose(implied_covariance(term), scaled_covariance(MATRIX, PARTS), atol=1e-12)
    path.write_text("ash,birch\nbirch,cedar\ncedar,elm\n")
    with pytest.raises(ff.InputError, match="where the column names should be"):
        term_on(path, ["ash", "birch", "elm"])


def test_a_graph_beyond_the_dense_size_is_scaled_alike():
    pairs, adjacency = lattice(16), np.zeros((256, 256))
    adjacency[tuple(pairs.T)] = 1
    term, expected = term_on(pairs), scaled_covariance(adjacency + adjacency.T, [range(256)])
    assert_allclose(implied_covariance(term), expected, atol=1e-9)


def test_fifty_thousand_regions_factorise_accurately():
    """By the matrix-tree theorem, det(D′LD) is n times the product of L's other eigenvalues."""
    term, count = term_on(lattice(224)), 224**2
    factor = linalg.new_factor(linalg.analyse(term.rows, term.columns, term.size))
    assert linalg.factorise(factor, term.unscaled)
    line = 4 * np.sin(np.pi * np.arange(224) / 448) ** 2
    eigenvalues = line[:, None] + line
    eigenvalues[0, 0] = np.inf
    squares = np.cos(np.pi * np.outer(np.arange(224) + 0.5, np.arange(224)) / 224) ** 2
    squares /= squares.sum(axis=0)
    scale = np.exp(np.log(squares @ (1 / eigenvalues) @ squares.T).mean())
    expected = np.log(count) + np.log(scale * eigenvalues.ravel()[1:]).sum()
    assert factor.log_determinant == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def fitted():
    rows = np.repeat([0, 1, 3, 4, 5, 6], 3)  # region 3 has no data
    data = pd.DataFrame({"region": np.take(REGIONS, rows)})
    data["z"] = np.random.default_rng(0).normal(np.sin(rows), 0.5)
    priors = {"icar(region).sd": "fixed(0.8)", "sigma": "fixed(0.5)", "Intercept": "normal(0, 2)"}
    options = {"priors": priors, "context": {"g": PAIRS}, "engine": "mcmc", "seed": 1}
    return ff.fit("z ~ icar(region, graph=g)", data, **options), rows, data.z.to_numpy()


def test_the_fit_is_the_gaussian_posterior_in_every_region(fitted):
    fit, rows, z = fitted
    prior = 4 + 0.8**2 * scaled_covariance(MATRIX, PARTS)
    gain = np.linalg.solve(prior[np.ix_(rows, rows)] + 0.25 * np.eye(len(z)), prior[rows]).T
    sds = np.sqrt(np.diag(prior - gain @ prior[rows]))
    found = fit.predict({"region": list(map(str, REGIONS))})
    error = 4 / np.sqrt(fit.summary().loc["Intercept", "ess"])
    assert_allclose((found["mean"] - gain @ z) / sds, 0, atol=error)
    assert_allclose(found["sd"], sds, rtol=error)
    assert_allclose(fit.means(by="region")["mean"], found["mean"].drop(2))


def test_effects_are_shown_by_region_and_survive_saving(fitted, tmp_path):
    fitted[0].save(tmp_path / "a.fit")
    fit = ff.load(tmp_path / "a.fit")
    effect = fit.effect("icar(region)")
    assert_array_equal(effect["region"], list(map(str, REGIONS)))
    assert_allclose([effect["mean"][part].sum() for part in PARTS], 0, atol=1e-12)
    figure = fit.plot()
    (panel,) = [ax for ax in figure.axes if ax.get_title() == "icar(region)"]
    assert {tick.get_text() for tick in panel.get_yticklabels()} == set(effect["region"])
    plt.close(figure)
    with pytest.raises(ff.InputError, match=r"not in the graph \(12\)"):
        fit.predict({"region": [1, 12]})


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (PAIRS[:4], r"not in the graph \(10\), in row 2"),
        ({1: [], 3: [], 10: []}, "no two regions are neighbours"),
        (LABELLED / 2, r"weights other than 0 and 1 \(0.5\)"),
        (LABELLED.mask(LABELLED == 0), "weights other than 0 and 1"),
        ({1: {3: 0.5, 10: 0.5}}, "weights other than 0 and 1"),
        (LABELLED.rename(columns={1: 12}), "must name the same regions"),
        ([(*pair, 1.0) for pair in PAIRS], "6 rows and 3 columns"),
        ([[1, 2, 3], [4]], "differ in length"),
        ({1: [[3, 10]]}, "names or numbers"),
        (POLYGONS | {4: shapely.Point(0, 0), 9: None}, "no polygon for 4, 9"),
        (sparse.eye_array(11, 12), "should be square"),
        (3, "Give a dict"),
        ([], "Give a dict"),
        ({}, "no two regions are neighbours"),
        ("absent.csv", "Cannot read 'absent.csv'"),
    ],
)
def test_a_bad_graph_is_refused(graph, message):
    with pytest.raises(ff.InputError, match=message):
        term_on(graph, (1, 3, 10) if not sparse.issparse(graph) else (0, 1, 2))


def test_a_missing_or_huge_graph_is_refused(monkeypatch):
    with pytest.raises(ff.InputError, match="needs graph="):
        term_of("icar(region)", pd.DataFrame({"region": REGIONS}))
    monkeypatch.setattr(icar, "MAX_REGIONS", 6)
    with pytest.raises(ff.InputError, match="has 7 regions, and the limit is 6"):
        term_on(PAIRS)
