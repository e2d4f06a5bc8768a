"""Cadmium beside the Meuse, after the paper that introduced the R package INLAutils.

It draws a counterpart of each of the paper's seven figures. The data are Rikken and Van Rijn's
(1993), from the R package sp. Unlike the paper, it keeps one scale for both coordinates, and leaves
out the two samples without organic matter.

Usage: python examples/meuse.py [folder for the figures]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fieldfit as ff

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def main(folder="meuse-figures"):
    meuse, river = pd.read_csv(DATA / "meuse.csv"), pd.read_csv(DATA / "meuse_river.csv")
    covariates = "cadmium ~ elev + dist + om"
    plain = ff.fit(covariates, meuse, missing="drop", seed=1)
    spatial = ff.fit(f"{covariates} + matern(x, y)", meuse, missing="drop", seed=1)
    print(spatial, end="\n\n")

    held_out = ff.cross_validate(
        {"with a field": spatial, "covariates only": plain}, ff.BufferedLOO(n=20)
    )
    print(held_out)

    overview = ["coefficients", "hyperparameters", "random", "predictor", "fitted"]
    figures = {
        "1-overview": spatial.plot(overview, priors=True),
        "2-coefficients": restyled(spatial.plot("coefficients", priors=True)),
        "3-residuals": spatial.plot(["pit", "observed"]),
        "4-mesh": spatial.plot("mesh"),
        "5-field": spatial.plot("field", mesh=True, outline=river),
        "6-held-out": held_out.plot("predictions"),
        "7-buffers": held_out.plot("folds", outline=river),
    }
    figures["7-buffers"].set_size_inches(6, 7)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(Path(folder) / f"figure-{name}.png", dpi=130)
        plt.close(figure)


def restyled(figure):
    """A thick line and a colour of its own for each coefficient."""
    for ax, colour in zip(figure.axes, ("#882255", "#88CCEE", "#DDCC77", "#117733"), strict=True):
        (line,) = ax.findobj(lambda artist: artist.get_gid() == "posterior")
        line.set(color=colour, linewidth=3)
        ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small", borderaxespad=0)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
