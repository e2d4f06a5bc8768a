"""What the commands print and write for a saved fit, and their exit codes."""

import io
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.cli.strict_json import as_json

LEVELS = {"ash": "=1+1", "birch": "[bold]b[/red]", "cedar": ":smile: é"}


@pytest.fixture(scope="module")
def fitted(_trial):
    rows = _trial.assign(variety=_trial["variety"].map(LEVELS))
    rows.loc[0, "N"] = np.nan
    return ff.fit("yield ~ variety + N + I(N^2)", rows, missing="drop", seed=1)


@pytest.fixture(autouse=True)
def folder(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.save("a.fit")


@pytest.fixture
def ask(capsys):
    def document(line, code=0):
        assert run([*line.split(), "--json"]) == code
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return document


@pytest.mark.parametrize(
    ("line", "key", "call"),
    [
        ("summary --level 0.8", "summary", lambda fit: fit.summary(0.8)),
        ("means --by variety --what sigma", "table", lambda fit: fit.means("variety", "sigma")),
        ("contrast variety --level 0.5", "table", lambda fit: fit.contrast("variety", level=0.5)),
        (
            "optimum --covariate N --price-ratio 0.01 --by variety",
            "table",
            lambda fit: fit.optimum("N", 0.01, "variety"),
        ),
        ("effect N --points 5", "rows", lambda fit: fit.effect("N", points=5)),
        (
            "residuals --leave-out",
            "rows",
            lambda fit: fit.residuals(True).rename_axis("row").reset_index(),
        ),
        ("predict --above 8", "rows", lambda fit: fit.predict(above=8)),
        ("draws", "rows", lambda fit: pd.DataFrame({"N": fit.draws["N"].ravel()})),
    ],
)
def test_json_and_text_have_python_s_results(line, key, call, fitted, ask, capsys):
    command, _, rest = line.partition(" ")
    found, expected = ask(f"{command} a.fit {rest}"), call(fitted)
    assert pd.DataFrame(found[key])[list(expected)].to_dict("list") == expected.to_dict("list")
    assert found["ok"] and "1 row" in found["notes"][0]
    assert run([command, "a.fit", *rest.split()]) == 0
    out, error = capsys.readouterr()
    assert error == "" and len(out.splitlines()) > len(expected)


def test_json_has_only_standard_values():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "size": [0.1 + 0.2, -np.inf],
            "date": pd.to_datetime(["2026-05-01", None]),
            "flag": [True, False],
        }
    )
    assert as_json({"rows": frame, "n": np.int64(2), "x": np.float32("nan")}) == (
        '{"rows": [{"count": 1, "size": 0.30000000000000004, "date": "2026-05-01", "flag": true}, '
        '{"count": null, "size": null, "date": null, "flag": false}], "n": 2, "x": null}'
    )


def test_text_stays_text(ask, capsys):
    assert run(["means", "a.fit", "--by", "variety", "-o", "means.xlsx"]) == 0
    out = capsys.readouterr().out
    assert all(level in out for level in LEVELS.values())
    cells = openpyxl.load_workbook("means.xlsx").active["A"][1:]
    assert {(c.value, c.data_type) for c in cells} == {(level, "s") for level in LEVELS.values()}
    assert run(["residuals", "a.fit"]) == 0
    assert "'=1+1" in set(pd.read_csv(io.StringIO(capsys.readouterr().out))["variety"])
    for flag in ("--by", "--level"):
        assert run(["means", "a.fit", flag, LEVELS["birch"]]) == 2
        assert LEVELS["birch"] in capsys.readouterr().err


def test_a_factor_may_be_named_like_a_result(trial, ask):
    ff.fit("yield ~ upper", trial.rename(columns={"variety": "upper"})).save("b.fit")
    assert ask("means b.fit --by upper")["table"][0]["by_upper"] == "ash"


def test_a_named_plot(ask, capsys):
    assert ask("plot a.fit boxplots qq --by variety -o p.svg")["files"] == ["p.svg"]
    assert Path("p.svg").read_text("utf-8").count('id="axes_') == 2
    assert run(["plot", "a.fit", "--which", "field"]) == 2
    assert "This fit has: " in capsys.readouterr().err


def test_a_sheet_is_read_and_its_workbook_is_not_replaced(trial, ask, capsys):
    trial.assign(variety=LEVELS["ash"][1:]).to_excel("new.xlsx", sheet_name="Plots", index=False)
    assert run(["predict", "a.fit", "new.xlsx#Plots", "-o", "new.xlsx"]) == 2
    assert "already an input" in capsys.readouterr().err
    found = ask("predict a.fit new.xlsx#Plots --what sigma -o out.parquet")
    assert (found["count"], found["rows"]) == (len(ff.read("out.parquet")), None)


