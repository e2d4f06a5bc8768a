"""One growth series beside PyMC with nutpie.

    python benchmarks/growth.py [--pymc PYTHON]

Times cover the whole fit, but no compilation. Ours is the median of 21 seeds.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cases import REFERENCE, smallest_effective_size
from peers import figure, works
from timing import timed

import fieldfit as ff

SERIES = REFERENCE / "growth" / "data.csv"
PRIORS = {
    "asymptote": "gamma(10, 0.04)",
    "inflection": "gamma(1.5, 0.003)",
    "rate": "beta(2.25, 1500)",
    "ar.phi1": "beta(3, 2, -1, 1)",
    "sigma": "pc_sd(20, 0.05)",
}


def one_series(engine, seed):
    """CPU seconds, and effective draws: under SIR the smaller of the weights' and the draws'."""
    model, data = ff.Model("height ~ logistic(day) + ar(day)", priors=PRIORS), pd.read_csv(SERIES)
    fit, seconds = timed(model.fit, data, engine=engine, seed=seed, progress=False)
    draws = np.dstack(list(fit.draws.values()))
    return seconds, min(fit.summary().ess.min(), draws[..., 0].size)


def nutpie(python):
    with tempfile.TemporaryDirectory() as name:
        script = Path(__file__).with_name("peer_pymc_growth.py")
        subprocess.run([python, script, SERIES, name], check=True, capture_output=True)
        size = smallest_effective_size(np.load(Path(name, "draws.npy")))
        return float(Path(name, "seconds.txt").read_text()), size


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pymc", default=sys.executable, help="a Python with pymc and nutpie")
    python = parser.parse_args().pymc
    found = {
        name: np.median([one_series(engine, seed) for seed in range(22)][1:], axis=0)
        for name, engine in {"SIR": "sir", "SIR, 40,000": ff.SIR(40_000), "MCMC": "mcmc"}.items()
    }
    if works(python, "-c", "import pymc, nutpie"):
        found["nutpie"] = nutpie(python)
    print("| engine | CPU s | effective draws | per second |\n|---|---|---|---|")
    for name, (seconds, size) in found.items():
        print(f"| {name} | {figure(seconds)} | {figure(size)} | {figure(size / seconds)} |")


if __name__ == "__main__":
    main()
