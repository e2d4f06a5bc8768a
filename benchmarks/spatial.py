"""CPU seconds of spatial fits: fieldfit, its peers, and the ratios.

    python benchmarks/spatial.py [--only TEXT] [--rscript RSCRIPT] [--gpboost PYTHON] [--no-peers]

The time covers the fit, the mean and sd of each row's predictor and, on real data, the criteria,
but no compilation. Each case runs in a process of its own, whose peak memory is given. R-INLA's
figures are recorded ones, scaled by the yardstick. TMB and GPBoost run side by side where they are
installed, and give point estimates only.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import figure, machine_speed, works
from scipy import io, sparse
from spatial_cases import CASES
from timing import timed

from fieldfit.geo.elements import elements

HERE = Path(__file__).parent
PATIENCE = 400  # seconds that a peer may take


def ours(case):
    """The machine's speed and the time, as medians after a first run, and the peak memory in MB."""
    model, data = case.model(), case.data()

    def work(seed):
        fit = model.fit(data, seed=seed, progress=False)
        fit.predict(what="link")
        if not case.simulated:
            fit.criteria()

    work(0)
    runs = [(machine_speed(), timed(work, seed)[1]) for seed in (1, 2, 3)]
    return *np.median(runs, axis=0), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def million_cells(case):
    fit = case.model().fit(case.data(), seed=1, progress=False)
    sx, sy = np.indices((1000, 1000)).reshape(2, -1) / 999
    fit.predict({"sx": 0.5, "sy": 0.5, "x1": 0, "x2": 0})
    return timed(fit.predict, {"sx": sx, "sy": sy, "x1": sx / 2, "x2": sy / 2})[1]


def write_inputs(case, folder):
    data, mesh = case.data(), case.mesh()
    rows = data[["sx", "sy", *case.covariates.split()]].assign(y=data[case.response])
    rows["offset"] = np.log(data.time) if case.offset else 0.0
    rows.to_csv(folder / "rows.csv", index=False)
    triangle, weights = mesh.locate(rows[["sx", "sy"]].to_numpy())
    places = np.arange(len(rows)).repeat(3), mesh.triangles[triangle].ravel()
    mass, high, low, stiffness = elements(mesh)
    lower = sparse.coo_array((stiffness[0] + stiffness[2], (high, low)))
    matrices = {
        "A": sparse.coo_array((weights.ravel(), places), (len(rows), len(mass))),
        "C": sparse.diags_array(mass),
        "G": lower + sparse.tril(lower, -1).T,
    }
    for name, matrix in matrices.items():
        io.mmwrite(folder / f"{name}.mtx", matrix)


def peer(command, case):
    """A peer reads the inputs, and writes seconds.txt. It is infinitely slow if it times out."""
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        write_inputs(case, Path(name))
        try:
            options = {"capture_output": True, "timeout": PATIENCE, "env": one_thread}
            subprocess.run([*command, name, case.family], check=True, text=True, **options)
        except subprocess.TimeoutExpired:
            return np.inf
        except subprocess.CalledProcessError as error:
            print(error.stderr[-500:], file=sys.stderr)
            return np.nan
        return float(Path(name, "seconds.txt").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases with this in their name")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript with TMB and a compiler")
    parser.add_argument("--gpboost", default=sys.executable, help="a Python with gpboost")
    parser.add_argument("--no-peers", action="store_true")
    options, peers = parser.parse_args(), {}
    if not options.no_peers and works(options.rscript, "-e", "library(TMB)"):
        peers["TMB"] = [options.rscript, HERE / "peer_tmb.R"]
    if not options.no_peers and works(options.gpboost, "-c", "import gpboost"):
        peers["GPBoost"] = [options.gpboost, HERE / "peer_gpboost.py"]
    ratios = (f"{name} | ratio" for name in ["R-INLA", *peers])
    columns = ["case", "speed", "fieldfit", "MB", "target", *ratios]
    print(f"| {' | '.join(columns)} |\n{'|---' * (7 + 2 * len(peers))}|")
    cases = [case for case in CASES if options.only in case.name]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case in cases:
            speed, seconds, memory = pool.apply(ours, [case])
            cells = [
                case.name,
                f"{speed:.2f}",
                *map(figure, (seconds, memory, case.target / speed)),
            ]
            for theirs in (case.inla / speed, *(peer(each, case) for each in peers.values())):
                finished = theirs != np.inf
                cells += [figure(theirs), figure(theirs / seconds)] if finished else ["stopped", ""]
            print(f"| {' | '.join(cells)} |", flush=True)
        for case in (case for case in cases if case.folder == "sim_100k"):
            print(f"A million cells from {case.name}: {pool.apply(million_cells, [case]):.1f} s")


if __name__ == "__main__":
    main()
