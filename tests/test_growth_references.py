"""Growth data with independent answers from ../shared."""

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.curves.curve import read_curve
from fieldfit.curves.start import Start
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.table import Table

PRIORS = {
    "asymptote": "gamma(10, 0.04)",
    "inflection": "gamma(1.5, 0.003)",
    "rate": "beta(2.25, 1500)",
    "ar.phi1": "beta(3, 2, -1, 1)",
    "sigma": "pc_sd(20, 0.05)",
}
NIST = {"Rat42": "logistic(x)", "Rat43": "richards(x)"}


@pytest.mark.parametrize("engine", ["auto", "mcmc"])
def test_the_reference_series(shared, engine):
    folder = shared / "reference" / "growth"
    formula = "height ~ logistic(day) + ar(day)"
    fit = ff.fit(formula, folder / "data.csv", priors=PRIORS, engine=engine, seed=1)
    reference = pd.read_csv(folder / "posterior.csv", index_col=0)
    found = fit.summary().loc[reference.index]
    assert fit.check().ok
    assert ("Engine  SIR" in repr(fit)) == (engine == "auto")
    for ours, theirs, limit in [
        ("mean", "mean", 0.1),
        ("sd", "sd", 0.1),
        ("lower", "q025", 0.25),
        ("upper", "q975", 0.25),
    ]:
        assert ((found[ours] - reference[theirs]).abs() / reference.sd).max() < limit


@pytest.mark.parametrize("name", NIST)
def test_nist(shared, name):
    data = pd.read_csv(shared / "data" / f"nist_{name.lower()}.csv")
    certified = pd.read_csv(shared / "reference" / "nist_certified.csv").query("dataset == @name")
    curve = read_curve(parse_expression(NIST[name]), Table(data))
    start = Start(curve, Table(data), data.y.to_numpy(), (-np.inf, np.inf), {})
    assert start.optimum.squares == pytest.approx(certified.rss.iloc[0], rel=1e-7)
    fit = ff.fit(f"y ~ {NIST[name]}", data, seed=1)
    draws, shape = fit.draws, fit.draws.get("shape", 1.0)
    with np.errstate(invalid="ignore"):  # NIST's form has no negative shapes
        second = draws["rate"] * draws["inflection"] + np.log(shape)
    ours = [draws["asymptote"], second, draws["rate"], shape][: len(certified)]
    assert fit.check().ok
    distances = (
        [np.nanmedian(each) for each in ours] - certified.certified
    ) / certified.certified_sd
    assert distances.abs().max() < 0.3


def test_orange(shared):
    lines = ["circumference ~ logistic(age)", "asymptote ~ (1 | Tree)"]
    fit = ff.fit(lines, shared / "data" / "orange.csv", seed=1)
    nlme = {
        "asymptote_Intercept": 191.05,
        "inflection": 722.56,
        "rate": 1 / 344.17,
        "asymptote_(1 | Tree).sd": 31.5,
        "sigma": 7.85,
    }
    found = fit.summary().loc[list(nlme)]
    assert fit.check().ok
    # nlme gives maxima, and with five trees the posteriors are skewed.
    assert ((found["mode"] - pd.Series(nlme)).abs() / found.sd).max() < 0.3


def test_soybean(shared):
    data = pd.read_csv(shared / "data" / "soybean.csv")
    lines = ["weight ~ logistic(Time)", "asymptote ~ Variety + (1 | Plot)", "sigma ~ log(mu)"]
    fit = ff.fit([*lines, "inflection ~ Variety + (1 | Plot)"], data, seed=1)
    assert fit.check().ok
    assert fit.growth().loc[("P - F", "asymptote"), "lower"] > 0
    # Weights span a factor of 1,000, and the residuals are alike at both ends.
    early, late = (fit.residuals()[rows].std() for rows in (data.Time < 30, data.Time > 65))
    assert 2 / 3 < early / late < 3 / 2
