"""The tape and the named curves, against NumPy and the curves' textbook forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from fieldfit.curves import tape
from fieldfit.curves.curve import read_curve
from fieldfit.curves.shapes import SHAPES
from fieldfit.curves.start import Start
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.table import Table


def richards(t, asymptote, inflection, rate, shape):
    base = 1 + shape * np.exp(rate * (inflection - t))
    return np.where(base > 0, asymptote / np.abs(base) ** (1 / shape), 0.0)


def quadratic_plateau(t, baseline, plateau, join):
    slope = 2 * (plateau - baseline) / join
    return np.where(t < join, baseline + slope * t - slope * t**2 / (2 * join), plateau)


FORMS = {
    "logistic": lambda t, top, middle, rate: top / (1 + np.exp(rate * (middle - t))),
    "gompertz": lambda t, top, middle, rate: top * np.exp(-np.exp(rate * (middle - t))),
    "richards": richards,
    "brody": lambda t, top, scale, rate: top * (1 - scale * np.exp(-rate * t)),
    "von_bertalanffy": lambda t, top, scale, rate: top * (1 - scale * np.exp(-rate * t)) ** 3,
    "linear_plateau": lambda t, low, top, join: np.where(
        t < join, low + (top - low) * t / join, top
    ),
    "quadratic_plateau": quadratic_plateau,
}
CURVES = [
    ("logistic", [20, 4, 0.9]),
    ("gompertz", [20, 4, 0.6]),
    *(("richards", [20, 4, 0.6, shape]) for shape in (3, 0.4, -0.05, -0.3, -0.6)),
    ("brody", [20, 0.9, 0.3]),
    ("von_bertalanffy", [20, 0.7, 0.4]),
    ("linear_plateau", [3, 8, 6.1]),
    ("quadratic_plateau", [3, 8, 6.1]),
]
TIMES = np.linspace(0, 12, 41)
EXPRESSIONS = {
    "a + b - x - 2 * a": lambda a, b, x: b - x - a,
    "a * x / b / a * b * b": lambda a, b, x: x * b,
    "-a^2 + (-b)^3": lambda a, b, x: -(a**2) - b**3,
    "(a - 2)^4 + (b - 2)^(-1)": lambda a, b, x: (a - 2) ** 4 + 1 / (b - 2),
    "a^b + x^a + b^x + 2^a^b": lambda a, b, x: a**b + x**a + b**x + 2 ** (a**b),
    "exp(a * x) * log(b + x)": lambda a, b, x: np.exp(a * x) * np.log(b + x),
    "log2(a) + log10(b) * log1p(a * b)": lambda a, b, x: np.log2(a) + np.log10(b) * np.log1p(a * b),
    "sqrt(a) * abs(b - x) + I(a)": lambda a, b, x: np.sqrt(a) * np.abs(b - x) + a,
    "sin(a) * cos(b) + tan(a * b)": lambda a, b, x: np.sin(a) * np.cos(b) + np.tan(a * b),
    "tanh(a) * arcsin(b) + arctan(a)": lambda a, b, x: np.tanh(a) * np.arcsin(b) + np.arctan(a),
    "minimum(a, b) - 3 * maximum(x, b)": lambda a, b, x: np.minimum(a, b) - 3 * np.maximum(x, b),
    "log1p_ratio(a - b)": lambda a, b, x: np.log1p(a - b) / (a - b),
    "sqrt(maximum(a - 2, 0)) + b * floor(4 * x)": lambda a, b, x: b * np.floor(4 * x),
    "b": lambda a, b, x: b,
}


def differences(function, point, step=1e-6):
    """Central differences, whose error is about 1e-16/step of the value plus step²."""
    moves = step * np.eye(len(point)).reshape(len(point), -1, *[1] * (np.ndim(point) - 1))
    return np.array([function(point + move) - function(point - move) for move in moves]) / 2 / step


def named(kind, t=TIMES):
    table = Table(pd.DataFrame({"day": t}), {})
    return read_curve(parse_expression(f"{kind}(day)"), table), table


def on_tape(kind, parameters, t=TIMES):
    """The values, and the slopes by the parameters on their own scales."""
    curve, table = named(kind, t)
    logged, own = np.isin(curve.parameters, curve.logged), np.array(parameters, float)
    eta = np.log(own, out=own.copy(), where=logged)
    values, slopes = curve.function(curve.with_time(table))(np.outer(eta, np.ones(len(t))))
    return values, slopes / np.where(logged, own, 1)[:, None]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_operations_and_their_slopes(expression):
    rows = 2 * tape.CHUNK + 7
    *inputs, x = np.random.default_rng(0).uniform(0.2, 0.9, (3, rows))
    numbers = Table(pd.DataFrame({"x": x}), {}).numbers
    recorded = tape.new_tape(parse_expression(expression), ["a", "b"], rows, numbers)
    values, slopes = tape.evaluate(recorded, np.array(inputs), True)
    np.testing.assert_allclose(values, EXPRESSIONS[expression](*inputs, x), 1e-12, 1e-12)
    wanted = differences(lambda at: EXPRESSIONS[expression](*at, x), np.array(inputs))
    np.testing.assert_allclose(slopes, wanted, atol=1e-7)


def test_every_named_curve_is_checked():
    assert set(SHAPES) == set(FORMS) == {kind for kind, _ in CURVES}


@pytest.mark.parametrize(("kind", "parameters"), CURVES)
def test_named_curves(kind, parameters):
    values, slopes = on_tape(kind, parameters)
    np.testing.assert_allclose(values, FORMS[kind](TIMES, *parameters), 1e-11, 1e-12)
    wanted = differences(lambda at: FORMS[kind](TIMES, *at), np.array(parameters, float))
    np.testing.assert_allclose(slopes, wanted, 1e-7, 1e-7)


@pytest.mark.parametrize("shape", [0, 1e-12, -1e-12, 2e-5, -2e-5])
def test_richards_passes_through_gompertz(shape):
    """By the series of log(1 + shape E)/shape. The tape's own switches at |shape E| = 1e-4."""
    e = np.exp(0.6 * (4 - TIMES))
    wanted = 20 * np.exp(-e + shape * e**2 / 2 - shape**2 * e**3 / 3 + shape**3 * e**4 / 4)
    by_shape = wanted * (e**2 / 2 - 2 * shape * e**3 / 3 + 3 * shape**2 * e**4 / 4)
    values, slopes = on_tape("richards", [20, 4, 0.6, shape])
    np.testing.assert_allclose(values, wanted, 1e-10)
    np.testing.assert_allclose(slopes[3], by_shape, 1e-7)


@pytest.mark.parametrize("parameters", [[20, 4, 300], [20, 4, 300, 2], [20, 4, 300, -0.5]])
def test_a_curve_as_steep_as_a_step_stays_finite(parameters):
    values, slopes = on_tape("gompertz" if len(parameters) == 3 else "richards", parameters)
    np.testing.assert_allclose(values, 20.0 * (TIMES > 4), atol=1e-4)
    assert np.isfinite(slopes).all()


@pytest.mark.parametrize(("kind", "parameters"), CURVES)
def test_self_start_does_as_well_as_a_search_from_the_truth(kind, parameters):
    y = np.random.default_rng(1).normal(FORMS[kind](TIMES, *parameters), 0.2)
    best = optimize.least_squares(lambda at: FORMS[kind](TIMES, *at) - y, parameters)
    start = Start(*named(kind), y, (-np.inf, np.inf), {})
    found = FORMS[kind](TIMES, *(each.typical for each in start.defaults))
    assert np.sum((found - y) ** 2) < 2 * best.cost * (1 + 1e-5)
