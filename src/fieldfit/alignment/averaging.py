"""One survey's values in the field's cells."""

from typing import Any, NamedTuple

import numpy as np

from fieldfit.alignment.field import Cover, Field
from fieldfit.alignment.moments import Channel, channel_of, covariances
from fieldfit.alignment.neighbourhoods import Search, usual_count
from fieldfit.alignment.options import Options
from fieldfit.alignment.surface import adjacent
from fieldfit.alignment.surveys import Survey
from fieldfit.arrays import Array

STRETCH = 2  # how much further than usual a cell in the field's corner must look


class Averages(NamedTuple):
    means: Array  # (cell, channel)
    counts: Array
    covariances: Array  # (cell, channel, channel)
    # The rest are per channel.
    neighbours: list[int | None]
    effective: list[float | None]  # the worth of a cell's readings, if they are correlated
    uses: list[float]

    def filled(self) -> Array:
        return np.asarray(self.counts.any(axis=1))


class _Neighbours(NamedTuple):
    search: Search
    members: Any  # sparse (cell, position)
    wanted: int | None = None


def averages(
    survey: Survey, cover: Cover, field: Field, neighbours: int | None, options: Options
) -> Averages:
    """Each channel has neighbours of its own. Those with the same positions share a search."""
    centres = field.lattice.centres(field.cells)
    of_mean = options.covariance == "mean"
    beside = adjacent(field.lattice, field.cells) if of_mean else None
    searches: dict[bytes, _Neighbours] = {}
    channels: list[Channel] = []
    counts = []
    for values in survey.values.T:
        present = ~np.isnan(values)
        if (key := present.tobytes()) not in searches:
            search = Search(survey.points[present], centres)
            searches[key] = (
                _inside(search, cover.homes[present], field.cells)
                if options.method == "mean"
                else _nearest(search, cover.gap, neighbours, options)
            )
        channels.append(channel_of(searches[key].search, searches[key].members, values, beside))
        counts.append(searches[key].wanted)
    return Averages(
        np.column_stack([channel.own.means for channel in channels]),
        np.column_stack([channel.own.counts for channel in channels]),
        covariances(channels, of_mean),
        counts,
        [channel.effective_count() if channel.alike.shared else None for channel in channels],
        [channel.uses for channel in channels],
    )


def _inside(search: Search, homes: Array, cells: Array) -> _Neighbours:
    rows = np.searchsorted(cells, homes).clip(max=len(cells) - 1)
    positions = np.flatnonzero(cells[rows] == homes)
    return _Neighbours(search, search.matrix(rows[positions], positions))


def _nearest(search: Search, gap: float, count: int | None, options: Options) -> _Neighbours:
    cells = search.within(gap)
    count = count or usual_count(len(search.points), len(cells))
    reach = options.max_distance or gap + STRETCH * search.usual_reach(cells, count)
    return _Neighbours(search, search.nearest(cells, count, reach), count)
