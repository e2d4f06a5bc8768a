import datetime as dt
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fieldfit as ff
from fieldfit.io import workbooks
from fieldfit.io.paths import file_of, split_part
from tests.io.test_read import EUROPEAN, EXPECTED

DATA = Path(__file__).parent / "data"
ROWS = [
    ["site", "plot", "pH", "sown", "wet"],
    ["Côté", 1, 6.5, dt.date(2024, 1, 31), True],
    ["None", 2, 7.125, dt.date(2024, 2, 1), False],
    ["control", 3, None, dt.date(2024, 3, 15), True],
]
AS_TEXT = [line.split(";") for line in EUROPEAN.splitlines()]
SAVED = {
    "clean": ROWS,
    "titles": [["Trial 4"], ["Exported", dt.date(2024, 5, 1)], [], *ROWS],
    "wide title": [["Site:", "Roth", "Year:", 2024], [], *ROWS],
    "offset": [[], *([None, None, *row] for row in ROWS)],
    "title left of the table": [["Trial 4"], *([None, *row] for row in ROWS)],
    "empty rows": [row for each in ROWS for row in (each, [" "])],
    "notes below": [*ROWS, [], ["Source: field book"], [None, "checked by AB"]],
    "row numbers": [[i - 1 if i else None, *row] for i, row in enumerate(ROWS)],
    "all text": [[f" {cell} " for cell in row] for row in AS_TEXT],
    "some text": [ROWS[0], AS_TEXT[1], *ROWS[2:]],
    **{word: [*ROWS[:3], ["control", 3, word, *ROWS[3][3:]]] for word in ["NA", "-", "#DIV/0!"]},
}


def save(path, merged=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(rows, **options):
    return ff.read(save("a.xlsx", Data=rows, **options))


def column(*cells):
    return load([["id", "x"], *(["a", cell] for cell in cells)])["x"]


@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way_gives_the_clean_table(way):
    assert_frame_equal(load(SAVED[way]), EXPECTED, check_exact=True)


def test_other_kinds_of_workbook():
    assert_frame_equal(ff.read(DATA / "trial.xls"), EXPECTED)
    assert_frame_equal(ff.read(DATA / "trial.ods"), EXPECTED)
    assert_frame_equal(ff.read(save("a.XLSM", Data=ROWS)), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1.234, "2.345,5", "1.234"], [1.234, 2345.5, 1234]),
        ([1.1, 1e-300, 1e20], [1.1, 1e-300, 1e20]),
        ([1.234, "2,5", "<0,2"], ["1.234", "2.5", "<0,2"]),
        ([7, "007"], ["7", "007"]),
        ([1.1, "1.10", "1.1"], ["1.1", "1.10", "1.1"]),
        ([1, True], ["1", "TRUE"]),
        ([2.5, dt.date(2024, 5, 1)], ["2.5", "2024-05-01"]),
        ([1, "9007199254740993"], ["1", "9007199254740993"]),
        ([True, "-", "false"], [True, pd.NA, False]),
        ([dt.time(6, 30), dt.timedelta(hours=36)], [pd.Timedelta("6.5h"), pd.Timedelta("36h")]),
        (
            [dt.datetime(2024, 2, 20, 3, 4, 5), "13.02.2024"],
            [pd.Timestamp("2024-02-20 03:04:05"), pd.Timestamp("2024-02-13")],
        ),
    ],
)
def test_typed_cells_are_kept(cells, values):
    assert column(*cells).tolist() == values


def test_typed_names():
    frame = load([["plot", 2023, dt.date(2024, 5, 1)], ["a", 1, 2]])
    assert list(frame) == ["plot", "2023", "2024-05-01"]


def test_merged_cells_hold_for_each_of_their_rows():
    rows = [[], [None, "Trial"], [None, "block", "n", "y"]]
    rows += [[None, "A", 1, 5], [None, None, 2, 6], [None, "B", 3, 7], [None, None, 4, 8]]
    frame = load(rows, merged=["B2:D2", "B4:B5", "B6:B900"])
    assert frame["block"].tolist() == ["A", "A", "B", "B"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["a", "b"], ["low", "high"], [1, 2], [3, 4]], "Sheet 'Data': Line 2 .* units"),
        ([[], ["a", "b"], ["x", 1], ["y", 2], ["Total", 3]], "Line 5 .*Total"),
        ([["a", "b"], [1, 2.5], [], [2, "1,234"]], "'b' has '1,234' on line 4"),
        ([["a", "b"], [1, dt.date(2024, 2, 3)], [2, "13/03/2024"]], "'b' .* swapped"),
        ([["a", "a"], [1, 2]], "named 'a'"),
        ([[1, 2], [3, 4]], "Line 1 has numbers"),
        ([["a", "b"]], "no data"),
        ([], "empty"),
    ],
)
def test_refusals_name_the_cause(rows, message):
    with pytest.raises(ff.InputError, match=message):
        load(rows)


