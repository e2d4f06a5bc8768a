"""Whatever is typed as a formula gives a model or an InputError."""

import random
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.families import FAMILIES
from fieldfit.formula.parser import MAX_NESTING, parse_expression
from fieldfit.model.freeze import freeze
from fieldfit.model.specification import specify
from tests.support import cases, quick

VALID = [
    ("gaussian", "log(y + 1) ~ a * f + C(g, reference=2) / b + I(a^2 > 1) - 1; sigma ~ f"),
    ("gaussian", "y ~ s(a, k=5, by=f) + s(day, k=4, cyclic=[0, 9]) + offset(b * two)"),
    ("gaussian", "y ~ te(a, b, k=[4, 4], name='t') + (a || g) + (1 | f:g) + ridge(w, `w 2`)"),
    ("gaussian", "y ~ x + (a + b + f)^2; x ~ measured(w, `w 2`, var=[1, 2], cor=0.2) + a"),
    ("gaussian", "y ~ s(x, k=4); x ~ measured(w, `w 2`, unit=t, shift=False, gain=False)"),
    ("gaussian", "y ~ logistic(t) + ar(t, order=1, group=f); rate ~ f; sigma ~ log(mu)"),
    ("gaussian", "y ~ curve(p * exp(-q * t), p=1, q=0.1); p ~ (1 | g)"),
    ("gaussian", "y ~ a + known_error(a, b, sd=0.1, range=1, nu=1, method='exact', nugget=True)"),
    ("gaussian", "sqrt(y) ~ matern(a, b, mesh=mesh, anisotropic=True) + known_error(var=y)"),
    ("poisson", "n ~ gp(a, b, nu=0.5, neighbours=3, by=f) + icar(g, graph=graph)"),
    ("binomial", "n | trials(n + 2) ~ I(f == 'u') + minimum(a, 1) + day"),
    ("beta", "y | bounds(-1, 99) ~ 0 + f; phi ~ a"),
]
TOKEN = re.compile(r"`.*?`|'.*?'|[\w.]+|\|\||==|\S")
ODD = "0 -1 0.5 1e999 1e-320 1e18 1e99 1e-99 None True [] () '' ` ' \" . % \\ \0 é ٣ ² ** & != pi"
TOKENS = sorted({*ODD.split(), *(token for _, text in VALID for token in TOKEN.findall(text))})
OPERANDS = [token for token in TOKENS if len(token) > 2 or token.isalnum()] + ["[]", "[a]", "-1"]


def random_text(rng):
    pools = [rng.choice([TOKENS, likely]) for likely in ["abfg1", "+-*/:^|"] * 4]
    tokens = [rng.choice(pool) for pool in pools[: rng.randrange(9)]]
    return rng.choice(sorted(FAMILIES)), rng.choice(["", "y ~ ", "n ~ a + "]) + " ".join(tokens)


def mutated_text(rng):
    family, text = rng.choice(VALID)
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, edit = rng.randrange(len(tokens)), rng.random()
        if edit < 0.7:  # these mostly keep the syntax, and so reach further
            at = rng.choice([i for i, token in enumerate(tokens) if token in OPERANDS] or [at])
            tokens[at] = rng.choice(OPERANDS)
        elif edit < 0.85:
            tokens[at : at + rng.randrange(4)] = rng.choices(TOKENS, k=rng.randrange(2))
        else:
            other = TOKEN.findall(rng.choice(VALID)[1])
            start = rng.randrange(len(other))
            tokens[at:at] = other[start : start + rng.randrange(8)]
    return family, " ".join(tokens)


@pytest.fixture(scope="module")
def frozen():
    rng, rows = np.random.default_rng(0), np.arange(36)
    a, b, x, w, w2 = rng.normal(size=(5, 36))
    frame = pd.DataFrame({"a": a, "b": b, "w": 3 * x + w, "w 2": 3 * x + w2, "t": rows})
    frame = frame.assign(y=rng.gamma(9, 1, 36) + rows, n=rng.poisson(3, 36), g=rows % 3)
    frame = frame.assign(f=np.where(rows % 2, "u", "v"), day=pd.to_datetime(rows % 5, unit="D"))
    mesh = ff.Mesh([[-5, -5], [5, -5], [5, 5], [-5, 5]], [[0, 1, 2], [0, 2, 3]])
    context = {"two": 2, "mesh": mesh, "graph": {0: [1], 1: [2]}}

    def frozen(family, text):
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            return freeze(specify(text.split(";"), family, None), frame, context, "raise")

    return frozen


def accepted(attempt, texts):
    """The share that give a result. Any error but InputError fails, and names its formula."""
    count = 0
    for family, text in texts:
        try:
            attempt(family, text)
        except ff.InputError:
            continue
        except Exception as error:
            raise AssertionError(f"{text!r} with family={family!r}") from error
        count += 1
    return count / len(texts)


def test_the_formulas_to_mutate_are_valid(frozen):
    assert accepted(frozen, VALID) == 1


@pytest.mark.parametrize("make", [random_text, mutated_text])
def test_any_text_is_a_model_or_refused(make):
    rng = random.Random(1)
    texts = [make(rng) for _ in range(cases(1500))]
    assert 0.01 < accepted(lambda f, text: ff.Model(text.split(";"), family=f), texts) < 0.9


@pytest.mark.parametrize("make", [random_text, mutated_text])
def test_any_text_is_frozen_or_refused(frozen, make):
    rng = random.Random(2)
    assert 0.01 < accepted(frozen, [make(rng) for _ in range(cases(500))]) < 0.9


def test_an_expression_prints_as_text_that_means_the_same():
    rng, words = random.Random(3), ["f(", "'u'", *"ab2(())[],+--*/:^|&<"]

    def round_trip(_, text):
        node = parse_expression(text)
        assert parse_expression(str(node)) == node

    texts = [("", " ".join(rng.choices(words, k=rng.randrange(9)))) for _ in range(cases(5000))]
    assert accepted(round_trip, texts) > 0.01


@pytest.mark.parametrize("layer", ["abs({})", "1 | 1 & 0 < 1 + 2 * abs({})^2"])
def test_the_deepest_formula_can_be_fitted_and_saved(trial, tmp_path, layer):
    inner = "ph"
    with pytest.raises(ff.InputError, match="nest at most"):
        for _ in range(MAX_NESTING):
            deepest, inner = inner, layer.format(inner)
            ff.Model(f"yield ~ I(N * ({inner}))")
    fit = quick(f"yield ~ I(N * ({deepest}))", trial)
    fit.save(tmp_path / "deep.fit")
    assert ff.load(tmp_path / "deep.fit").predict().equals(fit.predict())
