"""Who runs tasks that can go side by side."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from fieldfit.errors import InputError


@contextlib.contextmanager
def executor_for(given: Executor | None, tasks: int) -> Iterator[Executor]:
    """The user's executor, or else a thread for each core. The kernels do not hold the GIL."""
    if hasattr(given, "get_executor"):  # a Dask client, which would merge tasks that look alike
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a task carries its own rows
            yield given.get_executor(pure=False)  # type: ignore[union-attr]
        return
    if given is not None:
        if not isinstance(given, Executor):
            raise InputError("executor= must be a concurrent.futures Executor or a Dask Client.")
        yield given
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(min(tasks, cores or 1)) as threads:
        yield threads