def test_strict_gives_3_after_writing(trial, ask, capsys):
    trial.to_csv("trial.csv", index=False)
    line = "fit trial.csv yield~N --draws 20 --seed 1 -o poor.fit"
    found = ask(f"{line} --strict --progress", 3)
    assert not found["ok"] and found["files"] == ["poor.fit"]
    expected = ff.load("poor.fit").check().problems
    assert found["problems"] == [{"message": p.message, "remedy": p.remedy} for p in expected]
    assert run(line.split()) == 0
    assert "has problems" in capsys.readouterr().err
    assert run(["means", "poor.fit", "--strict"]) == 3
    assert expected[0].message in capsys.readouterr().err
    assert ask("compare poor.fit --strict", 3)["problems"][-1]["message"].startswith("In 'poor'")
    assert ask("means a.fit --strict")["ok"]


def test_a_warning_counts_as_doubt(ask):
    ff.write({"variety": ["=1+1"], "N": [900]}, "far.csv")
    found = ask("predict a.fit far.csv --strict", 3)
    assert found["problems"] == [] and found["warnings"][0].startswith("Extrapolating")


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ff.InputError("Bad."), 2, "Error: Bad."),
        (KeyboardInterrupt(), 130, "Interrupted."),
        (ZeroDivisionError("one\ntwo"), 1, "Error: Unexpected ZeroDivisionError in test_cli_res"),
        (MemoryError(), 1, "Error: Out of memory."),
        (BrokenPipeError("to a worker"), 1, "Error: to a worker"),
    ],
)
def test_a_failure_is_one_line_and_no_json(error, code, message, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr(ff.Fit, "means", fail)
    assert run(["means", "a.fit", "--json"]) == code
    out, told = capsys.readouterr()
    assert (out, len(told.splitlines())) == ("", 1) and told.startswith(message)
    assert run(["means", "a.fit", "--traceback"]) == code
    assert ("Traceback" in capsys.readouterr().err) == (code == 1)


def test_a_library_s_own_printing_stays_out_of_the_json(ask, monkeypatch):
    load = ff.load
    monkeypatch.setitem(vars(ff), "load", lambda path: print("loading") or load(path))
    assert ask("means a.fit")["command"] == "means"


@pytest.mark.parametrize("line", ["--help", "summary a.fit -o table.csv"])
def test_a_closed_pipe_is_quiet_and_loses_no_file(line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "fieldfit", *line.split()]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert Path("table.csv").exists() == ("-o" in line)


def test_means_takes_its_factors_by_position(ask):
    assert ask("means a.fit variety") == ask("means a.fit --by variety")
    assert ask("means a.fit variety N") == ask("means a.fit --by variety --by N")


def test_a_warning_from_optimum_reaches_strict_and_json(ask, monkeypatch):
    optimum = ff.Fit.optimum

    def doubtful(*arguments):
        warnings.warn("At an edge.", ff.FitWarning, stacklevel=1)
        return optimum(*arguments)

    monkeypatch.setattr(ff.Fit, "optimum", doubtful)
    assert "At an edge." in ask("optimum a.fit N --strict", 3)["warnings"]


def test_residuals_tell_which_rows_are_censored(trial, ask):
    low, high = trial["yield"].quantile([0.2, 0.8]).round(2)
    ff.fit(f"yield | censored(left={low}, right={high}) ~ N", trial, seed=1).save("b.fit")
    rows = pd.DataFrame(ask("residuals b.fit")["rows"])
    expected = np.select([rows["yield"] < low, rows["yield"] > high], ["left", "right"], "none")
    assert rows["censored"].tolist() == expected.tolist()
    assert "censored" not in ask("residuals a.fit")["rows"][0]


@pytest.mark.parametrize("command", ["predict", "residuals"])
def test_row_labels_are_written_once_and_printed_too(command, trial, ask):
    labelled = trial.set_axis(pd.Index([f"p{i}" for i in range(len(trial))], name="tag"))
    ff.fit("yield ~ N", labelled, seed=1).save("b.fit")
    ask(f"{command} b.fit -o rows.csv")
    names = list(ff.read("rows.csv"))
    assert names == list(ask(f"{command} b.fit")["rows"][0])
    assert [name for name in names if "tag" in name] == ["tag"]
