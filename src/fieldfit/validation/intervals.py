"""Average scores and their differences, with intervals from a bootstrap over clusters of rows.

The bootstrap is studentised, as errors are often skewed and clusters few.
"""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import InputError

# The sign that makes a higher score a better one. Coverage should be at its level.
DIRECTIONS = {"rmse": -1, "mae": -1, "log": 1, "spherical": 1, "quadratic": 1, "crps": -1}
SCORES = [*DIRECTIONS, "coverage"]
COLUMNS = ["estimate", "lower", "upper"]
RESAMPLES = 2_000
FEWEST_CLUSTERS = 8  # fewer have too few resamples, and get Student's interval
MOST_CLUSTERS = 500  # more are merged at random, which keeps them independent


class Bootstrap:
    def __init__(self, clusters: Array, level: float, rng: np.random.Generator) -> None:
        numbers = np.unique(clusters, return_inverse=True)[1]
        self._clusters = (rng.permutation(numbers.max() + 1) % MOST_CLUSTERS)[numbers]
        self._sizes, self._tails = np.bincount(self._clusters), np.array([1 + level, 1 - level]) / 2
        count = len(self._sizes)
        picks = rng.integers(count, size=(RESAMPLES, count)) + count * np.arange(RESAMPLES)[:, None]
        self._times = np.bincount(picks.ravel(), minlength=picks.size).reshape(-1, count) * 1.0

    def mean(self, values: Array) -> Array:
        """The estimate and the ends of its interval."""
        mean, sizes, times = values.mean(), self._sizes, self._times
        if len(sizes) < 2 or not np.isfinite(mean):
            return np.array([mean, np.nan, np.nan])
        sums = np.bincount(self._clusters, values - mean)
        error, pivots = np.linalg.norm(sums) / len(values), self._student()
        if len(sizes) >= FEWEST_CLUSTERS:
            shifts = times @ sums / (times @ sizes)
            squares = times @ sums**2 - 2 * shifts * (times @ (sums * sizes))
            squares += shifts**2 * (times @ sizes**2)
            if (sound := squares > 1e-9 * sums @ sums).mean() > 0.99:
                pivots = np.quantile((times @ sums)[sound] / np.sqrt(squares[sound]), self._tails)
        return np.asarray(np.r_[mean, mean - error * pivots])

    def share(self, hits: Array) -> Array:
        """Wilson's interval, with as many trials as the clusters are worth."""
        share, count = hits.mean(), len(self._sizes)
        if count < 2:
            return np.array([share, np.nan, np.nan])
        variance = np.sum(np.bincount(self._clusters, hits - share) ** 2) / len(hits) ** 2
        trials = min(share * (1 - share) / variance, len(hits)) if variance > 1e-20 else count
        z = -self._student()
        ends = (
            share
            + z**2 / (2 * trials)
            + z * np.sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
        )
        return np.asarray(np.r_[share, np.clip(ends / (1 + z**2 / trials), 0, 1)])

    def _student(self) -> Array:
        count = len(self._sizes)
        return np.asarray(special.stdtrit(count - 1, self._tails) * np.sqrt(count / (count - 1)))


def sides(predictions: pd.DataFrame) -> Array:
    """−1 for each row that is censored on the left, 1 on the right, and else 0."""
    names = predictions.get("censored", pd.Series("none", predictions.index))
    return np.asarray(1 * (names == "right") - 1 * (names == "left"))


def bootstraps(
    clusters: Array, side: Array, level: float, rng: np.random.Generator
) -> dict[str, Bootstrap]:
    """For each score. Censored rows have no error to measure."""
    found = dict.fromkeys(SCORES, Bootstrap(clusters, level, rng))
    if side.all():
        raise InputError("All the held-out rows are censored. Hold out more rows.")
    if side.any():
        found |= dict.fromkeys(("rmse", "mae"), Bootstrap(clusters[side == 0], level, rng))
    return found


def _by_row(predictions: pd.DataFrame) -> dict[str, Array]:
    """Numbers whose means are the scores, but for the RMSE, which is the root of theirs."""
    observed, side = predictions["observed"], sides(predictions)
    errors = (predictions["mean"] - observed)[side == 0]
    inside = ((predictions["lower"] <= observed) | (side > 0)) & (
        (observed <= predictions["upper"]) | (side < 0)
    )
    found = {**predictions, "rmse": errors**2, "mae": errors.abs(), "coverage": inside}
    return {name: found[name].to_numpy(float) for name in SCORES}


def average_scores(predictions: pd.DataFrame, of_score: Mapping[str, Bootstrap]) -> pd.DataFrame:
    values = _by_row(predictions)
    found = {name: of_score[name].mean(values[name]) for name in DIRECTIONS}
    for name in ("rmse", "mae", "spherical", "crps"):
        found[name] = np.maximum(found[name], 0)
    found |= {
        "rmse": np.sqrt(found["rmse"]),
        "coverage": of_score["coverage"].share(values["coverage"]),
    }
    return pd.DataFrame(list(found.values()), pd.Index(SCORES, name="score"), COLUMNS)


def differences(
    predictions: Mapping[str, pd.DataFrame], of_score: Mapping[str, Bootstrap]
) -> pd.DataFrame:
    """Each model's scores less those of each later one. `better` names a clear winner."""
    values, rows = {name: _by_row(each) for name, each in predictions.items()}, []
    for own in values.values():  # the root, to first order
        root = np.sqrt(own["rmse"].mean())
        own["rmse"] = (root + own["rmse"] / max(root, 1e-300)) / 2
    for pair, (score, sign) in itertools.product(
        itertools.combinations(values, 2), DIRECTIONS.items()
    ):
        gaps = values[pair[0]][score] - values[pair[1]][score]
        estimate, lower, upper = of_score[score].mean(gaps)
        better = pair[int(sign * estimate < 0)] if lower > 0 or upper < 0 else ""
        if len(gaps) < len(predictions[pair[0]]):  # rows picked by their outcome favour a bias
            better = ""
        rows.append((*pair, score, estimate, lower, upper, better))
    names = ["model", "against", "score"]
    return pd.DataFrame(rows, columns=[*names, *COLUMNS, "better"]).set_index(names)
