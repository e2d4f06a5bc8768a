"""From a model and data to a result: read, freeze, build, run an engine, check."""

import functools
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fieldfit.engines.base import Engine, Guess, Job, Mixture, Sample
from fieldfit.engines.laplace import Laplace
from fieldfit.engines.laplace.pilot import pilot
from fieldfit.engines.mcmc import MCMC
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.table import Table
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame
from fieldfit.linalg import one_thread
from fieldfit.model.built import build
from fieldfit.model.copies import refuse_copies
from fieldfit.model.freeze import Frozen, freeze
from fieldfit.model.rows import standard_order
from fieldfit.model.separation import separating
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure
from fieldfit.posterior import checks
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting
from fieldfit.terms.base import Space

ENGINES: dict[str, tuple[type[Engine], ...]] = {
    "auto": (Laplace, MCMC),  # the quickest first
    "laplace": (Laplace,),
    "mcmc": (MCMC,),
}
MAX_PILOTS = 6
TAKE_OVER_NODES = 3  # times as many as the engine would choose for itself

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
        freeze_in = functools.partial(freeze, specification, frame, context, settings.missing)
        crs = frame_crs(frame) if settings.crs is None else settings.crs
        frozen = freeze_in(space := Space(crs, engines[0].most_nodes))
        _refuse_improper(frozen)
        refuse_copies(frozen.structure, frozen.table)
        engine, *reserves = _able(engines, frozen.structure)
        if engine.most_nodes != space.most_nodes and _is_adaptive(frozen.structure):
            frozen = freeze_in(space := Space(crs, engine.most_nodes))
        rows = frozen.table.take(standard_order(frozen.table, frozen.columns))

        def run(engine: Engine, frozen: Frozen) -> tuple[Frozen, Sample | Mixture]:
            frozen, guess = _after_pilots(frozen, engine, freeze_in, space, rows, report)
            built, seeds = build(frozen.structure, rows), np.random.SeedSequence(seed)
            job = Job(frozen.structure, built, seeds, settings.executor, report, guess)
            return frozen, engine.run(job)

        frozen, sample = run(engine, frozen)
        notes = frozen.notes
        if sample.problems and reserves and _can_take_over(reserves[0], frozen.structure):
            notes += (f"MCMC took over from the Laplace engine. {sample.problems[0].message}",)
            frozen, sample = run(reserves[0], frozen)
        structure, table, columns = frozen.structure, frozen.table, frozen.columns
        result = Result(specification, structure, table, columns, sample, seed, notes, ())
        problems = (*frozen.problems, *checks.problems(result, rows), *sample.problems)
        return replace(result, problems=problems)


def _able(engines: list[Engine], structure: Structure) -> list[Engine]:
    obstacles = [engine.obstacle(structure) for engine in engines]
    if all(obstacles):
        raise InputError(str(obstacles[0]))
    return [engine for engine, obstacle in zip(engines, obstacles, strict=True) if not obstacle]


def _is_adaptive(structure: Structure) -> bool:
    return any(placed.term.adaptive for placed in structure.placed())


def _field_nodes(structure: Structure) -> int:
    return sum(term.size for term, _, _ in structure.placed() if term.positions() is not None)


def _can_take_over(engine: Engine, structure: Structure) -> bool:
    """It must keep the mesh, since a coarser one would cost more accuracy than it gained."""
    return _field_nodes(structure) <= TAKE_OVER_NODES * engine.most_nodes


def _after_pilots(
    frozen: Frozen,
    engine: Engine,
    freeze_in: Callable[[Space], Frozen],
    space: Space,
    rows: Table,
    report: Report,
) -> tuple[Frozen, Guess]:
    """Fit roughly and freeze again, until the automatic meshes suit the fitted ranges."""
    guess: Guess = {}
    wants_start = engine.wants_start and _field_nodes(frozen.structure) > 0
    for count in range(MAX_PILOTS):
        if not (_is_adaptive(frozen.structure) or (count == 0 and wants_start)):
            break
        built = build(frozen.structure, rows)
        found, guess = pilot(frozen.structure, built, guess, report, wants_start)
        frozen = freeze_in(replace(space, pilot=found))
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
