"""Mistakes in choosing a family, and what is said about them."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.engines.base import Breakdown
from tests.support import assert_recovers


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("negbinomial", "negative_binomial"),
        ("nbinom2", "negative_binomial"),
        ("normal", "gaussian"),
        ("Gamma(link='log')", "gamma"),
        ("Zero-inflated Poisson", "zero_inflated_poisson"),
        ("poison", "poisson"),
        ("hurdle_lognormal", None),
    ],
)
def test_other_packages_names(written, meant):
    with pytest.raises(ff.InputError) as caught:
        ff.Model("y ~ x", family=written)
    assert (
        f"Did you mean '{meant}'" in str(caught.value) if meant else "Did" not in str(caught.value)
    )


def sprayed(family, chances, rng):
    spray = np.arange(80) % 2
    amounts = {"hurdle_gamma": rng.gamma(4, 1, 80), "zero_inflated_poisson": rng.poisson(6, 80)}
    y = amounts.get(family, rng.beta(4, 4, 80)) * (rng.random(80) > np.take(chances, spray))
    return pd.DataFrame({"y": y, "spray": np.take(["no", "yes"], spray), "x": rng.random(80)})


@pytest.mark.parametrize(
    ("family", "name"),
    [("hurdle_gamma", "hu"), ("zero_inflated_poisson", "zi"), ("zero_one_inflated_beta", "zoi")],
)
def test_a_treatment_that_causes_zeros_needs_its_own_line(family, name):
    data = sprayed(family, [0.05, 0.75], np.random.default_rng(0))
    with pytest.warns(ff.FitWarning, match=f"Add the line '{name} ~ spray'"):
        ff.fit("y ~ spray + x", data, family=family, seed=1)
    fit = ff.fit(["y ~ spray", f"{name} ~ spray"], data, family=family, seed=1)
    found = fit.means("spray")
    assert (abs(found["mean"] - data.groupby("spray")["y"].mean()) < found["sd"]).all()


@pytest.mark.parametrize("share", [0.03, 0.4])
def test_zeros_that_fall_at_random_pass(share):
    rng = np.random.default_rng(1)
    for _ in range(5):
        data = sprayed("hurdle_gamma", [share, share], rng)
        assert ff.fit("y ~ spray + x", data, family="hurdle_gamma", seed=1).check().ok


def test_extra_zeros_do_not_hide_overdispersion():
    counts = np.random.default_rng(2).negative_binomial(1, 0.1, 200)
    with pytest.warns(ff.FitWarning, match="Overdispersion.*negative_binomial"):
        ff.fit("y ~ 1", {"y": counts}, family="zero_inflated_poisson", seed=1)


def test_shares_that_are_declared_as_percentages():
    shares = np.random.default_rng(3).beta(2, 2, 50)
    with pytest.warns(ff.FitWarning, match="shares and not percentages"):
        ff.fit("y | bounds(0, 100) ~ 1", {"y": shares}, family="beta", seed=1)


def test_a_t_tells_a_hot_spot_from_outliers():
    y, spot = np.random.default_rng(0).normal(size=200), 1.0 * (np.arange(200) < 20)
    y[[50, 60, 70]] = 1e4, -3e3, 500
    fit = ff.fit("y ~ spot", {"spot": spot, "y": y + 300 * spot}, family="student_t", seed=1)
    assert_recovers(fit, {"Intercept": 0, "spot": 300})
    assert fit.summary().loc["spot", "sd"] < 0.4


def test_a_t_refuses_mostly_equal_values():
    y = np.random.default_rng(0).normal(-0.3, 1, 200).clip(0)
    with pytest.raises(ff.InputError, match=r"exactly 0.*hurdle_gamma"):
        ff.fit("y ~ 1", {"y": y}, family="student_t")


def test_mcmc_takes_over_where_laplace_finds_no_mode():
    y = np.random.default_rng(0).standard_t(4, 60)
    with mock.patch.object(ff.Laplace, "run", side_effect=Breakdown("None.")):
        assert "took over from the Laplace engine. It found no" in repr(ff.fit("y ~ 1", {"y": y}))
        with pytest.raises(ff.InputError, match="None"):
            ff.fit("y ~ 1", {"y": y}, engine="laplace")
