"""Simulated tables have the truth that their docstrings state."""

import numpy as np
import pytest
from scipy import special
from scipy.spatial.distance import pdist

import fieldfit as ff


@pytest.mark.parametrize("ratio", [0.003, 0.006, 0.012])
def test_the_trials_economic_optimum(ratio):
    rates = np.linspace(0, 280, 2801)
    best = rates[np.argmax(ff.datasets.trial_response(rates) - ratio * rates)]
    assert best == pytest.approx(190 - 190**2 * ratio / 9, abs=0.1)


def test_the_trials_blocks_and_errors():
    plots = ff.datasets.simulate_trial(blocks=2000)
    plots["error"] = plots["yield"] - ff.datasets.trial_response(plots["N"])
    errors = plots.pivot(index="block", columns="N", values="error").to_numpy()
    assert errors.shape == (2000, 8)
    assert np.cov(errors.T) == pytest.approx(0.4**2 + 0.35**2 * np.eye(8), abs=0.035)


def test_weed_patches_have_the_matern_variogram():
    farms = [ff.datasets.simulate_counts(300, seed) for seed in range(20)]
    scaled = np.concatenate([pdist(farm[["east", "north"]]) for farm in farms]) * np.sqrt(8) / 300
    halves = np.concatenate([pdist(farm[["patch_true"]]) ** 2 / 2 for farm in farms])
    expected = 0.6**2 * (1 - scaled * special.k1(scaled))
    for low, high in [(0, 0.5), (0.5, 1.5), (1.5, 4)]:
        pairs = (low < scaled) & (scaled <= high)
        assert halves[pairs].mean() == pytest.approx(expected[pairs].mean(), rel=0.12)


def test_weeds_are_poisson_around_their_mean():
    farm = ff.datasets.simulate_counts(5000)
    mean = np.exp(0.5 + 0.03 * farm["moisture"] + farm["patch_true"])
    residuals = (farm["weeds"] - mean) / np.sqrt(mean)
    assert [residuals.mean(), residuals.std()] == pytest.approx([0, 1], abs=0.05)


def test_soil_that_would_fill_the_memory_is_refused():
    with pytest.raises(ff.InputError, match="from 1 to 5,000"):
        ff.datasets.simulate_soil(100_000)
