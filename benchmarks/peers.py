"""What the benchmarks share: the yardstick, finding peers, and printing figures."""

import runpy
import shutil
import subprocess
import sys

from cases import REFERENCE


def machine_speed():
    """Relative to the machine on which the recorded figures were taken.

    A shared machine's speed can halve within minutes, so measure it beside each case.
    """
    if not REFERENCE.is_dir():
        sys.exit("The benchmark's data are in ../shared/reference, which is absent.")
    yardstick = runpy.run_path(str(REFERENCE / "yardstick.py"))
    return yardstick["RECORDED_SECONDS"] / yardstick["seconds"]()


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"
