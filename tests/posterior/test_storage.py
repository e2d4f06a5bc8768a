import json
import subprocess
import sys
import warnings
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fieldfit as ff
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


def test_the_models_cover_every_term():
    assert all(f"{name}(" in str(MODELS) for name in TERMS)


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
        fit.save(tmp_path / "a.fit")
        loaded = ff.load(tmp_path / "a.fit")
        assert loaded.criteria().equals(fit.criteria())
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.predict_draws(new, "forecast"), fit.predict_draws(new, "forecast"))
    assert loaded.growth().equals(fit.growth())


@pytest.fixture
def saved(data, tmp_path):
    quick("y ~ kind", data).save(tmp_path / "a.fit")
    return tmp_path / "a.fit"


def test_the_file_holds_no_pickle_and_no_unused_text(saved):
    with zipfile.ZipFile(saved) as archive:
        assert b"private" not in archive.read("fit.json")
        for name in set(archive.namelist()) - {"fit.json"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype.kind in "biufM"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["fit.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"fit.json": json.dumps(description)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "damaged"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a saved fit"),
        (lambda path: path.unlink(), "Cannot open"),
        (lambda path: rewritten(path, lambda d: d.update(version=99)), "newer"),
        (
            lambda path: rewritten(path, lambda d: d["content"].update({"class": "os.system"})),
            "does not hold",
        ),
    ],
)
def test_a_bad_file_is_refused(saved, damage, message):
    damage(saved)
    with pytest.raises(ff.InputError, match=message):
        ff.load(saved)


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
