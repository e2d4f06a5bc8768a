"""Readings as distinct positions, in an order that the rows' own cannot change."""

import itertools

import numpy as np

from fieldfit.arrays import Array, distinct, row_keys

SPOTS = 4  # along a cell's side
CROWDED, FEWEST_IN_CROWD = 8, 16  # times the usual number of positions in a spot, and at least


def merged(points: Array, values: Array, cell: float) -> tuple[Array, Array]:
    """Readings at one place become their mean, so that a parked sensor counts about once."""
    if not len(points):
        return points, values
    keys = row_keys(*points.T)
    order = np.argsort(keys)
    if (np.diff(keys[order]) == 0).any():
        order = np.lexsort((row_keys(*values.T), keys))  # the last digits of a sum follow its order
        groups, first = distinct(keys[order])
        return _thinned(points[order[first]], _means(values[order], groups), cell)
    return _thinned(points[order], values[order], cell)


def _thinned(points: Array, values: Array, cell: float) -> tuple[Array, Array]:
    """A parked receiver's position wanders. Merge each crowded spot, and each that touches it."""
    column, row = np.floor(points * (SPOTS / cell)).T
    spots, first = distinct(row_keys(column, row))
    counts = np.bincount(spots)
    crowded = first[counts > max(CROWDED * np.median(counts), FEWEST_IN_CROWD)]
    if not len(crowded):
        return points, values
    steps = itertools.product((-1, 0, 1), repeat=2)
    around = [row_keys(column[crowded] + east, row[crowded] + north) for east, north in steps]
    parked = np.isin(row_keys(column[first], row[first]), np.concatenate(around))[spots]
    groups = distinct(np.where(parked, -1 - spots, np.arange(len(spots))))[0]
    return _means(points, groups), _means(values, groups)


def _means(values: Array, groups: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a group without a value stays NaN
        means = [
            np.bincount(groups, np.nan_to_num(column)) / np.bincount(groups, ~np.isnan(column))
            for column in values.T
        ]
    return np.column_stack(means)
