"""One bad cell never makes a factor of a numeric column, and non-detects point to `censored`."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fieldfit as ff
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from tests.io.test_workbooks import save

SOURCES = ["csv", "semicolons", "xlsx", "parquet", "pandas", "polars"]


@pytest.fixture
def spoilt(tmp_path):
    def spoilt(source, cells, values=None):
        """A table whose column v has other cells in some rows."""
        rng = np.random.default_rng(0)
        values = rng.uniform(1, 9, 24).round(2).tolist() if values is None else values
        frame = pd.DataFrame({name: rng.uniform(1, 9, 24).round(2) for name in "yxw"})
        frame["g"] = list("abcd") * 6
        frame["v"] = [cells.get(row, value) for row, value in enumerate(values)]
        if source == "pandas":
            return frame
        if source == "polars":
            return pl.DataFrame({**frame.to_dict("list"), "v": list(map(str, frame["v"]))})
        if source == "xlsx":
            return save(tmp_path / "a.xlsx", Data=[list(frame), *frame.to_numpy().tolist()])
        path = tmp_path / ("a.parquet" if source == "parquet" else "a.csv")
        ff.write(frame, path)
        if source == "semicolons":
            frame["v"] = [
                cells.get(i, re.sub(r"\.(?=\d)", ",", str(v))) for i, v in enumerate(values)
            ]
            frame.to_csv(path, sep=";", decimal=",", index=False)
        return path

    return spoilt


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "formula",
    [
        "v ~ x",
        "log(v) ~ x",
        "y ~ v",
        "y ~ g:v",
        "y ~ s(v)",
        "y ~ s(x, by=v)",
        "y ~ te(x, v)",
        "y ~ ridge(x, v)",
        "y ~ (v || g)",
        "y ~ x + offset(v)",
        "y ~ matern(x, v)",
        "y ~ logistic(v)",
        "y ~ x + ar(v)",
        "y ~ x + known_error(var=v)",
        ["y ~ x", "sigma ~ v"],
        ["y ~ z", "z ~ measured(w, v)"],
    ],
    ids=str,
)
def test_one_bad_cell_is_named(spoilt, source, formula):
    with pytest.raises(ff.InputError, match=r"'v' .* 1 text value \('4\.5o'\) in row 12"):
        ff.fit(formula, spoilt(source, {12: "4.5o"}))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("cell", "row"), [("5o", 0), ("5o", 23), ("050", 7)])
def test_one_bad_cell_among_a_few_rates(spoilt, source, cell, row):
    data = spoilt(source, {row: cell}, ["0", "50", "100"] * 8)
    with pytest.raises(ff.InputError, match=rf"'{cell}'.* row {row}\b.*C\(v\)"):
        ff.fit("y ~ v", data)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("cell", "limit"),
    [
        ("<0.2", "left=0.2"),
        ("< 0,2", "left=0.2"),
        (">100", "right=100"),
        ("<LOD", "left=limit"),
        ("n.d.", "left=limit"),
    ],
)
def test_non_detects_point_to_censored(spoilt, source, cell, limit):
    with pytest.raises(ff.InputError) as refusal:
        ff.fit("log(v) ~ x", spoilt(source, {0: cell, 9: cell}))
    assert f"2 text values ('{cell}') in rows 0, 9" in str(refusal.value)
    assert f'v | censored({limit}, when=v == "{cell}")' in str(refusal.value)


def test_the_advice_works_on_the_untouched_file(spoilt):
    data = spoilt("xlsx", {0: "<1", 9: "<1"})
    with pytest.raises(ff.InputError) as refusal:
        ff.fit("v ~ x", data)
    advised = re.search(r"v \| censored\(.*?\)", str(refusal.value))[0]
    result = ff.fit(f"{advised} ~ x", data, seed=1)._result
    assert np.flatnonzero(result.structure.response.observed(result.table).side).tolist() == [0, 9]


def test_several_spellings_need_a_flag(spoilt):
    with pytest.raises(ff.InputError, match=r"new column.* censored\(left=0.2, when=flag\)"):
        ff.fit("v ~ x", spoilt("csv", {0: "<0.2", 9: "n.d."}))


@pytest.mark.parametrize("source", SOURCES)
def test_a_covariate_of_mostly_non_detects_is_no_factor(spoilt, source):
    data = spoilt(source, {3: 0.4, 5: 0.7}, ["<LOD", "n.d.", "ND"] * 8)
    with pytest.raises(ff.InputError, match=r"22 text values.*covariate cannot be censored"):
        ff.fit("y ~ v", data)


@pytest.mark.parametrize("form", ["({})", "{}-", "{}%"])
def test_a_column_of_marked_numbers_is_no_factor(spoilt, form):
    data = spoilt("csv", {}, [form.format(row + 0.5) for row in range(24)])
    with pytest.raises(ff.InputError, match="24 text values"):
        ff.fit("y ~ v", data)


def test_classes_with_limits_are_a_factor(spoilt):
    data = spoilt("pandas", {}, ["<5", "5-10", ">10"] * 8)
    assert Table(data).is_factor(Name("v"))


def test_a_bad_cell_among_dates_is_named(spoilt):
    days = pd.date_range("2024-05-01", periods=24).date.tolist()
    with pytest.raises(ff.InputError, match=r"hold dates .*\('rain'\) in row 4"):
        ff.fit("y ~ s(v)", spoilt("xlsx", {4: "rain"}, days))
