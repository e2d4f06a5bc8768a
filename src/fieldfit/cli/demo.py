"""The demo: one simulated field, fitted with and without measurement-error correction."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.plots.style import COLOURS, GREY, draw_band, styled

RESPONSE = ["ndvi ~ date + s(ec) + te(east, north, k=6)", "sigma ~ date"]
READINGS = "ec ~ measured(ec1, ec2, ec3, var=25, cor=0.5, unit=cell)"


def run(folder: Path, seed: int) -> None:
    if seed < 0:
        raise ff.InputError("The seed must be at least 0.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ff.InputError(f"Cannot make the folder '{folder}': {error.strerror}.") from None
    field = ff.datasets.simulate_field(seed=seed)
    field["ec_mean"] = field[["ec1", "ec2", "ec3"]].mean(axis=1)
    print(
        f"Simulated a field of {field['cell'].nunique()} cells, with NDVI on three dates and three "
        "noisy readings of soil conductivity (ec).\n"
    )
    fits = {
        "naive": ff.fit(RESPONSE, field.assign(ec=field["ec_mean"]), seed=seed),
        "corrected": ff.fit([*RESPONSE, READINGS], field, seed=seed),
    }
    curves = _curves(fits, field)
    print(f"{fits['corrected']}\n\nThe effect of conductivity on NDVI, against the truth:")
    print(_scores(curves).to_string())
    print("\nThe naive model takes the mean reading for the truth, and so flattens the peak.")
    ff.write(field, folder / "field.csv")
    fits["corrected"].save(folder / "corrected.fit")
    files.save_figure(_picture(curves, field), folder / "demo.png")
    print(f"Wrote field.csv, corrected.fit and demo.png to {folder}.")


def _curves(fits: dict[str, ff.Fit], field: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each fit's curve over the bulk of the true values, beside the true curve."""
    low, high = field["ec_true"].quantile([0.01, 0.99])
    level = ff.datasets.field_response(field["ec_true"].to_numpy()).mean()
    curves = {}
    for name, fit in fits.items():
        curve = fit.effect("s(ec)", points=200)
        # A smooth has no level of its own, so all three are centred on the true values.
        shift = np.interp(field["ec_true"], curve["ec"], curve["mean"]).mean()
        curve[["mean", "lower", "upper"]] -= shift
        curve["truth"] = ff.datasets.field_response(curve["ec"].to_numpy()) - level
        curves[name] = curve[curve["ec"].between(low, high)]
    return curves


def _scores(curves: dict[str, pd.DataFrame]) -> pd.DataFrame:
    scores = {
        name: {
            "height of the peak": f"{np.ptp(curve['mean']):.3f}",
            "true height": f"{np.ptp(curve['truth']):.3f}",
            "RMSE": f"{np.sqrt(np.mean((curve['mean'] - curve['truth']) ** 2)):.4f}",
            "truth in 95% band": f"{curve.eval('lower <= truth <= upper').mean():.0%}",
        }
        for name, curve in curves.items()
    }
    return pd.DataFrame(scores)


def _picture(curves: dict[str, pd.DataFrame], field: pd.DataFrame) -> Figure:
    cells, truth = field.drop_duplicates("cell"), curves["corrected"]
    with styled():
        figure, (left, right) = plt.subplots(
            1, 2, figsize=(10, 4), width_ratios=[2, 3], layout="constrained"
        )
        left.plot(cells["ec_true"], cells["ec_mean"], ".", color=GREY, alpha=0.5)
        left.axline((30, 30), slope=1, color="black", linewidth=0.8)
        left.set(
            title="What the sensor sees",
            xlabel="True conductivity (mS/m)",
            ylabel="Mean of three readings (mS/m)",
        )
        for (name, curve), colour in zip(curves.items(), COLOURS[1::-1], strict=True):
            draw_band(right, curve["ec"].to_numpy(), curve, colour, f"{name}, with 95% band")
        right.plot(truth["ec"], truth["truth"], "--", color="black", label="truth")
        right.set(
            title="What the models find (simulated field)",
            xlabel="Conductivity (mS/m)",
            ylabel="Effect on NDVI",
        )
        right.legend()
    return figure
