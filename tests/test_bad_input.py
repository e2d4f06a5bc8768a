"""Each mistake gets an InputError that names its cause."""

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from tests.support import quick


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("yield ~ pH", "no column 'pH'. Did you mean 'ph'"),
        ("yeild ~ N", "Did you mean 'yield'"),
        ("yield N", "expected '~'"),
        ("yield ~ s(N", r"expected ',' or '\)'"),
        ("yield ~ N +", "found the end"),
        ("yield ~ soil ph", "backticks"),
        ("yield ~ ss(N)", "cannot call 'ss'. Did you mean 's'"),
        ("yield ~ s(N, kk=5)", "no option 'kk'"),
        ("yield ~ s(N, ph)", "takes 1 argument"),
        ("yield ~ s(N, k=2)", "at least 4"),
        ("yield ~ s(N, k=1e9)", "at most 1,000"),
        ("yield ~ s(variety)", "'variety' should be numeric"),
        ("yield ~ s(I(N > 50))", "only 2 distinct"),
        ("yield ~ s(N):ph", "by=factor"),
        ("yield ~ log(s(N))", "a term of its own"),
        ("yield ~ s(N) + s(N, k=5)", r"both called 's\(N\).sd'"),
        ("yield ~ N^2", r"I\(N\^2\)"),
        ("yield ~ 2 * N", r"I\(\.\.\.\)"),
        ("yield ~ log(N)", "'log\\(N\\)' is infinite or undefined in rows 0, 7"),
        ("yield ~ (N | block)", r"\(N \|\| block\)"),
        ("yield ~ 0", "at least one term"),
        ("yield ~ N + ridge(N, ph)", "'N' is in the model twice"),
        ("yield ~ C(variety, reference='oak')", "no level 'oak'"),
        ("yield ~ C(ph) + N", r"253 linear coefficients"),
        ("yield | trials(N) ~ ph", "family='binomial'"),
        ("yield ~ measured(N, ph)", "a line of its own"),
        (["yield ~ N", "phi ~ N"], "Choose from: sigma"),
        (["yield ~ N", "sigma ~ N", "sigma ~ ph"], "two formula lines"),
        ([], "list of lines"),
        ("yield ~ " + "(" * 100 + "N" + ")" * 100, "nest at most"),
        ("yield ~ " + "*".join("abcdefghijklmnop"), "at most"),
    ],
)
def test_a_faulty_formula(trial, formula, message):
    with pytest.raises(ff.InputError, match=message):
        quick(formula, trial)


@pytest.mark.parametrize(
    "template",
    [
        "yield ~ __import__('pathlib').Path('{}').touch()",
        "yield ~ I(open('{}', 'w'))",
        "open('{}', 'w') ~ N",
        "yield ~ s(N, k=open('{}', 'w'))",
        "yield ~ (1 | open('{}', 'w'))",
        "yield ~ {{open('{}', 'w')}}",
        "yield ~ N.to_csv('{}')",
        "yield ~ [open('{}', 'w') for x in N]",
        "yield ~ I(touch('{}'))",
    ],
)
def test_code_in_a_formula_never_runs(trial, tmp_path, template):
    target = tmp_path / "made"
    with pytest.raises(ff.InputError):
        quick(template.format(target), trial, context={"touch": lambda _: target.touch()})
    assert not target.exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x ~ measured(w1)", "need two readings"),
        ("x ~ measured(w1, w1)", "each reading once"),
        ("x ~ measured(w1, w2, var=0)", "not positive definite"),
        ("x ~ measured(w1, w2, var=-1)", "not positive definite"),
        ("x ~ measured(w1, w2, var=[1, 2, 3])", "a list of 2"),
        ("x ~ measured(w1, w2, var=50)", "exceeds the variance of the reading"),
        ("x ~ measured(w1, w2, var=0.5, cor=1)", "positive definite"),
        ("x ~ measured(w1, w2, cov=[[1, 2], [2, 1]])", "positive definite"),
        ("x ~ measured(w1, w2, cov=[[1, 0.2], [0.3, 1]])", "symmetric"),
        ("x ~ measured(w1, w2, cov=per_row)", r"not positive definite in row 4 "),
        ("x ~ measured(w1, w2, cov=unknown)", "context="),
        ("x ~ measured(w1, w2, cov=[1, 2])", "2×2 matrix"),
        ("x ~ measured(w1, w2, cov=per_row, var=1)", "either cov="),
        ("x ~ measured(w1, w2, I((w1 + w2) / 2))", "combination of others"),
        ("x ~ measured(w1, w2, I(w2 + 1), var=0.5)", r"look at w2, I\(w2 \+ 1\)\."),
        ("x ~ measured(w1, I(-w2))", "opposite directions"),
        ("x ~ measured(w1, I(3 * w2), var=[0.5, 4.5])", "not on one scale"),
        ("x ~ measured(w1, w2, unit='cell')", "without quotes"),
        ("x ~ measured(w1, w2, gain=1)", "True or False"),
        ("x ~ measured(w1, w2, unit=cell) + date", "'date' differs between rows"),
        ("x ~ measured(w1, w2) + x", "only as a plain"),
        ("z ~ measured(w1, w2)", "no column 'x'"),
    ],
)
def test_a_faulty_measurement_model(sensed, line, message):
    per_row = np.tile(0.5 * np.eye(2), (len(sensed), 1, 1))
    per_row[4] = 1
    with pytest.raises(ff.InputError, match=message):
        quick(["y ~ x", line], sensed, context={"per_row": per_row})


