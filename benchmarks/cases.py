"""The MCMC benchmark's cases, and how a sampler is scored on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


@dataclass(frozen=True)
class Case:
    design: str  # "sine" or "field"
    family: str
    cor: float | None  # of the readings' errors; None uses the true covariate
    bayesx: float  # effective draws per CPU second, recorded at the reference yardstick
    target: float

    @property
    def name(self):
        covariate = "true x" if self.cor is None else f"error, cor {self.cor:g}"
        return f"{self.design} {self.family}, {covariate}"

    @property
    def response(self):
        return "y_gauss" if self.family == "gaussian" else "y_beta"

    def data(self):
        if self.design == "sine":
            data = pd.read_csv(REFERENCE / "sine" / f"data_cor{self.cor or 0.0}.csv")
        else:
            data = pd.read_csv(REFERENCE / "field" / "data.csv.gz")
        return data.assign(x=data.x_true) if self.cor is None else data

    def formula(self):
        scale = "sigma" if self.family == "gaussian" else "phi"
        if self.design == "sine":
            lines, unit = [f"{self.response} ~ s(x, k=22)", f"{scale} ~ v"], ""
        else:
            mean = "date + s(x, k=22) + te(east, north, k=12)"
            lines, unit = [f"{self.response} ~ {mean}", f"{scale} ~ date"], ", unit=cell"
        if self.cor is not None:
            lines.append(f"x ~ measured(w1, w2, w3, var=error_var, cor={self.cor}{unit})")
        return lines

    def grid(self):
        """Where the mean's predictor is scored: 50 values of x, and for `field` 50 cells too."""
        if self.design == "sine":
            return pd.DataFrame({"x": np.linspace(-4, 4, 50), "v": 0})
        cells = self.data().drop_duplicates("cell")
        x = np.linspace(*cells.x_true.quantile([0.01, 0.99]), 50)
        curve = pd.DataFrame({"x": x, "east": 0.5, "north": 0.5})
        surface = cells.sample(50, random_state=0)[["east", "north"]].assign(x=x.mean())
        return pd.concat([curve, surface], ignore_index=True).assign(date="d1")


CASES = [
    Case("sine", "gaussian", None, 4700, 23000),
    Case("sine", "beta", None, 730, 3600),
    Case("sine", "gaussian", 0.0, 330, 1650),
    Case("sine", "gaussian", 0.8, 42, 500),
    Case("sine", "beta", 0.0, 36, 180),
    Case("sine", "beta", 0.8, 16, 80),
    Case("field", "gaussian", None, 85, 850),
    Case("field", "beta", None, 23, 115),
    Case("field", "gaussian", 0.5, 4.6, 46),
    Case("field", "beta", 0.5, 0.23, 10),
]


def smallest_effective_size(draws):
    """ArviZ's bulk effective size, over the last axis of (chain, draw, quantity)."""
    from arviz_stats.base import array_stats

    return float(array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min())
