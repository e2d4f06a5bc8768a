"""Effective draws per CPU second: fieldfit, its peers, and the ratios.

    python benchmarks/mcmc.py [--only TEXT] [--pymc PYTHON] [--rscript RSCRIPT] [--no-peers]

The score is the smallest bulk effective size over the mean's predictor on a grid and the linear
and scale coefficients. The time covers the whole fit with its warm-up, but no compilation.
BayesX's figures are recorded ones, scaled by the yardstick. PyMC with nutpie and bamlss run side
by side where they are installed.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES, smallest_effective_size
from peers import figure, machine_speed, works
from timing import timed

import fieldfit as ff

HERE = Path(__file__).parent
SEEDS = (1, 2, 3)


def ours(case, seed):
    # As many sweeps as BayesX had on sine, and about as many per chain on field.
    engine = ff.MCMC(draws=3000 if case.design == "sine" else 1000)
    options = {"family": case.family, "priors": "classic", "seed": seed, "progress": False}
    data, grid = case.data(), case.grid()
    ff.fit(case.formula(), data, engine=ff.MCMC(1, 10, 10), **options)  # loads the kernels
    with ThreadPoolExecutor(1) as serial:  # one thread, as the peers have
        fit, seconds = timed(
            ff.fit, case.formula(), data, engine=engine, executor=serial, **options
        )
    names = [name for name in fit.draws if name.startswith(("Intercept", "date", "sigma_", "phi_"))]
    draws = np.dstack([fit.predict_draws(grid, "link"), *(fit.draws[name] for name in names)])
    return smallest_effective_size(draws) / seconds


def peer(command, case):
    """A peer reads data.csv and grid.csv, and writes draws.csv and seconds.txt."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.data().to_csv(folder / "data.csv", index=False)
        case.grid().to_csv(folder / "grid.csv", index=False)
        arguments = [name, case.design, case.family, str(case.cor)]
        finished = subprocess.run([*command, *arguments], capture_output=True, text=True)
        if finished.returncode:
            print(finished.stderr[-500:], file=sys.stderr)
            return np.nan
        draws = pd.read_csv(folder / "draws.csv")
        by_chain = np.array([part.drop(columns="chain") for _, part in draws.groupby("chain")])
        return smallest_effective_size(by_chain) / float((folder / "seconds.txt").read_text())


def installed_peers(options):
    """Each peer's command, and the cases that it can fit."""
    peers = {}
    if works(options.pymc, "-c", "import pymc, nutpie"):
        peers["nutpie"] = [options.pymc, HERE / "peer_pymc.py"], lambda case: case.design == "sine"
    if works(options.rscript, "-e", "library(bamlss)"):
        peers["bamlss"] = [options.rscript, HERE / "peer_bamlss.R"], lambda case: case.cor is None
    return peers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases with this in their name")
    parser.add_argument("--pymc", default=sys.executable, help="a Python with pymc and nutpie")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript with bamlss")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ff.FitWarning)
    peers = {} if options.no_peers else installed_peers(options)
    print("Ours is the median of 3 seeds. The machine's speed is by the yardstick.\n")
    ratios = (f"{name} | ratio" for name in ["BayesX", *peers])
    columns = ["case", "speed", "fieldfit", "target", *ratios]
    print(f"| {' | '.join(columns)} |\n{'|---' * (6 + 2 * len(peers))}|")
    for case in (case for case in CASES if options.only in case.name):
        speed, rate = np.median([(machine_speed(), ours(case, seed)) for seed in SEEDS], axis=0)
        rates = [peer(command, case) if fits(case) else None for command, fits in peers.values()]
        cells = [case.name, f"{speed:.2f}", figure(rate), figure(speed * case.target)]
        for theirs in (speed * case.bayesx, *rates):
            cells += [figure(theirs), figure(rate / theirs)] if theirs else ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
