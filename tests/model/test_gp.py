import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fieldfit as ff
from fieldfit.formula.table import Table
from fieldfit.geo.covariance import JITTER
from fieldfit.geo.waves import WAVES
from fieldfit.model.freeze import freeze
from tests.geo.test_covariance import matern, normals
from tests.support import assert_recovers, quick


def frame(points):
    return pd.DataFrame(points, columns=["x", "y"][: points.shape[1]])


def term_of(text, data, **context):
    data = data.assign(z=np.sin(np.arange(len(data))))
    specification = ff.Model(f"z ~ {text}")._specification
    return freeze(specification, data, context, "raise").structure.predictors[0].terms[-1]


def dense(penalty, *hyperparameters):
    log_determinant = penalty.fill(penalty, np.array(hyperparameters, float))
    matrix = np.zeros((penalty.rows.max() + 1,) * 2)
    matrix[penalty.rows, penalty.columns] = matrix[penalty.columns, penalty.rows] = penalty.values
    return matrix, log_determinant


def covariance(points, range_, nu):
    return matern(cdist(points, points), range_, nu) + JITTER * np.eye(len(points))


def scattered(count, axes=2, seed=0):
    return np.random.default_rng(seed).random((count, axes))


@pytest.mark.parametrize(
    ("text", "axes", "nu"),
    [
        ("gp(x, y)", 2, 0.5),
        ("gp(x, y, nu=1.3)", 2, 1.3),
        ("gp(x, y, nu=2.5, neighbours=100)", 2, 2.5),
        ("gp(x)", 1, 0.5),
        ("gp(x, nu=0.8)", 1, 0.8),
    ],
)
def test_the_precision_inverts_the_covariance(text, axes, nu):
    term = term_of(text, frame(scattered(40, axes)))
    penalty = term.penalty()
    for range_, sd in [(0.3, 2), (0.3, 0.5), (0.05, 0.5), (0.3, 1)]:
        precision, log_determinant = dense(penalty, range_, sd)
        expected = sd**2 * covariance(term.positions(), range_, nu)
        assert_allclose(np.linalg.inv(precision), expected, atol=1e-6)
        assert log_determinant == pytest.approx(-np.linalg.slogdet(expected)[1], abs=1e-6)


@pytest.mark.parametrize(("axes", "nu"), [(2, 0.5), (2, 1.5), (1, 1), (1, 2.5)])
def test_vecchia_takes_over_and_keeps_the_covariance(axes, nu):
    term = term_of(f"gp({'x, y' if axes == 2 else 'x'}, nu={nu})", frame(scattered(600, axes)))
    assert term.neighbours
    for range_ in (0.1, 0.6):
        precision, log_determinant = dense(term.penalty(), range_, 1)
        assert log_determinant == pytest.approx(np.linalg.slogdet(precision)[1], abs=1e-3)
        errors = np.linalg.inv(precision) - covariance(term.positions(), range_, nu)
        assert errors.std() < 0.01


@pytest.mark.parametrize("option", ["", ", neighbours=10"])
def test_a_smooth_field_at_close_places_can_be_differenced(option):
    points = scattered(100)
    penalty = term_of(f"gp(x, y, nu=5{option})", frame(np.r_[points, points + 1e-6])).penalty()

    def slope(step):
        ends = [penalty.fill(penalty, np.array([np.exp(h), 1])) for h in (step, -step)]
        return (ends[0] - ends[1]) / (2 * step)

    assert slope(1e-4) == pytest.approx(slope(2e-3), abs=0.05)
    for impossible in ([np.nan, 1], [0, 1], [1, 0]):
        assert penalty.fill(penalty, np.array(impossible, float)) == -np.inf
    assert np.isfinite(slope(1e-4))


def test_units_origin_and_row_order_do_not_change_a_grids_neighbours():
    grid = frame(np.indices((23, 31)).reshape(2, -1).T * 0.1)
    moved = (grid * 3.3 + [4e5, 6e6]).sample(frac=1, random_state=0)
    first, second = (term_of("gp(x, y)", each).penalty() for each in (grid, moved))
    assert_array_equal(first.rows, second.rows)
    assert_allclose(dense(first, 1, 1)[0], dense(second, 3.3, 1)[0], atol=1e-6)


