"""Running a command and printing its outcome, as text or as JSON."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import fieldfit
from fieldfit.cli import streams
from fieldfit.cli.outcome import Outcome
from fieldfit.errors import FitWarning


def perform(name: str, command: Callable[[], Outcome], as_json: bool) -> bool:
    """Returns whether the result is free of doubt."""
    # Whatever a library prints must not get into the results.
    with _doubts() as doubts, contextlib.redirect_stdout(sys.stderr):
        outcome = command()
    ok = not (outcome.problems or doubts)
    with streams.writing(sys.stdout):
        if as_json:
            _print_json(name, outcome, doubts, ok)
        else:
            _print_text(outcome)
    _warn_of_problems(outcome, "" if as_json else outcome.text)
    return ok


@contextlib.contextmanager
def _doubts() -> Iterator[list[str]]:
    """Show each warning at once, on one line, and collect those about the result."""
    doubts: list[str] = []

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if str(message) not in doubts:
            streams.tell(f"Warning: {message}")
            doubts.extend([str(message)] if issubclass(category, FitWarning) else [])

    with warnings.catch_warnings(action="always", category=FitWarning):
        warnings.showwarning = show
        yield doubts


def _print_text(outcome: Outcome) -> None:
    if outcome.text and outcome.csv is None:
        print(outcome.text)
    elif outcome.text:
        streams.tell(outcome.text)
    if outcome.csv is not None:
        from fieldfit.io import delimited

        delimited.dump(outcome.csv, sys.stdout, ",")


def _print_json(name: str, outcome: Outcome, doubts: list[str], ok: bool) -> None:
    from fieldfit.cli.strict_json import as_json

    document = {
        "command": name,
        "version": fieldfit.__version__,
        "ok": ok,
        "problems": [{"message": p.message, "remedy": p.remedy} for p in outcome.problems],
        "warnings": doubts,
        "notes": outcome.notes,
        "files": outcome.files,
        **outcome.values,
    }
    print(as_json(document))


def _warn_of_problems(outcome: Outcome, printed: str) -> None:
    unseen = [problem for problem in outcome.problems if str(problem) not in printed]
    for problem in unseen:
        streams.tell(f"Warning: {problem}")
    if len(unseen) < len(outcome.problems):
        streams.tell("Warning: the result has problems; see the end of its summary.")
