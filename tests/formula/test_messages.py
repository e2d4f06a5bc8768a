import re

import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.formula.comparisons import check_comparisons
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.table import Table


@pytest.mark.parametrize("right", ["x | {}", "s(x) | {}", "x + {}"])
@pytest.mark.parametrize("call", ["censored(left=0.4)", "trials(n)", "bounds(0, 100)"])
def test_a_modifier_on_the_right_is_sent_left(right, call):
    with pytest.raises(ff.InputError, match=re.escape(f"left of '~', as in 'y | {call} ~")):
        ff.fit(f"y ~ {right.format(call)}", {"y": [1.0]})


@pytest.mark.parametrize("formula", ["Yield (t/ha) ~ x", "y ~ N (kg/ha)"])
def test_a_name_with_brackets_needs_backticks(formula):
    with pytest.raises(ff.InputError, match="backticks"):
        ff.fit(formula, {"y": [1.0]})


def test_a_level_in_another_letter_case_is_named():
    table = Table(pd.DataFrame({"x": ["yes", "no", None], "gene": ["Aa", "aa", "aa"]}))
    check_comparisons(parse_expression('(gene == "Aa") + (x == "maybe")').walk(), table)
    with pytest.raises(ff.InputError, match="has no 'Yes', but it has 'yes'"):
        check_comparisons(parse_expression('I(x != "Yes")').walk(), table)


def test_a_chain_of_tests_is_refused():
    """From left to right, it would hold exactly where x is at most 0.2."""
    data = {"x": [0.1, 0.5, 0.9, 0.15, 0.6], "y": [1.0, 3.0, 1.2, 0.9, 3.1]}
    with pytest.raises(ff.InputError, match=re.escape("Write 0.2 < x & x < 0.8.")):
        ff.fit("y ~ I(0.2 < x < 0.8)", data)
    mended = parse_expression("0.2 < x & x < 0.8")
    assert Table(pd.DataFrame(data)).numbers(mended).tolist() == [0, 1, 0, 0, 1]
