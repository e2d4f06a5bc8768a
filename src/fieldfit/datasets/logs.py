"""Simulated raw logs of a crop sensor and a soil sensor, which sampled different points."""

import math
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arguments import check_count
from fieldfit.arrays import Array

# Each date's readings, its level of NDVI, and the sd of its patches.
DATES = {
    "2025-09-16": (186_667, 0.55, 0.06),
    "2025-11-11": (202_172, 0.72, 0.03),
    "2026-04-21": (91_438, 0.47, 0.08),
    "2026-06-09": (222_278, 0.61, 0.05),
}
SOIL_READINGS = 120_261
READINGS = SOIL_READINGS + sum(count for count, _, _ in DATES.values())
FEWEST = 1_000
AREA, RADIUS = 70_000.0, 200.0  # m², and metres within which the field lies
CENTRE, METRES_PER_DEGREE = np.array([15.3, 40.6]), np.array([84_640.0, 111_046.0])
CELL, PATCH = 5.35, 2.0  # metres
PEAK_WIDTH = 5.5  # Ω·m
WAVES = 60


class SimulatedLogs(dict[str, pd.DataFrame]):
    """The logs ``"ndvi"`` and ``"er"``, ready for `align`, with the truth behind them.

    Attributes:
        cell: A cell size in metres. It gives about 2,574 cells for the default number of
            readings, and as many readings to a cell for any other.
        turning_point: The resistivity at which NDVI is highest.
        bend: The resistivity at which the falling curve bends most.
        boundary: The field's outline, as ``lon, lat``.
    """

    turning_point = 10.0
    bend = turning_point + math.sqrt(3) * PEAK_WIDTH

    def __init__(self, soil: Array, cell: float) -> None:
        super().__init__()
        self._soil, self.cell = soil, cell
        angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        self.boundary = _in_degrees(*(_outline(angles) * [np.cos(angles), np.sin(angles)]))

    def curve(self, resistivity: Any) -> Array:
        """What the true resistivity adds to NDVI."""
        distance = (np.asarray(resistivity) - self.turning_point) / PEAK_WIDTH
        return np.asarray(0.16 * np.exp(-0.5 * distance**2))

    def resistivity(self, lon: Any, lat: Any) -> Array:
        """The true resistivity at points of the field."""
        east, north = ((np.column_stack([lon, lat]) - CENTRE) * METRES_PER_DEGREE).T
        return _interpolated(self._soil, east, north)


def simulate_logs(seed: int = 0, readings: int = READINGS) -> SimulatedLogs:
    """Simulated logs in degrees, from tractor passes over an irregular field of 7 ha.

    ``"ndvi"`` has ``date, lon, lat, ndvi`` for four dates. ``"er"`` has ``lon, lat`` and the
    resistivity in Ω·m at three depths, ``er50, er100, er200``. They share the `readings` in fixed
    proportions: by default 186,667, 202,172, 91,438 and 222,278 of NDVI, and 120,261 of the soil.

    The true resistivity is a smooth, roughly Gaussian field with mean 16 and sd 5. The depths read
    it with shifts of −1, 0 and 1, and errors of sd 1 + 0.12 × the truth and correlation 0.5. NDVI
    is the sum of the date's level, the result's `curve`, a mild trend, small patches whose spread
    differs by date, and noise. With fewer readings, the patches and the soil's pattern are coarser.
    """
    check_count("readings", readings, FEWEST)
    rng, share = np.random.default_rng(seed), readings / READINGS
    coarse = 1 / math.sqrt(share)  # fewer readings need larger cells, and features that those show
    logs = SimulatedLogs(soil := _soil(math.sqrt(coarse), rng), round(CELL * coarse, 2))
    surveys = []
    for date, (count, level, spread) in DATES.items():
        east, north = _passes(round(count * share), rng)
        mean = level + logs.curve(_interpolated(soil, east, north)) + _trend(east, north)
        patches = _patches(east, north, PATCH * coarse, rng)
        noise = spread * (patches + 0.5 * rng.standard_normal(len(east)))
        surveys.append(_in_degrees(east, north).assign(ndvi=np.clip(mean + noise, 0.01, 0.99)))
        surveys[-1].insert(0, "date", pd.Timestamp(date))
    logs["ndvi"] = pd.concat(surveys, ignore_index=True)
    logs["er"] = _soil_log(soil, readings - len(logs["ndvi"]), rng)
    return logs


