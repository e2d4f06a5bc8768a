"""How the benchmarks measure time and memory. Peak memory needs Linux."""

import ctypes
import gc
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

STATUS = Path("/proc/self/status")
# The peak that `wait4` reports starts from the parent's, so a command tells its own.
COMMAND = f"""
import atexit, pathlib, signal, sys
signal.alarm(int(sys.argv.pop(1)))
report = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: report.write_text(pathlib.Path("{STATUS}").read_text()))
from fieldfit.cli import main
main()
"""


@dataclass(frozen=True)
class Cost:
    cpu: float  # seconds, over all threads
    wall: float
    megabytes: float


def timed(function, *arguments, runs=1, **options):
    """The result, and the least CPU seconds of several runs."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def megabytes(status, key="VmHWM"):
    """A figure in the text of a process's status: by default its peak resident memory."""
    return int(re.search(rf"{key}:\s*(\d+) kB", status)[1]) / 1024


def measured(function, limit=0):
    """The result and its `Cost`, with the peak memory that the call adds to the process.

    After `limit` seconds the process ends, so call this inside `forked`.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = STATUS.read_text(), time.perf_counter()
    signal.alarm(limit)
    result, cpu = timed(function)
    signal.alarm(0)
    wall, after = time.perf_counter() - start, STATUS.read_text()
    # A fork maps the libraries' code again as it meets it, which is no cost of the call's.
    code = megabytes(after, "RssFile") - megabytes(before, "RssFile")
    return result, Cost(cpu, wall, max(megabytes(after) - megabytes(before, "VmRSS") - code, 0))


def forked(function, *arguments):
    """The result of a call in a copy of this process, which leaves this one as it was."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(function(*arguments))
    )
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        result = None
    child.join()
    _check_exit(child.exitcode, "see the traceback above")
    return result


def command(*arguments, limit=0, folder=None, **environment):
    """What `fieldfit` prints, and the `Cost` of its whole process."""
    with tempfile.NamedTemporaryFile("r") as report:
        line = [sys.executable, "-c", COMMAND, str(limit), report.name, *map(str, arguments)]
        start, before = time.perf_counter(), os.times()
        done = subprocess.run(
            line, cwd=folder, env=os.environ | environment, capture_output=True, text=True
        )
        wall, after = time.perf_counter() - start, os.times()
        _check_exit(done.returncode, done.stderr.strip())
        cpu = sum(after[2:4]) - sum(before[2:4])  # the children's user and system time
        return done.stdout, Cost(cpu, wall, megabytes(report.read()))


def _check_exit(code, reason):
    if code == -signal.SIGALRM:
        raise TimeoutError
    if code:
        raise ChildProcessError(f"exit code {code}: {reason}")
