"""The list of commands, and the flags that all of them take."""

import traceback as tracebacks
from pathlib import Path
from typing import Annotated, Any

import cyclopts
from cyclopts import Group, Parameter

import fieldfit
from fieldfit.cli import (
    align,
    analyses,
    demo,
    exits,
    extracts,
    fitting,
    growth,
    inflate,
    pictures,
    prediction,
    sample,
    streams,
    subsemble,
    validation,
    zones,
)
from fieldfit.cli.examples import EXAMPLES, OVERVIEW
from fieldfit.cli.help import Screen, WithExamples
from fieldfit.cli.presenting import perform
from fieldfit.errors import InputError

COMMANDS: dict[str, list[Any]] = {
    "Start": [demo.demo],
    "Prepare data": [align.align, sample.sample, inflate.inflate],
    "Fit": [fitting.fit, subsemble.subsemble, growth.rank],
    "Ask a saved fit": [
        fitting.summary,
        prediction.predict,
        analyses.means,
        analyses.contrast,
        analyses.optimum,
        growth.growth,
        zones.zones,
        extracts.effect,
        extracts.latent,
        extracts.draws,
    ],
    "Check and show saved fits": [
        pictures.plot,
        pictures.report,
        extracts.residuals,
        analyses.autocorrelation,
        validation.compare,
        validation.cv,
    ],
}

app = cyclopts.App(
    name="fieldfit",
    help='Bayesian regression for field data. "fieldfit COMMAND --help" explains each command.',
    version=fieldfit.__version__,
    console=Screen(),
    help_format="plaintext",
    help_formatter=WithExamples(OVERVIEW),
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
)
app.meta.suppress_keyboard_interrupt = False
for title, commands in COMMANDS.items():
    group = Group.create_ordered(title)
    for place, command in enumerate(commands):
        examples = WithExamples(EXAMPLES[command.__name__])
        app.command(command, group=group, sort_key=place, help_formatter=examples)

_EVERYWHERE = Group.create_ordered("For every command")
app["--help"].group = app["--version"].group = _EVERYWHERE
Switch = Annotated[bool, Parameter(negative=(), show_default=False, group=_EVERYWHERE)]


@app.meta.default
def launch(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    json: Switch = False,
    strict: Switch = False,
    traceback: Switch = False,
) -> int:
    """Run a command.

    Args:
        json: Print the result as one JSON document.
        strict: After writing the outputs, exit with code 3 if there is a problem or a warning.
        traceback: Show where an unexpected failure arose.
    """
    if not tokens:
        raise InputError('Name a command. "fieldfit --help" lists them.')
    command, bound, _ = app.parse_args(tokens)
    try:
        ok = perform(command.__name__, lambda: command(*bound.args, **bound.kwargs), json)
    except InputError:
        raise
    except Exception as error:
        streams.tell(tracebacks.format_exc().rstrip() if traceback else _failure(error))
        return exits.FAILED
    return exits.DOUBTFUL if strict and not ok else exits.DONE


def _failure(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Error: Out of memory. Use fewer rows, cells or draws."
    if isinstance(error, OSError):
        return f"Error: {error}"
    frame = tracebacks.extract_tb(error.__traceback__)[-1]
    reason = str(error).strip().partition("\n")[0]
    return (
        f"Error: Unexpected {type(error).__name__} in {Path(frame.filename).name}, line "
        f"{frame.lineno}: {reason}. Please report it, with what --traceback prints."
    )
