"""Totals and means never count as observations, and observations are not taken for them."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import fieldfit as ff
from fieldfit.io import delimited
from tests.io.test_workbooks import save

HEADER = ["Plot", "Trt", "N", "Yield"]
YIELDS = [5.1, 5.75, 6.1, 6.11, 5.27, 5.63, 5.84, 6.67, 5.11, 5.59, 6.01, 6.66]
BODY = [[i + 1, "ABC"[i % 3], 50 * (i % 4), y] for i, y in enumerate(YIELDS)]
MEAN, SUM, FIRST, SECOND = 5.82, 69.84, 33.96, 35.88
FOOTERS = {
    "mean and sd": [["Mean", None, 75, MEAN], ["SD", None, 58, 0.5]],
    "after a gap": [[], [None, "Mean", 75, MEAN], [None, "SD", 58.4, 0.5]],
    "average": [[None, "Average", 75, MEAN]],
    "german": [[None, "Summe", 900, SUM], [None, "Mittelwert", 75, MEAN]],
    "no label": [[], [None, None, 900, SUM]],
    "unknown label": [[], ["Yhteensä", None, 900, SUM]],
    "lsd": [["Mean", None, None, 5.8], ["LSD (5%)", None, None, 0.4], ["CV%", None, None, 6.1]],
    "not significant": [["Trial mean", None, None, 5.8], ["LSD", None, None, "ns"]],
    "and a note": [["Total", None, 900, 69.8], [], ["Source: field book"]],
}


def as_text(rows):
    padded = (row + [None] * (len(rows[0]) - len(row)) for row in rows)
    return "".join(",".join("" if c is None else str(c) for c in row) + "\n" for row in padded)


@pytest.fixture(params=["csv", "european", "long", "xlsx"])
def load(request, tmp_path, monkeypatch):
    def load(rows):
        if request.param == "xlsx":
            return ff.read(save(tmp_path / "a.xlsx", Data=rows))
        if request.param == "long":
            monkeypatch.setattr(delimited, "_BULK_CHARACTERS", 0)
        marks = str.maketrans(",.", ";," if request.param == "european" else ",.")
        return delimited.parse(as_text(rows).translate(marks))

    return load


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_certain_footer_gives_the_clean_table(load, footer):
    found, clean = load([HEADER, *BODY, *FOOTERS[footer]]), load([HEADER, *BODY])
    assert_frame_equal(found, clean)
    assert f"from line {14 if FOOTERS[footer][0] else 15} on" in found.attrs["notes"][0]
    assert not clean.attrs


@pytest.mark.parametrize(
    ("middle", "end", "named"),
    [
        (
            [[None, "Total", 350, FIRST]],
            [[None, "Grand Total", 900, SUM]],
            r"Lines 8 \('Total'\), 15 \('Grand Total'\)",
        ),
        ([[1, "Total", 350, FIRST]], [[2, "Total", 550, SECOND]], r"Lines 8 .*, 15 "),
        (
            [[None, "Mean", None, 5.66], [None, "SD", None, 0.4]],
            [[None, "Mean", None, 5.98], [None, "SD", None, 0.6]],
            r"Lines 8 \('Mean'\), 9 \('SD'\), 16 \('Mean'\), 17 ",
        ),
        ([[], [None, None, 350, FIRST], []], [], "Line 9 seems"),
        ([], [[None, None, 900, SUM]], "Line 14 seems"),
        ([], [[], [None, None, 75, MEAN], [None, None, 58, 0.5]], "Line 15 seems"),
        ([], [[13, "Mean", 75, MEAN]], r"Line 14 \('Mean'\)"),
        ([], [["LSD (5%)", None, None, 0.4]], r"Line 14 \('LSD"),
        ([], [[], [None, "Mean A", None, 5.2], [None, "Mean B", None, 6.4]], "Lines 15 .*, 16 "),
    ],
)
def test_other_summaries_are_refused_by_line(load, middle, end, named):
    with pytest.raises(ff.InputError, match=named):
        load([HEADER, *BODY[:6], *middle, *BODY[6:], *end])


@pytest.mark.parametrize(
    "rows",
    [
        [["x", "z", "y"], [-1, 10, 4], [1, 30, 8], [-1, 30, 5], [1, 10, 7], [0, 20, 6]],
        [["x", "z", "y"], [1, 10, 4], [3, 30, 8], [1, 30, 5], [3, 10, 7], [], [2, 20, None]],
        [["rain", "so_far"], [1, 1], [1, 2], [2, 4], [4, 8], [8, 16]],
        [["soil", "N", "y"], ["Poor", 0, 3.1], ["Good", 100, 7.2], ["Average", 50, 6.3]],
        [["trt", "N", "y"], ["A", 50, 3.1], ["B", 100, 7.2], ["Total weeding", 150, 6.3]],
        [["id", "aspect", "y"], [1, "N", 3.1], [2, "SW", 7.2], [None, "SE", 6.3]],
        [["id", "y", "remark"], [1, 3, None], [2, 5, None], [3, 4, "average stand"]],
    ],
)
def test_data_that_look_like_summaries_are_kept(load, rows):
    assert len(load(rows)) == len(list(filter(None, rows))) - 1


def test_random_scores_with_a_level_called_average_are_kept():
    rng = np.random.default_rng(0)
    for _ in range(100):
        levels = rng.permutation(["Poor", "Average", "Good"] * 6)
        rows = [[level, *rng.integers(1, 6, 2)] for level in levels]
        assert len(delimited.parse(as_text([["soil", "a", "b"], *rows]))) == 18


def test_a_footer_far_down():
    rows = [HEADER, *BODY * 1000, [None, "Total", 900_000, 69_840]]
    assert_frame_equal(delimited.parse(as_text(rows)), delimited.parse(as_text(rows[:-1])))
