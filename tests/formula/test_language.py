import random

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.table import Table
from fieldfit.model.freeze import freeze
from fieldfit.model.specification import specify

PIECES = """
x z a b n y w 0 1 2.5 'p' True [1,2] (1|a) (x||b) s(x) te(x,z) s( te( I( C( log( ridge( offset(
measured( ( ) ) ) + + + + - * : / ^ | , , k= by= cyclic= name= var= unit= cov= == ~ ` .
"""


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(1, 2, 120) for name in ("y", "x", "z")}
    factors = {
        name: rng.choice(list(levels), 120)
        for name, levels in {"a": "pqr", "b": "uv", "c": "kl"}.items()
    }
    return pd.DataFrame({**columns, **factors, "n": rng.integers(1, 4, 120)})


def design(formula, data):
    frozen = freeze(specify(formula, "gaussian", None), data, {}, "raise")
    terms = frozen.structure.predictors[0].terms
    matrix = np.hstack([term.basis(frozen.table).matrix(term.size).toarray() for term in terms])
    return pd.DataFrame(
        matrix, columns=[name for term in terms for name in term.coefficient_names()]
    )


@pytest.mark.parametrize(
    "right",
    [
        "x + a", "0 + a + b", "a * b", "a:b", "0 + a:b", "a * x - 1", "a:x", "x + a:x", "a / b",
        "a / x", "(a + b + x) ** 2", "a * b * c - a:b:c", "a:b:c", "a + a:b:x", "C(n) + log(x):z",
        "I(x ** 2) + x * z",
    ],
)  # fmt: skip
def test_linear_terms_match_formulaic(data, right):
    ours, theirs = design(f"y ~ {right}", data), formulaic.model_matrix(right, data)
    assert sorted(ours) == sorted(theirs)
    assert_allclose(ours, theirs[list(ours)])


def test_awkward_names_work_bare_and_others_in_backticks(data):
    names = {"y": "yield", "x": "NDRE.M", "a": "class", "z": "depth (cm)", "n": "größe"}
    found = design("yield ~ NDRE.M + class + `depth (cm)` + größe", data.rename(columns=names))
    assert list(found) == ["Intercept", "NDRE.M", "class[T.q]", "class[T.r]", "depth (cm)", "größe"]


def test_the_reference_level(data):
    assert list(design("y ~ C(a, reference='q')", data))[1:] == ["C(a)[T.p]", "C(a)[T.r]"]
    ordered = data.assign(a=pd.Categorical(data.a, ["r", "unused", "q", "p"]))
    assert list(design("y ~ a", ordered))[1:] == ["a[T.q]", "a[T.p]"]
    assert list(design("y ~ C(n)", data.assign(n=data.n * 5.0)))[1:] == ["C(n)[T.10]", "C(n)[T.15]"]


def test_a_date_is_a_factor_alone_and_counts_days_in_an_expression(data):
    dated = data.assign(day=pd.Timestamp("1970-01-10") + pd.to_timedelta(data.n, "D"))
    assert list(design("y ~ day", dated))[1:] == ["day[T.1970-01-12]", "day[T.1970-01-13]"]
    assert_allclose(design("y ~ I(day)", dated)["I(day)"], 9 + data.n)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", lambda d: -(d.x**2)),
        ("2^-x^2", lambda d: 2 ** -(d.x**2)),
        ("x - z - 1 / x / z", lambda d: d.x - d.z - 1 / d.x / d.z),
        ("x - (z - 1)", lambda d: d.x - d.z + 1),
        ("(x > 1.5) + (z > 1.5)", lambda d: 1 * (d.x > 1.5) + (d.z > 1.5)),
        ("x > 1.5 & a != 'p' | n == 2", lambda d: (d.x > 1.5) & (d.a != "p") | (d.n == 2)),
        ("np.log(maximum(x, z)) * 1e-2", lambda d: np.log(np.maximum(d.x, d.z)) / 100),
    ],
)
def test_expressions_have_their_usual_value_and_print_as_they_parse(data, text, expected):
    node = parse_expression(text)
    assert_allclose(Table(data).numbers(node), expected(data))
    assert parse_expression(str(node)) == node


def test_random_formulas_give_a_model_or_an_input_error(data):
    pieces = PIECES.split()
    rng, models = random.Random(1), 0
    for _ in range(6000):
        text = " ".join(rng.choices(pieces, k=rng.randint(1, 7)))
        lines = rng.choice(
            [
                [f"y ~ {text}"],
                [f"y ~ s(x, {text})"],
                [f"{text} ~ x"],
                ["y ~ w", f"w ~ measured(x, z, {text})"],
            ]
        )
        try:
            freeze(specify(lines, "gaussian", None), data, {}, "raise")
            models += 1
        except ff.InputError:
            pass
    assert models > 50
