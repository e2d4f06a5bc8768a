import numpy as np
import pandas as pd
import pytest

from tests.support import quick


def notes(truth, line=""):
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"plot": range(300), "clay": rng.normal(size=300)})
    x = truth(units["clay"], rng.normal(size=300))
    units["w1"], units["w2"] = rng.normal(x, 0.6, (2, 300))
    data = pd.concat(units.assign(visit=v, y=rng.normal(x + v, 1)) for v in range(2))
    lines = ["y ~ x + clay + visit", f"x ~ measured(w1, w2, unit=plot){line}"]
    return " ".join(quick(lines, data.reset_index(drop=True)).notes)


def test_a_covariate_of_the_true_values_is_named_until_their_line_has_it():
    assert "Add clay after measured()" in notes(lambda clay, rest: 0.7 * clay + rest)
    assert notes(lambda clay, rest: 0.7 * clay + rest, " + clay") == ""


@pytest.mark.parametrize(("shape", "is_noted"), [(lambda z: z, False), (lambda z: 2 * 2**z, True)])
def test_skewed_true_values_are_noted(shape, is_noted):
    assert ("skewness" in notes(lambda clay, rest: shape(rest))) == is_noted
