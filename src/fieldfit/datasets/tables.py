"""Simulated tables that are ready to fit."""

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arguments import check_count
from fieldfit.arrays import Array


def field_response(conductivity: Array) -> Array:
    """The true effect of soil conductivity on NDVI in `simulate_field`: best near 28 mS/m."""
    return np.asarray(0.22 * np.exp(-0.5 * ((conductivity - 28) / 5) ** 2))


def simulate_field(columns: int = 30, rows: int = 20, seed: int = 0) -> pd.DataFrame:
    """A simulated field of 10 m cells, with NDVI on three dates and soil conductivity.

    `ec1` to `ec3` read each cell's `ec_true` with errors of variance 25 and correlation 0.5.
    NDVI follows `field_response`, a spatial trend and the date, with a spread that differs by date.
    """
    rng = np.random.default_rng(seed)
    east, north = (10.0 * axis.ravel() for axis in np.indices((columns, rows)))
    truth = 30 + 3 * np.sin(east / 25) * np.cos(north / 20) + rng.normal(0, 6.5, len(east))
    errors = rng.multivariate_normal(
        np.zeros(3), 12.5 * (1 + np.eye(3)), len(east), method="cholesky"
    )
    cells = pd.DataFrame(
        {"cell": np.arange(len(east)), "east": east, "north": north, "ec_true": truth}
    )
    cells[["ec1", "ec2", "ec3"]] = truth[:, None] + [-1.5, 0, 1.5] + errors
    mean = field_response(truth) + 0.04 * np.sin(east / 80) * np.cos(north / 70)
    dates = {"2026-05-12": (0.40, 0.05), "2026-06-09": (0.58, 0.03), "2026-07-14": (0.47, 0.07)}
    surveys = [
        cells.assign(date=pd.Timestamp(date), ndvi=rng.normal(level + mean, sd))
        for date, (level, sd) in dates.items()
    ]
    return pd.concat(surveys, ignore_index=True)


def simulate_soil(rows: int = 200, seed: int = 0) -> pd.DataFrame:
    """Simulated soil samples from a field of 800 by 500 m, with positions in metres and degrees.

    log(carbon) = 0.2 + 0.02 clay + a Matérn field + noise. The field has ν = 1, a range of 250 m
    and an sd of 0.3, and the noise has an sd of 0.1. It is exact, and so for up to 5,000 rows.
    """
    check_count("rows", rows, 1, 5_000)
    rng = np.random.default_rng(seed)
    east, north = rng.random((2, rows)) * [[800], [500]]
    scaled = np.hypot(east - east[:, None], north - north[:, None]) * np.sqrt(8) / 250 + 1e-12
    root = np.linalg.cholesky(scaled * special.k1(scaled) + 1e-8 * np.eye(rows))
    clay, field = rng.uniform(10, 40, rows), 0.3 * root @ rng.standard_normal(rows)
    carbon = rng.lognormal(0.2 + 0.02 * clay + field, 0.1)
    degrees = {"lon": 5.6 + east / 68_678, "lat": 52 + north / 111_267}
    return pd.DataFrame({"east": east, "north": north, **degrees, "clay": clay, "carbon": carbon})


def simulate_growth(plants: int = 1, phi: float = 0.5, seed: int = 0) -> pd.DataFrame:
    """Simulated heights in cm of rain-fed and irrigated trees, every 90 days on 22 dates.

    Rain-fed ones follow logistic(asymptote 180, inflection 730, rate 0.0025), and irrigated ones
    brody(asymptote 222, scale 0.96, rate 0.001). With several `plants` of each, their asymptotes
    have an sd of 15. The residuals are AR(1) with this `phi`, and innovations with an sd of 4.
    """
    rng, day = np.random.default_rng(seed), 90 * np.arange(1, 23)
    shares = np.repeat(
        [special.expit(0.0025 * (day - 730)), 1 - 0.96 * np.exp(-day / 1000)], plants, 0
    )
    asymptotes = rng.normal(np.repeat([180, 222], plants), 15 * (plants > 1))
    root = np.linalg.cholesky(phi ** np.abs(np.arange(22) - np.arange(22)[:, None]) / (1 - phi**2))
    heights = asymptotes[:, None] * shares + 4 * rng.standard_normal(shares.shape) @ root.T
    water = np.repeat(["rain", "irrigated"], 22 * plants)
    tree = np.arange(1, 2 * plants + 1).repeat(22)
    return pd.DataFrame(
        {"water": water, "tree": tree, "day": np.tile(day, 2 * plants), "height": heights.ravel()}
    )