def test_repeated_places_share_a_value_and_levels_have_a_copy_each():
    points = scattered(20)
    data = frame(np.r_[points, points, points * (1 + 1e-13)]).assign(crop=[*"a" * 40, *"b" * 20])
    term = term_of("gp(x, y, by=crop)", data)
    assert [each.name for each in term.hyperparameters] == [
        "gp(x, y, by=crop).range",
        "gp(x, y, by=crop).sd",
    ]
    design = term.marginal_basis(Table(data)).basis.matrix(term.size)
    precision, log_determinant = dense(term.penalty(), 0.4, 1)
    expected = np.kron([[1, 1, 0], [1, 1, 0], [0, 0, 1]], covariance(points, 0.4, 0.5))
    assert term.size == 40
    assert_allclose(design @ np.linalg.inv(precision) @ design.T, expected, atol=1e-7)
    assert log_determinant == pytest.approx(np.linalg.slogdet(precision)[1])
    assert term.marginal_basis(Table(data.assign(x=data.x + 0.01))) is None


def drawn(term, data, draws, hyperparameters, noise):
    grown, values = term.extended(Table(data), draws, hyperparameters, noise)
    return grown.basis(Table(data)).matrix(grown.size) @ values


def kriged(points, new, range_, nu):
    across = matern(cdist(new, points), range_, nu)
    weights = np.linalg.solve(covariance(points, range_, nu), across.T).T
    return weights, covariance(new, range_, nu) - weights @ across.T


def residual_root(term, new, range_, sd):
    """Each draw gets a single 1 among its normals, so the draws are a root of the covariance."""
    rows, hyperparameters = iter(np.eye(2 * WAVES)), np.tile([[range_], [sd]], 2 * WAVES)
    zeros = np.zeros((term.size, 2 * WAVES))
    return drawn(term, frame(new), zeros, hyperparameters, lambda _: next(rows))


@pytest.mark.parametrize(
    ("text", "axes", "count"),
    [
        ("gp(x, y)", 2, 80),
        ("gp(x, y, nu=2.5)", 2, 80),
        ("gp(x, y, nu=1, neighbours=9)", 2, 40),
        ("gp(x)", 1, 90),
        ("gp(x, nu=1.5, neighbours=9)", 1, 90),
    ],
)
def test_new_places_get_each_draws_kriging_mean_and_variance(text, axes, count):
    term, new = term_of(text, frame(scattered(count, axes))), 1.2 * scattered(30, axes, 1)
    ranges, points = np.array([0.07, 0.2, 0.33, 1.5]), term.positions()
    white = np.random.default_rng(2).standard_normal(count)
    draws = np.array([np.linalg.cholesky(covariance(points, r, term.nu)) @ white for r in ranges])
    means = drawn(term, frame(new), draws.T, np.array([ranges, np.ones(4)]), lambda _: np.zeros(4))
    for range_, draw, mean in zip(ranges, draws, means.T, strict=True):
        weights, left = kriged(points, new, range_, term.nu)
        sds = np.sqrt(np.diag(left))
        assert_allclose((mean - weights @ draw) / sds, 0, atol=0.03)
        assert_allclose(np.linalg.norm(residual_root(term, new, range_, 3), axis=1), 3 * sds, 5e-3)


@pytest.mark.parametrize("text", ["gp(x, y)", "gp(x, y, nu=1.5, neighbours=10)"])
@pytest.mark.parametrize(("corner", "side"), [(0.4, 0.05), (0.3, 0.3), (1.0, 0.3)])
def test_a_blocks_average_has_the_kriging_variance(text, corner, side):
    term = term_of(text, frame(scattered(100)))
    block = corner + side * np.indices((12, 12)).reshape(2, -1).T / 11
    expected = np.sqrt(kriged(term.positions(), block, 0.4, term.nu)[1].mean())
    found = np.linalg.norm(residual_root(term, block, 0.4, 1).mean(axis=0))
    assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("option", ["", ", neighbours=8"])
