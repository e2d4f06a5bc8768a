"""The readings' likelihood in compiled code. `readings` states the model."""

import math

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, Matrix, Vector, floats, indices, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.model.readings import Observed, Readings


class Gauge(Record):
    centre: float
    deviations: Matrix  # (reading, unit): w − centre, and 0 where missing
    counts: Vector  # of units with each reading
    # The pairs of readings m ≤ j where C⁻¹ is not always zero, and its entries, doubled if m < j.
    first: Indices
    second: Indices
    precision: Matrix  # (pair, unit)
    # Where each reading's parameter lies in the model's values, or −1 if it has none.
    shift_at: Integers
    gain_at: Integers
    sd_at: Integers
    # From `reduce`: with t = x − centre, the log likelihood is pull t − information t²/2.
    information: Vector
    pull: Vector
    sums: Matrix  # from `summarise`: (pair, 8)


def new_gauge(readings: Readings, observed: Observed) -> Gauge:
    units, count = observed.values.shape
    seen = ~np.isnan(observed.values)
    precision = np.linalg.inv(observed.covariance) * (seen[:, :, None] & seen[:, None, :])
    first, second = np.nonzero(np.triu(precision.any(axis=0)))
    entries = precision[:, first, second] * np.where(first == second, 1, 2)
    gains_at = readings.start + len(readings.shifts)
    sds_at = gains_at + len(readings.gains)

    def places(start: int, size: int) -> Array:
        """A parameter for each reading, one for all, or none."""
        return np.full(count, -1) if size == 0 else start + np.arange(count) % size

    gain_at = places(gains_at - 1, count if readings.gains else 0)
    gain_at[0] = -1
    return Gauge(
        centre=readings.centre,
        deviations=floats(np.where(seen, observed.values - readings.centre, 0).T),
        counts=floats(seen.sum(axis=0)),
        first=indices(first),
        second=indices(second),
        precision=shared(floats(entries.T)),
        shift_at=places(readings.start, len(readings.shifts)),
        gain_at=gain_at,
        sd_at=places(sds_at, len(readings.error_sds)),
        information=np.zeros(units),
        pull=np.zeros(units),
        sums=np.zeros((len(first), 8)),
    )


@helper
def _calibration(gauge: Gauge, values: Vector, reading: int) -> tuple[float, float, float]:
    shift, gain, sd = gauge.shift_at[reading], gauge.gain_at[reading], gauge.sd_at[reading]
    return (
        values[shift] if shift >= 0 else 0.0,
        values[gain] if gain >= 0 else 1.0,
        values[sd] if sd >= 0 else 1.0,
    )


@kernel
def reduce(gauge: Gauge, values: Vector) -> None:
    """Reduce each unit's readings to their generalised-least-squares summary."""
    information, pull = gauge.information, gauge.pull
    vectors.fill(information, 0.0)
    vectors.fill(pull, 0.0)
    for pair in range(len(gauge.first)):
        m, j, precision = gauge.first[pair], gauge.second[pair], gauge.precision[pair]
        shift_m, gain_m, sd_m = _calibration(gauge, values, m)
        shift_j, gain_j, sd_j = _calibration(gauge, values, j)
        w_m, w_j, scale = gauge.deviations[m], gauge.deviations[j], 1 / (sd_m * sd_j)
        for u in range(len(pull)):
            weight = scale * precision[u]
            information[u] += weight * gain_m * gain_j
            pull[u] += 0.5 * weight * (gain_m * (w_j[u] - shift_j) + gain_j * (w_m[u] - shift_m))


@helper
def summarise(gauge: Gauge, truth: Vector) -> None:
    """Sum over the units all that `log_likelihood` needs to know of the true values."""
    for pair in range(len(gauge.first)):
        w_m, w_j = gauge.deviations[gauge.first[pair]], gauge.deviations[gauge.second[pair]]
        precision, centre = gauge.precision[pair], gauge.centre
        s = s_t = s_tt = s_m = s_j = s_mt = s_jt = s_mj = 0.0
        for u in range(len(truth)):
            t, p = truth[u] - centre, precision[u]
            e_m, e_j = w_m[u] - t, w_j[u] - t  # small, so that the sums keep their digits
            s, s_t, s_tt = s + p, s_t + p * t, s_tt + p * t * t
            s_m, s_j, s_mj = s_m + p * e_m, s_j + p * e_j, s_mj + p * e_m * e_j
            s_mt, s_jt = s_mt + p * t * e_m, s_jt + p * t * e_j
        for k, value in enumerate((s, s_t, s_tt, s_m, s_j, s_mt, s_jt, s_mj)):
            gauge.sums[pair, k] = value


@helper
def log_likelihood(gauge: Gauge, values: Vector) -> float:
    """Of all readings given the summarised true values, up to a constant."""
    total = 0.0
    for pair in range(len(gauge.first)):
        m, j, sums = gauge.first[pair], gauge.second[pair], gauge.sums[pair]
        a_m, gain_m, sd_m = _calibration(gauge, values, m)
        a_j, gain_j, sd_j = _calibration(gauge, values, j)
        b_m, b_j = gain_m - 1, gain_j - 1
        # Σ p (e_m − a_m − b_m t)(e_j − a_j − b_j t), multiplied out.
        products = a_m * a_j * sums[0] + (a_m * b_j + a_j * b_m) * sums[1] + b_m * b_j * sums[2]
        products += sums[7] - a_j * sums[3] - a_m * sums[4] - b_j * sums[5] - b_m * sums[6]
        total -= 0.5 * products / (sd_m * sd_j)
        if m == j and gauge.sd_at[m] >= 0:
            total -= gauge.counts[m] * math.log(sd_m)
    return total


def error_share(gauge: Gauge, values: Vector) -> float:
    """Of the variance of the units' best estimates. A unit without readings is all error."""
    reduce(gauge, values)
    seen = gauge.information > 0
    spread = np.var(gauge.pull[seen] / gauge.information[seen])
    return float(np.mean(1 / np.maximum(gauge.information * spread, 1)))
