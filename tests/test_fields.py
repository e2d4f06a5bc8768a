"""Fields as users combine them, against the truth that they were simulated from."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import stats

import fieldfit as ff
from fieldfit.model import ordering
from tests.support import assert_recovers, matern_field, quick, square_mesh, surveyed


@pytest.fixture
def data():
    return surveyed()


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_anisotropy_is_recovered(rng):
    points, turn = rng.random((700, 2)), np.radians(30)
    along, across = [np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]
    field = matern_field(np.c_[points @ along / 2, points @ across * 2], 0.3, rng)
    data = {"x": points[:, 0], "y": points[:, 1], "z": rng.normal(field, 0.2)}
    fit = ff.fit("z ~ matern(x, y, anisotropic=True, name='f')", data, seed=1)
    assert_recovers(fit, {"f.ratio": 4, "f.angle": 30, "f.range": 0.3, "f.sd": 1})
    assert fit.summary().loc["f.angle", "sd"] < 4


def test_each_level_gets_its_own_field(data, rng):
    second = matern_field(data[["x", "y"]], 0.3, rng)
    both = pd.concat([data.assign(year="a"), data.assign(year="b", field=second + 2)])
    both["z"] = rng.normal(both.field, 0.3)
    fit = ff.fit("z ~ matern(x, y, by=year)", both, seed=1)
    rows = fit.predict()
    assert 0.9 < np.mean((rows.lower < both.field) & (both.field < rows.upper)) < 0.99
    assert set(fit.effect("matern(x, y, by=year)", points=5).year) == {"a", "b"}


def test_a_coefficient_varies_in_space_beside_a_field(rng):
    data = surveyed(500)
    slope = 0.5 * matern_field(data[["x", "y"]], 0.5, rng)
    data["z"] += slope * data.w
    fit = ff.fit("z ~ w + matern(x, y) + matern(x, y, by=w)", data, seed=1)
    found = fit.predict(data.assign(w=1))["mean"] - fit.predict(data.assign(w=0))["mean"]
    assert np.std(found - slope) < 0.5 * slope.std()
    with pytest.raises(ff.InputError, match="several meshes"):
        fit.mesh()


def test_a_field_does_not_reach_across_its_boundary(rng):
    area = shapely.box(0, 0, 1, 1) - shapely.box(0.49, 0.1, 0.51, 1)
    x, y = rng.random((2, 400))
    data = pd.DataFrame({"x": x, "y": y, "z": rng.normal(3 * y * np.sign(x - 0.5), 0.2)})
    data = data[shapely.contains_xy(area, x, y)]
    fit = ff.fit("z ~ matern(x, y, boundary=area)", data, context={"area": area}, seed=1)
    banks = fit.predict({"x": [0.485, 0.515], "y": 0.8})
    assert_allclose(banks["mean"], [-2.4, 2.4], atol=0.3)


def test_a_field_combines_with_measurement_error_and_a_varying_scale(data, rng):
    data[["w1", "w2"]] = data[["w"]].to_numpy() + rng.normal(0, 0.8, (300, 2))
    data["v"] = rng.integers(0, 2, 300)
    data["z"] = rng.normal(data.w + data.field, np.exp(-0.3 + 0.7 * data.v))
    lines = [
        "z ~ t + matern(x, y, mesh=m, name='f')",
        "sigma ~ v",
        "t ~ measured(w1, w2, var=0.64)",
    ]
    fit = ff.fit(lines, data, context={"m": square_mesh(0.1)}, seed=1)
    assert fit.check().ok
    assert_recovers(fit, {"t": 1, "sigma_v": 0.7, "f.range": 0.3, "f.sd": 1})
    naive = ff.fit("z ~ t + matern(x, y)", data.assign(t=(data.w1 + data.w2) / 2), seed=1)
    assert naive.summary().loc["t", "upper"] < 1


def test_the_scale_can_have_a_field(rng):
    data = surveyed(500, reach=0.6)
    data["z"] = rng.normal(data.w, np.exp(0.7 * data.field))
    lines = ["z ~ w", "sigma ~ matern(x, y, mesh=m)"]
    fit = ff.fit(lines, data, context={"m": square_mesh(0.06)}, seed=1)
    assert "Engine  MCMC" in repr(fit)
    rows, truth = fit.predict(what="sigma"), np.exp(0.7 * data.field)
    assert truth.between(rows.lower, rows.upper).mean() > 0.85
    assert np.std(np.log(rows["mean"] / truth)) < np.log(truth).std() / np.sqrt(2)


def test_row_order_does_not_matter(data):
    one, other = (ff.fit("z ~ matern(x, y)", d, seed=1) for d in (data, data[::-1]))
    assert_allclose(one.summary(), other.summary(), rtol=1e-6)
    assert_allclose(one.predict_draws(data[:3]), other.predict_draws(data[:3]), atol=1e-6)


def test_the_mesh_covers_rows_without_a_response(data):
    data.loc[0, ["x", "z"]] = 4.0, np.nan
    assert ff.fit("z ~ matern(x, y)", data, seed=1).mesh().locate([[4, data.y[0]]])[0] >= 0


def test_a_returned_mesh_gives_the_same_fit_in_degrees():
    soil = ff.datasets.simulate_soil(80)
    one = ff.fit("log(carbon) ~ matern(lat, lon)", soil, seed=1)
    other = ff.fit(
        "log(carbon) ~ matern(lat, lon, mesh=m)", soil, context={"m": one.mesh()}, seed=1
    )
    assert other.criteria()["log_evidence"] == pytest.approx(
        one.criteria()["log_evidence"], abs=0.05
    )


def test_auto_takes_mcmc_where_laplace_doubts_itself(rng):
    pair = np.arange(400) // 2
    data = {"pair": pair, "y": rng.random(400) < 1 / (1 + np.exp(rng.normal(0, 2.5, 200)[pair]))}
    with pytest.warns(ff.FitWarning, match="engine='mcmc'"):
        ff.fit("y ~ (1 | pair)", data, family="binomial", engine="laplace", seed=1)
    fit = ff.fit("y ~ (1 | pair)", data, family="binomial", seed=1)
    assert fit.check().ok
    assert "MCMC took over" in repr(fit)


@pytest.mark.parametrize(
    ("lines", "priors", "reason"),
    [
        (["z ~ t", "t ~ measured(w, var=0.1)"], {}, "measured with error"),
        (["z ~ w", "sigma ~ s(w)"], {}, r"sigma_s\(w\) outside the mean"),
        (["z ~ w"], {"w": "student_t(3, 0, 1)"}, "not normal on w"),
    ],
)
def test_laplace_names_what_it_cannot_fit(data, lines, priors, reason):
    with pytest.raises(ff.InputError, match=f"{reason}.*engine='mcmc'"):
        ff.fit(lines, data, priors=priors, engine="laplace")


@pytest.mark.parametrize(
    ("term", "change", "message"),
    [
        ("matern(x, y)", {"x": lambda d: d.x.mask(d.index == 3)}, "'x' in row 3"),
        ("matern(x, y)", {"x": 1.0, "y": 2.0}, "same coordinates"),
        ("gp(x, y)", {"x": 1.0, "y": 2.0}, "same coordinates"),
        ("matern(x, y)", {"y": lambda d: 2 * d.x + 1}, r"use gp\(x, y\)"),
        ("matern(x)", {}, r"use gp\(x\)"),
        ("matern(x, x)", {}, "two different coordinates"),
        ("matern(x, y, scales=3)", {}, "1 or 2"),
        ("matern(x, y, mesh=other)", {}, "context= does not have"),
        ("matern(x, y, mesh=3)", {}, "name of a Mesh"),
        ("matern(x, y, mesh=m, boundary=m)", {}, "a mesh or a boundary"),
        ("matern(x, y, mesh=m, by=C(id))", {"id": np.arange(300) // 2}, "too large for memory"),
    ],
)
def test_bad_fields_are_refused(data, term, change, message):
    mesh = square_mesh(0.01 if "memory" in message else 0.2)
    with pytest.raises(ff.InputError, match=message):
        ff.fit(f"z ~ {term}", data.assign(**change), context={"m": mesh})


def test_a_factor_too_large_for_memory_is_refused(data, monkeypatch):
    monkeypatch.setattr(ordering.analysis_of, "__defaults__", (1_000,))
    with pytest.raises(ff.InputError, match=r"too large for memory.*coarser mesh"):
        ff.fit("z ~ matern(x, y)", data)


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
def test_field_and_groups_with_one_prior_get_one_posterior():
    """A gp with no range is a second (1 | g), but its sd is updated by the joint move."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(25), "k": rng.poisson(np.exp(rng.normal(0.5, 1.3, 25)))})
    priors = {"f.range": "fixed(0.01)", "f.sd": "gamma(3, 3)", "(1 | g).sd": "gamma(3, 3)"}
    options = {"family": "poisson", "priors": priors, "engine": ff.MCMC(2, 100_000), "seed": 1}
    draws = ff.fit("k ~ (1 | g) + gp(g, name='f')", data, **options).draws
    batches = np.log(draws["(1 | g).sd"] / draws["f.sd"]).reshape(100, -1).mean(axis=1)
    assert abs(batches.mean()) < 3.4 * stats.sem(batches)