def simulate_sine(rows: int = 500, cor: float = 0.8, seed: int = 0) -> pd.DataFrame:
    """A sine curve in `x_true` ~ N(0, 5), seen through three readings `w1` to `w3`.

    Their errors have the variance `error_var`, which is 1 or 2, and the correlation `cor`.
    `y_gauss` has the mean sin(x), and `y_beta` the logit mean sin(x). The variance of the one, and
    1/(1 + phi) of the other, is 0.3 where `v` is 0 and 0.5 where it is 1.
    """
    rng = np.random.default_rng(seed)
    x, v = rng.normal(0, np.sqrt(5), rows), rng.integers(0, 2, rows)
    error_var = np.where(np.arange(rows) < rows // 2, 1.0, 2.0)
    errors = rng.multivariate_normal(
        np.zeros(3), cor + (1 - cor) * np.eye(3), rows, method="cholesky"
    )
    frame = pd.DataFrame({"x_true": x, "v": v, "error_var": error_var})
    frame[["w1", "w2", "w3"]] = x[:, None] + np.sqrt(error_var)[:, None] * errors
    spread, mean = 0.3 + 0.2 * v, 1 / (1 + np.exp(-np.sin(x)))
    shares = rng.beta(mean * (1 / spread - 1), (1 - mean) * (1 / spread - 1))
    # With shapes this small, a draw can round to exactly 1.
    return frame.assign(
        y_gauss=rng.normal(np.sin(x), np.sqrt(spread)), y_beta=np.minimum(shares, 1 - 1e-16)
    )


def trial_response(nitrogen: Array) -> Array:
    """The true yield in `simulate_trial`: a parabola from 5 t/ha to a plateau of 9.5 at 190 kg."""
    return np.asarray(9.5 - 4.5 * np.maximum(1 - np.asarray(nitrogen) / 190, 0) ** 2)


def simulate_trial(blocks: int = 6, seed: int = 0) -> pd.DataFrame:
    """A simulated wheat trial in complete blocks, with eight rates `N` from 0 to 280 kg/ha.

    `yield` in t/ha is `trial_response`, plus a block's effect with an sd of 0.4 and a plot's error
    with an sd of 0.35. At a price ratio r, the economic optimum is 190 − 190² r / 9 kg/ha.
    """
    rng = np.random.default_rng(seed)
    block, step = np.indices((blocks, 8)).reshape(2, -1)
    mean = trial_response(40 * step) + rng.normal(0, 0.4, blocks)[block]
    return pd.DataFrame({"block": block + 1, "N": 40 * step, "yield": rng.normal(mean, 0.35)})


def simulate_counts(rows: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Simulated counts of weeds in quadrats, scattered over a farm of 2 by 1 km.

    `weeds` is Poisson, with the log mean 0.5 + 0.03 `moisture` + `patch_true`. Moisture, in %,
    is independent between quadrats. The patches are a Matérn field with ν = 1, a range of 300 m and
    an sd of 0.6, made as a sum of 500 waves from its spectrum. They depend only on the seed.
    """
    rng, waves = np.random.default_rng(seed), 500
    # In the plane, P(frequency > f) = 1 / (1 + f²/κ²) at ν = 1.
    frequencies = np.sqrt(8) / 300 * np.sqrt(1 / (1 - rng.random(waves)) - 1)
    angles, phases = 2 * np.pi * rng.random((2, waves))
    east, north = rng.random((2, rows)) * [[2000], [1000]]
    patch = np.zeros(rows)
    for frequency, angle, phase in zip(frequencies, angles, phases, strict=True):
        patch += np.cos(frequency * (east * np.cos(angle) + north * np.sin(angle)) + phase)
    patch *= 0.6 * np.sqrt(2 / waves)
    moisture = rng.uniform(10, 40, rows)
    weeds = rng.poisson(np.exp(0.5 + 0.03 * moisture + patch))
    return pd.DataFrame(
        {"east": east, "north": north, "moisture": moisture, "patch_true": patch, "weeds": weeds}
    )
