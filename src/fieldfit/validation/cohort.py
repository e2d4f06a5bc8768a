"""Several fits of the same observations, lined up row by row."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from fieldfit.arrays import Array, distinct
from fieldfit.errors import InputError, counted
from fieldfit.families.observed import Observed
from fieldfit.formula.table import Table
from fieldfit.model.readings import units_of
from fieldfit.model.rows import standard_order
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem


class Cohort(NamedTuple):
    """The observations are the rows that have a response, in the first fit's order."""

    results: Mapping[str, Result]
    rows: dict[str, Array]  # each observation's place in each fit's table
    table: Table  # of the observations, with the columns of all the fits

    def units(self) -> Array:
        """A number for each observation. Those that share a true value in any fit share one."""
        latents = [(name, each) for name, r in self.results.items() for each in r.structure.latents]
        own = (
            units_of(latent.readings.unit, self.results[name].table).of_row[self.rows[name]]
            for name, latent in latents
        )
        return linked(np.arange(len(self.table)), *own)

    def mixed_kinds(self) -> list[Problem]:
        chances = {
            name: _recorded(each, self.rows[name]).has_mass(each.structure.family)
            for name, each in self.results.items()
        }
        ranked = sorted(chances, key=lambda name: chances[name].sum())
        amounts, counts = ranked[0], ranked[-1]
        if not (differ := chances[counts] != chances[amounts]).any():
            return []
        if self.results[counts].structure.family.discrete:
            fault = "which compare only if its predictive sd is above about 0.5"
        else:
            fault = f"which do not compare, in {self.table.where(differ)}"
        return [
            Problem(
                f"'{counts}' gives probabilities and '{amounts}' gives densities, {fault}.",
                "The RMSE, MAE and CRPS of cross-validation always compare.",
            )
        ]


def _recorded(result: Result, rows: Array) -> Observed:
    return result.structure.response.observed(result.table).take(rows)


def linked(*groupings: Array) -> Array:
    """The finest grouping that splits none of these, numbered in order of first appearance."""
    count, firsts = len(groupings[0]), []
    for numbers, first in map(distinct, groupings):
        firsts.append(first[numbers])
    ends = np.tile(np.arange(count), len(firsts)), np.concatenate(firsts)
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (count, count))
    return distinct(csgraph.connected_components(links, directed=False)[1])[0]


def cohort_of(results: Mapping[str, Result]) -> Cohort:
    """Refuses fits that do not describe the same numbers."""
    (leader, first), *others = results.items()
    rows = {leader: _observed_rows(first)}
    table = first.table.take(rows[leader])
    for name, result in others:
        rows[name] = _matching_rows(table, first, result, f"'{leader}' and '{name}'")
        sides = (_recorded(results[each], rows[each]).side for each in (leader, name))
        if (differ := np.not_equal(*sides)).any():
            raise InputError(
                f"'{leader}' and '{name}' censor different rows, such as {table.where(differ)}, so "
                "their scores do not compare. Give both the same censored()."
            )
        own = result.table.take(rows[name]).frame
        table = table.assign(
            {column: own[column].array for column in own if column not in table.frame}
        )
    return Cohort(results, rows, table)


def _observed_rows(result: Result) -> Array:
    return np.flatnonzero(result.structure.response.present(result.table))


def _observed(result: Result, table: Table) -> Array:
    response = result.structure.response
    return response.in_own_units(response.read(table))


def _matching_rows(table: Table, first: Result, other: Result, names: str) -> Array:
    seen = _observed_rows(other)
    own = other.table.take(seen)
    if len(own) != len(table):
        raise InputError(
            f"{names} were fitted to different rows ({len(table):,} and {len(own):,}), so their "
            "scores do not compare. Drop the rows that any model cannot use, and fit all again."
        )
    wanted, found, misses = _observed(first, table), _observed(other, own), []
    for order in _orders(table, own, first, other):
        misses.append(~np.isclose(found[order], wanted, 1e-6, 1e-9 * np.abs(wanted).max()))
        if not misses[-1].any():
            return np.asarray(seen[order])
    responses = (f"'{each.structure.response.name}'" for each in (first, other))
    raise InputError(
        f"{names} describe different numbers: {' and '.join(responses)} differ in "
        f"{counted(int(misses[0].sum()), 'row')}, such as {table.where(misses[0])}. Fit one "
        "response on the same rows. A transformation counts only if the formula makes it, as in "
        "'log(y) ~ x'."
    )


def _orders(table: Table, own: Table, first: Result, other: Result) -> Iterator[Array]:
    """Ways in which the rows of `own` may pair up with the table's."""
    index: pd.Index = own.frame.index
    if index.is_unique and table.frame.index.is_unique:
        by_label = index.get_indexer(table.frame.index)
        if (by_label >= 0).all():
            yield by_label
    yield np.arange(len(own))
    used = dict.fromkeys(first.columns + other.columns)
    if shared := [name for name in used if name in table.frame and name in own.frame]:
        yield standard_order(own, shared)[np.argsort(standard_order(table, shared))]
