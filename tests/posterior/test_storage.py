import datetime
import subprocess
import sys
import warnings
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from numpy.testing import assert_array_equal

import fieldfit as ff
from fieldfit.curves.shapes import SHAPES
from fieldfit.fitting import ENGINES
from fieldfit.terms import TERMS
from tests.support import quick

# With a line for every kind of term, so that a new one cannot be left out of the round trip.
MODELS = {
    "gaussian": [
        "log(y) ~ date * x + s(clay, by=date, k=6) + te(x, day, k=4) "
        "+ ridge(a, b) + (a || plot) + offset(a / k)",
        "sigma ~ s(b, cyclic=[-5, 5], k=5) + I(x^2)",
        "x ~ measured(w1, w2, cov=errors, unit=cell, gain=True) + clay",
    ],
    "beta": [
        "y | bounds(0, 20) ~ x + z + matern(a, b)",
        "x ~ measured(w1, w2)",
        "z ~ measured(a, b, var=0.2)",
    ],
    "poisson": ["n ~ C(plot, reference=3) + s(day, k=5) + gp(a, b, nu=1.5, neighbours=5, by=kind)"],
    "binomial": ["n | trials(n + 2) ~ kind + wet + icar(plot, graph=touching) + gp(day)"],
}
LAPLACE = {
    "gaussian": [
        "log(y) ~ s(clay, k=6) + (1 | plot) + matern(a, b, anisotropic=True)",
        "sigma ~ a",
    ],
    "poisson": MODELS["poisson"],
    "binomial": MODELS["binomial"],
}
QUICK = {"laplace": ff.Laplace("eb"), "mcmc": ff.MCMC(2, 20, 30), "sir": ff.SIR(100)}
# What each engine adds to the models above. SIR takes no more than 30 unknowns.
ERRORS = ["known_error(var=0.5)", "known_error(a, b, sd=0.5, range=1)", "known_error(cov=C)"]
SMALL = {
    "laplace": ["te(a, b, k=4) + ridge(w1, w2) + offset(a)", *ERRORS],
    "mcmc": ["matern(a, b, scales=2)", *ERRORS, "known_error(cov=C, nugget=True)"],
    "sir": ["a + ar(cell)", ERRORS[0], *(f"{name}(cell)" for name in SHAPES)],
}


@pytest.fixture
def data(sensed):
    rng = np.random.default_rng(0)
    return sensed.assign(
        a=rng.normal(size=300),
        b=rng.normal(size=300),
        plot=pd.array(sensed.cell % 6, "Int64"),
        day=pd.Timestamp("2026-03-01", tz="Europe/Rome")
        + pd.to_timedelta(np.arange(300) % 50, "D"),
        kind=pd.Categorical(rng.choice(["z", "a"], 300), ["z", "a"]),
        wet=rng.random(300) < 0.5,
        n=sensed.y.round(),
        y=sensed.y.mask(sensed.index == 4),
        owner="A private name",
    ).set_axis([f"row {number}" for number in range(300)])


def test_the_models_cover_every_term_and_engine():
    assert all(f"{name}(" in str(MODELS) for name in [*TERMS, "measured", "offset"])
    assert all(f"{name}(" in str([LAPLACE, SMALL["laplace"]]) for name in TERMS)
    assert {*SMALL, "auto"} == set(ENGINES)


def reloaded(fit, folder):
    fit.save(folder / "a.fit")
    return ff.load(folder / "a.fit")


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
@pytest.mark.parametrize(("engine", "terms"), [(e, t) for e in SMALL for t in SMALL[e]])
def test_a_small_fit_predicts_exactly_as_before(data, tmp_path, engine, terms):
    rows = data[5:35].assign(y=lambda rows: rows.y / 10 + 9 / (1 + np.exp(4 - rows.cell / 4)))
    context = {"C": 0.3 * np.eye(30) + 0.1}
    fit = ff.fit(f"y ~ {terms}", rows, context=context, engine=QUICK[engine], seed=1)
    loaded, new = reloaded(fit, tmp_path), data[35:40]
    assert repr(loaded) == repr(fit)
    assert loaded.predict().equals(fit.predict())
    assert_array_equal(loaded.predict_draws(new, "response"), fit.predict_draws(new, "response"))


def summer(zone):
    return pd.date_range("2026-03-27", periods=4, tz=zone).repeat(5)


