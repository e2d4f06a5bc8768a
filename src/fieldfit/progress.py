"""Telling the user, on standard error, what a long call is doing."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from fieldfit.compiled import compile_listener

QUIET_SECONDS = 0.5


@contextlib.contextmanager
def reporting(progress: bool | None) -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report(stage, done, total)`. By default a bar shows in terminals and notebooks."""
    started, bars = time.monotonic(), list[Any]()
    interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules

    def report(stage: str, done: int, total: int) -> None:
        if not (
            progress
            or (progress is None and interactive and time.monotonic() - started > QUIET_SECONDS)
        ):
            return
        if not bars:
            bars.append(stack.enter_context(_bar()))
            bars[0].add_task(stage)
        bars[0].update(0, description=stage, completed=done, total=total, refresh=True)

    with contextlib.ExitStack() as stack:
        if progress is not False:
            stack.enter_context(compile_listener(_announce_compiling))
        yield report


@functools.cache
def _announce_compiling() -> None:
    message = "fieldfit is compiling for this kind of model. That takes up to half a minute, once."
    print(message, file=sys.stderr, flush=True)


def _bar() -> Any:
    from rich import console, progress

    screen = console.Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    transient = screen.is_terminal or screen.is_jupyter
    return progress.Progress(*columns, console=screen, transient=transient, auto_refresh=False)
