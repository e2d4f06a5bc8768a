"""Wall time and peak memory of whole processes: start-up, many groups and large fields.

python benchmarks/scale.py [start] [groups] [field] [farm]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from cases import CASES, REFERENCE


def process(*arguments, **environment):
    """Run Python. Returns its wall seconds, peak megabytes and standard output."""
    started = time.perf_counter()
    command, environment = [sys.executable, *arguments], os.environ | environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output.strip()


def start():
    case = next(case for case in CASES if case.name == "sine gaussian, error, cor 0.8")
    fit = ["-m", "fieldfit", "fit", str(REFERENCE / "sine" / "data_cor0.8.csv"), *case.formula()]
    with tempfile.TemporaryDirectory() as cache:
        print(f"fieldfit fit on sine, first run: {process(*fit, NUMBA_CACHE_DIR=cache)[0]:.1f} s")
        times = [process(*fit, "--seed", str(seed), NUMBA_CACHE_DIR=cache)[0] for seed in range(5)]
    print(f"  with a warm cache, five seeds: {min(times):.1f} to {max(times):.1f} s")
    print(f"fieldfit --help: {process('-m', 'fieldfit', '--help')[0]:.2f} s")


def groups():
    for family in ("gaussian", "poisson", "binomial"):
        process(__file__, "child", "groups", family, "300")  # fills the cache
        seconds, megabytes, output = process(__file__, "child", "groups", family, "5000")
        print(f"5,000 groups, 50,000 rows, {family}: {seconds:.1f} s, {megabytes:.0f} MB, {output}")


def field():
    process(__file__, "child", "field", "1", "20")
    seconds, megabytes, output = process(__file__, "child", "field", "1", "")
    print(f"field until converged: {seconds:.1f} s, {megabytes:.0f} MB, {output}")
    for copies in ("1", "10"):
        _, megabytes, output = process(__file__, "child", "field", copies, "300")
        print(f"field × {copies}, 300 draws: {megabytes:.0f} MB, {output}")


def farm():
    data = REFERENCE.parent / "data" / "cookfarm_grids.csv"
    lines = [
        "NDRE.M ~ s(eca, k=8) + te(x, y)",
        "sigma ~ s(TWI)",
        "eca ~ measured(Cook_fall_ECa, Cook_spr_ECa)",
    ]
    runs = [
        process("-m", "fieldfit", "fit", data, *lines, "--seed", str(seed)) for seed in range(1, 7)
    ]
    times, passed = [run[0] for run in runs], sum("All checks passed" in run[2] for run in runs)
    print(f"Cook Farm, six seeds: {min(times):.1f} to {max(times):.1f} s, {passed} converged")


def child_groups(family, count):
    import fieldfit as ff

    rng, count = np.random.default_rng(1), int(count)
    group, x = rng.integers(0, count, 10 * count), rng.uniform(-3, 3, 10 * count)
    eta = np.sin(x) + rng.normal(0, 0.7, count)[group]
    y = {
        "gaussian": rng.normal(eta, 1),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-eta))),
    }[family]
    fit = ff.fit("y ~ s(x) + (1 | g)", {"y": y, "x": x, "g": group}, family=family, seed=1)
    print("converged" if fit.check().ok else "NOT converged")


def child_field(copies, draws):
    import fieldfit as ff

    case = next(case for case in CASES if case.name == "field gaussian, error, cor 0.5")
    data, rng = case.data(), np.random.default_rng(1)
    parts = [  # further copies are new cells, a little beside the old
        data.assign(
            cell=data.cell + copy * len(data),
            east=data.east + copy * 1e-3,
            y_gauss=data.y_gauss + (copy > 0) * rng.normal(0, 0.005, len(data)),
        )
        for copy in range(int(copies))
    ]
    data = pd.concat(parts, ignore_index=True)
    if not draws:
        print("converged" if ff.fit(case.formula(), data, seed=1).check().ok else "NOT converged")
        return
    warnings.simplefilter("ignore", ff.FitWarning)

    def seconds(count):
        started = time.process_time()
        ff.fit(case.formula(), data, seed=1, engine=ff.MCMC(draws=count, warmup=100))
        return time.process_time() - started

    # The difference leaves out set-up and warm-up. The best of three damps the machine's noise.
    short, long = (min(seconds(count) for _ in range(3)) for count in (4, int(draws) + 4))
    print(f"{1000 * (long - short) / (4 * int(draws)):.2f} CPU ms a sweep")


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        {"groups": child_groups, "field": child_field}[sys.argv[2]](*sys.argv[3:])
    else:
        for name in sys.argv[1:] or ["start", "groups", "field", "farm"]:
            {"start": start, "groups": groups, "field": field, "farm": farm}[name]()
