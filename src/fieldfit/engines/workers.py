"""Who runs tasks that can go side by side."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor


@contextlib.contextmanager
def executor_for(given: Executor | None, tasks: int) -> Iterator[Executor]:
    """The user's executor, or else a thread for each core. The kernels do not hold the GIL."""
    if given is not None:
        yield given
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(min(tasks, cores or 1)) as threads:
        yield threads
