"""Readings as distinct positions, in an order that the rows' own cannot change."""

import itertools

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, distinct, row_keys

SPOTS = 4  # along a cell's side
FULL, CROWDED = 2, 8  # times the usual number of positions in a spot
FEWEST_IN_CROWD = 16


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
    """A parked receiver's position wanders. A full spot joins the most crowded one beside it."""
    column, row = np.floor(points * (SPOTS / cell)).T
    spots, first = distinct(row_keys(column, row))
    counts = np.bincount(spots)
    is_crowded = counts > max(CROWDED * np.median(counts), FEWEST_IN_CROWD)
    if not is_crowded.any():
        return points, values
    crowded = first[is_crowded][np.argsort(counts[is_crowded], kind="stable")]
    known, hosts = pd.Index(row_keys(column[first], row[first])), np.full(len(first), -1)
    for east, north in itertools.product((-1, 0, 1), repeat=2):
        beside = known.get_indexer(row_keys(column[crowded] + east, row[crowded] + north))
        np.maximum.at(hosts, beside[beside >= 0], np.flatnonzero(beside >= 0))
    hosts[counts <= FULL * np.median(counts)] = -1
    groups = distinct(np.where(hosts[spots] < 0, np.arange(len(spots)), -1 - hosts[spots]))[0]
    return _means(points, groups), _means(values, groups)


def _means(values: Array, groups: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a group without a value stays NaN
        means = [
            np.bincount(groups, np.nan_to_num(column)) / np.bincount(groups, ~np.isnan(column))
            for column in values.T
        ]
    return np.column_stack(means)
