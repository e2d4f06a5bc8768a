"""The layout of --help."""

import sys
from collections.abc import Sequence
from typing import Any

from cyclopts.help import DefaultFormatter
from rich.console import Console, ConsoleOptions

from fieldfit.cli import streams


class Screen(Console):
    def on_broken_pipe(self) -> None:
        streams.discard(sys.stdout)  # Rich would also exit with the code of a failure


class WithExamples(DefaultFormatter):
    def __init__(self, examples: Sequence[str]) -> None:
        super().__init__()
        self._examples = examples

    def render_description(
        self, console: Console, options: ConsoleOptions, description: Any
    ) -> None:
        super().render_description(console, options, description)
        is_first = self._examples[0].startswith("fieldfit demo")
        heading = "Examples:" if is_first else 'Examples, on the files from "fieldfit demo":'
        # `out` neither wraps nor reads markup, so a line can be copied whole.
        console.out("\n  ".join([heading, *self._examples]), end="\n\n", highlight=False)
