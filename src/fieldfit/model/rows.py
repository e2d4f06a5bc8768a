"""Which rows and columns a model uses, and an order of the rows that the user's cannot change."""

from collections.abc import Iterator, Sequence

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.curve import covariate_nodes
from fieldfit.errors import BadRows, InputError, counted, listing
from fieldfit.formula.syntax import Call, Name, Node
from fieldfit.formula.table import Table, ordered_codes
from fieldfit.model.lines import Lines
from fieldfit.model.measured import Measured
from fieldfit.residuals.known import SD
from fieldfit.terms import TERMS


def complete_rows(
    table: Table, lines: Lines, measured: list[Measured], missing: str
) -> tuple[Table, list[str], list[str]]:
    """The rows that have every covariate, the columns in use, and notes on what was left out.

    The columns come in a fixed order: the units, the response, and then the rest.
    """
    if missing not in ("raise", "drop"):
        raise InputError(f"missing= must be 'raise' or 'drop', not {missing!r}.")
    if len(table) == 0:
        raise InputError("The data have no rows.")

    def columns(nodes: list[Node]) -> list[str]:
        names = dict.fromkeys(name for node in nodes for name in node.names())
        is_column = [
            n
            for n in names
            if n in table.frame or (n not in table.context and table.constant(n) is None)
        ]
        return [table.column(name).name for name in is_column if name not in lines.latents]

    _refuse_unknown_options(table, lines)
    units = columns([each.readings.unit for each in measured if each.readings.unit])
    response, covariates = columns(lines.response_nodes()), columns(list(_covariates(lines)))
    readings = columns([node for each in measured for node in each.readings.nodes()])
    if latent := set(lines.latents) & set(lines.response.names()):
        raise InputError(f"The response cannot be the latent covariate '{latent.pop()}'.")
    notes = [
        f"The data's column '{name}' is not used: measured() defines '{name}'."
        for name in lines.latents
        if name in table.frame
    ]
    names = list(dict.fromkeys(units + response + covariates + readings))
    used = Table(table.frame.drop(columns=list(lines.latents), errors="ignore"), table.context)
    incomplete = [name for name in dict.fromkeys(units + covariates) if used.blank([name]).any()]
    if not incomplete:
        return used, names, notes
    blank = used.blank(incomplete)
    if missing == "raise":
        places = "; ".join(
            f"'{name}' in {used.where(used.blank([name]))}" for name in incomplete[:5]
        )
        raise BadRows(
            f"Values are missing: {places}. Fill them in, or leave those rows out with "
            "missing='drop' (on the command line, --missing drop)."
        )
    if blank.all():
        raise InputError(f"No rows are left after dropping those without {listing(incomplete)}.")
    notes.append(f"Dropped {counted(blank.sum(), 'row')} with missing {listing(incomplete)}.")
    return used.take(~blank), names, notes


def _refuse_unknown_options(table: Table, lines: Lines) -> None:
    """Do not take an option, or a curve's parameter without a start, for a missing column."""
    curve = lines.mean.curve
    for name in (str(node) for node in covariate_nodes(curve)) if curve and curve.keywords else ():
        if name.strip("`") not in table.frame and table.constant(name) is None:
            raise InputError(
                f"In {curve}, '{name}' is neither a column nor a parameter. Correct it, or give "
                f"it a start as in {name}=1."
            )
    for call in (node for node in _covariates(lines) if isinstance(node, Call)):
        for key, node in call.keywords if call.function in TERMS else ():
            if key != "by" and isinstance(node, Name) and node.name not in table.context:
                raise InputError(
                    f"In {call}, {key}= names '{node}', which context= does not have. Give "
                    f"context={{'{node.name}': ...}}, or write the value itself."
                )


def _covariates(lines: Lines) -> Iterator[Node]:
    for side in (*lines.parameters.values(), *lines.latents.values()):
        if side:
            yield from (node for product in side.linear for node in product)
            yield from (*side.special, *side.offsets)
    yield from (call for call in lines.modifiers.values() if call not in lines.response_nodes())
    if curve := lines.mean.curve:
        yield from covariate_nodes(curve)
    if ar := lines.mean.ar:
        yield from (*ar.arguments, *(node for key, node in ar.keywords if key == "group"))
    if known := lines.mean.known:
        yield from (*known.arguments, *(node for key, node in known.keywords if key == "by"), SD)


def standard_order(table: Table, names: Sequence[str]) -> Array:
    """Sort the rows by their values, so that one seed gives one result however they came."""
    codes = [ordered_codes(table.frame[name])[0] for name in names]
    return np.lexsort(codes[::-1])
