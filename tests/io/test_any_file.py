"""Seeded properties: any file gives a frame or `InputError`, and what is written comes back."""

import datetime
import io
import random
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from pandas.testing import assert_frame_equal

import fieldfit as ff
from fieldfit.io.tables import as_frame
from tests.io.test_read import EXPECTED
from tests.io.test_workbooks import DATA, ROWS, save

WORDS = ["Côté", "a, b", 'say "x"', "=1+1", "-N", "two\nlines", "垛", "a;b", "<r>x</r>", "_x0041_"]
CELLS = [None, None, " ", "NA", "-", "#REF!", "Total", "1,234", "1,5", "007", "<0.2", "13/01/2024"]
CELLS += [0, 3, -2.5, 1e300, True, "true", "a note", pd.Timedelta("3h"), *ROWS[1], *ROWS[0]]


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.randbytes(1), b"9", b"0", content[at : at + 9]])
        content = content[:at] + piece + content[at + rng.choice([len(piece)] * 3 + [0, 40]) :]
    return content


def repacked(content, rng):
    """A sound zip file with one damaged part."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        chosen = rng.choice([n for n in old.namelist() if "sheet" in n or "style" in n])
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if name == chosen else old.read(name))
    return packed.getvalue()


def is_read(path):
    try:
        frame = ff.read(path)
    except ff.InputError:
        return False
    assert frame.columns.is_unique
    assert all(isinstance(name, str) for name in frame)
    return True


@pytest.mark.parametrize(
    ("name", "damage"),
    [("a.csv", mutated), ("a.parquet", mutated), ("a.xlsx", mutated), ("a.xlsx", repacked)],
)
def test_damaged_files(tmp_path, name, damage, rounds=120):
    ff.write(EXPECTED, path := tmp_path / name)
    content, rng, outcomes = path.read_bytes(), random.Random(1), set()
    for _ in range(rounds):
        path.write_bytes(damage(content, rng))
        outcomes.add(is_read(path))
    assert outcomes == {True, False}


def test_damaged_old_workbooks(tmp_path, rounds=120):
    content, rng, outcomes = (DATA / "trial.xls").read_bytes(), random.Random(1), set()
    for _ in range(rounds):
        (tmp_path / "a.xls").write_bytes(mutated(content, rng))
        outcomes.add(is_read(tmp_path / "a.xls"))
    assert outcomes == {True, False}


def test_sheets_of_any_cells(tmp_path, rounds=50):
    rng, outcomes = random.Random(2), set()
    for _ in range(rounds):
        pools = [rng.sample(CELLS, rng.randint(1, 3)) for _ in range(rng.randint(1, 5))]
        rows = [[rng.choice(pool) for pool in pools] for _ in range(rng.randint(0, 6))]
        header = rng.choice([[], [ROWS[0][: len(pools)]]])
        outcomes.add(is_read(save(tmp_path / "a.xlsx", Data=header + rows)))
    assert outcomes == {True, False}


def random_frame(rng):
    n = rng.integers(3, 12)
    columns = {
        "text": pd.Series(rng.choice(WORDS, n).tolist()),
        "=x": pd.Series(
            [float(f"{v:.15g}") for v in rng.normal(size=n) * 10.0 ** rng.integers(-9, 9)]
        ),
        "edge": pd.Series(rng.choice([np.inf, -np.inf, 0.5], n)),
        "day": pd.Series(rng.integers(0, 2e9, n).astype("datetime64[s]")).dt.as_unit("us"),
        "id": pd.Series(rng.integers(2**54, 2**59, n), dtype="Int64"),
        "wet": pd.Series(rng.random(n) < 0.5, dtype="boolean"),
    }
    names = rng.permutation(list(columns))[: rng.integers(1, 7)].tolist()
    frame = pd.DataFrame({k: columns[k].mask(np.arange(n) == rng.integers(n)) for k in names})
    return frame.assign(count=rng.integers(-9, 9, n))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_round_trips(tmp_path, name, rounds=15):
    rng = np.random.default_rng(3)
    for _ in range(rounds):
        ff.write(frame := random_frame(rng), tmp_path / name)
        found = ff.read(tmp_path / name)
        if "wet" in found:
            found["wet"] = found["wet"].astype("boolean")
        assert_frame_equal(found, frame, check_exact=True)


def test_long_identifiers_with_blanks_stay_apart(tmp_path):
    ids = [2**60, None, 2**60 + 1]
    frame = pl.DataFrame({"id": ids, "n": [1, None, 3]})
    frame.write_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        assert as_frame(data)["id"].tolist() == [2**60, pd.NA, 2**60 + 1]
        np.testing.assert_array_equal(as_frame(data)["n"], [1.0, np.nan, 3.0], strict=True)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_what_a_format_lacks_is_written_as_text(tmp_path, name):
    columns = {"shape": shapely.points([[1, 2], [3, 4]]), "mixed": [1, "a"]}
    ff.write(pd.DataFrame({**columns, "bin": pd.cut([1, 3], [0, 2, 4])}), tmp_path / name)
    assert ff.read(tmp_path / name).to_numpy().tolist() == [
        ["POINT (1 2)", "1", "(0, 2]"],
        ["POINT (3 4)", "a", "(2, 4]"],
    ]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_times_among_dates_are_kept(tmp_path, name):
    days = [datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 3)]
    ff.write({"day": days}, tmp_path / name)
    assert ff.read(tmp_path / name)["day"].tolist() == list(map(pd.Timestamp, days))
