"""From the subsets' estimates to one estimate with an interval.

Subsets share one realisation of a field, so the spread B between them misses part of the variance W
within each. Their average keeps that shared part, W − B, and 1/J of the rest.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.model.quadrature import normal_rule
from fieldfit.posterior.summaries import check_level
from fieldfit.subsets.estimates import Scale

TRIMS = {"mean": 0.0, "trim5": 0.05, "trim10": 0.1}
COMBINERS = ("calibrated", "inverse_mse", *TRIMS)
INTERVALS = ("wald", "percentile")
CAUTION = 0.2  # the chance that B's expectation is lower still
COLUMNS = ["mean", "sd", "median", "lower", "upper"]


def check_combiner(combine: str, interval: str | None) -> None:
    if combine not in COMBINERS:
        raise InputError(f"There is no combiner {combine!r}. {choices(str(combine), COMBINERS)}")
    if interval not in (None, *INTERVALS):
        raise InputError(f"interval= must be 'wald' or 'percentile', not {interval!r}.")
    if interval and combine == "calibrated":
        raise InputError("The calibrated combiner has its own interval. Give combine='mean' too.")


def variance_of_average(within: Array, between: Array, parts: int, overlap: float) -> Array:
    least = (1 + (parts - 1) * overlap) / parts
    return np.asarray(np.maximum(within - (1 - 1 / parts) * between, least * within))


def calibrated(
    estimates: pd.DataFrame, smoothness: Mapping[str, float], overlap: float, level: float
) -> pd.DataFrame:
    """`estimates` are indexed by subset and name."""
    check_level(level)
    rows, (nodes, weights) = {}, normal_rule()
    for name, own in estimates.groupby(level="name", sort=False):
        centre, variance = own["centre"].mean(), _variance(own, overlap, smoothness.get(name, 1.0))
        scale, reach = Scale(*own.iloc[0][["least", "most"]]), special.ndtri((1 + level) / 2)
        values = scale.back(centre + np.sqrt(variance) * nodes)
        mean, points = weights @ values, centre + np.sqrt(variance) * np.array([0, -reach, reach])
        rows[name] = [mean, np.sqrt(weights @ (values - mean) ** 2), *scale.back(points)]
    return pd.DataFrame.from_dict(rows, "index", columns=COLUMNS).rename_axis("name")


def _variance(own: pd.DataFrame, overlap: float, smoothness: float) -> float:
    """B is noisy, so a low value that it makes likely is used. A rough covariate shares little."""
    parts, within = len(own), own["variance"].mean()
    if parts < 2 or not within:
        return float(within)
    between = own["centre"].var() * (parts - 1) / special.chdtri(parts - 1, CAUTION)
    unshared = max(between, within * (1 - smoothness) * (1 - overlap))
    return max(float(variance_of_average(within, unshared, parts, overlap)), between / parts)


def by_spread(
    estimates: pd.DataFrame, combine: str, interval: str, level: float, errors: pd.Series | None
) -> pd.DataFrame:
    """The combiners that look only at the subsets' posterior means. `errors` are their MSEs."""
    check_level(level)
    rows = {}
    for name, own in estimates["mean"].sort_values(kind="stable").groupby(level="name"):
        values = own.to_numpy()
        if errors is None:
            weights = _trimmed(len(values), TRIMS[combine])
            count = weights.sum()
        else:
            weights = 1 / errors[own.index.get_level_values("subset")].to_numpy()
            count = weights.sum() ** 2 / (weights @ weights)
        mean = np.average(values, weights=weights)
        error = np.sqrt(np.average((values - mean) ** 2, weights=weights) / max(count - 1, 1e-9))
        tails = np.array([1 - level, 1 + level]) / 2
        ends = (
            mean + error * special.ndtri(tails)
            if interval == "wald"
            else np.quantile(values, tails)
        )
        rows[name] = [mean, error, np.median(values), *ends]
    table = pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
    return table.loc[estimates.index.unique("name")]


def _trimmed(count: int, share: float) -> Array:
    """Weights for sorted values. The outermost count in part, so that 5% of ten values is half."""
    depth = np.minimum(np.arange(count) + 1, np.arange(count, 0, -1))
    return np.asarray(np.clip(depth - share * count, 0, 1))
