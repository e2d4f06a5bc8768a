"""The simulation study of the sensor paper (its section 4), with its figures 1 to 4.

A sine curve is fitted on the true covariate, on the mean of its three readings, and with the
correction. The corrected fit is repeated with the paper's own priors. All else is the default.

python studies/sensor.py FOLDER [DATA_SETS]
"""

import itertools
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from running import outcomes, serial_fit

import fieldfit as ff

GRID = np.linspace(-4, 4, 50)
FAMILIES = {"gaussian": ["y_gauss ~ s(x)", "sigma ~ v"], "beta": ["y_beta ~ s(x)", "phi ~ v"]}
CORRELATIONS = (0.0, 0.8)
COLOURS = {"benchmark": "C2", "naive": "C3", "corrected": "C0", "classic": "C1"}
LEAST_COVERAGE = 0.85


def recovery(replicate, family, cor, model):
    data, lines = ff.datasets.simulate_sine(cor=cor, seed=replicate), FAMILIES[family]
    if model == "benchmark":
        data["x"] = data["x_true"]
    elif model == "naive":
        data["x"] = data[["w1", "w2", "w3"]].mean(axis=1)
    else:
        lines = [*lines, f"x ~ measured(w1, w2, w3, var=error_var, cor={cor})"]
    priors = "classic" if model == "classic" else None
    fit = serial_fit(lines, data, family=family, priors=priors, seed=replicate)
    curve, truth = fit.predict({"x": GRID}, "link"), np.sin(GRID)
    return {
        "curve": curve["mean"].tolist(),
        "width": (curve["upper"] - curve["lower"]).tolist(),
        "RMSE": np.sqrt(np.mean((curve["mean"] - truth) ** 2)),
        "coverage": np.mean((curve["lower"] < truth) & (truth < curve["upper"])),
        "DIC": fit.criteria()["dic"],
        "passed": fit.check().ok,
    }


def draw_curves(rows, axes):
    """Figures 1 and 3. The shading spans 90% of the data sets."""
    for (cor, scenario), pair in zip(rows.groupby("cor"), axes, strict=True):
        pair[0].plot(GRID, np.sin(GRID), "k:", label="sin(x)")
        for ax, column in zip(pair, ("curve", "width"), strict=True):
            for model, fits in scenario.groupby("model", sort=False):
                values, colour = np.array(fits[column].tolist()), COLOURS[model]
                ax.plot(GRID, values.mean(axis=0), colour, label=model)
                band = np.quantile(values, [0.05, 0.95], axis=0)
                ax.fill_between(GRID, *band, color=colour, alpha=0.1, linewidth=0)
            label = "estimate" if column == "curve" else "width of the 95% band"
            ax.set(title=f"error correlation {cor:g}", xlabel="x", ylabel=label)
    axes[0, 0].figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5
    )


def draw_boxes(rows, axes):
    """Figures 2 and 4."""
    for (cor, scenario), pair in zip(rows.groupby("cor"), axes, strict=True):
        for ax, column in zip(pair, ("DIC", "RMSE"), strict=True):
            table = scenario.pivot(index="replicate", columns="model", values=column)
            ax.boxplot(table[list(COLOURS)], tick_labels=list(COLOURS))
            ax.set(title=f"error correlation {cor:g}", ylabel=column)


def main(folder, count=100):
    cells = itertools.product(range(int(count)), FAMILIES, CORRELATIONS, COLOURS)
    keys = ["replicate", "family", "cor", "model"]
    found = outcomes(recovery, [dict(zip(keys, cell, strict=True)) for cell in cells], folder)
    columns = ["RMSE", "coverage", "DIC", "passed", "seconds"]
    means = found.groupby(keys[1:], sort=False)[columns].mean()
    print(means.round(3).to_string())
    errors = found.pivot(index=keys[:3], columns="model", values="RMSE")
    excess = (errors["corrected"] - errors["classic"]).groupby(keys[1:3]).agg(["mean", "sem"])
    coverage = means["coverage"].xs("corrected", level="model").reindex(excess.index)
    met = (excess["mean"] < 2 * excess["sem"]) & (coverage >= LEAST_COVERAGE)
    print("\nThe default's RMSE less the classic one's:")
    print(pd.concat([excess.round(4), met.rename("met")], axis=1).to_string())
    for number, (family, draw) in enumerate(
        itertools.product(FAMILIES, (draw_curves, draw_boxes)), 1
    ):
        figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharey="col", layout="constrained")
        draw(found[found["family"] == family], axes)
        figure.suptitle(f"Figure {number}: {count} simulated data sets, {family.title()} response")
        figure.savefig(Path(folder) / f"sensor-{number}.png", dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
