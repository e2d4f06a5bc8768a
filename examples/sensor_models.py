"""The four models of a published study of soil and crop sensors, on simulated data.

The paper is "Bayesian measurement error correction in structured additive distributional regression
with an application to the analysis of sensor data on soil-plant variability".

G and B are the Gaussian and Beta families. M1 has one scale, and M2 has one for each date. It gives
counterparts of the paper's tables 2 and 3 and figure 8. The paper's own data are not public.

Usage: python examples/sensor_models.py [folder for the tables and the figure]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fieldfit as ff

DATA = Path(__file__).resolve().parents[2] / "shared" / "reference" / "field" / "data.csv.gz"
LINES = [
    "y_beta ~ date + s(x, k=22) + te(east, north, k=12)",
    "x ~ measured(w1, w2, w3, var=error_var, cor=0.5, unit=cell)",
]
MODELS = {
    "GM1": ("gaussian", LINES),
    "GM2": ("gaussian", [*LINES, "sigma ~ date"]),
    "BM1": ("beta", LINES),
    "BM2": ("beta", [*LINES, "phi ~ date"]),
}
# The paper's scale predictors are log σ² = 2 log sigma, and logit σ² = −log phi.
SCALES = {"gaussian": ("sigma", 2), "beta": ("phi", -1)}


def main(folder="sensor-models"):
    data = pd.read_csv(DATA)
    fits = {
        name: ff.fit(lines, data, family=family, seed=1) for name, (family, lines) in MODELS.items()
    }
    tables = {
        "table-2": fit_statistics(fits),
        "table-3": date_effects(fits, sorted(set(data["date"]))),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        print(table.round(3).to_string(), end="\n\n")
        table.to_csv(Path(folder) / f"{name}.csv")
    residual_figure(fits).savefig(Path(folder) / "figure-8.png", dpi=130)


def fit_statistics(fits):
    """Information criteria, and mean scores from ten folds of whole cells."""
    scores = ff.cross_validate(fits, ff.KFold(10)).scores["estimate"].unstack()
    criteria = ff.compare(fits)[["dic", "waic"]]
    return criteria.join(scores[["log", "spherical", "quadratic"]]).loc[list(fits)]


def date_effects(fits, dates):
    """Each date's level in each predictor of M2, and not its difference from the first date."""
    rows = {}
    for name in ("GM2", "BM2"):
        draws, (scale, factor) = fits[name].draws, SCALES[MODELS[name][0]]
        for predictor, prefix, times in (("mean", "", 1), ("variance", f"{scale}_", factor)):
            for date in dates:
                shift = 0 if date == dates[0] else draws[f"{prefix}date[T.{date}]"]
                level = times * (draws[f"{prefix}Intercept"] + shift)
                rows[name, predictor, date] = [level.mean(), *np.quantile(level, [0.025, 0.975])]
    table = pd.DataFrame(rows, index=["estimate", "lower", "upper"]).T
    return table.rename_axis(["model", "predictor", "date"])


def residual_figure(fits):
    figure, axes = plt.subplots(2, 4, figsize=(16, 7), layout="constrained")
    for (name, fit), pair in zip(fits.items(), axes.reshape(4, 2), strict=True):
        fit.plot(["boxplots", "qq"], by="date", ax=pair)
        for ax in pair:
            ax.set_title(f"{name}: {ax.get_title()}", fontsize="medium")
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
