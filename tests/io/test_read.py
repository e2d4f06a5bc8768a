import gzip
import random

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fieldfit.errors import InputError
from fieldfit.io import bulk, delimited
from fieldfit.io.layout import find_layout
from fieldfit.io.tables import read

CLEAN = """site,plot,pH,sown,wet
Côté,1,6.5,2024-01-31,TRUE
None,2,7.125,2024-02-01,FALSE
control,3,,2024-03-15,TRUE
"""
EXPECTED = pd.DataFrame(
    {
        "site": ["Côté", "None", "control"],
        "plot": [1, 2, 3],
        "pH": [6.5, 7.125, np.nan],
        "sown": np.array(["2024-01-31", "2024-02-01", "2024-03-15"], dtype="datetime64[us]"),
        "wet": [True, False, True],
    }
)
LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
NUMBERED = [f'"{i}",{line}' for i, line in enumerate(LINES)][1:]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("6.5", '"6,5"').replace("7.125", '"7,125"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Trial 4, north\n\n" + EUROPEAN,
    "padded titles": "Trial,,,,\nExported,2024-05-01,,,\n,,,,\n" + CLEAN,
    "wide title": "Site: Roth,Year: 2024,Crop: oats,By: AB,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n  \n\n"),
    "notes below": CLEAN + "\nSource: field book\nChecked by AB,,,,\n",
    "empty columns": "\n".join(f",{line},," for line in LINES),
    "separator after data": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "spaces": CLEAN.replace(",", " \xa0, "),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "fence and title": f"\r\n~~~\r\nTrial 4\n\n{EUROPEAN}~~~",
    "markdown table": "".join(
        f"| {line.replace(',', ' | ')} |\n"
        for line in [LINES[0], "---,--:,:-:,---,---", *LINES[1:]]
    ),
    "write.csv": "\n".join(['"",' + LINES[0], *NUMBERED]),
    "write.table": "\n".join([LINES[0].replace("site", '"site"'), *NUMBERED]),
    **{word: CLEAN.replace(",,", f",{word},") for word in ["NA", "null", ".", "-", "#DIV/0!"]},
}


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path)

    return load


@pytest.fixture
def column(load):
    return lambda *cells: load("id;x\n" + "".join(f"a;{cell}\n" for cell in cells))["x"]


@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way_gives_the_clean_table(load, way):
    assert_frame_equal(load(SAVED[way]), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Côté Été", "½", "×²‰€", "µg/°C"])
def test_short_files_decode(load, encoding, word):
    assert load(f"a,b\n{word},1\n".encode(encoding))["a"].tolist() == [word]


def test_gzip_and_spaces(load):
    assert_frame_equal(load(gzip.compress(CLEAN.encode()), "data.CSV.gz"), EXPECTED)
    assert load("x  y\n1  2.5\n30 4\n", "a.txt").to_dict("list") == {"x": [1, 30], "y": [2.5, 4]}


def test_one_column(load):
    assert load("dry weight\n1,5\n2\n3,25\n").to_dict("list") == {"dry weight": [1.5, 2, 3.25]}


def test_a_level_called_total_is_data(load):
    assert len(load("form,n\nnitrate,1\nammonium,2\ntotal,9\n")) == 3


def test_unnamed_columns_with_data_are_kept(load):
    assert list(load(",x,y,\nA,1,2,\nB,3,4,hail\n")) == ["column1", "x", "y", "column4"]


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["1.1", "1.10", "1.2"],
        ["1E1", "1E2"],
        ["None", "50", "100"],
        ["Na", "K", "null", "-"],
        ["T", "F"],
        ["12345678901234567890", "12345678901234567891"],
        ["01/02/2024", "03/04/2024"],
        ["13/02/2024", "02/13/2024"],
        ["2024-02-30", "2024-02-01"],
        ["1.2.10", "1.2.11"],
        ["16/03/17", "27/04/17"],
    ],
)
def test_text_stays_as_written(column, cells):
    assert column(*cells).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["1\xa0234,5", "−2"], [1234.5, -2]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["5.5", "5.50", "6.2"], [5.5, 5.5, 6.2]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1,5", "<0,2", "2,25"], ["1.5", "<0,2", "2.25"]),
        (["true", "NA", "False"], [True, pd.NA, False]),
    ],
)
def test_values(column, cells, values):
    assert column(*cells).tolist() == values


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["2024/01/31", "2024-2-1"],
        ["31 Jan 2024", "01-Feb-24"],
        ["January 31, 2024", "2024-02-01"],
        ["1/31/2024 12:00 AM", "2/1/2024 0:00:00"],
        ["2024-01-31T01:00+01:00", "2024-02-01T00:00:00Z"],
    ],
)
def test_dates(column, cells):
    assert column(*cells, "NA").tolist() == [*EXPECTED["sown"][:2], pd.NaT]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n\n1;7\n2;1,234\n", "'b' has '1,234' on line 4.*1234 or 1.234"),
        ("a;b\n1,5;1.234\n", "'b' has '1.234' on line 2"),
        ('a,b\n1,7.5\n2,"7,909"\n', "'7,909' on line 3"),
        ("a,b,a \n1,2,3\n", "named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 cells"),
        ("a,b,c\n1,2,3\n4,5,5,\n6,7,8\n", "Line 3 .* 4 cells"),
        ("a,b\n1,2,5\n2,3,5\n", "Line 1 has too few names"),
        ('a,b\n1,"wet\n2,dry\n', "Line 2 opens a quote"),
        ('a,b\n1,wet\n2,"\n3,"\n4,dry\n', "Line 3 opens a quote"),
        ("a,b\nlow,high\n1,2\n3,4\n", "Line 2 .* units"),
        ("a,b\n,dry\n1,2\n3,4\n", "Line 2 .* units"),
        ("a,b\nname,t/ha\nx,2\ny,4\n", "Line 2 .* units"),
        ("a,b\n?,?\n1,2\n3,4\n", "Line 2 .* units"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Line 4 .*Total"),
        ("1,2\n3,4\n", "Line 1 has numbers"),
        ("```\na,b,c\n1,2,3\n4,5\n6,7,8\n```", "Line 4 .* 2 cells"),
        ("a,b\n", "no data"),
        ("", "empty"),
        (" \n,,\n", "empty"),
        (b"PK\x03\x04\x00\x00", "binary"),
        (bytes(range(256)), "binary"),
    ],
)
def test_refusals_name_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.xlsx", "not the kind of workbook"),
        ("a.parquet", "not a complete Parquet"),
        ("a.xml", "must end"),
        ("a.csv.gz", "gzip"),
    ],
)
def test_other_formats_are_refused(load, name, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN, name)


