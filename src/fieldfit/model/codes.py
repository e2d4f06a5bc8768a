"""Codes for no data, such as −9999, which would be fitted as if they had been measured."""

import numpy as np

from fieldfit.alignment.mistakes import no_data_codes
from fieldfit.errors import BadRows, listing
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.terms.icar import Regions
from fieldfit.terms.margins import Levels

CHANCE_OUTLIER = 1_000  # below this, a lone positive value may well be a count


def refuse_codes(structure: Structure, table: Table) -> None:
    for name in _measurements(structure):
        if name in table.frame and table.frame[name].dtype.kind in "fiu":
            values = table.frame[name].to_numpy(float, na_value=np.nan)
            codes = no_data_codes(values[np.isfinite(values)])
            rows = np.isin(values, codes)
            if rows.sum() > 1 or ((codes < 0) | (codes >= CHANCE_OUTLIER)).any():
                raise BadRows(
                    f"'{name}' is {listing(f'{code:g}' for code in codes)} in {table.where(rows)}, "
                    "far from its other values. That is a common code for no data: make those "
                    "cells blank. For a sensor's limit, use censored()."
                )


def _measurements(structure: Structure) -> list[str]:
    """The columns that are used as numbers. A censored response may well repeat its limit."""
    margins = [margin for placed in structure.placed() for margin in placed.term.margins]
    labels = {n for m in margins if isinstance(m, Levels | Regions) for n in m.expression.names()}
    readings = [node for latent in structure.latents for node in latent.readings.columns]
    names = [
        *([] if structure.response.censoring else structure.response.names()),
        *(name for node in readings for name in node.names()),
        *structure.column_names(),
        *(name for each in structure.all_predictors() for name in each.column_names()),
    ]
    return [name for name in dict.fromkeys(names) if name not in labels]
