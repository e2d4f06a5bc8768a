"""A subsemble from end to end: the subsets, their fits, and what went wrong."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit import fitting
from fieldfit.curves.curve import covariate_nodes
from fieldfit.errors import BadRows, InputError, counted, listing
from fieldfit.formula.table import Table
from fieldfit.io.atomic import replacing
from fieldfit.linalg import one_thread
from fieldfit.model.specification import Specification
from fieldfit.posterior import storage
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.progress import reporting
from fieldfit.subsets import stacking
from fieldfit.subsets.checks import bias_problems
from fieldfit.subsets.design import design
from fieldfit.subsets.estimates import estimates, unwrapped
from fieldfit.subsets.running import Task, finished, subset_seed
from fieldfit.subsets.smoothness import smoothness
from fieldfit.subsets.sources import OnDisk, Source, source_of
from fieldfit.terms.margins import Levels

MOST_SHOWN = 2_000  # places of each subset that are kept for a map
MOST_PROBLEMS = 5


class Options(NamedTuple):
    parts: int | None
    sampling: str
    size: int | None
    coords: Sequence[str] | None
    keep: str | os.PathLike[str] | None


class Subset(NamedTuple):
    fit: Result | Path
    estimates: pd.DataFrame
    levels: frozenset[tuple[str, str]]  # of the fixed factors
    places: pd.DataFrame
    problems: tuple[Problem, ...]
    dropped: int  # rows
    notes: tuple[str, ...]


@dataclass
class Ensemble:
    """Subsets are numbered from 1."""

    specification: Specification
    description: str
    seed: int
    overlap: float
    sizes: list[int]
    progress: bool | None
    reading: Sequence[str] = ()  # notes on the rows that the reader skipped
    subsets: dict[int, Subset] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    def result(self, number: int) -> Result:
        fit = self.subsets[number].fit
        return storage.load(fit) if isinstance(fit, Path) else replace(fit)

    def results(self, stage: str) -> Iterator[tuple[int, Result]]:
        """One at a time, so that only one is in memory with all that it caches."""
        with reporting(self.progress) as report:
            for count, number in enumerate(sorted(self.subsets)):
                report(stage, count, len(self.subsets))
                yield number, self.result(number)

    @functools.cached_property
    def estimates(self) -> pd.DataFrame:
        parts = {number: self.subsets[number].estimates for number in sorted(self.subsets)}
        return unwrapped(pd.concat(parts, names=["subset"]))

    @functools.cached_property
    def smoothness(self) -> dict[str, float]:
        return smoothness(map(self.result, sorted(self.subsets)))

    @functools.cached_property
    def stack(self) -> stacking.Stack:
        rows = stacking.held_out(
            (each for _, each in self.results("Choosing rows")), self.seed, len(self.subsets)
        )
        return stacking.stack(self.results("Stacking"), rows, self.seed)

    @functools.cached_property
    def errors(self) -> pd.Series:
        return pd.Series(
            {n: stacking.squared_error(result) for n, result in self.results("Weighing")}
        )

    @property
    def notes(self) -> list[str]:
        """Those that all the subsets have, and the rows that they dropped."""
        first, *others = (each.notes for _, each in sorted(self.subsets.items()))
        dropped = sum(each.dropped for each in self.subsets.values())
        shared = [note for note in first if all(note in own for own in others)]
        shared = [note for note in shared if not any(map(str.isdigit, note))]  # a count is its own
        shared += [f"The subsets dropped {counted(dropped, 'row')}."] * bool(dropped)
        return [*self.reading, *shared]

    @property
    def problems(self) -> list[Problem]:
        found = []
        for message in list(dict.fromkeys(self.failures.values()))[:MOST_PROBLEMS]:
            numbers = [n for n, own in sorted(self.failures.items()) if own == message]
            remedy = f"The result rests on {len(self.subsets)} of {len(self.sizes)} subsets."
            found.append(
                Problem(
                    f"Subset{'s' * (len(numbers) > 1)} {listing(numbers, 8)} failed: {message}",
                    remedy,
                )
            )
        if doubts := {
            n: each.problems[0] for n, each in sorted(self.subsets.items()) if each.problems
        }:
            first = next(iter(doubts.values()))
            start = (
                f"The fit is doubtful in {counted(len(doubts), 'subset')} ({listing(doubts, 8)})."
            )
            found.append(Problem(f"{start} {first.message}", first.remedy))
        one = self.result(min(self.subsets))
        return [*found, *bias_problems(one, self.estimates, self.smoothness)]


@one_thread()
def fit_ensemble(
    specification: Specification,
    data: object,
    context: Mapping[str, Any],
    settings: fitting.Settings,
    options: Options,
) -> Ensemble:
    used = specification.column_names()
    source = source_of(data, used - set(context))
    _check_columns(specification, source.names, context)
    folder, seed = _folder_and_seed(options.keep, settings.seed)
    rng = np.random.default_rng(seed)
    plan = design(specification, source, *options[:4], settings.crs, rng)
    sizes = list(map(len, plan.rows))
    ensemble = Ensemble(
        specification, plan.description, seed, plan.overlap, sizes, settings.progress, source.notes
    )
    if folder is None and isinstance(source, OnDisk):  # the fits together hold all the rows
        folder = Path(tempfile.mkdtemp(prefix="fieldfit-"))
        weakref.finalize(ensemble, shutil.rmtree, folder, ignore_errors=True)
    names = [name for name in source.names if name in used or name in plan.columns]
    first_day = _first_day(specification, source, context)
    alone = replace(settings, executor=None, progress=False, first_day=first_day)
    # Stacking finds rows by their labels, so those are their numbers in the data.
    frames = zip(source.subsets(names, plan.rows), plan.rows, strict=True)
    tasks = (
        Task(
            specification, frame.set_axis(rows), context, replace(alone, seed=subset_seed(seed, k))
        )
        for k, (frame, rows) in enumerate(frames)
    )
    with reporting(settings.progress) as report:
        report("Fitting subsets", 0, len(sizes))
        for count, (k, fit, file) in enumerate(
            finished(tasks, len(sizes), settings.executor, folder), 1
        ):
            if isinstance(fit, BadRows):
                raise InputError(f"{fit} This counts only the rows of one subset.") from None
            if isinstance(fit, Exception):
                ensemble.failures[k + 1] = str(fit) or type(fit).__name__
            else:
                ensemble.subsets[k + 1] = _subset(fit, file, plan.coordinates, sizes[k])
            report("Fitting subsets", count, len(sizes))
    _drop_incomparable(ensemble)
    return ensemble


def _check_columns(
    specification: Specification, names: list[str], context: Mapping[str, Any]
) -> None:
    """Here all the columns are known, which a message about a misspelt one can then offer."""
    table = Table(pd.DataFrame(columns=names), context)
    for name in sorted(specification.column_names() - set(specification.lines().parameters)):
        if name not in context and table.constant(name) is None:
            table.column(name)


def _first_day(
    specification: Specification, source: Source, context: Mapping[str, Any]
) -> float | None:
    """A curve counts dates from the first, which must be the same day in all subsets."""
    lines = specification.lines()
    for node in covariate_nodes(lines.mean.curve) if lines.mean.curve else ():
        names = [name for name in source.names if name in (*node.names(), *lines.response.names())]
        if (table := Table(source.columns(names), context)).is_date(node):
            days = table.numbers(node, missing=True)[~table.blank(lines.response.names())]
            return float(np.floor(np.nanmin(days)))
    return None


def _folder_and_seed(
    keep: str | os.PathLike[str] | None, seed: int | None
) -> tuple[Path | None, int]:
    """A run without a seed takes that of the run that it resumes."""
    if keep is None:
        return None, fitting.chosen_seed(seed)
    folder = Path(keep).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if seed is None and (folder / "subsemble.seed").exists():
            seed = int((folder / "subsemble.seed").read_text())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot keep the subsets in '{keep}': {error}.") from error
    seed = fitting.chosen_seed(seed)
    with replacing(folder / "subsemble.seed") as temporary:
        temporary.write_text(f"{seed}\n")
    return folder, seed


def _subset(result: Result, file: Path | None, coordinates: list[str], size: int) -> Subset:
    terms = [term for term, _, _ in result.structure.placed() if not term.pools_levels]
    factors = [margin for term in terms for margin in term.margins if isinstance(margin, Levels)]
    levels = frozenset((margin.name, level) for margin in factors for level in margin.levels)
    frame = result.table.frame
    places = frame[coordinates].iloc[:: 1 + len(frame) // MOST_SHOWN].copy()
    found = estimates(result), levels, places, result.problems, size - len(frame), result.notes
    return Subset(file or replace(result), *found)


def _drop_incomparable(ensemble: Ensemble) -> None:
    """Without one of a factor's levels, the same names can stand for other differences."""
    every = frozenset().union(*(each.levels for each in ensemble.subsets.values()))
    for number, subset in sorted(ensemble.subsets.items()):
        if lacking := sorted(every - subset.levels):
            del ensemble.subsets[number]
            levels = listing((f"'{level}' of {name}" for name, level in lacking), 3)
            ensemble.failures[number] = (
                f"It lacks the level {levels}. Merge rare levels, or use fewer parts."
            )
    if len(ensemble.subsets) < max(2, len(ensemble.sizes) / 2):
        count = f"{len(ensemble.failures):,} of the {len(ensemble.sizes):,} subsets failed"
        raise InputError(f"{count}. The first: {ensemble.failures[min(ensemble.failures)]}")
