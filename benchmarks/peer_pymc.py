"""The sine cases in PyMC, sampled by nutpie. `mcmc.py` runs this."""

import sys
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

BASIS = 22
folder, _, family, cor = Path(sys.argv[1]), *sys.argv[2:]
data, grid = pd.read_csv(folder / "data.csv"), pd.read_csv(folder / "grid.csv")
reading = (data.x if cor == "None" else data[["w1", "w2", "w3"]].mean(axis=1)).to_numpy()


def spline(coefficients, x):
    """Cubic B-splines over the readings' range, constant beyond it."""
    t = pt.clip((x - reading.min()) / np.ptp(reading) * (BASIS - 3), 0, BASIS - 3 - 1e-9)
    first = pt.floor(t).astype("int64")
    u = t - first
    weights = [(1 - u) ** 3, 3 * u**3 - 6 * u**2 + 4, -3 * u**3 + 3 * u**2 + 3 * u + 1, u**3]
    return sum(weight * coefficients[first + j] for j, weight in enumerate(weights)) / 6


with pm.Model() as model:
    coefficients = pm.Flat("coefficients", shape=BASIS)
    variance = pm.InverseGamma("variance", 0.001, 0.001, initval=0.3)
    pm.Potential(
        "walk", pm.logp(pm.Normal.dist(0, pt.sqrt(variance)), pt.diff(coefficients, 2)).sum()
    )
    scale = pm.Normal("scale", 0, 10, shape=2)
    x = reading
    if cor != "None":
        # The mean of equally correlated readings is sufficient, which spares PyMC two thirds.
        spread = pt.sqrt(pm.InverseGamma("x_variance", 0.001, 0.001, initval=5.0))
        x = pm.Normal("x", pm.Normal("x_mean", 0, 1000), spread, initval=reading, shape=len(data))
        error_sd = np.sqrt(data.error_var.to_numpy() * (1 + 2 * float(cor)) / 3)
        pm.Normal("reading", x, error_sd, observed=reading)
    eta, second = spline(coefficients, x), pt.exp(scale[0] + scale[1] * data.v.to_numpy())
    if family == "gaussian":
        pm.Normal("y", eta, second, observed=data.y_gauss)
    else:
        pm.Beta("y", mu=pm.math.sigmoid(eta), nu=second, observed=data.y_beta)
    pm.Deterministic("scored", pt.concatenate([spline(coefficients, grid.x.to_numpy()), scale]))

compiled = nutpie.compile_pymc_model(model)
started = time.process_time()
trace = nutpie.sample(compiled, draws=2000, tune=400, chains=2, cores=1, seed=1, progress_bar=False)
(folder / "seconds.txt").write_text(str(time.process_time() - started))
chains = enumerate(trace.posterior["scored"].to_numpy())
pd.concat(pd.DataFrame(draws).assign(chain=c) for c, draws in chains).to_csv(
    folder / "draws.csv", index=False
)
