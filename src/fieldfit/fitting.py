"""From a model and data to a result: read, freeze, build, run an engine, check."""

import functools
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from numbers import Integral
from typing import Any

import numpy as np
import threadpoolctl

from fieldfit.engines.base import Engine, Job, Problem, Sample
from fieldfit.engines.mcmc import MCMC
from fieldfit.errors import InputError, choices, listing
from fieldfit.io.tables import as_frame
from fieldfit.model.built import build
from fieldfit.model.freeze import Frozen, freeze
from fieldfit.model.rows import standard_order
from fieldfit.model.separation import separating
from fieldfit.model.specification import Specification
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting

ENGINES = {"auto": MCMC, "mcmc": MCMC}
# Separation is looked for once a coefficient keeps this share of its default prior's sd.
SUSPICIOUSLY_WIDE = 0.1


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
        frozen = freeze(specification, as_frame(data).copy(), context, missing)
        _refuse_improper(frozen)
        ordered = frozen.table.take(standard_order(frozen.table, frozen.columns))
        built = build(frozen.structure, ordered)
        sample = chosen.run(
            Job(frozen.structure, built, np.random.SeedSequence(seed), executor, report)
        )
    problems = (*_separation(frozen, sample), *sample.problems)
    return Result(
        specification,
        frozen.structure,
        frozen.table,
        frozen.columns,
        sample,
        seed,
        frozen.notes,
        problems,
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
        if found and all(parameter.prior.kind == "flat" for parameter in found):
            raise InputError(
                f"The outcomes are perfectly separated by {listing(p.name for p in found)}, so "
                "with flat priors there is no posterior. Use the defaults, or give your own."
            )


def _separation(frozen: Frozen, sample: Sample) -> list[Problem]:
    structure = frozen.structure
    wide = structure.family.discrete and any(
        parameter.lower < 0
        and sample.values[..., index].std() > SUSPICIOUSLY_WIDE * parameter.spread
        for _, index, parameter, _ in structure.predictors[0].named()
        if parameter
    )
    if not wide or not (found := separating(structure, frozen.table)):
        return []
    return [
        Problem(
            f"Separation: {listing(p.name for p in found)} can predict some outcomes perfectly, so "
            "only the prior limits how large they are, and their intervals are wide.",
            "Trust their signs rather than their sizes; merge levels, or give priors that say "
            "which sizes are plausible.",
        )
    ]
