import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fieldfit.linalg import analyse
from fieldfit.linalg.elimination import eliminate
from fieldfit.linalg.graph import graph_of
from tests.linalg.patterns import lattice, problem


def counts_by_elimination(matrix, order):
    """Eliminating a node links all of its later neighbours."""
    links = matrix[np.ix_(order, order)] != 0
    for j in range(len(order)):
        later = j + np.flatnonzero(links[j, j:])
        links[np.ix_(later, later)] = True
    return np.tril(links).sum(axis=0)


def grid_entries(side):
    nodes = np.arange(side**2).reshape(side, side)
    rows = np.r_[nodes.ravel(), nodes[1:].ravel(), nodes[:, 1:].ravel()]
    return rows, np.r_[nodes.ravel(), nodes[:-1].ravel(), nodes[:, :-1].ravel()]


@pytest.mark.parametrize(
    "name", ["dense 23", "diagonal", "arrow", "crossed", "forest", "random", "placed islands"]
)
def test_the_costs_match_elimination_step_by_step(name):
    analysis = problem(name).analysis()
    counts = counts_by_elimination(problem(name).matrix, analysis.elimination.order)
    assert_array_equal(analysis.elimination.counts, counts)
    assert analysis.size == len(counts)
    assert (analysis.nonzeros, analysis.flops) == (counts.sum(), (counts**2).sum())


@pytest.mark.parametrize("name", ["diagonal", "tridiagonal", "star", "nested"])
def test_a_pattern_that_needs_no_fill_gets_none(name):
    assert problem(name).analysis().nonzeros == len(problem(name).rows)


@pytest.mark.parametrize("coordinates", [None, lattice(100, 100)], ids=["degree", "dissection"])
def test_a_grid_fills_far_less_than_in_natural_order(coordinates):
    rows, columns = grid_entries(100)
    natural = eliminate(graph_of(rows, columns, 10_000), np.arange(10_000))
    assert analyse(rows, columns, 10_000, coordinates).nonzeros < natural.counts.sum() / 4


def test_dense_nodes_go_last():
    assert set(problem("arrow").analysis().elimination.order[-22:]) == set(range(22))


def test_many_nodes_without_a_position_do_not_make_a_dense_block():
    case = problem("many unplaced")
    assert case.analysis().flops <= case._replace(coordinates=None).analysis().flops


def test_a_factor_too_large_to_store_can_still_be_measured():
    levels = 30_000
    pairs = np.unique(np.random.default_rng(1).integers(levels**2, size=200_000))
    first, second = divmod(pairs, levels)
    nodes = np.arange(2 * levels)
    analysis = analyse(np.r_[nodes, first], np.r_[nodes, levels + second], 2 * levels)
    assert analysis.nonzeros > 1e8
    assert "supernodes" not in vars(analysis)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([0, 1], [0], "one length"),
        ([0.0, 1.0], [0, 1], "integers"),
        ([0, 1, 2], [0, 1, 0], "between 0 and 1"),
        ([0, 1, -1], [0, 1, 0], "between 0 and 1"),
        ([0, 1, 0, 1], [0, 1, 1, 0], r"\(0, 1\) is listed twice"),
        ([0, 1], [0, 0], "entry 1 is missing"),
    ],
)
def test_a_wrong_pattern_is_refused(rows, columns, message):
    with pytest.raises(ValueError, match=message):
        analyse(rows, columns, 2)


def test_coordinates_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="shape"):
        analyse([0, 1], [0, 1], 2, np.zeros((3, 2)))


def test_a_small_analysis_compiles_and_imports_nothing():
    script = """
import sys
from fieldfit.compiled import kernels
from fieldfit.linalg import analyse, new_factor
modules = set(sys.modules)
new_factor(analyse(range(200), range(200), 200))
assert "scipy.sparse.linalg" not in modules
assert set(sys.modules) == modules
assert not any(each.signatures for each in kernels._DISPATCHERS.values())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
