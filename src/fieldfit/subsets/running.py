"""Fitting the subsets, here or on other workers, and keeping the finished ones."""

import hashlib
import itertools
import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fieldfit import fitting
from fieldfit.engines.workers import executor_for
from fieldfit.errors import InputError
from fieldfit.model.specification import Specification
from fieldfit.posterior import storage
from fieldfit.posterior.result import Result

WAITING, WAITING_ELSEWHERE = 8, 64  # subsets whose rows are in memory at once
ROWS_PER_PARAMETER = 3


@dataclass(frozen=True)
class Task:
    """All that a worker gets. Its result depends on nothing else."""

    specification: Specification
    frame: pd.DataFrame
    context: Mapping[str, Any]
    settings: fitting.Settings

    def file_in(self, folder: Path, number: int) -> Path:
        """Its name changes with the model, the rows and the options, so none is mistaken."""
        rows = pd.util.hash_pandas_object(self.frame).to_numpy()
        parts = self.specification, list(self.frame), dict(self.frame.attrs), self.settings
        digest = hashlib.sha256(repr(parts).encode() + rows.tobytes())
        digest.update(pickle.dumps(sorted(self.context.items(), key=lambda item: item[0]), 4))
        return folder / f"subset-{number + 1:04}-{digest.hexdigest()[:16]}.fit"


def fit_subset(task: Task) -> Result:
    result = fitting.fit(task.specification, task.frame, task.context, task.settings)
    shrunk = sum(
        term.size
        for term, _, _ in result.structure.placed()
        if term.hyperparameters and term.coefficient_names()
    )
    if result.fitted_count < ROWS_PER_PARAMETER * (count := len(result.structure.named()) - shrunk):
        raise InputError(
            f"Its {result.fitted_count:,} rows are too few for the model's {count:,} parameters. "
            "Use fewer, larger subsets."
        )
    return replace(result)  # without what it has cached


def subset_seed(seed: int, number: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(number,)).generate_state(1)[0] >> 1)


def finished(
    tasks: Iterator[Task], count: int, executor: Executor | None, folder: Path | None
) -> Iterator[tuple[int, Result | Exception, Path | None]]:
    """Each subset's number, its fit or its failure, and any file in `folder` that holds it."""
    waiting: dict[Future[Result], tuple[int, Path | None]] = {}
    numbered, most = enumerate(tasks), WAITING_ELSEWHERE if executor else WAITING
    with executor_for(executor, count) as workers:
        try:
            while True:
                taken = 0
                for number, task in itertools.islice(numbered, most - len(waiting)):
                    file, taken = folder and task.file_in(folder, number), taken + 1
                    if file and (kept := _kept(file)):
                        yield number, kept, file
                    else:
                        waiting[workers.submit(fit_subset, task)] = number, file
                if not (waiting or taken):
                    return
                for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                    number, file = waiting.pop(future)
                    yield number, _outcome(future, file), file
        finally:
            for future in waiting:
                future.cancel()


def _kept(file: Path) -> Result | None:
    """A damaged file's subset is fitted again."""
    try:
        return storage.load(file)
    except InputError:
        return None


def _outcome(future: Future[Result], file: Path | None) -> Result | Exception:
    if isinstance(error := future.exception(), Exception):
        return error
    if file:
        storage.save(future.result(), file)
    return future.result()
