"""From a model and data to a result: read, freeze, build, run an engine, check."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arguments import check_count
from fieldfit.arrays import Array
from fieldfit.engines.base import Breakdown, Engine, Guess, Job, Mixture, Report, Sample
from fieldfit.engines.laplace import Laplace
from fieldfit.engines.laplace.pilot import pilot
from fieldfit.engines.mcmc import MCMC
from fieldfit.engines.sir import SIR
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.table import Table
from fieldfit.geo.evidence import recovered_attrs, refuse_contradiction, refuse_restated
from fieldfit.geo.projection import crs_of
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame
from fieldfit.linalg import one_thread
from fieldfit.model.built import build
from fieldfit.model.codes import code_problems
from fieldfit.model.copies import refuse_copies
from fieldfit.model.freeze import Frozen, freeze
from fieldfit.model.rows import standard_order
from fieldfit.model.separation import separating
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Structure
from fieldfit.posterior import checks
from fieldfit.posterior.correlogram import chosen_order
from fieldfit.posterior.line_notes import line_notes
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting
from fieldfit.residuals.autoregression import asked_order
from fieldfit.terms.base import Space

ENGINES: dict[str, tuple[type[Engine], ...]] = {
    "auto": (Laplace, SIR, MCMC),  # the quickest first
    "laplace": (Laplace,),
    "mcmc": (MCMC,),
    "sir": (SIR,),
}
MAX_PILOTS = 6
TAKE_OVER_NODES = 3  # times as many as the engine would choose for itself

_Attempt = tuple[Structure, Sample | Mixture]


@dataclass(frozen=True)
class Settings:
    """The keywords of `fieldfit.fit` that do not describe the model."""

    missing: str
    crs: object
    engine: str | Engine
    seed: int | None
    executor: Executor | None
    progress: bool | None
    first_day: float | None = None  # as in `Space`, if the data are a subset


def fit(
    specification: Specification, data: object, context: Mapping[str, Any], settings: Settings
) -> Result:
    engines, seed = _engines(settings.engine), chosen_seed(settings.seed)
    with one_thread(), reporting(settings.progress) as report:
        frame = as_frame(data, specification.column_names() - set(context)).copy()
        notes = frame.attrs.get("notes", ())
        if settings.crs is None:  # the result keeps the frame, and so its CRS
            frame.attrs = recovered_attrs(frame)
        else:
            refuse_restated(frame, settings.crs, specification.column_names())
            refuse_contradiction(frame, settings.crs)
            frame.attrs = {"crs": crs_of([], settings.crs)}
        task = _Task(specification, frame, context, replace(settings, seed=seed), report)
        call = specification.lines().mean.ar
        if call is None or asked_order(call, Table(frame, context)) is not None:
            result = task.result(engines)
        else:
            result = task.result(_engines("auto"))  # with independent errors
            order, note = chosen_order(result)
            notes = (*notes, note)
            if order or settings.engine != "auto":
                result = replace(task, order=order).result(engines)
        return replace(result, notes=(*notes, *result.notes))


@dataclass(frozen=True)
class _Task:
    specification: Specification
    frame: pd.DataFrame
    context: Mapping[str, Any]
    settings: Settings
    report: Report
    order: int = 0  # of an ar(order="auto")

    def result(self, engines: list[Engine]) -> Result:
        crs, executor = frame_crs(self.frame), self.settings.executor
        frozen = self._freeze(space := Space(crs, engines[0].most_nodes))
        _refuse_improper(frozen)
        codes = tuple(code_problems(frozen.structure, frozen.table))
        refuse_copies(frozen.structure, frozen.table)
        engine, *reserves = _able(engines, frozen)
        if engine.most_nodes != space.most_nodes and _is_adaptive(frozen.structure):
            frozen = self._freeze(space := Space(crs, engine.most_nodes))
        rows = frozen.table.take(standard_order(frozen.table, frozen.columns))
        frozen, guess = self._piloted(engine, frozen, space, rows)

        def attempt(each: Engine) -> _Attempt:
            own = (frozen, guess) if each is engine else self._piloted(each, frozen, space, rows)
            structure, seeds = own[0].structure, np.random.SeedSequence(self._seed)
            job = Job(structure, build(structure, rows), seeds, executor, self.report, own[1])
            return structure, each.run(job)

        reserves = [each for each in reserves[:1] if _can_take_over(each, frozen.structure)]
        (structure, sample), left, notes = _in_turn([engine, *reserves], attempt)
        parts = structure, frozen.table, frozen.columns, sample, left, self._seed
        result = Result(self.specification, *parts, frozen.notes + notes, problems=())
        problems = (*codes, *frozen.problems, *checks.problems(result, rows), *sample.problems)
        return replace(result, problems=problems, notes=(*result.notes, *line_notes(result, rows)))

    @property
    def _seed(self) -> int:
        return chosen_seed(self.settings.seed)

    def _freeze(self, space: Space) -> Frozen:
        missing, space = self.settings.missing, replace(space, first_day=self.settings.first_day)
        return freeze(self.specification, self.frame, self.context, missing, space, self.order)

    def _piloted(
        self, engine: Engine, frozen: Frozen, space: Space, rows: Table
    ) -> tuple[Frozen, Guess]:
        """Make pilot fits until the automatic meshes suit the fitted ranges."""
        guess: Guess = {}
        wants_start = _wants_start(engine, frozen.structure)
        for count in range(MAX_PILOTS):
            if not (_is_adaptive(frozen.structure) or (count == 0 and wants_start)):
                break
            built = build(frozen.structure, rows)
            found, guess = pilot(frozen.structure, built, guess, self.report, wants_start)
            frozen = self._freeze(replace(space, pilot=found))
        return frozen, guess


def _in_turn(
    engines: Sequence[Engine], attempt: Callable[[Engine], _Attempt]
) -> tuple[_Attempt, tuple[Engine, ...], tuple[str, ...]]:
    """The first result that passes its engine's check, or else the last engine's.

    With it come the engines from that one on, and a note on any that gave way.
    """
    engine, *reserves = engines
    try:
        _, sample = found = attempt(engine)
        if not (sample.problems and reserves):
            return found, tuple(engines), ()
        doubt = sample.problems[0].message
    except Breakdown:
        if not reserves:
            raise
        doubt = "It found no mode."
    found, left, notes = _in_turn(reserves, attempt)
    names = [type(each).__name__ for each in engines]
    return found, left, (f"{names[1]} took over from the {names[0]} engine. {doubt}", *notes)


def refit(result: Result, hidden: Array, seed: np.random.SeedSequence, report: Report) -> Result:
    """The frozen model without the responses of some rows, whose readings it keeps.

    The new result is good for prediction alone. Its problems are the engine's.
    """
    structure, is_hidden = result.structure, np.isin(np.arange(len(result.table)), hidden)
    training, rest = result.table.take(~is_hidden), result.table.take(is_hidden)
    order = np.flatnonzero(~is_hidden)[standard_order(training, result.columns)]
    if structure.latents:
        own = structure.response.names()
        names = [name for name in result.columns if name not in own]
        order = np.r_[order, np.flatnonzero(is_hidden)[standard_order(rest, names)]]
    built = build(structure, result.table.take(order), is_hidden[order])

    def attempt(engine: Engine) -> _Attempt:
        guess = (
            pilot(structure, built, {}, report, True)[1] if _wants_start(engine, structure) else {}
        )
        return structure, engine.run(Job(structure, built, seed, None, report, guess))

    (_, sample), *_ = _in_turn(result.engines, attempt)
    table = result.table if structure.latents else training
    return replace(result, table=table, sample=sample, problems=sample.problems)


def _able(engines: list[Engine], frozen: Frozen) -> list[Engine]:
    obstacles = [engine.obstacle(frozen.structure) for engine in engines]
    if all(obstacles):
        raise InputError(str(obstacles[0]))
    *quick, last = (each for each, obstacle in zip(engines, obstacles, strict=True) if not obstacle)
    return [*(each for each in quick if each.suits(frozen.structure, len(frozen.table))), last]


def _is_adaptive(structure: Structure) -> bool:
    return any(placed.term.adaptive for placed in structure.placed())


def _field_nodes(structure: Structure) -> int:
    return sum(term.size for term, _, _ in structure.placed() if term.positions() is not None)


def _wants_start(engine: Engine, structure: Structure) -> bool:
    return engine.wants_start and _field_nodes(structure) > 0


def _can_take_over(engine: Engine, structure: Structure) -> bool:
    """It must keep the mesh, since a coarser one would cost more accuracy than it gained."""
    return _field_nodes(structure) <= TAKE_OVER_NODES * engine.most_nodes


def _engines(engine: str | Engine) -> list[Engine]:
    if isinstance(engine, Engine):
        return [engine]
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {choices(str(engine), ENGINES)}")
    return [each() for each in ENGINES[engine]]


def chosen_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(31)
    check_count("seed", seed, 0)
    return int(seed)


def _refuse_improper(frozen: Frozen) -> None:
    structure = frozen.structure
    priors = [p.prior for term in structure.predictors[0].terms for p in term.parameters()]
    if structure.separable and any(prior.kind == "flat" for prior in priors):
        found = separating(structure, frozen.table)
        if found and all(parameter.prior.kind == "flat" for parameter in found[0]):
            raise InputError(
                f"The outcomes are perfectly separated by {listing(p.name for p in found[0])}, so "
                "with flat priors there is no posterior. Use the defaults, or give your own."
            )
