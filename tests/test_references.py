"""Real data and independent answers from ../shared, with the tolerances stated there."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from tests.support import assert_recovers

SINE = {
    ("gaussian", 0.0): [(-0.605, 0.078), (0.220, 0.090)],
    ("gaussian", 0.8): [(-0.671, 0.124), (0.228, 0.116)],
    ("beta", 0.0): [(0.584, 0.086), (-0.711, 0.104)],
    ("beta", 0.8): [(0.537, 0.093), (-0.697, 0.105)],
}
NAMES = {"gaussian": ("y_gauss", "sigma"), "beta": ("y_beta", "phi")}


def distances(fit, published):
    """From the published means, in published sds."""
    means = fit.summary()["mean"]
    return np.array([abs(means[name] - mean) / sd for name, (mean, sd) in published.items()])


def test_framingham(shared):
    data = shared / "data" / "framingham.csv"
    lines = ["disease ~ sbp + smoking", "sbp ~ measured(sbp1, sbp2) + smoking"]
    fit = ff.fit(lines, data, family="binomial", seed=1)
    published = {"sbp": (1.897, 0.560), "Intercept": (-2.362, 0.271), "smoking": (0.399, 0.300)}
    assert fit.check().ok
    assert distances(fit, published).max() < 0.3
    assert fit.draws["sbp.error_sd"].mean() == pytest.approx(0.115, rel=0.05)


def test_food_expenditure(shared):
    data = shared / "data" / "food_expenditure.csv"
    fit = ff.fit("I(food / income) ~ income + persons", data, family="beta", seed=1)
    published = {
        "Intercept": (-0.622548, 0.224),
        "income": (-0.012299, 0.0030),
        "persons": (0.118462, 0.035),
        "phi": (35.61, 8.1),
    }
    assert fit.check().ok
    assert distances(fit, published).max() < 0.3


def test_mcycle(shared):
    fit = ff.fit(["accel ~ s(times)", "sigma ~ s(times)"], shared / "data" / "mcycle.csv", seed=1)
    bamlss = pd.read_csv(shared / "reference" / "mcycle_bamlss.csv")
    assert fit.check().ok
    for what, theirs in (("mean", "mu"), ("sigma", "sd")):
        ours = fit.predict(bamlss, what)
        assert (
            (ours.lower < bamlss[f"{theirs}_q975"]) & (bamlss[f"{theirs}_q025"] < ours.upper)
        ).all()
        assert bamlss[f"{theirs}_mean"].between(ours.lower, ours.upper).all()


def test_cook_farm(shared):
    data = pd.read_csv(shared / "data" / "cookfarm_grids.csv")
    lines = ["NDRE.M ~ s(eca, k=8) + te(x, y)", "sigma ~ s(TWI)"]
    fit = ff.fit([*lines, "eca ~ measured(Cook_fall_ECa, Cook_spr_ECa)"], data, seed=1)
    assert fit.check().ok
    assert_recovers(fit, {"eca.error_sd": 4.39}, sds=0.3)
    curve, ends = (
        fit.effect("s(eca)"),
        ((data.Cook_fall_ECa + data.Cook_spr_ECa) / 2).quantile([0.1, 0.9]),
    )
    assert -np.diff(np.interp(ends, curve.eca, curve["mean"]))[0] == pytest.approx(0.19, abs=0.01)
    with pytest.raises(ff.InputError, match=r"-0\.037.*gain=True"):
        ff.fit([*lines, "eca ~ measured(log(Cook_fall_ECa), log(Cook_spr_ECa))"], data)


@pytest.mark.parametrize(("family", "cor"), SINE)
def test_sine(shared, family, cor):
    folder, (response, scale) = shared / "reference" / "sine", NAMES[family]
    lines = [
        f"{response} ~ s(x, k=22)",
        f"{scale} ~ v",
        f"x ~ measured(w1, w2, w3, var=error_var, cor={cor})",
    ]
    engine = ff.MCMC(draws=2500, thin=4)
    fit = ff.fit(
        lines, folder / f"data_cor{cor}.csv", family=family, priors="classic", engine=engine, seed=1
    )
    reference = pd.read_csv(folder / f"curve_{family}_cor{cor}.csv")
    curve = fit.predict(reference[["x"]], "link")
    assert ((curve["mean"] - reference["mean"]).abs() / reference.sd).max() < 0.25
    assert_allclose(curve.sd, reference.sd, rtol=0.2)
    published = dict(zip([f"{scale}_Intercept", f"{scale}_v"], SINE[family, cor], strict=True))
    assert distances(fit, published).max() < 0.25
    assert_allclose(
        fit.summary().sd[list(published)], [sd for _, sd in published.values()], rtol=0.2
    )


def test_field(shared):
    data = pd.read_csv(shared / "reference" / "field" / "data.csv.gz")
    mean = "y_gauss ~ date + s(x, k=22) + te(east, north, k=12)"
    readings = "x ~ measured(w1, w2, w3, var=error_var, cor=0.5, unit=cell)"
    fit = ff.fit([mean, "sigma ~ date", readings], data, seed=1)
    assert fit.check().ok
    log_sigma = np.log(fit.predict_draws({"date": ["d1", "d2", "d3", "d4"]}, "sigma"))
    assert (
        np.abs(log_sigma.mean((0, 1)) - [-2.55, -4.2, -2.3, -1.95]) < 3 * log_sigma.std((0, 1))
    ).all()
    cells = data[(data.date == "d1") & (data.x_true < data.x_true.quantile(0.995))][::5]
    naive = ff.fit([mean, "sigma ~ date"], data.assign(x=(data.w1 + data.w2 + data.w3) / 3), seed=1)

    def errors(fit, truth, other):
        """Of one centred term, in sds of the truth: (posterior mean, posterior sd)."""
        draws = fit.predict_draws(cells.assign(x=cells.x_true), exclude=[other])
        draws = draws - draws.mean(axis=-1, keepdims=True) - (truth - truth.mean()).to_numpy()
        return draws.mean((0, 1)) / truth.std(), draws.std((0, 1)) / truth.std()

    surface, surface_sd = errors(fit, cells.f_space, "s(x)")
    assert surface.std() < 0.15
    assert np.mean(np.abs(surface) < 1.96 * surface_sd) > 0.85
    # The true values are skewed here, so their Gaussian model leaves some bias in the curve.
    curve, flattened = (errors(each, cells.f_x, "te(east, north)")[0] for each in (fit, naive))
    assert curve.std() < min(0.1, 0.6 * flattened.std())
