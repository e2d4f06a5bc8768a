"""What the benchmarks share: the yardstick, finding peers, and printing figures."""

import runpy
import shutil
import subprocess
import sys

from cases import REFERENCE


def machine_speed():
    """Relative to the machine on which the recorded figures were taken.

    A shared machine's speed can halve within minutes, so measure it beside each case. The
    yardstick gets a new process: its time depends on what the allocator has done before.
    """
    if not REFERENCE.is_dir():
        sys.exit("The benchmark's data are in ../shared/reference, which is absent.")
    script = str(REFERENCE / "yardstick.py")
    seconds = float(subprocess.check_output([sys.executable, script]))
    return runpy.run_path(script)["RECORDED_SECONDS"] / seconds


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"
