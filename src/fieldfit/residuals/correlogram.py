"""The autocorrelations of residuals, pooled over series, and the order that they suggest."""

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.residuals.autoregression import Series

MOST_ORDER = 4  # that is chosen automatically
ROWS_PER_LAG = 8
NOT_RULED_OUT = 0.5  # order 0 needs evidence that the first autocorrelation is below this


def correlogram(series: Series, residuals: Array, lags: int) -> pd.DataFrame:
    """By lag in whole steps: `acf`, `pacf`, and the `pairs` of rows that lie so far apart."""
    residuals = residuals - residuals.mean()
    sums, pairs, possible = np.zeros((3, lags + 1))
    rows = at = np.arange(len(residuals))
    for back in range(1, 4 * lags + 1):
        rows, at = (each[series.previous[at] >= 0] for each in (rows, at))
        at = series.previous[at]
        lag = np.round(series.time[rows] - series.time[at]).astype(int)
        near = lag <= lags
        sums += np.bincount(lag[near], (residuals[rows] * residuals[at])[near], lags + 1)
        pairs += np.bincount(lag[near], minlength=lags + 1)
        possible[back : back + 1] = len(rows)
    # The usual estimate divides by the rows. Pairs that are lost to gaps must not count as zeros.
    acf = sums * possible / np.maximum(pairs, 1) / (residuals @ residuals)
    acf[0], phi, pacf = 1.0, np.zeros(0), []
    for k in range(1, lags + 1):  # Durbin and Levinson
        unexplained = max(1 - phi @ acf[1:k], 1e-12)
        pacf.append(np.clip((acf[k] - phi @ acf[k - 1 : 0 : -1]) / unexplained, -1, 1))
        phi = np.r_[phi - pacf[-1] * phi[::-1], pacf[-1]]
    table = {"acf": acf[1:], "pacf": pacf, "pairs": pairs[1:].astype(int)}
    return pd.DataFrame(table, pd.RangeIndex(1, lags + 1, name="lag"))


def chance_limit(table: pd.DataFrame, level: float | Array = 0.95) -> Array:
    """What independent residuals exceed only by chance, at each lag."""
    return np.asarray(special.ndtri((1 + level) / 2) / np.sqrt(np.maximum(table["pairs"], 1)))


def suggested_order(
    series: Series, residuals: Array, even: bool, centre: float
) -> tuple[int, pd.DataFrame]:
    """The last lag with a clear partial autocorrelation. Later lags need stronger evidence.

    `centre` is what independent errors would give, once the mean has been fitted.
    """
    most = int(np.clip(min(len(residuals) // ROWS_PER_LAG, series.time.max() // 3), 1, MOST_ORDER))
    table = correlogram(series, residuals, most if even else 1)
    limit = chance_limit(table, 1 - 0.05 / table.index.to_numpy() ** 2)
    excess = table["pacf"] - centre
    clear = (excess.abs() if even else excess) > limit
    # A short series seldom shows its correlation clearly, and leaving it out narrows intervals.
    clear[1] |= excess[1] + limit[0] > NOT_RULED_OUT
    return int(table.index[clear].max()) if clear.any() else 0, table
