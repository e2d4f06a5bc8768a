"""The columns that a fit needs in order to predict, and the cells of a map that lack them."""

from collections.abc import Collection

import numpy as np

from fieldfit.arrays import Array
from fieldfit.formula.table import Table
from fieldfit.model.structure import Latent
from fieldfit.posterior.result import Result
from fieldfit.residuals.known import SD
from fieldfit.terms.groups import Groups
from fieldfit.terms.icar import Regions
from fieldfit.terms.margins import Levels


def needed(result: Result, given: Collection[str]) -> tuple[list[str], list[Latent]]:
    """The covariates, and the latent ones that are not `given` and so need their readings."""
    names, unknown = result.structure.column_names(), []
    for latent in reversed(result.structure.latents):
        if latent.name in names and latent.name not in given:
            unknown.append(latent)
            names += [name for each in latent.predictors for name in each.column_names()]
    known = {
        *result.columns,
        *(each.name for each in result.structure.latents if each.name in given),
    }
    known.discard(SD.name)  # new rows get a typical known error
    return [name for name in dict.fromkeys(names) if name in known], unknown


def factors(result: Result) -> set[str]:
    margins = [margin for placed in result.structure.placed() for margin in placed.term.margins]
    return {n for m in margins if isinstance(m, Levels | Regions) for n in m.expression.names()}


def groupings(result: Result) -> set[str]:
    """The columns that do nothing but name random groups."""
    random: set[str] = set()
    fixed: set[str] = set()
    for term, _, _ in result.structure.placed():
        for number, margin in enumerate(term.margins):
            is_random = isinstance(term, Groups) and number == 0
            (random if is_random else fixed).update(margin.expression.names())
    return random - fixed


def holes(result: Result, table: Table) -> Array:
    """The rows that lack a covariate, or all the readings of one, if they are cells of a map.

    In any other table a blank is taken for a mistake, and refused.
    """
    if "cell" not in table.frame.attrs or table is result.table:
        return np.zeros(len(table), bool)
    names, unknown = needed(result, table.frame.columns)
    blank = table.blank(names)
    for latent in unknown:
        blank |= np.all([table.blank(node.names()) for node in latent.readings.columns], axis=0)
    return blank
