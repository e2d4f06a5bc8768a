"""Wall time of `fieldfit fit`: the first run ever, which compiles, and the Cook Farm model.

python benchmarks/processes.py [start] [farm]
"""

import sys
import tempfile

from cases import CASES, REFERENCE
from timing import command


def start():
    case = next(case for case in CASES if case.name == "sine gaussian, error, cor 0.8")
    fit = ["fit", REFERENCE / "sine" / "data_cor0.8.csv", *case.formula()]
    with tempfile.TemporaryDirectory() as cache:
        first, *times = (
            command(*fit, "--seed", seed, NUMBA_CACHE_DIR=cache)[1].wall for seed in range(6)
        )
    print(f"fieldfit fit on sine, first run: {first:.1f} s")
    print(f"  with a warm cache, five seeds: {min(times):.1f} to {max(times):.1f} s")


def farm():
    data = REFERENCE.parent / "data" / "cookfarm_grids.csv"
    lines = [
        "NDRE.M ~ s(eca, k=8) + te(x, y)",
        "sigma ~ s(TWI)",
        "eca ~ measured(Cook_fall_ECa, Cook_spr_ECa)",
    ]
    runs = [command("fit", data, *lines, "--seed", seed) for seed in range(1, 7)]
    times = [cost.wall for _, cost in runs]
    passed = sum("All checks passed" in output for output, _ in runs)
    print(f"Cook Farm, six seeds: {min(times):.1f} to {max(times):.1f} s, {passed} converged")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["start", "farm"]:
        {"start": start, "farm": farm}[name]()