def test_only_local_files_are_read(tmp_path):
    absent = tmp_path / "absent.csv"
    for path, message in [(tmp_path, "folder"), (absent, "no such"), (absent.as_uri(), "local")]:
        with pytest.raises(InputError, match=message):
            read(path)


def mangle(text, rng, start=0):
    pieces = [
        *",;\t\"'\n\r .-0é",
        "",
        "\r\n",
        "NA",
        "007",
        "1,234",
        "1.10",
        "1e999",
        "TRUE",
        "\n,,\n",
    ]
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(start, len(text))
        text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def outcome(text):
    try:
        return delimited.parse(text)
    except InputError as error:
        return str(error)


def test_mangled_files_give_a_frame_or_an_input_error(load):
    rng = random.Random(1)
    for _ in range(400):
        content = mangle(rng.choice(list(SAVED.values())), rng).encode(
            rng.choice(["utf8", "utf16"])
        )
        try:
            frame = load(content[: rng.choice([None, rng.randrange(len(content) + 1)])])
        except InputError:
            continue
        assert len(frame) > 0
        assert frame.columns.is_unique


@pytest.mark.parametrize("european", [False, True])
def test_bulk_parser_agrees_with_the_plain_one(monkeypatch, european):
    monkeypatch.setattr(bulk, "_SAMPLE_ROWS", 3)
    rng = random.Random(2)
    rows = [f'{i},{i * 0.37:.2f},1.{i + 1},"a, b",2024-01-{i + 10}\n' for i in range(12)]
    clean = "n,x,plot,note,day\n" + "".join(rows)
    if european:
        clean = clean.replace(",", ";").replace(".", ",")
    assert bulk.parse(clean, find_layout(clean, False)) is not None
    for text in [clean, *(mangle(clean, rng, start=120) for _ in range(150))]:
        monkeypatch.setattr(delimited, "_BULK_CHARACTERS", 10**9)
        plain = outcome(text)
        monkeypatch.setattr(delimited, "_BULK_CHARACTERS", 0)
        if isinstance(plain, str):
            assert outcome(text) == plain
        else:
            assert_frame_equal(outcome(text), plain, check_exact=True, obj=repr(text))


def test_a_padded_label_far_down_is_not_merged(load):
    frame = load("plot,y\n" + "7,0.5\n" * 50_000 + "007,0.5\n")
    assert frame["plot"].unique().tolist() == ["7", "007"]


@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.parametrize("cells", [["8.250", "7.900", "950"], ["950"] * 3 + ["1.013", "987"]])
def test_points_that_may_mark_thousands_among_semicolons(column, cells, repeats):
    with pytest.raises(InputError, match=r"could mean (8250|1013) or"):
        column(*np.repeat(cells, repeats))


@pytest.mark.parametrize(
    "cells",
    [["8.250", "7.900"], ["8.250", "9", "0"], ["8.250", "0.125", "950"], ["181.072", "180"]],
)
def test_decimal_points_among_semicolons(column, cells):
    assert column(*cells).tolist() == list(map(float, cells))


def test_names_get_plain_spaces(load):
    assert list(load('"N\n(kg/ha)",Yield\xa0 (t/ha)\n1,2\n')) == ["N (kg/ha)", "Yield (t/ha)"]


@pytest.mark.parametrize("first", ["A,n.d.", "A,n/d", "A,<0.2", "A,(3.5)"])
def test_a_stray_first_cell_is_no_unit(load, first):
    assert len(load(f"trt,y\n{first}\nB,1\nC,2\n")) == 3
