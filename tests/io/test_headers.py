"""Units below the names, and headers that pasted exports repeat."""

import pytest
from pandas.testing import assert_frame_equal

import fieldfit as ff
from tests.io.test_summary_rows import BODY, HEADER, load

__all__ = ["load"]

UNITS = [None, None, "kg N/ha", "t/ha"]


@pytest.mark.parametrize(
    "units",
    [
        UNITS,
        [None, None, "m", "mg/kg"],
        [None, None, None, "(cm)"],
        ["-", "-", "%", "°C"],
        ["[no]", "[code]", "[-]", "[score]"],
        [None, None, "plants/m²", "mg kg-1"],
        ["-", "-", "-", "-"],
    ],
)
def test_units_are_skipped_with_a_note(load, units):
    found = load([HEADER, units, *BODY])
    assert_frame_equal(found, load([HEADER, *BODY]))
    (note,) = found.attrs["notes"]
    assert "line 2" in note and units[-1] in note


@pytest.mark.parametrize(
    "row", [[None, "A", "kg", "t"], [None, None, "n.d.", "n.d."], [None, None, "N/d", "N/d"]]
)
def test_what_may_be_an_observation_is_not_skipped(load, row):
    with pytest.raises(ff.InputError, match=r"Line 2 .* units"):
        load([HEADER, row, *BODY])


def test_a_level_that_spells_a_unit_is_data(load):
    assert len(load([["sex", "y"], ["m", None], ["f", 2], ["f", 3]])) == 3


@pytest.mark.parametrize("at", [0, 1, 7, 12])
@pytest.mark.parametrize("top", [[HEADER], [HEADER, UNITS]])
def test_a_repeated_header_is_skipped_with_a_note(load, top, at):
    found = load([*top, *BODY[:at], *top, *BODY[at:]])
    assert_frame_equal(found, load([HEADER, *BODY]))
    assert "repeated header on line" in found.attrs["notes"][-1]
    assert str(len(top) + at + 1) in found.attrs["notes"][-1]


def test_a_repeated_header_may_have_years(load):
    header, body = ["plot", 2023, 2024], [[1, 5.5, 6.5], [2, 4.5, 7.5], [3, 6.5, 2.5]]
    assert_frame_equal(load([header, *body, header, *body]), load([header, *body, *body]))


@pytest.mark.parametrize(
    ("again", "message"),
    [
        ([["Plot", "Trt", "Yield", "N"]], "Line 9 .* in other columns"),
        ([HEADER, [None, None, "kg N/ha", "kg/ha"]], "Line 10 .* other units than line 2"),
    ],
)
def test_an_export_that_differs_is_refused(load, again, message):
    with pytest.raises(ff.InputError, match=message):
        load([HEADER, UNITS, *BODY[:6], *again, *BODY[6:]])


def test_levels_may_be_called_like_their_columns(load):
    assert len(load([["A", "B"], ["B", "A"], ["A", "B"], ["A", "A"]])) == 3
