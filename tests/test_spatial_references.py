"""The dense reference posteriors in ../shared, with the tolerances stated there."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff


class Case(NamedTuple):
    family: str
    formula: str
    range_median: float
    sd_limit: float
    criteria: dict


CASES = {
    "meuse": Case(
        "gaussian",
        "cadmium ~ elev + dist + om",
        0.5,
        5,
        {"log_evidence": -331.38, "waic": 590.7, "lpml": -304.75},
    ),
    "rongelap": Case(
        "poisson", "count ~ offset(log(time))", 0.3, 2, {"log_evidence": -1330.73, "waic": 1788.3}
    ),
    "gambia": Case(
        "binomial",
        "pos ~ age_years + netuse + treated + green + phc",
        25,
        2,
        {"log_evidence": -1220.48, "waic": 2329.8, "lpml": -1164.94},
    ),
}


def fitted(folder, case, coefficients, **options):
    mesh = ff.Mesh(*(pd.read_csv(folder / f"{part}.csv") for part in ("vertices", "triangles")))
    sds = ["field.sd", "sigma"][: 1 + (case.family == "gaussian")]
    priors = dict.fromkeys(coefficients, "normal(0, 31.6228)")
    priors |= dict.fromkeys(sds, f"pc_sd({case.sd_limit}, 0.05)")
    priors["field.range"] = f"pc_range({case.range_median}, 0.5)"
    formula = f"{case.formula} + matern(sx, sy, mesh=mesh, name='field')"
    model = ff.Model(formula, family=case.family, priors=priors, context={"mesh": mesh})
    return model.fit(next(folder.glob("data.csv*")), seed=1, **options)


def assert_agrees(found, reference):
    assert ((found["mean"] - reference["mean"]).abs() / reference.sd).max() < 0.1
    assert_allclose(found.sd, reference.sd, rtol=0.1)


@pytest.mark.parametrize("name", CASES)
def test_laplace(shared, name):
    folder, case = shared / "reference" / name, CASES[name]
    reference = pd.read_csv(folder / "posterior.csv", index_col=0)
    hyper = reference.index.str.match("field|sigma")
    fit = fitted(folder, case, reference.index[~hyper])
    assert "Engine  Laplace" in repr(fit)
    assert fit.check().ok
    summary = fit.summary().loc[reference.index]
    assert_agrees(summary[~hyper], reference[~hyper])
    assert ((summary["mean"] - reference["mean"]).abs() / reference.sd).max() < 0.1
    assert_allclose(
        summary.loc[hyper, ["lower", "median", "upper"]],
        reference.loc[hyper, ["q025", "q50", "q975"]],
        rtol=0.1,
    )
    offsets = ["offset(log(time))"] if "offset" in case.formula else []
    rows = fit.predict(what="link", exclude=offsets)
    assert_agrees(rows, pd.read_csv(folder / "linear_predictor.csv"))
    for criterion, value in case.criteria.items():
        tolerance = 0.5 if criterion == "log_evidence" else 3
        assert fit.criteria()[criterion] == pytest.approx(value, abs=tolerance)


def test_mcmc(shared):
    folder = shared / "reference" / "meuse"
    reference = pd.read_csv(folder / "posterior.csv", index_col=0)
    fit = fitted(folder, CASES["meuse"], reference.index[:4], engine="mcmc")
    summary = fit.summary().loc[reference.index]
    assert fit.check().ok
    assert ((summary["mean"] - reference["mean"]).abs() / reference.sd * summary.ess**0.5).max() < 4


@pytest.mark.parametrize(("family", "inla"), [("gaussian", 0.1765), ("poisson", 0.1907)])
def test_ten_thousand_rows_are_recovered_as_well_as_by_r_inla(shared, family, inla):
    folder, case = (
        shared / "reference" / "sim_10k",
        Case(family, f"y_{family} ~ x1 + x2", 0.1, 2, {}),
    )
    fit = fitted(folder, case, ["Intercept", "x1", "x2"])
    assert "Engine  Laplace" in repr(fit)
    assert fit.check().ok
    errors = fit.predict(what="link")["mean"] - pd.read_csv(folder / "data.csv.gz").eta_true
    assert np.sqrt(np.mean(errors**2)) < 1.01 * inla
