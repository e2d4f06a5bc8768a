"""All folds of one model: from the full fit where that is accurate, and else by refits."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, as_completed
from dataclasses import replace

from fieldfit.engines.workers import executor_for
from fieldfit.posterior.result import Result
from fieldfit.validation.conditioning import conditioned
from fieldfit.validation.folds import Fold
from fieldfit.validation.refits import Outcome, Refitter
from fieldfit.validation.reweighting import reweighted
from fieldfit.validation.surroundings import surroundings_of


def outcomes(
    result: Result,
    folds: Sequence[Fold],
    level: float,
    seed: int,
    executor: Executor | None,
    report: Callable[[], None],
) -> Iterator[tuple[Fold, Outcome | Exception]]:
    """In the order in which they finish."""
    around = surroundings_of(result) if result.gaussians else None
    # The copy leaves the fit's cached draws behind.
    refitter, left = Refitter(replace(result), around, level, seed), {f.number: f for f in folds}
    if around:
        for fold, mixture in conditioned(around, result.table, folds, report):
            yield left.pop(fold.number), refitter.outcome("conditioned", [mixture])
    else:
        for fold, mixtures in reweighted(result, folds, report):
            yield left.pop(fold.number), refitter.outcome("reweighted", mixtures)
    if left:
        yield from _refits(refitter, list(left.values()), executor)


def _refits(
    refitter: Refitter, folds: list[Fold], executor: Executor | None
) -> Iterator[tuple[Fold, Outcome | Exception]]:
    stopped = threading.Event()

    def stop_if_asked(*_: object) -> None:
        if stopped.is_set():
            raise CancelledError

    work = refitter if executor else functools.partial(refitter, report=stop_if_asked)
    with executor_for(executor, len(folds)) as workers:
        tasks: dict[Future[Outcome], Fold] = {workers.submit(work, fold): fold for fold in folds}
        try:
            for task in as_completed(tasks):
                error = task.exception()
                yield tasks[task], error if isinstance(error, Exception) else task.result()
        finally:
            stopped.set()
            for task in tasks:
                task.cancel()
