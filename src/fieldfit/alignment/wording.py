"""What an alignment did, as a table of counts and as text."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.alignment.averaging import Averages
from fieldfit.alignment.joining import Alignment
from fieldfit.alignment.surface import adjacent
from fieldfit.alignment.surveys import FATES, USED, Survey
from fieldfit.errors import counted, listing
from fieldfit.formula.table import label
from fieldfit.geo.projection import read_crs

REUSED = 2.0  # cells per reading, above which adjacent cells are far from independent
FEW = 5  # independent readings in a cell
RARE = 0.02  # of the cells
WIDTH = 100


def survey_name(alignment: Alignment, survey: Survey) -> str:
    levels = alignment.surveys.levels
    level = survey.name if survey.level is None else label(levels[survey.level])
    is_alone = len({each.name for each in alignment.surveys.each}) == 1
    return level if is_alone or level == survey.name else f"{survey.name} {level}"


def counts_of(alignment: Alignment) -> pd.DataFrame:
    rows = [
        {"survey": survey_name(alignment, survey), **_counts(survey, found, number)}
        for survey, found in zip(alignment.surveys.each, alignment.averages, strict=True)
        for number in range(len(survey.channels))
    ]
    idle = ["outside"] * (alignment.options.boundary is None)
    idle += ["neighbours"] * (alignment.options.method == "mean")
    return pd.DataFrame(rows).drop(columns=idle)


def _counts(survey: Survey, found: Averages | None, number: int) -> dict[str, Any]:
    fates, positions = survey.fates[number], np.count_nonzero(~np.isnan(survey.values[:, number]))
    return {
        "channel": survey.channels[number],
        "readings": fates.sum(),
        **{fate: fates[index] for index, fate in enumerate(FATES) if index != USED},
        "repeated": fates[USED] - positions,
        "positions": positions,
        "neighbours": found.neighbours[number] if found else 0,
        "cells": np.count_nonzero(found.counts[:, number]) if found else 0,
    }


def notes_of(alignment: Alignment) -> list[str]:
    return [*alignment.notes, *_doubts(alignment), *_lone_cells(alignment)]


def _lone_cells(alignment: Alignment) -> Iterator[str]:
    lone = alignment.cells[(adjacent(alignment.lattice, alignment.cells) < 0).all(axis=(0, 1))]
    if 0 < len(lone) <= RARE * len(alignment.cells):
        yield (
            f"Cells that border no other, as from a stray GPS fix: {listing(lone)}. A boundary= "
            "would drop them."
        )


def _doubts(alignment: Alignment) -> Iterator[str]:
    constant, reused, alike = set(), dict[str, float](), dict[str, float]()
    for survey, found in alignment.filled():
        facts = zip(survey.channels, survey.values.T, found.uses, found.effective, strict=True)
        for channel, values, uses, effective in facts:
            if np.fmin.reduce(values) == np.fmax.reduce(values):
                constant.add(channel)
            reused[channel] = max(uses, reused.get(channel, 0))
            if effective:
                alike[channel] = min(effective, alike.get(channel, effective))
    if constant:
        yield f"Constant in a survey, so with only a nominal variance: {listing(sorted(constant))}."
    if names := [f"{channel} {uses:.1f}" for channel, uses in reused.items() if uses > REUSED]:
        yield (
            f"Each reading serves several cells ({listing(names)}), so a fit would count it more "
            "than once. Use a larger cell=, fewer neighbours= or method='mean'."
        )
    if alike:
        worth = listing(f"{channel} {count:.1f}" for channel, count in alike.items())
        yield (
            "Adjacent readings are correlated, which the variances allow for. A cell's are worth "
            f"this many independent ones: {worth}."
        )
    if few := [channel for channel, count in alike.items() if count < FEW]:
        yield (
            f"With under {FEW} independent readings in a cell, the variances of {listing(few)} are "
            "rough: slow error and real variation along a pass look alike. Use a larger cell=, "
            "which holds several passes."
        )


def summary(alignment: Alignment) -> str:
    options, plane = alignment.options, alignment.surveys.plane
    unit = read_crs(plane.crs).axis_info[0].unit_name if plane.crs else ""
    size = f"{options.cell:g} {'m' if unit == 'metre' else unit}".strip()
    method = "nearest neighbours" if options.method == "nearest" else "cell means"
    kind = "means" if options.covariance == "mean" else "readings"
    lines = [
        f"{counted(len(alignment.surveys.each), 'survey')} aligned on "
        f"{counted(len(alignment.cells), 'cell')} of {size} by {method}, with the covariances of "
        f"the {kind}.",
        f"CRS of x and y: {_system(plane.crs)}.",
    ]
    table = counts_of(alignment)
    numbers = dict.fromkeys(table.select_dtypes("number"), "{:,}".format)
    notes = [textwrap.fill(note, WIDTH) for note in notes_of(alignment)]
    parts = ["\n".join(lines), table.to_string(index=False, formatters=numbers), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def _system(crs: str | None) -> str:
    if crs is None:
        return "unknown; crs= would name it"
    name = read_crs(crs).name
    return crs if name == "unknown" else f"{crs} ({name})"