@pytest.mark.parametrize(
    "term", ["log(x)", "s(log(x))", "ridge(x, clay)", "offset(x)", "(1 | x)", "C(x)"]
)
def test_a_latent_covariate_where_it_cannot_go(sensed, term):
    with pytest.raises(ff.InputError, match="measured with error"):
        quick([f"y ~ {term}", "x ~ measured(w1, w2)"], sensed)


@pytest.mark.parametrize("formula", ["yield ~ ph", "yield ~ s(ph)", "ph ~ N", "yield ~ N:ph"])
@pytest.mark.parametrize(("cell", "message"), [("6,1 ", "text value"), (np.inf, "infinite")])
def test_a_bad_cell(trial, formula, cell, message):
    trial["ph"] = [cell if row == 12 else value for row, value in enumerate(trial.ph)]
    with pytest.raises(ff.InputError, match=rf"'ph'.*{message}.*row 12"):
        quick(formula, trial)


def test_no_rows(trial):
    with pytest.raises(ff.InputError, match="no rows"):
        quick("yield ~ N", trial.iloc[:0])
    with pytest.raises(ff.InputError, match="No rows have a value of 'yield'"):
        quick("yield ~ N", trial.assign(**{"yield": np.nan}))


def test_an_exact_fit(trial):
    with pytest.raises(ff.InputError, match="exactly"):
        ff.fit("y ~ N", trial.assign(y=3 + trial.N), seed=1)
    trial.loc[trial.variety == "ash", "yield"] = 0
    with pytest.raises(ff.InputError, match="exactly"):
        ff.fit(["yield ~ variety", "sigma ~ variety"], trial, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"family": "poisson"}, "with a fraction"),
        ({"family": "binomial"}, r"trials\(n\)"),
        ({"engine": "nuts"}, "no engine"),
        ({"missing": "zero"}, "'raise' or 'drop'"),
        ({"seed": -1}, "seed="),
        ({"priors": "vague"}, "'classic'"),
        ({"priors": {"N": "normal(0)"}}, r"normal\(mean, sd\)"),
        ({"priors": {"N": "normal(0, -1)"}}, "'sd' must be positive"),
        ({"priors": {"N": "cauchy(0, 1)"}}, "no prior 'cauchy'"),
        ({"priors": {"N": 3}}, "not a prior"),
        ({"priors": {"sigma": "uniform(-2, -1)"}}, "no possible value"),
        ({"priors": {"sigma": "fixed(0)"}}, "no possible value"),
    ],
)
def test_a_faulty_option(trial, options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.fit("yield ~ N", trial, **options)


def test_faulty_questions_to_a_fit(trial):
    fit = quick("yield ~ variety + s(N)", trial)
    for ask, message in [
        (lambda: fit.summary(95), "between 0 and 1"),
        (lambda: fit.summary(interval="hdi"), "'hpd'"),
        (lambda: fit.predict(what="phi"), "mu, sigma"),
        (lambda: fit.predict({"N": [np.nan], "variety": "ash"}), "'N' is missing in row 0"),
        (lambda: fit.predict(exclude=["s(ph)"]), r"no term 's\(ph\)'"),
        (lambda: fit.effect("te(N)"), r"Did you mean 's\(N\)'"),
        (lambda: fit.latent("N"), "no latent covariate"),
        (lambda: fit.means("block"), "no covariate 'block'"),
        (lambda: fit.optimum("variety"), "is a factor"),
        (lambda: fit.derive(lambda draws: 3.0), "shape"),
        (lambda: ff.MCMC(chains=0), "chains="),
    ]:
        with pytest.raises(ff.InputError, match=message):
            ask()


@pytest.mark.parametrize("spell", ["{:.0f}%".format, "<{:.0f}".format, lambda v: f"{v:.0f},5"])
def test_misspelt_numbers_do_not_become_a_factor(trial, spell):
    with pytest.raises(ff.InputError, match=r"'clay' should be numeric.*C\(clay\)"):
        quick("yield ~ clay", trial.assign(clay=(10 * trial.ph).map(spell)))


@pytest.mark.parametrize("column", ["clay", "carbon", "east"])
def test_a_code_for_no_data_is_not_fitted(column):
    soil = ff.datasets.simulate_soil(60)
    soil.loc[7, column] = -9999
    with pytest.raises(ff.InputError, match=f"'{column}' is -9999 in row 7 .* no data"):
        ff.fit("carbon ~ clay + gp(east, north)", soil)


def test_a_label_or_a_lone_count_of_999_is_no_code():
    rng = np.random.default_rng(0)
    data = {"plot": np.tile([1, 2, 3, 999], 10), "weeds": np.r_[999, rng.poisson(30, 39)]}
    fit = ff.fit("weeds ~ (1 | plot)", data, family="negative_binomial", engine="mcmc", seed=1)
    assert len(fit.data) == 40


def test_codes_beside_censoring_and_doses_that_look_like_codes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"dose": np.tile([0, 9, 99, 999], 10), "z": rng.normal(size=40)})
    with pytest.warns(ff.FitWarning, match="'dose' is 999"):
        ff.fit("z ~ dose", data, seed=1)
    data.loc[:1, "z"] = -9999
    with pytest.raises(ff.InputError, match="'z' is -9999"):
        ff.fit("z | censored(right=1) ~ 1", data)
    fit = ff.fit("z | censored(left=-2.5, when=z < -100) ~ 1", data, seed=1)
    assert fit.summary().loc["sigma", "upper"] < 2
