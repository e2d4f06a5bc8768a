"""From a model and data to a result: read, freeze, build, run an engine, check."""

import functools
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fieldfit.engines.base import Engine, Guess, Job
from fieldfit.engines.laplace import Laplace
from fieldfit.engines.laplace.pilot import pilot
from fieldfit.engines.mcmc import MCMC
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.table import Table
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame
from fieldfit.linalg import one_thread
from fieldfit.model.built import build
from fieldfit.model.freeze import Frozen, freeze
from fieldfit.model.rows import standard_order
from fieldfit.model.separation import separating
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure
from fieldfit.posterior import checks
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting
from fieldfit.terms.base import Pilot, Space

ENGINES: dict[str, tuple[type[Engine], ...]] = {
    "auto": (Laplace, MCMC),  # the quickest first
    "laplace": (Laplace,),
    "mcmc": (MCMC,),
}
MAX_PILOTS = 6

Report = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Settings:
    """The keywords of `fieldfit.fit` that do not describe the model."""

    missing: str
    crs: object
    engine: str | Engine
    seed: int | None
    executor: Executor | None
    progress: bool | None


def fit(
    specification: Specification, data: object, context: Mapping[str, Any], settings: Settings
) -> Result:
    engines, seed = _engines(settings.engine), _seed(settings.seed)
    with one_thread(), reporting(settings.progress) as report:
        frame = as_frame(data, specification.column_names() - set(context)).copy()
        refreeze = functools.partial(freeze, specification, frame, context, settings.missing)
        space = Space(
            frame_crs(frame) if settings.crs is None else settings.crs, engines[0].most_nodes
        )
        frozen = refreeze(space)
        _refuse_improper(frozen)
        ordered = frozen.table.take(standard_order(frozen.table, frozen.columns))
        notes: tuple[str, ...] = ()
        for engine in _able(engines, frozen.structure):
            if engine.most_nodes != space.most_nodes and _is_adaptive(frozen.structure):
                frozen = refreeze(space := replace(space, most_nodes=engine.most_nodes))
            final, guess = _after_pilots(
                frozen, engine, lambda p: refreeze(replace(space, pilot=p)), ordered, report
            )  # noqa: B023
            built, seeds = build(final.structure, ordered), np.random.SeedSequence(seed)
            sample = engine.run(
                Job(final.structure, built, seeds, settings.executor, report, guess)
            )
            if not sample.problems or engine is engines[-1]:
                break
            notes = (f"MCMC took over from the Laplace engine. {sample.problems[0].message}",)
        result = Result(
            specification,
            final.structure,
            final.table,
            final.columns,
            sample,
            seed,
            (*final.notes, *notes),
            (),
        )
        problems = (*final.problems, *checks.problems(result, ordered), *sample.problems)
        return replace(result, problems=problems)


def _able(engines: list[Engine], structure: Structure) -> list[Engine]:
    obstacles = [engine.obstacle(structure) for engine in engines]
    if all(obstacles):
        raise InputError(str(obstacles[0]))
    return [engine for engine, obstacle in zip(engines, obstacles, strict=True) if not obstacle]


def _is_adaptive(structure: Structure) -> bool:
    return any(placed.term.adaptive for placed in structure.placed())


def _after_pilots(
    frozen: Frozen, engine: Engine, refreeze: Callable[[Pilot], Frozen], rows: Table, report: Report
) -> tuple[Frozen, Guess]:
    """Fit roughly and freeze again, until the automatic meshes suit the fitted ranges."""
    spatial = any(placed.term.positions() is not None for placed in frozen.structure.placed())
    guess: Guess = {}
    for count in range(MAX_PILOTS):
        if not (_is_adaptive(frozen.structure) or (count == 0 and spatial and engine.wants_start)):
            break
        found, guess = pilot(frozen.structure, build(frozen.structure, rows), guess, report)
        frozen = refreeze(found)
    return frozen, guess


def _engines(engine: str | Engine) -> list[Engine]:
    if isinstance(engine, Engine):
        return [engine]
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {choices(str(engine), ENGINES)}")
    return [each() for each in ENGINES[engine]]


def _seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(31)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed= must be a whole number of at least 0, not {seed!r}.")
    return int(seed)


def _refuse_improper(frozen: Frozen) -> None:
    structure = frozen.structure
    priors = [p.prior for term in structure.predictors[0].terms for p in term.parameters()]
    if structure.family.discrete and any(prior.kind == "flat" for prior in priors):
        found = separating(structure, frozen.table)
        if found and all(parameter.prior.kind == "flat" for parameter in found[0]):
            raise InputError(
                f"The outcomes are perfectly separated by {listing(p.name for p in found[0])}, so "
                "with flat priors there is no posterior. Use the defaults, or give your own."
            )