def test_a_boundary_can_be_a_file(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edge.csv").write_text("id;Y;X\n1;0;0\n2;0;1,5\n3;1;1,5\n4;1;0\n")
    vertices = ff.fit("z ~ matern(x, y, boundary='edge.csv')", data, seed=1).mesh().vertices
    assert_allclose([vertices.min(axis=0), vertices.max(axis=0)], [[0, 0], [1.5, 1]], atol=1e-9)


def test_a_region_in_two_spellings_is_refused(data):
    context = {"next": {"ash": ["birch"], "Birch": ["cedar"]}}
    data["wood"] = ["ash", "birch", "cedar"] * 100
    with pytest.raises(ff.InputError, match="'Birch' where the data have 'birch'"):
        ff.fit("z ~ icar(wood, graph=next)", data, context=context)


def test_years_as_numbers_get_a_hint(data):
    fit = quick("z ~ s(w, by=year)", data.assign(year=2021 + data.index % 3))
    assert "by=C(year)" in repr(fit)


def test_maps_have_longitude_across_and_one_scale():
    soil = ff.datasets.simulate_soil(120).assign(depth=["top", "sub"] * 60)
    figure = ff.fit("log(carbon) ~ matern(lat, lon, by=depth)", soil, seed=1).plot()
    maps = [ax for ax in figure.axes if ax.get_title().startswith("matern")]
    plt.close(figure)
    assert [ax.get_xlabel() for ax in maps] == ["lon", "lon"]
    assert maps[0].images[0].get_clim() == maps[1].images[0].get_clim()


def test_a_field_beside_a_measured_covariate_and_a_varying_scale():
    data, rng = surveyed(400, reach=0.8, noise=0), np.random.default_rng(1)
    data["v"] = data.index % 2
    data["z"] += rng.normal(0, np.exp(data["v"] - 1))
    data[["w1", "w2"]] = rng.normal(data[["w"]], 0.7, (400, 2))
    lines = ["z ~ w + matern(x, y, mesh=mesh)", "sigma ~ v", "w ~ measured(w1, w2)"]
    fit = quick(lines, data.drop(columns="w"), 300, context={"mesh": square_mesh(0.12)})
    assert_recovers(fit, {"w": 0.5, "sigma_v": 1, "w.error_sd": 0.7})
    assert np.std(fit.predict(data)["mean"] - 0.5 * data["w"] - data["field"]) < 0.3


def test_one_row_of_many_trials_among_few_is_no_exact_fit():
    data = surveyed(50).assign(n=2, k=np.arange(50) % 3)
    data.loc[0, ["k", "n"]] = 106, 120
    fit = quick("k | trials(n) ~ gp(x, y)", data, family="binomial")
    assert fit.predict(data[:1], "mu")["mean"].item() == pytest.approx(106 / 120, abs=0.06)
