"""What one subset's fit says about each parameter."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.posterior.result import Result
from fieldfit.terms.field import Field


class Scale(NamedTuple):
    """A map from between two limits to the whole line."""

    lower: float = -np.inf
    upper: float = np.inf

    def forward(self, values: Array) -> Array:
        if self.lower == -np.inf:
            return values
        above = np.maximum(values - self.lower, 1e-300)
        return np.log(above) - (
            np.log(np.maximum(self.upper - values, 1e-300)) if self.upper < np.inf else 0
        )

    def back(self, values: Array) -> Array:
        if self.lower == -np.inf:
            return values
        if self.upper == np.inf:
            return np.asarray(self.lower + np.exp(values))
        return np.asarray(self.lower + (self.upper - self.lower) * special.expit(values))


def estimates(result: Result) -> pd.DataFrame:
    """By name: the posterior `mean`; the `centre` and `variance` on a `Scale`; its limits."""
    values = {name: np.ravel(each) for name, each in result.marginals.items()}
    named = {each.name: each.parameter for each in result.structure.named()}
    for term in (term for term, _, _ in result.structure.placed() if isinstance(term, Field)):
        range_, sd = (each.name for each in term.hyperparameters[:2])
        stem, sill = sd.removesuffix("sd"), values[sd] ** 2
        values |= {f"{stem}sill": sill, f"{stem}range_over_sill": values[range_] / sill}
    periods = {k: v for term, _, _ in result.structure.placed() for k, v in term.periods.items()}
    rows = {}
    for name, own in values.items():
        scale = Scale(p.lower, p.upper) if (p := named.get(name)) else Scale()
        if name not in named and name not in periods and own.min() > 0:
            scale = Scale(0.0)  # a derived size
        scale = scale if np.ptp(own) else Scale()
        line = scale.forward(own)
        rows[name] = own.mean(), line.mean(), line.var(), *scale, periods.get(name, 0.0)
    columns = ["mean", "centre", "variance", "least", "most", "period"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")


def unwrapped(table: pd.DataFrame) -> pd.DataFrame:
    """The subsets' angles, each moved by whole periods to lie near their circular mean."""
    names, table = table.index.get_level_values("name"), table.copy()
    for name in names[table["period"] > 0].unique():
        angles, period = table["centre"][names == name], table["period"][names == name]
        turn = np.angle(np.exp(2j * np.pi * angles / period).mean()) / (2 * np.pi) % 1
        for column in ("mean", "centre"):
            table.loc[names == name, column] = angles - period * np.round(angles / period - turn)
    return table
