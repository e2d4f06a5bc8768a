"""From a model and data to a result: read, freeze, build, run an engine, check."""

import functools
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import threadpoolctl

from fieldfit.engines.base import Engine, Job
from fieldfit.engines.mcmc import MCMC
from fieldfit.errors import InputError, choices, listing
from fieldfit.io.tables import as_frame
from fieldfit.model.built import build
from fieldfit.model.freeze import Frozen, freeze
from fieldfit.model.rows import standard_order
from fieldfit.model.separation import separating
from fieldfit.model.specification import Specification
from fieldfit.posterior import checks
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting

ENGINES = {"auto": MCMC, "mcmc": MCMC}


def fit(
    specification: Specification,
    data: object,
    context: Mapping[str, Any],
    missing: str,
    engine: str | Engine,
    seed: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Result:
    chosen, seed = _engine(engine), _seed(seed)
    # One BLAS thread per chain is fastest, and keeps results independent of the number of cores.
    with _thread_pools().limit(limits=1), reporting(progress) as report:
        frame = as_frame(data, specification.column_names() - set(context)).copy()
        frozen = freeze(specification, frame, context, missing)
        _refuse_improper(frozen)
        ordered = frozen.table.take(standard_order(frozen.table, frozen.columns))
        built = build(frozen.structure, ordered)
        sample = chosen.run(
            Job(frozen.structure, built, np.random.SeedSequence(seed), executor, report)
        )
        result = Result(
            specification,
            frozen.structure,
            frozen.table,
            frozen.columns,
            sample,
            seed,
            frozen.notes,
            (),
        )
        return replace(
            result, problems=(*frozen.problems, *checks.problems(result), *sample.problems)
        )


@functools.cache
def _thread_pools() -> Any:
    return threadpoolctl.ThreadpoolController()


def _engine(engine: str | Engine) -> Engine:
    if isinstance(engine, Engine):
        return engine
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {choices(str(engine), ENGINES)}")
    return ENGINES[engine]()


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
