import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import signal

from fieldfit.engines.mcmc.diagnostics import diagnose

CHANGES = {
    "plain": lambda x: x,
    "ties": np.round,
    "skewed": np.exp,
    "apart": lambda x: x + np.arange(x.shape[1])[:, None],
    "unequal spread": lambda x: x * np.arange(1, x.shape[1] + 1)[:, None],
}


def autoregressions(chains, length):
    """From antithetic to so slow that the autocorrelations never turn negative."""
    noise = np.random.default_rng(0).standard_normal((6, chains, length))
    pairs = zip([-0.95, -0.5, 0, 0.5, 0.95, 0.999], noise, strict=True)
    return np.array([signal.lfilter([1], [1, -rho], each) for rho, each in pairs])


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("shape", [(4, 500), (3, 101), (2, 11), (4, 6), (1, 400), (1, 77)], ids=str)
def test_agrees_with_arviz(shape, change):
    draws = CHANGES[change](autoregressions(*shape))
    sizes, rhats = diagnose(draws)
    assert_allclose(sizes, array_stats.ess(draws, method="bulk"), rtol=1e-9)
    if shape[0] > 1:  # ArviZ has no R-hat for one chain
        assert_allclose(rhats, array_stats.rhat(draws, method="rank"), rtol=1e-9)


def test_one_chain_is_judged_by_its_halves():
    steady = np.random.default_rng(0).standard_normal(1_000)
    _, rhats = diagnose(np.array([[steady], [steady + np.linspace(0, 2, 1_000)]]))
    assert rhats[0] < 1.01 < rhats[1]


def test_constant_has_no_diagnostics_but_stuck_chains_fail():
    sizes, rhats = diagnose(np.array([np.ones((4, 100)), np.arange(4.0)[:, None].repeat(100, 1)]))
    assert np.isnan([sizes[0], rhats[0]]).all()
    assert sizes[1] < 10 and rhats[1] > 10
