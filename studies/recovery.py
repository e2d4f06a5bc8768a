"""How well a curve in a latent covariate is recovered on `field`, and what limits that.

Its true values are skewed, and partly follow the coordinates. One variant puts a surface on their
line. Another makes them Gaussian, keeping their ranks, the errors and the curve.

python studies/recovery.py
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import interpolate, stats

import fieldfit as ff

FIELD = Path(__file__).resolve().parents[2] / "shared" / "reference" / "field" / "data.csv.gz"
READINGS = ["w1", "w2", "w3"]
SURFACE = "te(east, north, k=12)"
LINES = [f"y_gauss ~ date + s(x, k=22) + {SURFACE}", "sigma ~ date"]
MEASURED = "x ~ measured(w1, w2, w3, var=error_var, cor=0.5, unit=cell)"


def with_gaussian_truths(data):
    cells = data.drop_duplicates("cell").set_index("cell")
    known = cells.drop_duplicates("x_true").sort_values("x_true")
    curve = interpolate.make_interp_spline(known["x_true"], known["f_x"], 1)
    shares = cells["x_true"].rank() / (len(cells) + 1)
    truth = stats.norm.ppf(shares[data["cell"]], 20, 5)
    readings = {name: data[name] + truth - data["x_true"] for name in READINGS}
    response = data["y_gauss"] + curve(truth) - data["f_x"]
    return data.assign(**readings, x_true=truth, f_x=curve(truth), y_gauss=response)


def recovery(lines, data):
    """The centred curve's RMSE in sds of the true one, and the share of it inside the 95% band."""
    cells = data.drop_duplicates("cell").assign(x=lambda frame: frame["x_true"])
    draws = ff.fit(lines, data, seed=1).predict_draws(cells, exclude=[SURFACE])
    truth = cells["f_x"].to_numpy() - cells["f_x"].mean()
    errors = (draws - draws.mean(axis=-1, keepdims=True) - truth) / truth.std()
    lower, upper = np.quantile(errors, [0.025, 0.975], axis=(0, 1))
    rmse = np.sqrt(np.mean(errors.mean(axis=(0, 1)) ** 2))
    return f"{rmse:.3f}, {np.mean((lower < 0) & (upper > 0)):.0%}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FitWarning)
    given = pd.read_csv(FIELD)
    print("| true values | naive | corrected | with the surface on their line |")
    for name, data in (("Skewed, as given", given), ("Gaussian", with_gaussian_truths(given))):
        found = [recovery(LINES, data.assign(x=data[READINGS].mean(axis=1)))]
        found += [recovery([*LINES, line], data) for line in (MEASURED, f"{MEASURED} + {SURFACE}")]
        print(f"| {name} | {' | '.join(found)} |", flush=True)
