"""Tables of means, spreads and intervals."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.engines.base import Sample
from fieldfit.errors import InputError
from fieldfit.posterior.result import Result


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level= must lie between 0 and 1, such as 0.95, not {level!r}.")


def band(draws: Array, level: float) -> dict[str, Array]:
    """Mean, sd and equal-tailed interval of each column of (draw, column)."""
    check_level(level)
    ordered = np.array(draws.T, order="C")
    ordered.sort(axis=1)  # a vectorised sort beats the selection inside np.quantile
    lower, upper = _quantile(ordered, (1 - level) / 2), _quantile(ordered, (1 + level) / 2)
    mean = ordered.mean(axis=1)
    ordered -= mean[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", ordered, ordered) / (len(draws) - 1))
    return {"mean": mean, "sd": sd, "lower": lower, "upper": upper}


def _quantile(ordered: Array, p: float) -> Array:
    below, share = divmod(p * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, min(int(below) + 1, ordered.shape[1] - 1)]
    return np.asarray(low + share * (high - low))


def describe(draws: Mapping[str, Array], level: float, interval: str = "equal") -> pd.DataFrame:
    check_level(level)
    if interval not in ("equal", "hpd"):
        raise InputError(f"interval= must be 'equal' or 'hpd', not {interval!r}.")
    rows = []
    for values in draws.values():
        ordered = np.sort(values, axis=None)
        lower, median, upper = np.quantile(ordered, [(1 - level) / 2, 0.5, (1 + level) / 2])
        if interval == "hpd":
            lower, upper = _shortest(ordered, level)
        mean, sd = (ordered.mean(), ordered.std(ddof=1)) if np.ptp(ordered) else (median, 0.0)
        rows.append((mean, sd, median, _mode(ordered), lower, upper))
    columns = ["mean", "sd", "median", "mode", "lower", "upper"]
    return pd.DataFrame(rows, pd.Index(list(draws), name="name"), columns, dtype=float)


def _shortest(ordered: Array, level: float) -> tuple[float, float]:
    span = int(level * len(ordered))
    start = np.argmin(ordered[span:] - ordered[: len(ordered) - span])
    return ordered[start], ordered[start + span]


def _mode(ordered: Array) -> float:
    """The commonest of a few values, or else the peak of a binned Gaussian kernel estimate."""
    values, counts = np.unique(ordered, return_counts=True)
    low, q1, q3, high = np.quantile(ordered, [0.001, 0.25, 0.75, 0.999])
    if len(values) < 30 or not 1e-9 * abs(q1) < q3 - q1 < np.inf:
        return float(values[counts.argmax()])
    bandwidth = 0.9 * (q3 - q1) / 1.349 * len(ordered) ** (-1 / 7)  # the best rate for a mode
    low, high = max(low, q1 - 4 * (q3 - q1)), min(high, q3 + 4 * (q3 - q1))
    counts, edges = np.histogram(ordered, 256, (low, high))
    centres = (edges[1:] + edges[:-1]) / 2
    kernel = np.exp(-0.5 * ((centres[:, None] - centres) / bandwidth) ** 2)
    return float(centres[np.argmax(kernel @ counts / kernel.sum(axis=1))])


def summary(result: Result, level: float, interval: str) -> pd.DataFrame:
    table = describe(result.marginals, level, interval)
    if diagnostics := result.sample.diagnostics:
        columns = np.array([diagnostics[name] for name in table.index]).reshape(-1, 2)
        table[["ess", "rhat"]] = columns
    is_resampled = isinstance(result.sample, Sample) and result.sample.larger is not None
    return table.drop(columns="rhat") if is_resampled else table
