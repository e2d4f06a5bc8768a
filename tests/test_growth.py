"""Curves as users meet them, against closed forms and the truth that was simulated."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.engines.sir import candidates
from tests.support import assert_recovers

LOGISTIC = "height ~ logistic(day)"
TRUTH = {"asymptote": 180, "inflection": 730, "rate": 0.0025}


@pytest.fixture
def trees():
    return ff.datasets.simulate_growth(phi=0, seed=2)


@pytest.fixture
def rain(trees):
    return trees[trees.water == "rain"]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def richards_times(d):
    late = d["inflection"] - np.log((0.9 ** -d["shape"] - 1) / d["shape"]) / d["rate"]
    return d["inflection"], late


CLOSED_FORMS = {
    "logistic": lambda d: (d["inflection"], d["inflection"] + np.log(9) / d["rate"]),
    "gompertz": lambda d: (d["inflection"], d["inflection"] - np.log(-np.log(0.9)) / d["rate"]),
    "richards": richards_times,
    "von_bertalanffy": lambda d: (
        np.log([3 * d["scale"], d["scale"] / (1 - 0.9 ** (1 / 3))]) / d["rate"]
    ),
}


@pytest.mark.parametrize("curve", CLOSED_FORMS)
def test_growth_matches_closed_forms(rain, curve):
    fit = ff.fit(f"height ~ {curve}(day)", rain, seed=1)
    found = fit.growth()["mean"]
    expected = np.mean([fit.draws["asymptote"], *CLOSED_FORMS[curve](fit.draws)], axis=(1, 2))
    assert_allclose(found[["asymptote", "fastest_time", "time_to_90%"]], expected, rtol=1e-3)
    if curve == "logistic":
        steepest = np.mean(fit.draws["asymptote"] * fit.draws["rate"] / 4)
        assert_allclose(
            found[["fastest_rate", "fastest_size"]], [steepest, expected[0] / 2], rtol=1e-4
        )


@pytest.mark.parametrize(("curve", "power"), [("linear_plateau", 1), ("quadratic_plateau", 2)])
def test_plateaus_and_their_optimum(rng, curve, power):
    n = np.tile(np.arange(0.0, 281, 35), 6)
    data = {"N": n, "yield": rng.normal(9 - 5 * np.maximum(1 - n / 160, 0) ** power, 0.2)}
    fit = ff.fit(f"yield ~ {curve}(N)", data, seed=1)
    assert_recovers(fit, {"baseline": 4, "plateau": 9, "join": 160, "sigma": 0.2})
    d = fit.draws
    best = d["join"] * (1 - (power - 1) * 0.01 * d["join"] / (2 * (d["plateau"] - d["baseline"])))
    assert fit.optimum("N", 0.01)["mean"].item() == pytest.approx(best.mean(), rel=0.02)
    assert fit.optimum("N")["mean"].item() == pytest.approx(
        d["join"].mean(), abs=0.25 * d["join"].std()
    )
    assert fit.growth().loc["fastest_time", "mean"] == 0


def test_your_own_curve_equals_the_named_one(rain):
    priors = {
        "asymptote": "normal(200, 50)",
        "inflection": "normal(800, 300)",
        "rate": "gamma(2, 500)",
    }
    starts = "asymptote=10, inflection=100, rate=0.1"
    own = f"curve(asymptote / (1 + exp(rate * (inflection - day))), {starts})"
    one, other = (
        ff.fit(f"height ~ {term}", rain, priors=priors, seed=1) for term in ("logistic(day)", own)
    )
    assert ((one.summary()["mean"] - other.summary()["mean"]).abs() / one.summary().sd).max() < 0.06
    assert_allclose(other.growth()["mean"], one.growth()["mean"], rtol=0.005)


def test_units_only_rescale_the_answer(rain):
    formula = f"{LOGISTIC} + ar(day)"
    one = ff.fit(formula, rain, seed=1).summary()
    other = ff.fit(
        formula, rain.assign(height=rain.height / 100, day=rain.day / 365), seed=1
    ).summary()
    factors = [100, 365, 1 / 365, 100, 1]
    assert ((other["median"] * factors - one["median"]).abs() / one.sd).max() < 0.06


def test_dates_count_from_the_first(rain):
    dated = rain.assign(day=pd.Timestamp("2001-01-01") + pd.to_timedelta(rain.day, "D"))
    one, other = (ff.fit(LOGISTIC, d, seed=1) for d in (rain, dated))
    assert "counts days from 2001-04-01" in repr(other)
    days = (other.growth().loc["fastest_time", "date"] - pd.Timestamp("2001-01-01")).days
    assert days == pytest.approx(one.growth().loc["fastest_time", "median"], abs=3)
    assert_allclose(other.predict(dated[:3])["mean"], one.predict(rain[:3])["mean"], rtol=0.005)


def test_treatments_blocks_and_plants(rng):
    plant, day = np.indices((24, 12)).reshape(2, -1) * [[1], [170]]
    data = pd.DataFrame({"plant": plant, "day": day, "wet": np.where(plant % 2, "yes", "no")})
    data["observer"] = rng.choice(["a", "b"], len(data))
    top = 180 + 40 * (plant % 2) + rng.normal(0, 10, 24)[plant]
    mean = top * special.expit(0.0025 * (day - 730)) + 3 * (data.observer == "b")
    data["height"] = rng.normal(mean, 0.2 * mean**0.6)
    lines = [f"{LOGISTIC} + observer", "asymptote ~ wet + (1 | plant)", "sigma ~ log(mu)"]
    fit = ff.fit(lines, data, seed=1)
    truth = {"asymptote_wet[T.yes]": 40, "observer[T.b]": 3, "sigma_log(mu)": 0.6, "rate": 0.0025}
    assert_recovers(fit, truth | {"sigma_Intercept": np.log(0.2), "asymptote_(1 | plant).sd": 10})
    gain = fit.growth().loc[("yes - no", "asymptote")]
    assert gain["mean"] == pytest.approx(fit.draws["asymptote_wet[T.yes]"].mean(), rel=0.005)
    own = fit.growth(by="plant").xs("asymptote", level="quantity")
    assert np.mean(np.abs(own["mean"].to_numpy() - top[::12]) < 2 * own.sd) > 0.85
    assert fit.predict(data[:1].assign(plant=99), "asymptote").sd.item() > 9


@pytest.mark.parametrize("family", ["poisson", "binomial", "beta"])
def test_the_curve_is_the_mean_in_every_family(rng, family):
    day = np.tile(np.arange(0.0, 2000, 100), 4)
    top = 60 if family == "poisson" else 0.8
    mean = top * special.expit(0.004 * (day - 730))
    y = {
        "poisson": lambda: rng.poisson(mean),
        "binomial": lambda: rng.binomial(50, mean),
        "beta": lambda: rng.beta(40 * mean, 40 * (1 - mean)),
    }[family]()
    response = "y | trials(50)" if family == "binomial" else "y"
    fit = ff.fit(f"{response} ~ logistic(day)", {"y": y, "day": day}, family=family, seed=1)
    assert_recovers(fit, {"asymptote": top, "inflection": 730, "rate": 0.004})
    assert 0.75 < fit.residuals().std() < 1.25


def test_a_parameter_can_follow_a_measured_covariate_or_a_field(rng):
    plant, day = np.indices((60, 6)).reshape(2, -1) * [[1], [400]]
    soil, x, y = rng.normal(size=60), *rng.random((2, 60))
    plants = pd.DataFrame({"x": x, "y": y, "w": rng.normal(soil, 0.5)}).iloc[plant]
    data = plants.assign(plant=plant, day=day, share=special.expit(0.0025 * (day - 730)))
    data["height"] = rng.normal((180 + 20 * soil[plant]) * data.share, 8)
    lines = [LOGISTIC, "asymptote ~ soil", "soil ~ measured(w, var=0.25, unit=plant)"]
    assert_recovers(ff.fit(lines, data, seed=1), {"asymptote_soil": 20, "sigma": 8, "rate": 0.0025})
    top = 180 + 25 * np.sin(4 * data.x) * np.cos(3 * data.y)
    data["height"] = rng.normal(top * data.share, 8)
    fit = ff.fit([LOGISTIC, "asymptote ~ matern(x, y)"], data, seed=1)
    assert np.std(fit.predict(what="asymptote")["mean"] - top) < top.std() / 3


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        (LOGISTIC, lambda d: d[:3], "fewer points than parameters"),
        (f"{LOGISTIC} + ar(day)", lambda d: d[::6], "fewer points than parameters"),
        (LOGISTIC, lambda d: d.assign(day=d.day // 1000), "only 2 distinct values"),
        (LOGISTIC, lambda d: d.assign(day=2000 - d.day), "fall with day.*can only rise"),
        (LOGISTIC, lambda d: d.assign(height=special.expit(d.day / 300 - 2)), "exactly"),
        ("height ~ brody(day)", lambda d: d.assign(day=d.day / 365 + 2001), "Count from"),
        ("height ~ linear_plateau(day)", lambda d: d.assign(day=d.day / 365 + 2001), "Count from"),
        (
            ["height ~ curve(a * day, a=1)", "sigma ~ log(mu)"],
            lambda d: d.eval("day = day - 90"),
            "cannot be 0",
        ),
        ("height ~ logistic(day) + brody(day)", None, "once at most"),
        ("height ~ logistic(day):water", None, "asymptote ~ factor"),
        ("height ~ logistic(day, k=3)", None, "takes no options"),
        ("height ~ curve(a * day)", None, "rough start"),
        ("height ~ curve(a * day, a=1, b=2)", None, "start for 'b'"),
        ("height ~ curve(a * day^b, a=1)", None, "'b' is neither a column nor a parameter"),
        ("height ~ curve(floor(a) * day, a=1)", None, "jumps"),
        ("height ~ curve(log(-a^2 - day), a=1)", None, "undefined"),
        ("height ~ day + ar(day, order=1.5)", None, "whole number"),
        ([LOGISTIC, "scale ~ 1"], None, "parameter of the family or curve"),
        (["height ~ day", "sigma ~ ar(day)"], None, "response's line"),
    ],
)
def test_bad_curves_are_refused(rain, formula, change, message):
    with pytest.raises(ff.InputError, match=message):
        ff.fit(formula, change(rain) if change else rain)


@pytest.mark.filterwarnings("ignore:.*does not follow the data")
@pytest.mark.parametrize("prior", ["uniform(0, 60)", "normal(50, 1)"])
def test_a_prior_that_excludes_the_data_is_named(rain, prior):
    with pytest.warns(ff.FitWarning, match=r"prior excludes the data.*asymptote near 1[78]\d"):
        ff.fit(LOGISTIC, rain, priors={"asymptote": prior}, seed=1)


def test_collapsed_weights_warn_or_hand_over(rain, monkeypatch):
    with pytest.warns(ff.FitWarning, match="collapsed.*candidate='adaptive'"):
        ff.fit(LOGISTIC, rain, engine=ff.SIR(100, "prior"), seed=1)
    monkeypatch.setattr(candidates, "FIRST_WIDTH", 12)
    monkeypatch.setattr(candidates, "MOST_ROUNDS", 0)
    fit = ff.fit(LOGISTIC, rain, seed=1)
    assert "MCMC took over from the SIR engine" in repr(fit)
    assert_recovers(fit, TRUTH)


def test_the_ranking_describes_each_treatment(trees):
    ranking = ff.rank_curves(trees, "height", "day", "water", curves=["logistic", "brody"], seed=1)
    assert ranking.best.to_dict() == {"irrigated": "brody", "rain": "logistic"}
    alone = ff.fit(f"{LOGISTIC} + ar(day, order='auto')", trees[trees.water == "rain"], seed=1)
    assert ranking.table.loc[("rain", "logistic"), "dic"] == alone.criteria()["dic"]
    assert ranking.summary().loc["rain", "logistic"].equals(alone.summary(interval="hpd"))
    growth = ranking.growth().xs("asymptote", level="quantity")
    assert growth.sd.iloc[2] == pytest.approx(np.hypot(*growth.sd[:2]), rel=0.05)
    figure = ranking.plot()
    ((low, high),) = {ax.get_ylim() for ax in figure.axes}
    assert low < trees.height.min() < trees.height.max() < high
    titles = [[ax.get_title() for ax in f.axes] for f in (figure, alone.plot())]
    plt.close("all")
    assert titles[0] == ["irrigated", "rain"]
    assert {"ACF of the residuals", "PACF of the residuals", "asymptote"} <= set(titles[1])


def test_one_failure_does_not_lose_the_ranking(trees):
    with pytest.warns(ff.FitWarning, match="irrigated, logistic: .*fewer points"):
        ranking = ff.rank_curves(trees[:25], "height", "day", "water", curves="logistic", seed=1)
    assert ranking.best.to_dict() == {"rain": "logistic"}


def test_the_commands_agree_with_python(trees, rain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees.to_csv("trees.csv", index=False)
    rain.to_csv("rain.csv", index=False)
    rank = "rank trees.csv height day --by water --curves gompertz --order 1 --seed 1 -o rank.csv"
    assert run(rank.split()) == 0
    expected = ff.rank_curves(trees, "height", "day", "water", curves="gompertz", order=1, seed=1)
    assert_allclose(pd.read_csv("rank.csv").dic, expected.table.dic)
    assert (
        run(
            [
                "fit",
                "rain.csv",
                LOGISTIC,
                *["--engine", "sir", "--draws", "500", "--seed", "1", "-o", "a.fit"],
            ]
        )
        == 0
    )
    assert run(["growth", "a.fit", "--share", "0.5", "-o", "growth.csv"]) == 0
    expected = ff.fit(LOGISTIC, rain, engine=ff.SIR(500), seed=1).growth(share=0.5)
    assert_allclose(pd.read_csv("growth.csv")["mean"], expected["mean"])


@pytest.mark.parametrize("mean", [None, 0.35])
@pytest.mark.parametrize(("lower", "bounds"), [(0.1, None), (-0.4, None), (0.1, (-1, 1))])
def test_elicited_priors_have_the_range_and_mean(lower, bounds, mean):
    prior = ff.priors.elicit(lower, 0.9, mean, 0.9, bounds)
    twin = {
        "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "normal": stats.norm,
        "beta": lambda a, b, low, high: stats.beta(a, b, low, high - low),
    }[prior.kind](*prior.parameters)
    assert twin.cdf(0.9) - twin.cdf(lower) == pytest.approx(0.9)
    assert twin.mean() == pytest.approx(mean) if mean else twin.cdf(lower) == pytest.approx(0.05)


@pytest.mark.parametrize("kind", ["gompertz", "richards"])
def test_the_unit_of_exposure_only_scales_the_asymptote(kind):
    t = np.arange(30.0)
    y = np.random.default_rng(0).poisson(50 * np.exp(-np.exp(0.6 * (15 - t))))
    formula, found = f"y ~ {kind}(t) + offset(log(n))", []
    for n in (1, 1e6):
        fit = ff.fit(formula, {"t": t, "y": y, "n": n + 0 * t}, family="poisson", seed=1)
        found.append(n * fit.draws["asymptote"].mean())
    assert found[1] == pytest.approx(found[0], 0.01)  # the Monte Carlo error is 0.001


def test_elicit_explains_a_range_that_cannot_hold_the_mean():
    with pytest.raises(ff.InputError, match="mean="):
        ff.priors.elicit(1, 10, level=0.2)


@pytest.mark.parametrize("curve", ["brody(t)", "curve(a * (1 - exp(-k * t)), a=10, k=1)"])
@pytest.mark.parametrize("engine", ["auto", "mcmc"])
def test_counts_may_start_at_zero(curve, engine):
    t = np.arange(0.0, 101, 5)
    data = {"t": t, "y": np.random.default_rng(0).poisson(mean := 40 * (1 - np.exp(-0.05 * t)))}
    rows = ff.fit(f"y ~ {curve}", data, family="poisson", engine=engine, seed=1).predict()
    assert (np.abs(rows["mean"] - mean) <= 3 * rows.sd + 1e-9).all()


def test_growth_includes_the_terms_beside_the_curve(rain):
    both = pd.concat([rain.assign(side="a"), rain.assign(side="b", height=rain.height + 30)])
    fit = ff.fit(f"{LOGISTIC} + side", both, seed=1)
    shift, table = fit.draws["side[T.b]"].mean(), fit.growth(by="side").loc["b - a"]
    assert table.loc["asymptote", "mean"] == pytest.approx(shift)
    assert table.loc["fastest_rate", "sd"] == 0
    expected = fit.draws["asymptote"].mean() + shift / 2
    assert fit.growth().loc["asymptote", "mean"] == pytest.approx(expected)


def test_growth_of_a_logarithm_is_in_the_response_s_units(rain):
    """exp(brody) is a Gompertz curve, which is steepest at 1/e of its asymptote."""
    fit = ff.fit("log(height) ~ brody(day)", rain, seed=1)
    top, found = np.exp(fit.draws["asymptote"]).mean(), fit.growth()["mean"]
    assert_allclose(found[["asymptote", "fastest_size"]], [top, top / np.e], rtol=1e-3)


@pytest.mark.parametrize(
    ("mean", "sd", "message"),
    [
        (lambda t: 100 * np.exp(-(((t - 65) / 25) ** 2)), lambda _: 2, "does not follow the data"),
        (lambda t: 50 + 0 * t, lambda _: 2, "hardly any growth"),
        (lambda t: 90 * special.expit(t / 10 - 5), lambda mean: mean / 10, r"sigma ~ log\(mu\)"),
    ],
)
def test_data_that_the_model_does_not_suit_warn(rng, mean, sd, message):
    t = np.arange(0.0, 101, 5).repeat(2)
    with pytest.warns(ff.FitWarning, match=message):
        ff.fit("y ~ logistic(t)", {"t": t, "y": rng.normal(mean(t), sd(mean(t)))}, seed=1)


def test_ranking_replicates_needs_plants_or_independence():
    trees = ff.datasets.simulate_growth(2).query("water == 'rain'")
    with pytest.raises(ff.InputError, match=r"group=.*order=0"):
        ff.rank_curves(trees, "height", "day")
    for options in ({"order": 0}, {"group": "tree", "order": 1}):
        ranking = ff.rank_curves(
            trees, "height", "day", curves=["logistic", "brody"], seed=1, **options
        )
        assert ranking.best.item() == "logistic"


def test_a_treatment_or_plant_in_two_spellings_is_named(trees):
    trees.loc[:10, "water"] = "Rain"
    with pytest.raises(ff.InputError, match="'Rain', 'rain'"):
        ff.rank_curves(trees, "height", "day", "water")
    with pytest.warns(ff.FitWarning, match="'Rain', 'rain'"):
        ff.fit(f"{LOGISTIC} + ar(day, group=water)", trees[:22], seed=1)
    assert ff.fit(f"{LOGISTIC} + ar(day, group=C(water))", trees[:22], seed=1).check().ok
