"""From the user's tables to one frame of cells."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldfit.alignment import columns
from fieldfit.alignment.averaging import Averages, averages
from fieldfit.alignment.field import Field, field_of, in_hull
from fieldfit.alignment.logs import read_logs
from fieldfit.alignment.mistakes import check_pooling
from fieldfit.alignment.options import Options
from fieldfit.alignment.placing import NO_OVERLAP
from fieldfit.alignment.surveys import Survey, Surveys, surveys_of
from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.geo.cells import Cells


@dataclass(frozen=True)
class Alignment:
    options: Options
    surveys: Surveys
    averages: list[Averages | None]  # None for a survey that has no usable reading
    lattice: Cells
    cells: Array  # the numbers of those that have a value
    notes: list[str]

    def filled(self) -> list[tuple[Survey, Averages]]:
        pairs = zip(self.surveys.each, self.averages, strict=True)
        return [(survey, found) for survey, found in pairs if found]


def align(tables: object, options: Options) -> Alignment:
    notes: list[str] = []
    logs = read_logs(tables, options, notes)
    surveys = surveys_of(logs, options, notes)
    used = [survey for survey in surveys.each if len(survey.points)]
    field = field_of(used, surveys.boundary, options)
    smallest = min(len(survey.points) for survey in used)
    found = [
        averages(survey, cover, field, _in_proportion(survey, smallest, options), options)
        for survey, cover in zip(used, field.covers, strict=True)
    ]
    _refuse_apart(used, found, field)
    for log in logs if options.by is None else ():
        check_pooling(log, options.channels is not None, notes)
    kept = np.any([each.filled() for each in found], axis=0)
    cut = (
        each._replace(
            means=each.means[kept], counts=each.counts[kept], covariances=each.covariances[kept]
        )
        for each in found
    )
    each = [next(cut) if len(survey.points) else None for survey in surveys.each]
    return Alignment(options, surveys, each, field.lattice, field.cells[kept], notes)


def _in_proportion(survey: Survey, smallest: int, options: Options) -> int | None:
    return options.neighbours and options.neighbours * len(survey.points) // smallest


def _refuse_apart(surveys: list[Survey], found: list[Averages], field: Field) -> None:
    """Each survey must reach into another sensor's area. Touching its edge is not enough."""

    def enters(a: int, b: int) -> bool:
        cells = np.intersect1d(field.covers[a].held, field.cells[found[b].filled()], True)
        return bool(len(cells) and in_hull(field.lattice, field.covers[b].held, cells).any())

    sensors: dict[tuple[str, ...], list[int]] = {}
    for number, survey in enumerate(surveys):
        sensors.setdefault(tuple(survey.channels), []).append(number)
    for own in sensors.values():
        name, others = surveys[own[0]].name, [b for b in range(len(surveys)) if b not in own]
        if not any(found[a].filled().any() for a in own):
            raise InputError(f"No cell is near a reading of '{name}'. Raise max_distance=.")
        if others and not any(enters(a, b) or enters(b, a) for a in own for b in others):
            raise InputError(
                f"The surveys do not overlap: '{name}' shares no cell with another. {NO_OVERLAP}"
            )


def frame_of(alignment: Alignment) -> pd.DataFrame:
    """A row for each cell, level after level. A survey without levels is repeated for each."""
    levels, plane = alignment.surveys.levels, alignment.surveys.plane
    centres, repeats = alignment.lattice.centres(alignment.cells), max(len(levels), 1)
    places = {columns.CELL: alignment.cells, **dict(zip(columns.PLANE, centres.T, strict=True))}
    if plane.degrees:
        places |= zip(columns.DEGREES, plane.to_given(centres).T, strict=True)
    parts = [(name, np.tile(values, repeats)) for name, values in places.items()]
    if by := alignment.options.by:
        parts.append((by, levels.repeat(len(centres)).array))
    sensors = [
        list(own) for _, own in itertools.groupby(alignment.filled(), lambda p: p[0].channels)
    ]
    blocks = [_stacked(own, repeats) for own in sensors]
    parts += [column for kind in zip(*blocks, strict=True) for block in kind for column in block]
    _refuse_clashes([name for name, _ in parts])
    frame = pd.DataFrame(dict(parts))
    frame.attrs = {"cell": alignment.lattice.size}
    if plane.crs:
        frame.attrs |= {"crs": plane.crs, "crs_columns": [[axis] for axis in columns.PLANE]}
    return frame


def _stacked(sensor: list[tuple[Survey, Averages]], levels: int) -> list[list[tuple[str, Array]]]:
    """One sensor's means, counts and covariances, as named columns."""
    channels, shape = sensor[0][0].channels, (levels, *sensor[0][1].means.shape)
    means, counts = np.full(shape, np.nan), np.zeros(shape, np.int64)
    covariances = np.full((*shape, len(channels)), np.nan)
    for survey, found in sensor:
        level = slice(None) if survey.level is None else survey.level
        means[level], counts[level], covariances[level] = found[:3]
    covariances[(counts[..., None] == 0) | (counts[..., None, :] == 0)] = np.nan
    pairs = itertools.combinations_with_replacement(enumerate(channels), 2)
    return [
        [(name, means[..., a].ravel()) for a, name in enumerate(channels)],
        [(columns.count_name(name), counts[..., a].ravel()) for a, name in enumerate(channels)],
        [
            (columns.covariance_name(p, q), covariances[..., a, b].ravel())
            for (a, p), (b, q) in pairs
        ],
    ]


def _refuse_clashes(names: list[str]) -> None:
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"The result would have two columns named {listing(repeated)}. Rename the surveys' "
            "own, or leave them out of channels=."
        )
