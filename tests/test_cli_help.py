"""The help, and its examples run on the demo's files."""

import contextlib
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.cli.app import COMMANDS, app
from fieldfit.families import FAMILIES

NAMES = [command.__name__ for group in COMMANDS.values() for command in group]
MANUAL = (Path(__file__).parent.parent / "docs" / "command-line.md").read_text("utf-8")
SHARED_KEYS = ["command", "version", "ok", "problems", "warnings", "notes", "files"]


def printed_by(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run(shlex.split(line)[1:]) == 0, line
    return out.getvalue()


def examples(name):
    return re.findall(r"^  (fieldfit .*)", printed_by(f"fieldfit {name} --help"), re.M)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's folder, and what it printed."""
    with contextlib.chdir(tmp_path_factory.mktemp("demo")):
        return Path("fieldfit-demo").absolute(), printed_by("fieldfit demo")


def test_the_demo_goes_from_logs_to_zones_and_a_report(demo):
    made, text = demo
    assert ff.load(made / "ndvi.fit").check().ok
    zones = ff.read(made / "zones.gpkg")
    assert zones["trend"][:2].tolist() == ["rises", "falls"]
    assert zones["upper"][0] == pytest.approx(10, abs=0.7)
    assert zones["area"].sum() == pytest.approx(70_000, rel=0.15)
    assert ff.read(made / "ndvi.tif").attrs["crs"] == zones.attrs["crs"] == "EPSG:32633"
    assert "report.html" in text.splitlines()[-1]
    assert all((made / name).stat().st_size > 10_000 for name in ("zones.png", "report.html"))


@pytest.mark.parametrize("name", ["", *NAMES])
def test_examples_run_and_the_last_gives_the_documented_json(name, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fieldfit-demo").symlink_to(demo[0])
    *first, last = (line for line in examples(name) if line != "fieldfit demo")
    for line in first:
        printed_by(line)
    before = set(tmp_path.rglob("*.*"))
    text = printed_by(f"{last.removesuffix(' --json')} --json")
    found = json.loads(text, parse_constant=pytest.fail)
    assert found["command"] == (name or "optimum")
    own = re.search(rf"^\| `{found['command']}\b.*\| `?([a-z_ ]*?)`? ?\|$", MANUAL, re.M)[1]
    assert list(found) == [*SHARED_KEYS, *own.split()]
    assert {tmp_path / each for each in found["files"]} == set(tmp_path.rglob("*.*")) - before
    assert (found["problems"], found["ok"]) == ([], not found["warnings"])


@pytest.mark.parametrize("name", NAMES)
def test_every_flag_has_help(name):
    arguments = app[name].assemble_argument_collection(parse_docstring=True)
    assert [each.name for each in arguments if not each.parameter.help] == []


def test_the_help_lists_the_registry_s_families():
    arguments = app["fit"].assemble_argument_collection(parse_docstring=True)
    (text,) = (each.parameter.help for each in arguments if each.name == "--family")
    assert set(re.findall(r"\w+", text)) - {"the", "default", "or"} == set(FAMILIES)


def test_help_and_the_version_import_no_numerical_library():
    script = f"""
import sys, fieldfit.cli as cli
for line in [[], ["--help"], ["--version"], *([name, "--help"] for name in {NAMES})]:
    assert cli.run(line) == 0
assert not {{"numpy", "pandas", "matplotlib", "numba"}} & set(sys.modules)
"""
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert text.count("--strict") == len(NAMES) + 2
    assert ff.__version__ in text.splitlines()


@pytest.mark.parametrize("name", ["means", "contrast", "predict"])
def test_what_lists_the_median(name):
    assert "median" in printed_by(f"fieldfit {name} --help")
