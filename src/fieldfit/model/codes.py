"""Codes for no data, such as −9999, which would be fitted as if they had been measured."""

from collections.abc import Iterator

import numpy as np

from fieldfit.alignment.mistakes import no_data_codes
from fieldfit.arrays import Array
from fieldfit.errors import BadRows, listing
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.problem import Problem
from fieldfit.terms.icar import Regions
from fieldfit.terms.margins import Levels

PLAUSIBLE = 1_000  # a positive value below this may well be a count, a dose or a price
REMEDY = "If it stands for no data, make those cells blank. For a sensor's limit, use censored()."


def code_problems(structure: Structure, table: Table) -> Iterator[Problem]:
    """Refuses a code that can hardly be real, and doubts any other that is repeated."""
    response = structure.response
    columns = {name: _numbers(table, name) for name in _covariates(structure)}
    for name in response.expression.names():
        columns[name] = values = _numbers(table, name)
        if response.censoring and len(values):  # a limit, or a censored row, may hold anything
            _, side, left, right = response.censoring.read(response.expression, table)
            columns[name] = np.where(
                (side != 0) | (values == left) | (values == right), np.nan, values
            )
    for name, values in columns.items():
        codes = no_data_codes(values[np.isfinite(values)])
        _refuse(name, values, codes, table)
        if np.isin(values, codes).sum() > 1:
            yield Problem(_found(name, values, codes, table), REMEDY)


def refuse_new_codes(structure: Structure, new: Table, fitted: Table) -> None:
    for name in _covariates(structure):
        every = np.r_[values := _numbers(new, name), _numbers(fitted, name)]
        _refuse(name, values, no_data_codes(every[np.isfinite(every)]), new)


def _refuse(name: str, values: Array, codes: Array, table: Table) -> None:
    codes = codes[(codes < 0) | (codes >= PLAUSIBLE)]
    if np.isin(values, codes).any():
        raise BadRows(f"{_found(name, values, codes, table)} {REMEDY}")


def _found(name: str, values: Array, codes: Array, table: Table) -> str:
    return (
        f"'{name}' is {listing(f'{code:g}' for code in codes)} in "
        f"{table.where(np.isin(values, codes))}, far from its other values."
    )


def _numbers(table: Table, name: str) -> Array:
    if name not in table.frame or table.frame[name].dtype.kind not in "fiu":
        return np.zeros(0)
    return np.asarray(table.frame[name].to_numpy(float, na_value=np.nan))


def _covariates(structure: Structure) -> list[str]:
    """Those that are used as numbers, and any readings."""
    margins = [margin for placed in structure.placed() for margin in placed.term.margins]
    labels = {n for m in margins if isinstance(m, Levels | Regions) for n in m.expression.names()}
    readings = [node for latent in structure.latents for node in latent.readings.columns]
    names = [
        *(name for node in readings for name in node.names()),
        *structure.column_names(),
        *(name for each in structure.all_predictors() for name in each.column_names()),
    ]
    return [name for name in dict.fromkeys(names) if name not in labels]