def test_a_rows_draws_depend_on_no_other_row_or_draw(option):
    data = frame(scattered(90)).assign(crop=[*"abc"] * 30)
    term, rng = term_of(f"gp(x, y, by=crop{option})", data), np.random.default_rng(3)
    new = pd.concat([data[:5], data[:20].assign(x=data.x + 0.03), data[:2].assign(x=9, y=9)])
    draws, hyperparameters = rng.normal(size=(term.size, 200)), rng.lognormal(-1, 0.5, (2, 200))
    whole = drawn(term, new, draws, hyperparameters, normals(200))
    assert_array_equal(whole[:5], drawn(term, data[:5], draws, hyperparameters, None))
    assert abs(np.corrcoef(whole[-2:])[0, 1]) < 0.3  # two levels at one new place
    for rows in ([9], [24, 2, 11]):
        some = draws[:, ::70], hyperparameters[:, ::70], lambda key: normals(200)(key)[::70]
        assert_allclose(drawn(term, new.iloc[rows], *some), whole[rows, ::70], atol=1e-9)


@pytest.mark.parametrize("option", ["", ", neighbours=20"])
def test_the_fit_and_its_predictions_are_the_gaussian_posterior(option):
    places, rng = np.r_[scattered(50), 0.2 + 0.6 * scattered(15, seed=4)], np.random.default_rng(5)
    prior = 4 + 1.5**2 * covariance(places, 0.4, 1.5)
    rows = np.r_[np.arange(50), np.arange(10)]
    seen = prior[np.ix_(rows, rows)] + 0.3**2 * np.eye(60)
    z = np.linalg.cholesky(seen) @ rng.standard_normal(60)
    gain = np.linalg.solve(seen, prior[rows]).T
    sds = np.sqrt(np.diag(prior - gain @ prior[rows]))
    priors = {"f.range": "fixed(0.4)", "f.sd": "fixed(1.5)", "sigma": "fixed(0.3)"}
    fit = ff.fit(
        f"z ~ gp(x, y, nu=1.5, name='f'{option})",
        frame(places[rows]).assign(z=z),
        priors=priors | {"Intercept": "normal(0, 2)"},
        engine="mcmc",
        seed=1,
    )
    found = fit.predict(frame(places))
    error = 4 / np.sqrt(fit.summary().loc["Intercept", "ess"])
    assert_allclose((found["mean"] - gain @ z) / sds, 0, atol=error)
    assert_allclose(found["sd"], sds, rtol=error)


def test_a_series_of_dates_recovers_its_range_in_days_and_flags_forecasts():
    rng = np.random.default_rng(6)
    days = np.sort(rng.choice(2000, 300, replace=False))
    field = 2 * np.linalg.cholesky(covariance(days[:, None], 80, 0.5)) @ rng.standard_normal(300)
    data = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "z": rng.normal(field, 0.5)})
    fit = quick("z ~ gp(day)", data, 300)
    assert_recovers(fit, {"gp(day).range": 80, "gp(day).sd": 2, "sigma": 0.5})
    with pytest.warns(ff.FitWarning, match="Extrapolating"):
        found = fit.predict({"day": ["2022-03-04", "2030-01-01"]})
    assert found["extrapolated"].tolist() == [False, True]
    assert found["sd"][1] == pytest.approx(2, rel=0.25)


def test_a_varying_coefficient_predicts_rows_without_a_response():
    rng = np.random.default_rng(7)
    data = frame(scattered(80)).assign(dose=rng.normal(0, 100, 80))
    truth = data.dose * np.sin(3 * data.x) / 100
    data["z"] = np.where(data.index < 75, rng.normal(truth, 0.05), np.nan)
    fit = quick("z ~ gp(x, y, nu=2.5, by=dose)", data)
    assert_allclose(fit.predict()["mean"], truth, atol=0.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gp(x, y, nu=0)", "'nu' must be a number above 0"),
        ("gp(x, y, nu=11)", "at most 10"),
        ("gp(x, y, nu=[1, 2])", "'nu' must be a number"),
        ("gp(x, y, neighbours=0)", "whole number from 1 to 100"),
        ("gp(x, y, neighbours=2.5)", "whole number"),
        ("gp(x, y, neighbors=5)", "Did you mean 'neighbours'"),
        ("gp(x, y, same)", "takes 1 to 2"),
        ("gp(x, x)", "two different coordinates"),
        ("gp(same)", "same coordinates"),
        ("gp(x, gap)", "missing"),
        ("gp(x, y, by=C(plot), neighbours=100)", "too large for memory"),
    ],
)
def test_bad_input_is_refused(text, message):
    data = frame(scattered(300)).assign(same=1.0, plot=np.arange(300) // 2)
    with pytest.raises(ff.InputError, match=message):
        term_of(text, data.assign(gap=data.y.mask(data.index == 3)))
