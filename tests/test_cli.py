import io
import subprocess
import sys

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fieldfit as ff
from fieldfit.cli import run

LINES = ["yield ~ variety + s(N, by=variety, k=6) + (1 | block)", "sigma ~ ph"]
PRIORS = {"s(N, by=variety).sd": "pc_sd(u=2, p=0.1)", "sigma_ph": "normal(0, 1)"}


@pytest.fixture(autouse=True)
def folder(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial.to_csv("trial.csv", index=False)
    yield tmp_path
    plt.close("all")


def test_fit_summary_and_predict_agree_with_python(trial, capsys, folder):
    flags = [part for name, prior in PRIORS.items() for part in ("--priors", f"{name}={prior}")]
    assert (
        run(["fit", "trial.csv", *LINES, *flags, "--seed", "1", "-o", "a.fit", "--plot", "a.png"])
        == 0
    )
    expected = ff.fit(LINES, trial, priors=PRIORS, seed=1)
    assert capsys.readouterr().out == f"{expected}\n"
    assert (folder / "a.png").read_bytes().startswith(b"\x89PNG")

    assert run(["summary", "a.fit", "--level", "0.8", "--criteria", "-o", "summary.csv"]) == 0
    assert "elpd_loo" in capsys.readouterr().out
    assert_allclose(pd.read_csv("summary.csv").lower, expected.summary(0.8).lower)

    trial[:5].assign(mean="=1+1").to_csv("new.csv", index=False)
    assert (
        run(
            [
                "predict",
                "a.fit",
                "new.csv",
                "--above",
                "8",
                "--exclude",
                "(1 | block)",
                "-o",
                "out.csv",
            ]
        )
        == 0
    )
    written = pd.read_csv("out.csv")
    assert set(written["mean"]) == {"'=1+1"}
    assert_allclose(
        written[["predicted_mean", "p_above"]],
        expected.predict(trial[:5], above=8, exclude=["(1 | block)"])[["mean", "p_above"]],
    )

    assert run(["predict", "a.fit", "--what", "sigma"]) == 0
    assert_allclose(
        pd.read_csv(io.StringIO(capsys.readouterr().out))["mean"],
        expected.predict(what="sigma")["mean"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "trial.csv", "yield ~ clay"], "no column 'clay'"),
        (["fit", "absent.csv", "yield ~ N"], "absent.csv"),
        (["fit", "trial.csv"], "formula"),
        (["fit", "trial.csv", "yield ~ N", "--seed", "one"], "seed"),
        (["fit", "trial.csv", "yield ~ N", "--priors", "normal(0, 1)"], "NAME=PRIOR"),
        (["fit", "trial.csv", "yield ~ N", "-o", "trial.csv"], "already an input"),
        (["fit", "trial.csv", "yield ~ N", "-o", "nowhere/a.fit"], "no folder"),
        (["fit", "trial.csv", "yield ~ N", "--plot", "a.gif"], ".png"),
        (["summary", "trial.csv"], "not a saved fit"),
        (["fit", "trial.csv", "yield", "~", "N"], "whole line in quotes"),
        (["cv", "a.fit", "--which", "pit"], "Add --plot"),
        (["fitt"], "fitt"),
        (["--json"], "Name a command"),
    ],
)
def test_bad_input_is_one_message_and_changes_no_file(arguments, message, capsys, folder):
    before = (folder / "trial.csv").read_bytes()
    assert run(arguments) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("Error: ")) == ("", 1)
    assert message in error
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_fit_writes_its_report(folder):
    assert run(["fit", "trial.csv", "yield ~ N", "--seed", "1", "--report", "a.html"]) == 0
    assert "yield ~ N" in (folder / "a.html").read_text("utf-8")


def test_a_fit_tells_what_reading_skipped(trial, capsys, folder):
    lines = (folder / "trial.csv").read_text().splitlines(keepends=True)
    (folder / "pasted.csv").write_text("".join([*lines[:50], lines[0], *lines[50:]]))
    assert run(["fit", "pasted.csv", "yield ~ N", "--seed", "1", "-o", "a.fit"]) == 0
    found = ff.load("a.fit")
    assert found.notes == ("Reading the file skipped the repeated header on line 51.",)
    assert f"Note: {found.notes[0]}" in capsys.readouterr().out
    assert_allclose(found.summary(), ff.fit("yield ~ N", trial, seed=1).summary())


@pytest.mark.parametrize(
    "command",
    [
        ["predict", "a.fit", "pasted.csv", "-o", "out.csv"],
        ["sample", "pasted.csv", "--size", "9", "--coords", "N", "ph", "--crs", "32631"],
        ["subsemble", "pasted.csv", "yield ~ N", "--parts", "2", "--sampling", "random"],
    ],
    ids=lambda command: command[0],
)
def test_other_commands_tell_what_reading_skipped(command, trial, capsys, folder):
    lines = (folder / "trial.csv").read_text().splitlines(keepends=True)
    (folder / "pasted.csv").write_text("".join([*lines[:50], lines[0], *lines[50:]]))
    ff.fit("yield ~ N", trial, seed=1).save("a.fit")
    assert run(command) == 0
    assert "".join(capsys.readouterr()).count("Note: Reading the file skipped the repeated") == 1


def test_a_real_process_shows_no_traceback():
    command = [sys.executable, "-m", "fieldfit", "fit", "trial.csv", "yield ~ s(variety)"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 2
    assert len(finished.stderr.splitlines()) == 1


def test_a_field_in_degrees_with_the_laplace_engine_s_flags(capsys):
    soil = ff.datasets.simulate_soil(60).rename(columns={"lon": "p", "lat": "q"})
    soil.to_csv("soil.csv", index=False)
    command = ["fit", "soil.csv", "log(carbon) ~ matern(p, q)", "--crs", "4326", "--seed", "1"]
    assert run([*command, "--integration", "eb"]) == 0
    expected = ff.fit(command[2], "soil.csv", crs=4326, engine=ff.Laplace("eb"), seed=1)
    assert capsys.readouterr().out == f"{expected}\n"
    assert "ranges are in metres" in repr(expected)
    assert run([*command, "--integration", "eb", "--chains", "2"]) == 2
    assert "--chains applies only to --engine mcmc" in capsys.readouterr().err
