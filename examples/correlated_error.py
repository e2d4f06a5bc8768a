"""A field seen through correlated errors, which are ignored, inflated or treated exactly.

It follows the note on the effective sample size of correlated measurement errors: a Matérn field
on a 50 × 50 grid, and its means over 10 × 10 blocks. It draws the maps and the hyperparameters'
posteriors at both resolutions, and then scores many fields at the true hyperparameters.

Usage: python examples/correlated_error.py [folder for the figures] [number of fields]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fieldfit as ff

# The note's ranges are 1/κ, and ours are √(8ν)/κ.
FIELD, ERROR = ff.Matern(2**0.5, 0.5 * 8**0.5), ff.Matern(0.2**0.5, 0.2 * 8**0.5)
TRUTH = {"field.range": f"fixed({FIELD.range})", "field.sd": f"fixed({FIELD.sd})"}
GRID = pd.DataFrame(0.05 + 0.1 * np.indices((50, 50)).reshape(2, -1).T[:, ::-1], columns=["x", "y"])
METHODS = {"ignore": "#D55E00", "inflate": "#009E73", "exact": "#0072B2"}


def simulated(seed):
    rng = np.random.default_rng(seed)
    truth = FIELD.simulate(GRID, rng)
    return GRID.assign(truth=truth, z=truth + ERROR.simulate(GRID, rng))


def fitted(data, error, method, term, priors=None):
    coordinates = "x, y, " * isinstance(error, ff.Matern)
    formula = f"z ~ 0 + {term} + known_error({coordinates}cov=error, method='{method}')"
    return ff.fit(formula, data, priors=priors, context={"error": error}, seed=1)


def main(folder="correlated-error", fields=20):
    Path(folder).mkdir(parents=True, exist_ok=True)
    points = simulated(0)
    blocks = ff.upscale(points, cell=0.5, error=ERROR)
    print(f"Fine grid: {ff.inflation(ERROR, GRID)}\nBlocks: {ff.inflation(blocks.covariance)}")
    print(f"The variance of a block's error: {blocks.covariance[0, 0]}\n")
    resolutions = {"fine": (points, ERROR), "blocks": (blocks.cells, blocks.covariance)}
    for name, (data, error) in resolutions.items():
        fits = {m: fitted(data, error, m, "matern(x, y, name='field')") for m in METHODS}
        maps(points, data, fits).savefig(Path(folder) / f"{name}-maps.png", dpi=120)
        posteriors(fits).savefig(Path(folder) / f"{name}-posteriors.png", dpi=120)
    scores = pd.concat(score(simulated(seed)) for seed in range(int(fields))).groupby(level=0)
    table = pd.DataFrame({"rmse": scores["square"].mean() ** 0.5, "coverage": scores["hit"].mean()})
    print(f"The fine grid at the true hyperparameters, over {fields} fields:\n{table.round(3)}")


def score(data):
    rows = {}
    for method in METHODS:
        found = fitted(data, ERROR, method, "gp(x, y, nu=1, name='field')", TRUTH).predict()
        hits = data["truth"].between(found["lower"], found["upper"])
        rows[method] = {"square": np.mean((found["mean"] - data["truth"]) ** 2), "hit": hits.mean()}
    return pd.DataFrame(rows).T


def maps(points, data, fits):
    figure, (top, bottom) = plt.subplots(2, 4, figsize=(14, 6.5), layout="constrained")
    found = {method: fit.predict(GRID) for method, fit in fits.items()}
    values = {"cmap": "RdBu_r", "vmin": -5, "vmax": 5}
    sds = {"cmap": "viridis", "vmin": 0, "vmax": 0.9}
    panels = [
        (top[0], "Truth", points["truth"], values),
        (bottom[0], "Observed", data["z"], values),
    ]
    for (method, each), above, below in zip(found.items(), top[1:], bottom[1:], strict=True):
        panels += [(above, f"Mean: {method}", each["mean"], values)]
        panels += [(below, f"Sd: {method}", each["sd"], sds)]
    for ax, title, column, colours in panels:
        square = column.to_numpy().reshape(2 * [round(len(column) ** 0.5)])
        image = ax.imshow(square, origin="lower", extent=(0, 5, 0, 5), **colours)
        figure.colorbar(image, ax=ax, shrink=0.8)
        ax.set(title=title, xlabel="x", ylabel="y")
    return figure


def posteriors(fits):
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    truths = {"field.range": FIELD.range, "field.sd": FIELD.sd}
    for ax, (name, truth) in zip(axes, truths.items(), strict=True):
        for method, fit in fits.items():
            look = {"color": METHODS[method], "label": method, "histtype": "step"}
            ax.hist(fit.draws[name].ravel(), 50, range=(0, 3 * truth), density=True, **look)
        ax.axvline(truth, color="black", linestyle=":", label="truth")
        ax.set(xlabel=name, ylabel="Density")
        ax.legend()
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