@pytest.mark.parametrize(
    "odd",
    [
        summer(tz.gettz("Europe/Rome")),
        summer(tz.tzoffset(None, -12_600)),
        summer(datetime.UTC),
        [datetime.datetime.fromisoformat(f"2026-03-2{n}T09:00+0{n}:00") for n in (1, 2)] * 10,
        pd.period_range("2026-01", periods=4, freq="M").repeat(5),
        pd.cut(np.arange(20), 4),
        pd.array([True, False] * 10, "boolean"),
        ["é", 2, 2.5, "\n"] * 5,
    ],
    ids=["dateutil", "offset", "utc", "offsets", "periods", "intervals", "flags", "mixed"],
)
def test_odd_columns_and_indices_survive(tmp_path, odd):
    rows = pd.DataFrame({"y": np.sin(np.arange(20)), "used": odd, "unused": odd, "list": [[]] * 20})
    fit = quick("y ~ C(used)", rows.set_axis(pd.Index(odd, name=0)), 10)
    loaded = reloaded(fit, tmp_path)
    assert_array_equal(loaded.predict_draws(), fit.predict_draws())
    assert_array_equal(loaded.predict_draws(rows), fit.predict_draws(rows))


@pytest.mark.filterwarnings("ignore:.*influence the fit")
@pytest.mark.parametrize(
    ("family", "engine"), [*product(MODELS, ["mcmc"]), *product(LAPLACE, ["laplace"])]
)
def test_a_loaded_fit_answers_exactly_as_before(data, tmp_path, family, engine):
    context = {"errors": np.tile(0.5 * np.eye(2), (300, 1, 1)), "k": 100}
    context["touching"] = {0: [1, 2], 2: [3], 4: [], 5: [6]}
    if engine == "mcmc":
        fit = quick(MODELS[family], data, 30, family=family, context=context)
    else:
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            fit = ff.fit(
                LAPLACE[family],
                data,
                family=family,
                context=context,
                engine=engine,
                crs=4326,
                seed=1,
            )
    fit.save(tmp_path / "first.fit")
    ff.load(tmp_path / "first.fit").save(tmp_path / "second.fit")
    loaded = ff.load(tmp_path / "second.fit")
    assert repr(loaded) == repr(fit)
    assert loaded.check() == fit.check()
    for new in (None, data[10:20]):
        assert_array_equal(
            loaded.predict_draws(new, "response"), fit.predict_draws(new, "response")
        )
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict())
    pd.testing.assert_series_equal(loaded.residuals(), fit.residuals())
    pd.testing.assert_series_equal(loaded.criteria(), fit.criteria())
    if "measured" in str(fit.formula):
        pd.testing.assert_frame_equal(loaded.latent("x"), fit.latent("x"))


@pytest.mark.parametrize("engine", ["sir", "mcmc"])
@pytest.mark.parametrize("curve", ["richards(day)", "curve(a * day^b, a=1, b=0.5)"])
def test_a_loaded_curve_answers_exactly_as_before(tmp_path, engine, curve):
    lines = [f"height ~ {curve} + ar(day, order=2, group=tree)", "sigma ~ log(mu)"]
    trees, new = ff.datasets.simulate_growth(2)[:44], {"day": [900, 2070], "tree": 1}
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        fit = ff.fit(lines, trees, engine={"sir": ff.SIR(200), "mcmc": ff.MCMC(2, 50)}[engine])
        loaded = reloaded(fit, tmp_path)
        assert loaded.criteria().equals(fit.criteria())
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.predict_draws(new, "forecast"), fit.predict_draws(new, "forecast"))
    assert loaded.growth().equals(fit.growth())


@pytest.fixture
def saved(data, tmp_path):
    quick("y ~ kind", data).save(tmp_path / "a.fit")
    return tmp_path / "a.fit"


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    ff.load(saved).save(tmp_path / "b.fit")
    assert (tmp_path / "b.fit").read_bytes() == saved.read_bytes()


def test_the_file_holds_no_pickle_and_no_unused_text(saved):
    with zipfile.ZipFile(saved) as archive:
        assert b"private" not in archive.read("fit.json")
        for name in set(archive.namelist()) - {"fit.json", "sha256"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype.kind in "biufM"


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    before, fit = saved.read_bytes(), ff.load(saved)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_process_that_only_loads_knows_every_storable_class():
    script = """
import importlib, pkgutil, fieldfit
from fieldfit.io import archive
fieldfit.load
known = set(archive._CLASSES)
for module in pkgutil.walk_packages(fieldfit.__path__, "fieldfit."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(sorted(set(archive._CLASSES) - known))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
