"""The wide benchmark leaves nothing out, and its measurements mean what they say."""

import dataclasses
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
MEASUREMENTS = """
import time, timing
def cost(call, limit=0):
    return timing.forked(lambda: timing.measured(call, limit)[1])
ballast = b"x" * 300 * 2**20
print(timing.command("--version")[1].megabytes)
del ballast
print(cost(lambda: len(b"x" * 100 * 2**20)).megabytes)
try:
    cost(lambda: time.sleep(30), 1)
except TimeoutError:
    print(-1)
"""


@pytest.fixture
def entries(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("wide_entries")


def test_every_public_call_and_command_has_an_entry(entries):
    assert entries.unmeasured() == []


def test_a_missing_entry_is_named(entries):
    fewer = [
        dataclasses.replace(suite, entries=[e for e in suite.entries if e.label != "Fit.optimum"])
        for suite in entries.SUITES
    ]
    assert entries.unmeasured(fewer) == ["Fit.optimum", "fieldfit optimum"]


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_a_peak_is_its_own_and_a_limit_holds():
    output = subprocess.check_output([sys.executable, "-c", MEASUREMENTS], cwd=BENCHMARKS)
    command, call, stopped = map(float, output.split())
    assert 5 < command < 150
    assert call == pytest.approx(100, abs=10)
    assert stopped == -1