def test_the_only_table_is_found():
    notes = [["Read me"], ["Sown by", "AB"]]
    save("a.xlsx", hidden=["Lists"], Notes=notes, Empty=[], Lists=ROWS[:2], Data=ROWS)
    assert_frame_equal(ff.read("a.xlsx"), EXPECTED)
    assert len(ff.read("a.xlsx#Lists")) == 1


def test_one_of_several_sheets_must_be_chosen():
    save("a.xlsx", Soil=[["depth"], [1], [2]], **{"Yield #2": ROWS})
    with pytest.raises(ff.InputError, match=r"'Soil', 'Yield #2'.*a\.xlsx#Soil.*sheet='Soil'"):
        ff.read("a.xlsx")
    assert_frame_equal(ff.read("a.xlsx", sheet="Yield #2"), EXPECTED)
    assert_frame_equal(ff.read(Path("a.xlsx#Yield #2")), EXPECTED)
    with pytest.raises(ff.InputError, match="Did you mean 'Soil'"):
        ff.read("a.xlsx#soil")
    with pytest.raises(ff.InputError, match="Name one"):
        ff.read("a.xlsx#Soil", sheet="Yield #2")


def test_a_file_of_the_whole_name_wins():
    Path("a.xlsx#2.csv").write_text("x\n1\n")
    assert ff.read("a.xlsx#2.csv")["x"].tolist() == [1]
    assert file_of("a.xlsx#2.csv") == Path("a.xlsx#2.csv")
    assert file_of("plot#1/a.GPKG#soil") == Path("plot#1/a.GPKG")
    assert split_part(r"C:\trial\a.xls#Yield") == (r"C:\trial\a.xls", "Yield")
    assert split_part("a.xlsx#old/b.csv") == ("a.xlsx#old/b.csv", None)


def test_misnamed_damaged_and_locked_files():
    content = Path(save("a.xlsx", Data=ROWS)).read_bytes()
    Path("cut.xlsx").write_bytes(content[:-200])
    shutil.copy("a.xlsx", "a.csv")
    for path, message in [
        ("cut.xlsx", "damaged"),
        ("a.csv", r"end its name in \.xlsx"),
        (DATA / "locked.xlsx", "password"),
    ]:
        with pytest.raises(ff.InputError, match=message):
            ff.read(path)


def test_a_stray_cell_far_away_is_refused(monkeypatch):
    book = openpyxl.load_workbook(save("a.xlsx", Data=ROWS))
    book["Data"]["XFD1048576"] = "oops"
    book.save("far.xlsx")
    with pytest.raises(ff.InputError, match="'Data' spans over 30,000,000 cells"):
        ff.read("far.xlsx")
    monkeypatch.setattr(workbooks, "MAX_CELLS", 19)
    with pytest.raises(ff.InputError, match="spans over 19 cells"):
        ff.read("a.xlsx")


def test_a_workbook_that_unpacks_too_far_is_refused(monkeypatch):
    with zipfile.ZipFile(save("a.xlsx", Data=ROWS), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(200_000))
    monkeypatch.setattr(workbooks, "MAX_UNZIPPED", 100_000)
    with pytest.raises(ff.InputError, match="unpacks to over 100,000 bytes"):
        ff.read("a.xlsx")


def written(**columns):
    ff.write(pd.DataFrame(columns), "a.xlsx")
    return list(openpyxl.load_workbook("a.xlsx").active.iter_rows(min_row=2))


def test_written_text_stays_text():
    texts = ["=1+1", "{=A1}", "+N", "007", "1e5", "https://example.org", "<r>a</r>", " a ", "TRUE"]
    cells = [row[0] for row in written(text=texts)]
    assert [cell.value for cell in cells] == texts
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_values_that_excel_lacks():
    rows = written(
        x=[np.inf, np.nan],
        id=[2**60 + 1, 7],
        zoned=pd.to_datetime(["2024-01-01 01:30+01:00", None]),
        old=pd.to_datetime(["1843-10-01", "1950-01-01"]),
    )
    assert [[cell.value for cell in row] for row in rows] == [
        ["inf", str(2**60 + 1), dt.datetime(2024, 1, 1, 0, 30), "1843-10-01 00:00:00"],
        [None, 7, None, dt.datetime(1950, 1, 1)],
    ]


@pytest.mark.parametrize(
    ("shape", "cell", "message"),
    [
        ((1_048_576, 1), 0, "1,048,575 rows"),
        ((1, 16_385), 0, "16,384 columns"),
        ((1, 1), "x" * 32_768, "32,767 characters.*line 2"),
    ],
    ids=["rows", "columns", "characters"],
)
def test_a_table_beyond_excel_leaves_the_old_file(shape, cell, message):
    Path("a.xlsx").write_text("old")
    with pytest.raises(ff.InputError, match=message):
        ff.write(pd.DataFrame(np.full(shape, cell)), "a.xlsx")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
