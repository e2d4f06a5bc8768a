"""How well the default fit recovers a known curve, with and without error correction.

python studies/recovery.py [DATA_SETS]
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fieldfit as ff

FIELD = Path(__file__).resolve().parents[2] / "shared" / "reference" / "field" / "data.csv.gz"
READINGS = ["w1", "w2", "w3"]


def scores(draws, truth):
    """The RMSE of the posterior mean, and the share of the truth inside the 95% band."""
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    rmse = np.sqrt(np.mean((draws.mean(axis=(0, 1)) - truth) ** 2))
    return {"rmse": rmse, "coverage": np.mean((lower < truth) & (truth < upper))}


def both_fits(lines, measured, data, **options):
    yield "naive", ff.fit(lines, data.assign(x=data[READINGS].mean(axis=1)), **options)
    yield "corrected", ff.fit([*lines, measured], data, **options)


def sine(count):
    grid, rows = np.linspace(-4, 4, 50), []
    families = {"gaussian": ("y_gauss", "sigma"), "beta": ("y_beta", "phi")}
    for family, cor, seed in itertools.product(families, (0, 0.8), range(count)):
        response, scale = families[family]
        lines = [f"{response} ~ s(x)", f"{scale} ~ v"]
        measured = f"x ~ measured(w1, w2, w3, var=error_var, cor={cor})"
        data = ff.datasets.simulate_sine(cor=cor, seed=seed)
        for model, fit in both_fits(lines, measured, data, family=family, seed=seed):
            found = scores(fit.predict_draws({"x": grid}, "link"), np.sin(grid))
            rows.append(
                {"family": family, "cor": cor, "model": model, "ok": fit.check().ok, **found}
            )
    return pd.DataFrame(rows).groupby(["family", "cor", "model"], sort=False).mean()


def field():
    """The centred curve and surface at the cells. The RMSE is in sds of the true term."""
    data, rows = pd.read_csv(FIELD), {}
    lines = ["y_gauss ~ date + s(x, k=22) + te(east, north, k=12)", "sigma ~ date"]
    measured = "x ~ measured(w1, w2, w3, var=error_var, cor=0.5, unit=cell)"
    cells = data.drop_duplicates("cell").assign(x=lambda frame: frame.x_true)
    terms = {"curve": (cells.f_x, "te(east, north)"), "surface": (cells.f_space, "s(x)")}
    for model, fit in both_fits(lines, measured, data, seed=1):
        for name, (truth, other) in terms.items():
            draws = fit.predict_draws(cells, exclude=[other]) / truth.std()
            centred = draws - draws.mean(axis=-1, keepdims=True)
            rows[name, model] = scores(centred, ((truth - truth.mean()) / truth.std()).to_numpy())
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FitWarning)
    print(sine(int(sys.argv[1]) if sys.argv[1:] else 20).round(3))
    if FIELD.exists():
        print(field().round(3))
