"""CPU seconds for cross-validation, beside those for the fit itself.

Usage: python benchmarks/validation.py [part of a case's name]
"""

import sys
import time
import warnings
from pathlib import Path

import pandas as pd

import fieldfit as ff

SHARED = Path(__file__).resolve().parents[2] / "shared"


def cases():
    meuse = pd.read_csv(SHARED / "data/meuse.csv").dropna(subset="om")
    buffers = {"20 buffered folds": ff.BufferedLOO(n=20), "all buffered folds": ff.BufferedLOO()}
    yield "Meuse zinc", "log(zinc) ~ dist + matern(x, y)", meuse, "gaussian", buffers
    yield "Meuse cadmium", "cadmium ~ elev + dist + om + matern(x, y)", meuse, "gaussian", buffers
    for size in ("10k", "100k"):
        data = pd.read_csv(SHARED / f"reference/sim_{size}/data.csv.gz")
        for family in ("gaussian", "poisson"):
            formula = f"y_{family} ~ x1 + x2 + matern(sx, sy)"
            yield f"sim_{size} {family}", formula, data, family, {"10 blocks": ff.Blocks()}


def timed(repeats, function, *arguments, **options):
    """The result, and the least time."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def main(wanted=""):
    warnings.simplefilter("ignore", ff.FitWarning)
    for name, formula, data, family, schemes in cases():
        if wanted not in name:
            continue
        repeats = 3 if len(data) < 1e3 else 2
        fit, alone = timed(repeats, ff.fit, formula, data, family=family, seed=1)
        for label, scheme in schemes.items():
            found, seconds = timed(repeats, ff.cross_validate, fit, scheme)
            methods = found.folds["method"].value_counts().to_dict()
            print(f"{name}, {label}: {seconds:.2f} s, {seconds / alone:.1f} fits; {methods}")


if __name__ == "__main__":
    main(*sys.argv[1:])
