"""The autoregression's likelihood and correlogram, against dense covariance algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from fieldfit.families.base import DENSITY
from fieldfit.model.built import build, settle
from fieldfit.model.likelihood import require
from fieldfit.residuals.autoregression import Series, predecessors
from fieldfit.residuals.correlogram import correlogram
from fieldfit.residuals.whitening import new_whitening, set_phi
from tests.engines import twin

PHIS = [[0.8], [-0.7], [1.2, -0.5], [-0.6, -0.3], [0.5, -0.4, 0.6], [0.3, 0.2, -0.4, 0.5]]


def companion(phi):
    matrix = np.tile(np.eye(phi.shape[-1], k=-1), (*phi.shape[:-1], 1, 1))
    matrix[..., 0, :] = phi
    return matrix


def is_stationary(phi):
    return np.abs(np.linalg.eigvals(companion(np.asarray(phi)))).max(axis=-1) < 1


def ar_covariance(phi, steps, series=0):
    """(..., row, row) for φ (..., order) and unit innovations, by Yule and Walker's equations."""
    phi, steps = np.asarray(phi, float), np.asarray(steps, float)
    series, order = np.broadcast_to(np.asarray(series), steps.shape), phi.shape[-1]
    lags, same = np.abs(steps[:, None] - steps), series[:, None] == series
    if order == 1:
        return same * phi[..., None] ** lags / (1 - phi[..., None] ** 2)
    system = np.tile(np.eye(order + 1), (*phi.shape[:-1], 1, 1))
    for k, j in np.ndindex(order + 1, order):
        system[..., k, abs(k - j - 1)] -= phi[..., j]
    gamma = list(np.moveaxis(np.linalg.inv(system)[..., 0], -1, 0))
    while len(gamma) <= lags.max():
        gamma.append(sum(phi[..., j] * gamma[-1 - j] for j in range(order)))
    return same * np.stack(gamma, axis=-1)[..., lags.astype(int)]


def series_data(steps, seed=0):
    """Shuffled rows, from the times of each series in steps of 7 days."""
    rng = np.random.default_rng(seed)
    frame = pd.concat(pd.DataFrame({"step": own, "plant": name}) for name, own in steps.items())
    frame = frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)
    x, noise = rng.standard_normal((2, len(frame)))
    return frame.assign(day=3 + 7.0 * frame.step, x=x, y=1 + 0.5 * x + 0.6 * noise)


def assert_matches_dense(data, phi, steps, tolerance=1e-9):
    """Row by row, each given those before it. The tolerance allows for rounding."""
    formula = [f"y ~ x + ar(day, order={len(phi)}, group=plant)", "sigma ~ x"]
    structure, table = twin.frozen(formula, data)
    built = build(structure, table)
    given = {"Intercept": 0.8, "x": 0.4, "sigma_Intercept": -0.3, "sigma_x": 0.25}
    given |= {f"ar.phi{j}": value for j, value in enumerate(phi, 1)}
    for each in structure.named():
        built.values[each.position] = given[each.name]
    settle(built)
    total = require(built.response, built.response.current, DENSITY)
    seen = data.y.notna().to_numpy()
    data, steps = data[seen], np.asarray(steps)[seen]
    sd, residuals = (
        np.exp(-0.3 + 0.25 * data.x.to_numpy()),
        (data.y - 0.8 - 0.4 * data.x).to_numpy(),
    )
    covariance, order = np.outer(sd, sd) * ar_covariance(phi, steps, data.plant), np.argsort(steps)
    root = np.linalg.cholesky(covariance[np.ix_(order, order)])
    wanted = stats.norm.logpdf(np.linalg.solve(root, residuals[order])) - np.log(np.diag(root))
    np.testing.assert_allclose(built.response.current.log_density[order], wanted, atol=tolerance)
    assert total == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(residuals))


@pytest.mark.parametrize("phi", PHIS)
def test_likelihood_with_gaps_groups_and_a_varying_sigma(phi):
    kept = np.flatnonzero(np.random.default_rng(1).random(60) < 0.75)
    data = series_data({"a": range(30), "b": kept, "c": [4], "d": [2, 3], "e": [0, 2, 4, 7, 300]})
    data.loc[[3, 17], "y"] = np.nan
    assert_matches_dense(data, phi, data.step)


@pytest.mark.parametrize("phi", PHIS[2:])
def test_likelihood_of_a_long_series_without_a_run_of_consecutive_times(phi):
    data = series_data({"a": range(6), "b": np.cumsum(np.resize([2, 3], 90))})
    assert_matches_dense(data, phi, data.step)


@pytest.mark.parametrize("phi", [0.05, 0.6, 0.98])
def test_uneven_times_refer_to_the_median_gap(phi):
    gaps = np.random.default_rng(2).uniform(0.1, 3, (2, 15))
    data = series_data(dict(zip("ab", np.cumsum(gaps, axis=1), strict=True)))
    # Lags are rounded to 1e-9 steps, and at φ = 0.98 a log density has slopes up to 1e4 in them.
    assert_matches_dense(data, [phi], data.step / np.median(gaps[:, 1:]), 1e-5)


@pytest.mark.parametrize("months", [1, 3])
def test_calendar_months_are_even_steps(months):
    data = series_data({"a": np.delete(np.arange(30), [4, 11, 12])})
    dates = np.datetime64("2019-11") + months * data.step.to_numpy()
    assert_matches_dense(data.assign(day=dates.astype("datetime64[s]")), [0.5, -0.4], data.step)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_stationarity_is_that_of_the_companion_matrix(order):
    whitening = new_whitening(order, np.arange(6.0), np.arange(6) - 1)
    phis = np.random.default_rng(3).uniform(-1.3, 1.3, (400, order))
    assert [set_phi(whitening, phi) for phi in phis] == is_stationary(phis).tolist()


def test_correlogram_is_the_usual_one_without_gaps():
    z = np.random.default_rng(4).standard_normal((2, 40)).cumsum(axis=1)
    time = np.tile(np.arange(40.0), 2)
    found = correlogram(Series(time, predecessors(np.arange(80) // 40, time)), z.ravel(), 6)
    z = z - z.mean()
    acf = np.array([np.sum(z[:, k:] * z[:, : 40 - k]) for k in range(7)]) / np.sum(z * z)
    pacf = [linalg.solve_toeplitz(acf[:k], acf[1 : k + 1])[-1] for k in range(1, 7)]
    np.testing.assert_allclose(found[["acf", "pacf"]].T, [acf[1:], pacf], atol=1e-12)
    assert found["pairs"].tolist() == [80 - 2 * k for k in range(1, 7)]


def test_gaps_do_not_shrink_the_correlogram():
    rng, (plants, length) = np.random.default_rng(5), (200, 200)
    covariance = ar_covariance([0.6, -0.3], np.arange(length))
    z = rng.standard_normal((plants, length)) @ np.linalg.cholesky(covariance).T
    plant, time = np.nonzero(rng.random(z.shape) < 0.6)
    found = correlogram(Series(1.0 * time, predecessors(plant, time)), z[plant, time], 3)
    acf = covariance[0] / covariance[0, 0]
    error = np.sqrt(2 * np.sum(acf**2) / found["pairs"])  # a bound, from Bartlett's formula
    assert (np.abs(found["acf"] - acf[1:4]) < 4 * error).all()
