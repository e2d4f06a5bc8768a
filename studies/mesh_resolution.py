"""The automatic mesh beside one that is twice as fine, with default priors.

    python studies/mesh_resolution.py [--seeds 3] [name ...]

The finer mesh splits each triangle into four. `shift` is the largest change of a coefficient's
median, in its sds, and `hyper` that of a hyperparameter's. The RMSE and CRPS are for held-out rows,
as ratios of automatic to fine.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import fieldfit as ff

SHARED = Path(__file__).resolve().parents[2] / "shared"


def simulated(rows, reach, noise=0.3, family="gaussian", clusters=0):
    def make(rng):
        points = rng.random((rows + 500, 2))
        if clusters:
            points = points[rng.integers(clusters, size=len(points))] + points / 20
        # Frequencies from the Matérn spectrum give a field that owes nothing to any mesh.
        radii = np.sqrt(8 * (1 / rng.random(4_000) - 1)) / reach
        angles, phases = 2 * np.pi * rng.random((2, len(radii)))
        waves = np.cos(points @ (radii * [np.cos(angles), np.sin(angles)]) + phases)
        w = rng.standard_normal(len(points))
        eta = 0.5 + 0.5 * w + waves.sum(axis=1) * np.sqrt(2 / len(radii))
        z = {
            "gaussian": lambda: rng.normal(eta, noise),
            "poisson": lambda: rng.poisson(np.exp(eta)),
            "binomial": lambda: rng.binomial(1, special.expit(eta)),
        }[family]()
        frame = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "w": w, "z": z})
        return "z ~ w", family, frame[:rows], frame[rows:]

    return make


def real(path, formula, family, **names):
    def make(rng):
        frame = pd.read_csv(SHARED / path).rename(columns=names)
        held = rng.random(len(frame)) < 0.2
        return formula, family, frame[~held], frame[held]

    return make


REFERENCE = {"sx": "x", "sy": "y"}
CASES = {
    "200 rows, range 0.3": simulated(200, 0.3),
    "1,000 rows, range 0.1": simulated(1_000, 0.1),
    "1,000 rows, range 1": simulated(1_000, 1.0),
    "1,000 rows, little noise": simulated(1_000, 0.3, noise=0.05),
    "1,000 rows in clusters": simulated(1_000, 0.15, clusters=25),
    "10,000 rows, range 0.2": simulated(10_000, 0.2, noise=0.5),
    "1,000 counts": simulated(1_000, 0.2, family="poisson"),
    "2,000 binary": simulated(2_000, 0.2, family="binomial"),
    "meuse": real("data/meuse.csv", "log(z) ~ dist + elev", "gaussian", zinc="z"),
    "rongelap": real(
        "reference/rongelap/data.csv", "z ~ offset(log(time))", "poisson", count="z", **REFERENCE
    ),
    "gambia": real(
        "reference/gambia/data.csv",
        "z ~ age_years + netuse + green",
        "binomial",
        pos="z",
        **REFERENCE,
    ),
}


def split_in_four(mesh):
    ends = np.sort(np.stack([mesh.triangles, np.roll(mesh.triangles, -1, axis=1)], axis=-1))
    edges, number = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True)
    (a, b, c), (ab, bc, ca) = mesh.triangles.T, len(mesh.vertices) + number.reshape(-1, 3).T
    triangles = np.hstack([[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]).T
    return ff.Mesh(np.vstack([mesh.vertices, mesh.vertices[edges].mean(axis=1)]), triangles)


def scores(fit, test):
    draws = np.sort(fit.predict_draws(test, "response")[0], axis=0)
    ranks = (2 * np.arange(len(draws)) + 1) / len(draws) - 1
    crps = np.abs(draws - test.z.to_numpy()).mean(axis=0) - ranks @ draws / len(draws)
    return np.array([np.sqrt(np.mean((fit.predict(test)["mean"] - test.z) ** 2)), crps.mean()])


def compare(name, seed):
    formula, family, training, test = CASES[name](np.random.default_rng(seed))
    options = {"family": family, "engine": "laplace", "seed": seed}
    started = time.process_time()
    automatic = ff.fit(f"{formula} + matern(x, y)", training, **options)
    seconds = time.process_time() - started
    context = {"fine": split_in_four(automatic.mesh())}
    fine = ff.fit(f"{formula} + matern(x, y, mesh=fine)", training, context=context, **options)
    ours, theirs = automatic.summary(), fine.summary()
    shifts = (ours["median"] - theirs["median"]).abs() / theirs.sd
    hyper = shifts.index.str.match("matern|sigma")
    rmse, crps = scores(automatic, test) / scores(fine, test)
    moved = {"shift": shifts[~hyper].max(), "hyper": shifts[hyper].max()}
    cost = {"nodes": len(automatic.mesh().vertices), "s": seconds}
    return {"case": name, **cost, **moved, "rmse": rmse, "crps": crps}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the cases to run")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ff.FitWarning)
    names = [name for name in CASES if any(part in name for part in options.names or [""])]
    table = pd.DataFrame([compare(name, seed) for name in names for seed in range(options.seeds)])
    summary = {
        "nodes": "median",
        "s": "median",
        "shift": "max",
        "hyper": "max",
        "rmse": "mean",
        "crps": "mean",
    }
    print(table.groupby("case", sort=False).agg(summary).round(3).to_string())


if __name__ == "__main__":
    main()
