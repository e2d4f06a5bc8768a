"""A fit in a file. `docs/file-format.md` describes the layout."""

import datetime
import os
import zoneinfo
from contextlib import suppress

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.engines.base import Mixture, Sample
from fieldfit.engines.laplace import Laplace
from fieldfit.engines.mcmc import MCMC
from fieldfit.engines.sir import SIR
from fieldfit.formula.table import Table, label, ordered_codes, with_dates
from fieldfit.geo.positions import shapes_crs
from fieldfit.io import archive
from fieldfit.io.archive import storable
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem


@storable
class SavedColumn:
    name: str | None
    values: Array  # numbers, dates, or positions in `labels` with −1 for a blank
    labels: tuple[str, ...] | None = None
    categorical: bool = False
    time_zone: str | None = None


@storable
class SavedFit:
    specification: Specification
    structure: Structure
    data: tuple[SavedColumn, ...]
    index: tuple[SavedColumn, ...]
    constants: dict[str, float]
    columns: tuple[str, ...]
    sample: Sample | Mixture
    engines: tuple[Laplace | MCMC | SIR, ...]
    seed: int
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
    crs: str | None = None
    crs_columns: tuple[tuple[str, ...], ...] = ()


def save(result: Result, path: str | os.PathLike[str]) -> None:
    frame = result.table.frame
    columns = (_saved(name, frame[name], name in result.columns) for name in frame)
    saved = SavedFit(
        result.specification,
        result.structure,
        tuple(column for column in columns if column),
        _saved_index(frame.index),
        dict(result.table.context),
        result.columns,
        result.sample,
        tuple(each for each in result.engines if isinstance(each, Laplace | MCMC | SIR)),
        result.seed,
        result.notes,
        result.problems,
        shapes_crs(frame),
        frame.attrs.get("crs_columns", ()),
    )
    archive.write(saved, path)


def load(path: str | os.PathLike[str]) -> Result:
    saved = archive.read(path)
    with archive.interpreting(path):
        if not isinstance(saved, SavedFit):
            raise TypeError(f"It holds a {type(saved).__name__}.")
        result = _result(saved)
        _check_layout(result)
        return result


def _check_layout(result: Result) -> None:
    """The terms are sized by this release's code, and compiled code trusts them to fit the draws.

    This also finds a family or a formula that only another release knows.
    """
    structure, sample = result.structure, result.sample
    result.specification.lines()
    ends = [predictor.end for predictor in structure.all_predictors()]
    ends += [named.position + 1 for named in structure.named()]
    sizes = [(max(ends), structure.size), (sample.values.shape[-1], structure.size)]
    if isinstance(sample, Mixture):
        sizes.append((sample.modes.shape[1], structure.predictors[0].size))
    if any(found != wanted for found, wanted in sizes):
        raise ValueError("Its posterior and its terms differ in size.")


def _result(saved: SavedFit) -> Result:
    levels = [pd.Index(_restored(level), name=level.name) for level in saved.index]
    frame = pd.DataFrame({column.name: _restored(column) for column in saved.data})
    frame.index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    if saved.crs:
        frame.attrs = {"crs": saved.crs}
    if saved.crs_columns:
        frame.attrs["crs_columns"] = [list(names) for names in saved.crs_columns]
    return Result(
        saved.specification,
        saved.structure,
        Table(frame, saved.constants),
        saved.columns,
        saved.sample,
        saved.engines,
        saved.seed,
        saved.notes,
        saved.problems,
    )


def _saved_index(index: pd.Index) -> tuple[SavedColumn, ...]:
    levels = (index.get_level_values(level) for level in range(index.nlevels))
    return tuple(
        _saved(name, pd.Series(level), True) or SavedColumn(name, np.arange(len(level)))
        for level in levels
        for name in [None if level.name is None else str(level.name)]
    )


def _saved(name: str | None, column: pd.Series, used: bool) -> SavedColumn | None:
    """Text that the model does not use, such as names, is kept only as groups."""
    if pd.api.types.infer_dtype(column) in ("date", "datetime"):
        with suppress(ValueError):  # mixed offsets, as either side of summer time, stay labels
            column = pd.to_datetime(column)
    column = (column if used else with_dates(column)).infer_objects()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return SavedColumn(name, column.dt.tz_convert(None).to_numpy(), time_zone=_zone(column))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return SavedColumn(name, column.to_numpy())
    if column.dtype.kind in "biuf":
        values = (
            column.to_numpy(float, na_value=np.nan)
            if column.hasnans
            else column.to_numpy(column.dtype.type)
        )
        return SavedColumn(name, values)
    try:
        codes, levels = ordered_codes(column) if used else pd.factorize(column)
    except TypeError:  # lists, shapes and the like, which no model can use
        return None
    labels = list(map(label, levels)) if used else _stand_ins(len(levels))
    return SavedColumn(name, codes.astype(np.int32), tuple(labels), column.dtype == "category")


def _zone(dates: pd.Series) -> str:
    """A name that pandas reads back. A dateutil zone prints as the path of its file."""
    name = str(dates.dt.tz).rpartition("zoneinfo/")[2].removesuffix("')")
    with suppress(LookupError, ValueError, OSError):
        return str(zoneinfo.ZoneInfo(name))
    offsets = [date.utcoffset() for date in dates.dropna()[:1]]
    return str(datetime.timezone(*offsets or [datetime.timedelta()]))


def _stand_ins(count: int) -> list[str]:
    """They must not pass for numbers, nor for the real names."""
    return [f"unsaved name {number + 1:0{len(str(count))}}" for number in range(count)]


def _restored(column: SavedColumn) -> pd.Series:
    if column.labels is None:
        series = pd.Series(column.values)
        return (
            series.dt.tz_localize("UTC").dt.tz_convert(column.time_zone)
            if column.time_zone
            else series
        )
    text = pd.Series(np.array([*column.labels, None], object)[column.values])
    return (
        text.astype(pd.CategoricalDtype(list(dict.fromkeys(column.labels))))
        if column.categorical
        else text
    )
