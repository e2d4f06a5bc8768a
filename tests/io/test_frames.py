import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fieldfit.errors import InputError
from fieldfit.io.tables import as_frame


def test_pandas_frame_keeps_its_index_and_is_not_changed():
    given = pd.DataFrame({0: [1.0, 2.0]}, index=["a", "b"])
    frame = as_frame(given)
    frame.loc["a", "0"] = 9.0
    assert frame.to_dict() == {"0": {"a": 9.0, "b": 2.0}}
    assert given.to_dict() == {0: {"a": 1.0, "b": 2.0}}


def test_dict_pairs_by_position_and_broadcasts_scalars():
    frame = as_frame({"x": pd.Series([1, 2], index=[5, 4]), 1: np.array([3, 4]), "site": "north"})
    assert frame.to_dict("list") == {"x": [1, 2], "1": [3, 4], "site": ["north", "north"]}
    assert as_frame({"x": np.array(2.5)}).to_dict("list") == {"x": [2.5]}


def test_polars_frame():
    pl = pytest.importorskip("polars")
    given = {
        "n": [1, None],
        "site": ["a", None],
        "wet": [True, None],
        "day": [datetime.date(2024, 1, 31), None],
        "cost": [Decimal("1.5"), None],
        "dose": pl.Series(["high", None], dtype=pl.Enum(["low", "high"])),
    }
    frame = as_frame(pl.DataFrame(given))
    assert frame.iloc[0].tolist() == [1, "a", True, pd.Timestamp("2024-01-31"), 1.5, "high"]
    assert frame.iloc[1].isna().all()
    assert list(frame["dose"].cat.categories) == ["low", "high"]


def test_path(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x\n1\n")
    assert as_frame(path)["x"].tolist() == as_frame(str(path))["x"].tolist() == [1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'y' has 1, 'x' has 2"),
        ({1: [1], "1": [2]}, "named '1'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named 'a'"),
        ({"x": np.eye(2)}, "'x' must be a flat"),
        ({"x": [[1], [2]]}, "'x' must be a flat"),
        ({"x": {1, 2}}, "'x' must be a flat"),
        (np.eye(2), "ndarray"),
        (None, "NoneType"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        as_frame(data)