def _soil_log(soil: Array, count: int, rng: np.random.Generator) -> pd.DataFrame:
    east, north = _passes(count, rng)
    truth = _interpolated(soil, east, north)[:, None]
    errors = rng.multivariate_normal(np.zeros(3), (1 + np.eye(3)) / 2, count, method="cholesky")
    log = _in_degrees(east, north)
    log[["er50", "er100", "er200"]] = truth + np.array([-1, 0, 1]) + (1 + 0.12 * truth) * errors
    return log


def _in_degrees(east: Array, north: Array) -> pd.DataFrame:
    degrees = CENTRE + np.column_stack([east, north]) / METRES_PER_DEGREE
    return pd.DataFrame(degrees, columns=["lon", "lat"])


def _outline(angle: Array) -> Array:
    """The distance from the field's centre to its edge."""
    wobble = 0.17 * np.cos(2 * angle - 0.6) + 0.08 * np.sin(3 * angle) + 0.04 * np.cos(5 * angle)
    mean_square = 1 + (0.17**2 + 0.08**2 + 0.04**2) / 2
    return np.asarray(math.sqrt(AREA / np.pi / mean_square) * (1 + wobble))


def _inside(east: Array, north: Array) -> Array:
    angles = np.linspace(-np.pi, np.pi, 2001)
    nearest = np.rint((np.arctan2(north, east) / np.pi + 1) * 1000).astype(int)
    return np.asarray(east**2 + north**2 < _outline(angles)[nearest] ** 2)


def _passes(count: int, rng: np.random.Generator) -> Array:
    """(axis, reading) along slightly wavering parallel passes, driven to and fro."""
    step = math.sqrt(AREA / (1.03 * count) / 6)  # a few too many, to be thinned to the count
    along, across = np.arange(-RADIUS, RADIUS, step), np.arange(-RADIUS, RADIUS, 6 * step)
    phases = rng.random((2, len(across), 1))
    u = (along + step * phases[0]) * (-1) ** np.arange(len(across))[:, None]
    v = across[:, None] + step * (6 * rng.random() + 0.5 * np.sin(u / 15 + 7 * phases[1]))
    turned = ((u + 1j * v) * np.exp(1j * rng.uniform(0, np.pi))).ravel()
    turned = turned[_inside(turned.real, turned.imag)]
    kept = turned[np.linspace(0, len(turned) - 1, count).astype(int)]
    return np.array(rng.normal(np.array([kept.real, kept.imag]), step / 10), dtype=float)


def _soil(stretch: float, rng: np.random.Generator) -> Array:
    """The true resistivity at every metre: a sum of waves, 50 to 160 m long before the stretch."""
    axis = np.arange(-RADIUS, RADIUS + 1)
    waves = (
        2 * np.pi / (stretch * rng.uniform(50, 160, WAVES)) * np.exp(2j * np.pi * rng.random(WAVES))
    )
    eastward = np.exp(1j * (np.outer(axis, waves.real) + 2 * np.pi * rng.random(WAVES)))
    field = np.einsum("ew,nw->en", eastward, np.exp(1j * np.outer(axis, waves.imag))).real
    within = field[_inside(axis[:, None], axis)]
    return np.asarray(np.maximum(16 + 5 * (field - within.mean()) / within.std(), 2))


def _interpolated(soil: Array, east: Array, north: Array) -> Array:
    from scipy import ndimage

    places = [east + RADIUS, north + RADIUS]
    return np.asarray(ndimage.map_coordinates(soil, places, order=1, mode="nearest"))


def _trend(east: Array, north: Array) -> Array:
    return np.asarray(0.025 * np.sin(east / 110) + 0.015 * np.cos(north / 90))


def _patches(east: Array, north: Array, size: float, rng: np.random.Generator) -> Array:
    side = int(2 * RADIUS / size) + 1
    column, row = (((axis + RADIUS) / size).astype(int) for axis in (east, north))
    return np.asarray(rng.standard_normal((side, side))[column, row])
