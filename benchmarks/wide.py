"""CPU time, wall time and peak memory of every public call and command, at three sizes.

    python benchmarks/wide.py FOLDER [--sizes small large 10x] [--only TEXT ...] [--limit SECONDS]

FOLDER keeps the seed, the inputs and the results, so the same line resumes a run. It needs Linux.

A call runs in a fork of a process that has made the same call on other, small data. So imports
and compiled code are at hand, but the package's caches are emptied and a fit is freshly loaded.
A command runs as a new process. Either is run again if it had to compile.
"""

import os

# Before NumPy is loaded. A fork would not inherit the BLAS's threads.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="agg")

import argparse
import contextlib
import dataclasses
import functools
import gc
import json
import pickle
import secrets
import shlex
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import timing
from wide_entries import SUITES, unmeasured
from wide_table import SIZES, cell, key_of, markdown, rows_of

import fieldfit as ff
from fieldfit.compiled import compile_listener

WARM_UP = "warm-up"
LOADING = ("fieldfit.compiled", "fieldfit.linalg.threads")


class Store:
    """A suite's inputs and kept results at one size, as files."""

    def __init__(self, root, suite, size, seed):
        self.suite, self.size, self.folder = suite, size, root / size / suite.name
        self.rng = np.random.default_rng([seed, *f"{suite.name} {size}".encode()])

    def simulate(self):
        if not (self.folder / "ready").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            rows = rows_of(self.suite).get(self.size, self.suite.small)
            for name, value in self.suite.simulate(rows, self.rng).items():
                self.keep(name, value)
            (self.folder / "ready").touch()

    def keep(self, name, value):
        if isinstance(value, ff.Fit):
            value.save(self.folder / f"{name}.fit")
            self.keep(f"{name}_path", self.folder / f"{name}.fit")
        else:
            (self.folder / f"{name}.pickle").write_bytes(pickle.dumps(value))

    def load(self, name):
        if (saved := self.folder / f"{name}.fit").exists():
            return ff.load(saved)
        return pickle.loads((self.folder / f"{name}.pickle").read_bytes())

    def argument(self, name):
        """An input as a command takes it."""
        if (self.folder / f"{name}.fit").exists():
            return f"{name}.fit"
        if not (table := self.folder / f"{name}.csv").exists():
            if not isinstance(value := self.load(name), pd.DataFrame):
                return value
            ff.write(value, table)
        return table.name


def run_call(store, entry, limit=0):
    """The call's cost, and whether it compiled."""
    store.simulate()
    call = functools.partial(entry.call, **{n: store.load(n) for n in entry.needs("python")})
    empty_caches()
    compiled = []
    with contextlib.chdir(store.folder), compile_listener(lambda: compiled.append(True)):
        result, cost = timing.measured(call, limit)
    if entry.keeps:
        store.keep(entry.keeps, result)
    return cost, bool(compiled)


def run_command(store, entry, limit):
    timing.forked(store.simulate)  # forks keep large tables out of this process
    files = timing.forked(lambda: {name: store.argument(name) for name in entry.needs("command")})
    line = entry.command.format(**files)
    output, cost = timing.command(
        *shlex.split(line), limit=limit, folder=store.folder, NUMBA_DEBUG_CACHE="1"
    )
    return cost, "[cache] data saved" in output


def empty_caches():
    """All of the package's, but for those that stand for compiling and loading libraries."""
    for name, module in list(sys.modules.items()):
        if name.startswith("fieldfit."):
            for value in vars(module).values():
                if hasattr(value, "cache_clear") and not value.__module__.startswith(LOADING):
                    value.cache_clear()


def measure(store, entry, side, limit):
    run = functools.partial(timing.forked, run_call) if side == "python" else run_command
    try:
        cost, compiled = run(store, entry, limit)
        return dataclasses.asdict(run(store, entry, limit)[0] if compiled else cost)
    except TimeoutError:
        return {"status": f"over {limit} s"}
    except ChildProcessError as error:
        print(error, file=sys.stderr)
        return {"status": "failed"}


def makers(suite, entry, side):
    """The entries whose results this one needs, directly or not, in the order to run them."""
    needs = {name.removesuffix("_path") for name in entry.needs(side)}
    direct = [other for other in suite.entries if other.keeps in needs or other is entry.after]
    return [each for other in direct for each in (*makers(suite, other, "python"), other)]


def selected(options):
    """Each (suite, entry, side) that was asked for, after those that it needs."""
    for suite in SUITES:
        for entry in suite.entries:
            for side in entry.sides():
                if any(text in f"{suite.name} {entry.label} {side}" for text in options.only):
                    yield from ((suite, maker, "python") for maker in makers(suite, entry, side))
                    yield suite, entry, side


def warm_up(tasks, root, seed):
    calls = {
        (suite.name, each.label): (suite, each)
        for _, suite, entry, side in tasks
        if side == "python"
        for each in (*makers(suite, entry, side), entry)
    }
    for suite, entry in calls.values():
        try:
            run_call(Store(root, suite, WARM_UP, seed), entry)
        except Exception as error:  # its measurement will say whether it fails there too
            print(f"{key_of(WARM_UP, suite, entry, 'python')}: {error!r}", file=sys.stderr)
        gc.freeze()  # or each fork's collector would walk, and so copy, all that is loaded


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES, help="none: only print")
    parser.add_argument(
        "--only", nargs="+", default=[""], help='parts of names such as "field Fit.plot command"'
    )
    parser.add_argument("--limit", type=int, default=60, help="wall seconds for a measurement")
    parser.add_argument("--again", action="store_true", help="replace the results of --only")
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="of a new folder"
    )
    options = parser.parse_args()
    if missing := unmeasured():
        sys.exit(f"wide_entries.py has no entry for: {', '.join(missing)}")

    root = options.folder.resolve()
    root.mkdir(parents=True, exist_ok=True)
    path = root / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {"seed": options.seed}
    tasks = {
        key: (size, suite, entry, side)
        for suite, entry, side in selected(options)
        for size in options.sizes  # side by side, as the machine's speed drifts
        if size in rows_of(suite)
        if (key := key_of(size, suite, entry, side)) not in results
        or (options.again and any(text in key for text in options.only))
    }
    warnings.simplefilter("ignore", ff.FitWarning)
    warm_up(tasks.values(), root, results["seed"])
    for key, (size, suite, entry, side) in tasks.items():
        needed = [results[key_of(size, suite, m, "python")] for m in makers(suite, entry, side)]
        if any("status" in each for each in needed):
            results[key] = {"status": "not run"}
        else:
            store = Store(root, suite, size, results["seed"])
            results[key] = measure(store, entry, side, options.limit)
        print(f"{key}: {cell(results[key])}", file=sys.stderr, flush=True)
        (draft := path.with_suffix(".draft")).write_text(json.dumps(results, indent=1))
        draft.replace(path)
    print(markdown(SUITES, results))
    sys.exit({"status": "failed"} in results.values())


if __name__ == "__main__":
    main()
