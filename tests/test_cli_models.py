"""Model files."""

import json
from pathlib import Path

import pytest

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.cli.models import described

LINE = 'formula = "yield ~ N"\n'
MODEL = """
formula = ["yield ~ s(N, k=6) + s(ph, k=5, name='acid')", "sigma ~ variety"]  # é
family = "gaussian"
[priors]
"s(N)".sd = "pc_sd(2, 0.1)"
acid.sd = "pc_sd(1, 0.1)"
"sigma_variety[T.birch]" = "normal(0, 1)"
"""


@pytest.fixture(autouse=True)
def folder(trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial.to_csv("trial.csv", index=False)


def stated(text, family=None, priors=None, encoding="utf-8"):
    Path("m.toml").write_text(text, encoding, newline="\r\n")
    return described(["m.toml"], None, family, priors)[0]


def test_a_file_gives_the_fit_that_python_gives(trial, capsys):
    lines = stated(MODEL).formula
    priors = {"s(N).sd": "pc_sd(2, 0.1)", "acid.sd": "pc_sd(1, 0.1)"}
    priors["sigma_variety[T.birch]"] = "normal(0, 1)"
    assert run(["fit", "trial.csv", "m.toml", "--seed", "1"]) == 0
    assert capsys.readouterr().out == f"{ff.fit(lines, trial, priors=priors, seed=1)}\n"


def test_subsemble_takes_one_too(capsys):
    stated(f"{LINE}[priors]\nN = 'fixed(0.25)'")
    line = "subsemble trial.csv --model m.toml --parts 2 --sampling random --size 100 --json"
    assert run(line.split()) == 0
    summary = json.loads(capsys.readouterr().out)["summary"]
    assert [row["mean"] for row in summary if row["name"] == "N"] == [0.25]


def test_subsemble_takes_an_engine_s_flags(capsys):
    line = ["subsemble", "trial.csv", "yield ~ N", "--parts", "2", "--sampling", "random"]
    line += ["--size", "100", "--seed", "1", "--integration", "eb"]
    options = {"parts": 2, "sampling": "random", "size": 100, "seed": 1}
    assert run(line) == 0
    expected = ff.subsemble("yield ~ N", "trial.csv", engine=ff.Laplace("eb"), **options)
    assert capsys.readouterr().out == f"{expected}\n"
    assert run([*line, "--chains", "2"]) == 2
    assert "--chains applies only to --engine mcmc" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings(encoding):
    assert stated(MODEL, encoding=encoding) == stated(MODEL)


def test_a_long_string_holds_several_lines():
    found = stated('formula = """\n  y ~ a +\n    b\n\n  sigma ~ a\n"""')
    assert found.formula == ("y ~ a + b", "sigma ~ a")


def test_flags_override_the_file():
    text = f"{LINE}family = 'poisson'\n[priors]\nN = 'flat()'\n'te(x,y).sd' = 'fixed(1)'"
    assert stated(text).family == "poisson"
    found = stated(text, "gaussian", ["te(x, y).sd=fixed(2)"])
    assert found[1:] == ("gaussian", {"N": "flat()", "te(x, y).sd": "fixed(2)"})
    assert stated(text, priors=["classic"]).priors == "classic"
    assert stated(f"{LINE}priors = 'classic'").priors == "classic"


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "'formula' is missing"),
        (f"{LINE}famly = 'beta'", [], "no key 'famly'. Did you mean 'family'?"),
        ("formula = 3", [], "In 'formula': Give a line"),
        ("formula = ['y ~ x', 1]", [], "In 'formula': Give a line"),
        ("formula = 'y ~ (x'", [], "In 'formula': "),
        (f"{LINE}family = ['beta']", [], "In 'family': Give one name"),
        (f"{LINE}family = 'betta'", [], "In 'family': There is no family"),
        (f"{LINE}priors = 'vague'", [], "In 'priors': "),
        (f"{LINE}[priors]\nfield.range = 3", [], "In 'priors.field.range': Give a prior"),
        (f"{LINE}[priors]\nN = 'norml(0, 1)'", [], "In 'priors.N': There is no prior"),
        (
            f"{LINE}[priors]\na.b = 'flat()'\n'a.b' = 'flat()'",
            [],
            "'priors.a.b': It is given twice",
        ),
        (f"[priors]\n{LINE}", [], "In 'priors.formula': All that follows"),
        (f"{LINE}[priors]\ns(N).sd = 'flat()'", [], "The line is: s(N).sd ="),
        ("formula = [", [], "not valid TOML"),
        pytest.param("formula = " + "[" * 5000, [], "nested too deeply", id="deep"),
        ("\0", [], "It is binary"),
        (LINE, ["sigma ~ N"], "has the formula. Leave out 'sigma ~ N'"),
        (LINE, ["--model", "n.toml"], "one model file"),
        (LINE, ["-o", "m.toml"], "already an input"),
        (f"{LINE}priors = 'classic'", ["--priors", "N=flat()"], "cannot be mixed"),
    ],
)
def test_refusals_name_the_file(text, flags, message, capsys):
    Path("m.toml").write_text(text, "cp1252")
    assert run(["fit", "trial.csv", "m.toml", *flags]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("Error: ")) == ("", 1)
    assert message in error
    assert "'m.toml'" in error


def test_no_output_replaces_a_file_that_the_formula_names(capsys):
    Path("edge.csv").write_text("x,y\n")
    line = "yield ~ matern(N, ph, boundary='edge.csv')"
    assert run(["subsemble", "trial.csv", line, "-o", "edge.csv"]) == 2
    assert "already an input" in capsys.readouterr().err
