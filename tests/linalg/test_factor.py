import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fieldfit.arrays import Vector
from fieldfit.compiled import Record
from fieldfit.linalg import (
    Factor,
    InverseProducts,
    analyse,
    backward,
    factorise,
    forward,
    new_factor,
    sample,
    selected_inverse,
    solve,
)
from tests.linalg.patterns import PATTERNS, problem

every_pattern = pytest.mark.parametrize("name", PATTERNS)
every_path = pytest.mark.parametrize(
    "name", ["dense 1", "dense 23", "dense 330", "diagonal", "arrow", "wide arrow", "placed grid"]
)


def normal(*shape):
    return np.random.default_rng(2).standard_normal(shape)


@every_pattern
def test_the_factor_matches_a_dense_cholesky(name):
    case = problem(name)
    factor = case.factor()
    order = factor.supernodes.order
    lower = np.linalg.cholesky(case.matrix[np.ix_(order, order)])
    b, out = normal(len(order)), np.empty(len(order))
    assert factor.log_determinant == pytest.approx(2 * np.log(lower.diagonal()).sum())
    forward(factor, b, out)
    assert_allclose(lower @ out, b[order], atol=1e-11)
    backward(factor, b, out)
    assert_allclose(lower.T @ out[order], b, atol=1e-11)
    assert_array_equal(b, normal(len(order)))


@every_pattern
def test_solves_and_the_selected_inverse_match_the_dense_inverse(name):
    case = problem(name)
    factor, inverse = case.factor(), np.linalg.inv(case.matrix)
    assert_allclose(selected_inverse(factor), inverse[case.rows, case.columns], atol=1e-12)
    for shape in [(), (0,), (1,), (5,)]:
        b = np.asfortranarray(normal(len(inverse), *shape))
        assert_allclose(solve(factor, b), inverse @ b, atol=1e-11, strict=True)
        assert_array_equal(b, normal(*b.shape))


@every_pattern
def test_products_with_the_inverse_match_dense_ones(name):
    case = problem(name)
    lines = normal(9, len(case.matrix))
    lines *= np.abs(lines) >= np.sort(np.abs(lines))[:, [-min(3, len(case.matrix))]]
    lines[4] = 0
    found = InverseProducts(case.analysis(), sparse.csr_array(lines))(case.factor())
    assert_allclose(found, lines @ np.linalg.solve(case.matrix, lines.T), atol=1e-11)


@every_path
@pytest.mark.parametrize("count", [0, 1, 4])
def test_each_draw_is_the_backward_solve_of_standard_normals(name, count):
    factor = problem(name).factor()
    expected = np.empty((count, len(problem(name).matrix)))
    for z, out in zip(normal(*expected.shape), expected, strict=True):
        backward(factor, z, out)
    draws = sample(factor, np.random.default_rng(2), count)
    assert_allclose(draws, expected, atol=1e-12, strict=True)


@every_path
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1e9])
def test_a_bad_value_fails_and_leaves_no_trace(name, bad):
    case = problem(name)
    factor, b = case.factor(), normal(len(case.matrix))
    expected = solve(factor, b)
    ends = factor.supernodes.order[[0, -1]]
    pivots = np.flatnonzero((case.rows == case.columns) & np.isin(case.rows, ends))
    for entry in [*pivots, *np.flatnonzero(case.rows != case.columns)[:4]]:
        values = case.values
        values[entry] = bad
        assert factorise(factor, values) is False
        assert np.isnan(factor.log_determinant)
    assert factorise(factor, case.values) is True
    assert_array_equal(solve(factor, b), expected)


def test_a_singular_matrix_fails():
    factor = new_factor(analyse([0, 1, 1], [0, 0, 1], 2))
    assert not factorise(factor, np.ones(3))
    assert not factorise(factor, np.zeros(3))


@every_path
@pytest.mark.parametrize("scale", [1e-250, 3.0, 1e250])
def test_refactoring_follows_the_values_at_any_scale(name, scale):
    case = problem(name)
    factor, b = case.factor(), normal(len(case.matrix))
    log_determinant, x = factor.log_determinant, solve(factor, b)
    selected_inverse(factor)
    assert factorise(factor, scale * case.values)
    assert factor.log_determinant == pytest.approx(log_determinant + len(b) * np.log(scale))
    assert_allclose(scale * solve(factor, b), x, atol=1e-11)


def test_an_empty_matrix_has_determinant_one():
    factor = new_factor(analyse([], [], 0))
    assert factorise(factor, np.empty(0))
    assert factor.log_determinant == 0
    assert solve(factor, np.empty((0, 2))).shape == (0, 2)
    assert selected_inverse(factor).shape == (0,)


def test_short_vectors_are_refused():
    case = problem("dense 5")
    factor = case.factor()
    for kernel in (forward, backward):
        with pytest.raises(ValueError, match="shorter"):
            kernel(factor, np.ones(5), np.empty(4))
    with pytest.raises(ValueError, match="5 rows"):
        solve(factor, np.ones((4, 2)))
    assert not factorise(factor, case.values[:-1])


def test_an_unfilled_factor_is_refused():
    factor = new_factor(problem("dense 5").analysis())
    with pytest.raises(ValueError, match="Call factorise"):
        solve(factor, np.ones(5))


@every_path
def test_a_pickled_factor_works_on_its_own(name):
    case = problem(name)
    factor, b = case.factor(), normal(len(case.matrix))
    expected, copy = solve(factor, b), pickle.loads(pickle.dumps(factor))
    assert factorise(factor, 2 * case.values)
    assert_allclose(solve(copy, b), expected, atol=1e-13)
    assert factorise(copy, 2 * case.values)
    assert copy.log_determinant == pytest.approx(factor.log_determinant)


def test_threads_share_a_pickled_analysis():
    case = problem("placed grid")
    analysis = pickle.loads(pickle.dumps(case.analysis()))

    def log_determinant(scale):
        factor, values = new_factor(analysis), scale * case.values
        assert all(factorise(factor, values) for _ in range(20))
        return factor.log_determinant

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(log_determinant, [1, 2, 3, 4]))
    assert results == [log_determinant(scale) for scale in [1, 2, 3, 4]]


class Solver(Record):
    factor: Factor
    factorise: Callable[[Factor, Vector], bool]
    forward: Callable[[Factor, Vector, Vector], None]


def test_compiled_code_calls_the_kernels_directly_or_through_a_record():
    @numba.njit
    def solve_in_place(solver, values, b, halfway):
        succeeded = solver.factorise(solver.factor, values)
        solver.forward(solver.factor, b, halfway)
        backward(solver.factor, halfway, b)
        return succeeded

    case = problem("arrow")
    solver = Solver(factor=new_factor(case.analysis()), factorise=factorise, forward=forward)
    x = normal(len(case.matrix))
    assert solve_in_place(solver, case.values, x, np.empty_like(x))
    assert_allclose(case.matrix @ x, normal(len(x)), atol=1e-11)
