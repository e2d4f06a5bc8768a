"""Random effects that stay with their rows when a covariate is set to a chosen value.

In `y ~ water + (1 | block:water)`, a plot that is imagined under the other treatment is still the
same plot. Moving it to that treatment's plot would compare only those particular plots, and leave
their variation out of the contrast's error.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from fieldfit.formula.syntax import Name, substituted
from fieldfit.formula.table import Table
from fieldfit.model.structure import Placed, Structure
from fieldfit.terms.groups import Groups


def held_names(structure: Structure, setting: Collection[str]) -> dict[str, set[str]]:
    """For each term's label, the set covariates that it still reads from the row.

    A term follows a setting that names one of its groups, or that nothing else would follow.
    """
    terms = [placed.term for placed in structure.placed()]
    loose = {
        term.label: term.covariates()
        for term in terms
        if isinstance(term, Groups) and not set(term.grouping.expression.names()) <= set(setting)
    }
    followed = {name for term in terms if term.label not in loose for name in term.covariates()}
    followed |= set(structure.curve.column_names() if structure.curve else ())
    names = followed & set(setting) - {latent.name for latent in structure.latents}
    return {label: names & set(own) for label, own in loose.items() if names & set(own)}


def under(setting: Mapping[str, object], table: Table, held: dict[str, set[str]]) -> Table:
    own = {_alias(name): table.frame[name] for names in held.values() for name in names}
    return table.assign({**own, **setting})


def holding(placed: Placed, held: dict[str, set[str]]) -> Placed:
    """The term as it reads a table from `under`."""
    if (term := placed.term).label not in held:
        return placed
    aliases = {name: Name(_alias(name)) for name in held[term.label]}
    own: tuple[Any, ...] = term.margins
    margins = (replace(m, expression=substituted(m.expression, aliases)) for m in own)
    return placed._replace(term=replace(term, margins=tuple(margins)))


def _alias(name: str) -> str:
    return f" {name} "  # no column has such a name
