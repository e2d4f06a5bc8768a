import csv

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fieldfit.errors import InputError
from fieldfit.io.tables import read, write

FORMULAS = ["=1+1", "+N", "-", "-5", "@home", "\tx", "\rx", "'=kept"]


@pytest.mark.parametrize("name", ["a.csv", "a.TSV"])
@pytest.mark.parametrize("texts", [FORMULAS, ["a;b", "c;d"], ['a "b", c', "two\nlines", "'t", "é"]])
def test_round_trip(tmp_path, name, texts):
    frame = pd.DataFrame({"=text": texts, "n": -3, "wet": True, "x": -0.1, "none": np.nan})
    frame["day"] = np.datetime64("2024-01-02T03:04:05.678", "us")
    for part in (frame, frame[["=text"]], frame[["none"]]):
        write(part.set_axis(range(5, 5 + len(part))), tmp_path / name)
        assert_frame_equal(read(tmp_path / name), part, check_exact=True)


@pytest.mark.parametrize("rows", [100, 10_000])
def test_floats_are_exact(tmp_path, rows):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows)
    frame = pd.DataFrame({"wide": wide, "single": rng.random(rows, dtype=np.float32)})
    write(frame, tmp_path / "a.csv")
    assert_frame_equal(read(tmp_path / "a.csv"), frame.astype(float), check_exact=True)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_are_escaped_and_numbers_are_not(tmp_path, dtype):
    write(pd.DataFrame({"@a": pd.Series(FORMULAS, dtype=dtype), "x": -1.5}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'@a", "x"], *(["'" + f, "-1.5"] for f in FORMULAS)]


def test_other_extensions_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.tsv, \.xlsx or \.parquet"):
        write(pd.DataFrame({"x": [1]}), tmp_path / "a.xls")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize(
    ("index", "leading"),
    [
        (pd.Index(["a", "b"]), {"name": ["a", "b"]}),
        (pd.Index([7, 9], name="plot"), {"plot": [7, 9]}),
        (pd.Index([7, 9]), {}),
        (pd.Index(["a", "b"], name="mean"), {"by_mean": ["a", "b"]}),
        (pd.Index([1.5, 2.5], name="mean"), {}),
        (pd.MultiIndex.from_arrays([["a", "b"], [1, 2]]), {"name": ["a", "b"], "by_name": [1, 2]}),
    ],
)
def test_row_labels_come_first(tmp_path, name, index, leading):
    write(pd.DataFrame({"mean": [1.5, 2.5]}, index), tmp_path / name)
    assert_frame_equal(read(tmp_path / name), pd.DataFrame({**leading, "mean": [1.5, 2.5]}))


def test_a_series(tmp_path):
    write(pd.Series({"dic": 1.5}), tmp_path / "a.csv")
    assert read(tmp_path / "a.csv").to_dict("list") == {"name": ["dic"], "value": [1.5]}
    write(pd.Series([1.5], name="residual"), tmp_path / "a.csv")
    assert read(tmp_path / "a.csv").to_dict("list") == {"residual": [1.5]}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_sparse_columns(tmp_path, name):
    dense = pd.DataFrame({"n": [0, 3], "x": [np.nan, 1.5]})
    write(dense.apply(pd.arrays.SparseArray), tmp_path / name)
    assert_frame_equal(read(tmp_path / name), dense)
