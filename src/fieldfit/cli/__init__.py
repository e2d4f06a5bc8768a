"""The `fieldfit` command."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import cyclopts

import fieldfit
from fieldfit.cli import align, commands, growth, sample, subsemble, validation, zones
from fieldfit.errors import FitWarning, InputError

BAD_INPUT = 2
INTERRUPTED = 130

app = cyclopts.App(
    name="fieldfit",
    help="Bayesian regression for field data.",
    version=fieldfit.__version__,
    help_format="plaintext",
    default_parameter=cyclopts.Parameter(negative_iterable=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
for command in (
    commands.fit,
    commands.summary,
    commands.predict,
    validation.cv,
    validation.compare,
    validation.report,
    zones.zones,
    zones.inflate,
    sample.sample,
    subsemble.subsemble,
    growth.growth,
    growth.rank,
    align.align,
    commands.demo,
):
    app.command(command)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", FitWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(arguments, exit_on_error=False, print_error=False)
        except (InputError, cyclopts.CycloptsError) as error:
            print(f"Error: {error}", file=sys.stderr)
            return BAD_INPUT
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return INTERRUPTED
    return 0


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "agg")  # pictures go to files
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding="utf-8"
        )  # as in the files, so that any level can be printed
    code = 0
    with contextlib.suppress(BrokenPipeError):  # as when the output goes to `head`
        code = run(sys.argv[1:])
    sys.exit(code)
