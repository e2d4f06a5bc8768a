"""The `fieldfit` command."""

import gc
import io
import os
import sys
from collections.abc import Sequence

import cyclopts

from fieldfit.cli import exits, streams
from fieldfit.cli.app import app
from fieldfit.errors import InputError


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    try:
        return app.meta(arguments or ["--help"]) or exits.DONE
    except (InputError, cyclopts.CycloptsError) as error:
        streams.tell(f"Error: {error}")
        return exits.BAD_INPUT
    except KeyboardInterrupt:
        streams.tell("Interrupted.")
        return exits.INTERRUPTED


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "agg")  # pictures go to files
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As in the files, so that any level can be printed.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()  # a last search for garbage would only delay the exit
    sys.exit(code)
