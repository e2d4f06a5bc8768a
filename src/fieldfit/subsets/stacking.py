"""The subsets' predictions, weighted by cross-validation (Sapp, van der Laan and Canny 2014)."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.table import Table
from fieldfit.posterior.prediction import at_posterior_mean, predict
from fieldfit.posterior.result import Result
from fieldfit.subsets.combining import variance_of_average
from fieldfit.validation.folds import Fold
from fieldfit.validation.running import outcomes

MOST_ROWS, HELD_SHARE = 2_000, 0.1
LEAST_CHANCE = 1e-6
USUAL_ROWS = 200
LEVEL = 0.95  # of intervals that are not used


class Stack(NamedTuple):
    rows: pd.DataFrame  # that were held out
    weights: pd.Series
    shares: dict[tuple[str, str], float]  # the usual B over W of each kind of prediction so far


def squared_error(result: Result) -> float:
    """Its mean on the subset's own rows, at the posterior mean."""
    errors = at_posterior_mean(result, result.table) - _measured(result, result.table)
    return float(np.nanmean(errors**2))


def _measured(result: Result, table: Table) -> Array:
    """The response in its own units, with NaN where it is missing or censored."""
    z, _, side, *_ = result.structure.response.observed(table)
    return np.where(side, np.nan, result.structure.response.in_own_units(z))


def held_out(results: Iterable[Result], seed: int, parts: int) -> pd.DataFrame:
    """A few rows with a response from each subset."""
    frames = []
    for result in results:
        frame = result.table.frame[result.structure.response.present(result.table)]
        count = min(np.ceil(HELD_SHARE * len(frame)), np.ceil(MOST_ROWS / parts))
        frames.append(frame.sample(int(count), random_state=seed % 2**32))
    rows = pd.concat(frames)
    return rows[~rows.index.duplicated()].sample(frac=1, random_state=0)


def stack(results: Iterable[tuple[int, Result]], rows: pd.DataFrame, seed: int) -> Stack:
    """Each subset predicts all the `rows`, without those of them that it holds itself."""
    columns, first_rows = {}, {}
    for number, result in results:
        table = Table(rows, result.table.context)
        found = predict(result, table, "mean", LEVEL, None, ())
        means = _without_own(result, table, found["mean"].to_numpy(), seed)
        columns[number], first_rows[number] = (
            means - _measured(result, table),
            found[:USUAL_ROWS].copy(),
        )
    residuals = pd.DataFrame(columns).dropna()
    if residuals.empty:
        raise InputError(
            "The subsets cannot predict one another's rows, so they cannot be stacked."
        )
    weights = pd.Series(_weights(residuals.to_numpy()), residuals.columns, name="weight")
    usual = _Sums()  # the plain mean's share needs no further predictions
    for number, found in first_rows.items():
        usual.add(found, weights[number])
    return Stack(rows, weights.rename_axis("subset"), {_kind("mean", ()): usual.share()})


def _kind(what: str, exclude: Collection[str]) -> tuple[str, str]:
    return what, repr(exclude or ())


def _without_own(result: Result, table: Table, means: Array, seed: int) -> Array:
    """The `means`, with those of the subset's own rows from a fit without them."""
    means = means.copy()
    places = result.table.frame.index.get_indexer(table.frame.index)
    own = np.sort(places[places >= 0])
    for _, outcome in outcomes(result, [Fold(0, own, own)], LEVEL, seed, None, lambda: None):
        if isinstance(outcome, Exception):
            raise outcome
        found = pd.Series(outcome.columns["mean"], outcome.columns["row"])
        means[places >= 0] = found[places[places >= 0]]
    return np.asarray(means)


def _weights(residuals: Array) -> Array:
    """Least squares, with weights that are not negative, sum to 1, and lean towards being equal.

    The subsets are alike by design, so the prior's sd of a weight is half of an equal share.
    """
    from scipy import optimize  # slow to import

    parts = residuals.shape[1]
    scale = np.sqrt(np.mean(residuals.mean(axis=1) ** 2)) or 1.0
    rows = np.vstack([residuals / scale, 2 * parts * np.eye(parts), np.full(parts, 1e5)])
    weights = optimize.nnls(rows, np.r_[np.zeros(len(residuals)), np.full(parts, 2.0), 1e5])[0]
    return np.asarray(weights / weights.sum())


def stacked_prediction(
    results: Iterator[tuple[int, Result]],
    stack: Stack,
    overlap: float,
    new: pd.DataFrame,
    options: tuple[str, float, float | None, Collection[str]],
) -> pd.DataFrame:
    """The subsets' average interval, narrowed as their average's variance is.

    One row's spread between the subsets is noisy, so it counts only up to what is usual.
    """
    what, level, above, exclude = options
    kind, wanted, usual = _kind(what, exclude), _Sums(), _Sums()
    frames = (
        {wanted: new} if kind in stack.shares else {wanted: new, usual: stack.rows[:USUAL_ROWS]}
    )
    for number, result in results:
        for sums, frame in frames.items():
            table = Table(frame, result.table.context)
            sums.add(predict(result, table, what, level, above, exclude), stack.weights[number])
    if usual in frames:
        stack.shares[kind] = usual.share()
    mean, within = wanted["mean"], wanted["within"]
    between = np.minimum(wanted.between(), stack.shares[kind] * within)
    variance = variance_of_average(within, between, wanted.count, overlap)
    shrink = np.sqrt(variance / np.maximum(within, 1e-300))
    centre = wanted.first["mean"].to_numpy() + mean
    ends = {name: centre + shrink * (wanted[name] - mean) for name in ("lower", "upper")}
    if what == "response" and result.structure.family.discrete:
        ends = {name: np.round(end) for name, end in ends.items()}
    if above is not None:  # its normal score is a distance in sds, so it grows as they shrink
        ends["p_above"] = special.ndtr(wanted["excess"] / np.maximum(wanted["sd"] * shrink, 1e-300))
    return wanted.first.assign(
        mean=centre, sd=np.sqrt(variance), **ends, extrapolated=wanted.outside
    )


class _Sums:
    """Weighted sums of the subsets' predictions by name, measured from the first one's mean."""

    def __init__(self) -> None:
        self.first, self.count, self._totals = pd.DataFrame(), 0, dict[str, Array]()
        self.outside: Array = np.ones(1, bool)  # of all the subsets' data

    def __getitem__(self, name: str) -> Array:
        return self._totals[name]

    def add(self, found: pd.DataFrame, weight: float) -> None:
        self.first, self.count = self.first if self.count else found, self.count + 1
        self.outside = self.outside & found["extrapolated"].to_numpy()
        origin, sd = self.first["mean"].to_numpy(), found["sd"].to_numpy()
        terms = {name: found[name].to_numpy() - origin for name in ("mean", "lower", "upper")}
        terms |= {"square": terms["mean"] ** 2, "sd": sd, "within": sd**2}
        if "p_above" in found:
            chance = found["p_above"].to_numpy().clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
            terms["excess"] = special.ndtri(chance) * sd
        for name, values in terms.items():
            self._totals[name] = self._totals.get(name, 0) + weight * values

    def between(self) -> Array:
        return np.asarray((self["square"] - self["mean"] ** 2) * self.count / (self.count - 1))

    def share(self) -> float:
        """B over W, for all the rows together."""
        return float(self.between().sum() / max(self["within"].sum(), 1e-300))
