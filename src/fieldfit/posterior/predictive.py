"""Draws of a fit's predictors on the rows of a table, a batch of rows at a time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.syntax import Call
from fieldfit.formula.table import Table
from fieldfit.model.design import follows
from fieldfit.model.structure import Predictor, Structure
from fieldfit.posterior.effects import Draws, LatentEffect, known_effects
from fieldfit.posterior.true_values import Conditional, Evidence
from fieldfit.priors.choice import name_key

BATCH_NUMBERS = 1_000_000


@dataclass(frozen=True)
class Batch:
    rows: Array
    table: Table
    draws: Draws
    known: Array  # (predictor, draw, row): all but the terms in unknown true values
    latent_effects: list[tuple[int, LatentEffect]]
    conditionals: list[Conditional]

    def predictors_at(self, true_values: Mapping[str, Array]) -> Array:
        eta = self.known.copy() if self.latent_effects else self.known
        for line, effect in self.latent_effects:
            effect.add_to(eta[line], true_values)
        return eta

    def predictors(self) -> Array:
        """With one draw of the true values for each posterior draw."""
        true_values: dict[str, Array] = {}
        for each in self.conditionals:
            keys = each.keys.tolist()
            true_values |= each.at(
                lambda name, keys=keys: np.column_stack(
                    [self.draws.noise(name, key) for key in keys]
                )  # type: ignore[misc]
            )
        return self.predictors_at(true_values)


class Predictive:
    """The predictors numbered `lines`, without the terms named in `exclude`."""

    def __init__(
        self, draws: Draws, table: Table, lines: Collection[int], exclude: Collection[str] = ()
    ):
        structure = draws.result.structure
        left_out = _excluded(structure, exclude)
        predictors = [structure.predictors[line] for line in lines]
        self.draws, self.table = draws, table
        self.terms = [
            [p for p in each.placed() if p.term.label not in left_out] for each in predictors
        ]
        self.offsets = [
            tuple(
                node
                for node in each.offsets
                if _offset_label(structure, each, node) not in left_out
            )
            for each in predictors
        ]
        margins = [margin for terms in self.terms for p in terms for margin in p.term.margins]
        used = {name for margin in margins for name in margin.expression.names()}
        self.unknown = {
            latent.name: latent
            for latent in structure.latents
            if latent.name in used and latent.name not in table.frame
        }
        units = dict.fromkeys(latent.readings.unit for latent in self.unknown.values())
        groups = [
            [each for each in structure.latents if each.readings.unit == unit] for unit in units
        ]
        self.evidence = [
            Evidence(group, table, draws.result.table, self.unknown) for group in groups
        ]

    def batches(self, parts: list[Array] | None = None) -> Iterator[Batch]:
        """By default the rows come in order."""
        size = self.rows_per_batch()
        for rows in parts or np.split(
            np.arange(len(self.table)), range(size, len(self.table), size)
        ):
            yield self._batch(rows)

    def rows_per_batch(self) -> int:
        return max(BATCH_NUMBERS // len(self.draws.values), 16)

    def _batch(self, rows: Array) -> Batch:
        table, draws = self.table.take(rows), self.draws
        conditionals = [each.conditional(rows, draws) for each in self.evidence]
        units = {
            latent.name: each.unit_of_row
            for each in conditionals
            for latent in each.latents
            if latent.name in self.unknown
        }
        known = np.empty((len(self.terms), len(draws.values), len(rows)))
        effects = []
        for line, (terms, offsets) in enumerate(zip(self.terms, self.offsets, strict=True)):
            moving = [placed for placed in terms if follows(placed.term, units)]
            plain = [placed for placed in terms if not follows(placed.term, units)]
            np.add(known_effects(plain, table, draws), table.total(offsets), out=known[line])
            effects += [(line, LatentEffect(placed, table, draws, units)) for placed in moving]
        return Batch(rows, table, draws, known, effects, conditionals)

    def extrapolated(self) -> dict[str, Array]:
        """For each covariate, the rows that lie well outside its fitted range.

        A latent covariate counts by its expected true value. This also checks every row, so that
        a fault is reported before any long work.
        """
        table, mean = self.table, self.draws.result.values.mean(axis=0, keepdims=True)
        for evidence in self.evidence:
            each = evidence.conditional(
                np.arange(len(table)), Draws(self.draws.result, slice(1), mean)
            )
            expected = each.at(lambda _: 0.0).items()
            table = table.assign(
                {n: x[0, each.unit_of_row] for n, x in expected if n in self.unknown}
            )
        found: dict[str, Array] = {}
        for terms, offsets in zip(self.terms, self.offsets, strict=True):
            table.total(offsets)
            for placed in terms:
                for name, rows in placed.term.extrapolated(table).items():
                    found[name] = found.get(name, False) | rows
        return found


def _offset_label(structure: Structure, predictor: Predictor, node: object) -> str:
    prefix = "" if predictor is structure.predictors[0] else f"{predictor.name}_"
    return f"{prefix}offset({node})"


def _excluded(structure: Structure, exclude: Collection[str]) -> set[str]:
    labels = [placed.term.label for each in structure.predictors for placed in each.placed()]
    labels += [
        _offset_label(structure, p, node) for p in structure.predictors for node in p.offsets
    ]
    return {matching(name, labels) for name in ([exclude] if isinstance(exclude, str) else exclude)}


def matching(name: str, labels: list[str]) -> str:
    """The label that a user means, who may have left in a term's options or changed its spaces."""
    spellings = {name_key(str(name)), name_key(_without_options(str(name)))}
    for label in labels:
        if name_key(label) in spellings:
            return label
    raise InputError(f"The model has no term '{name}'. {choices(str(name), dict.fromkeys(labels))}")


def _without_options(name: str) -> str:
    try:
        call = parse_expression(name)
    except InputError:
        return name
    if not isinstance(call, Call):
        return name
    return str(replace(call, keywords=tuple(pair for pair in call.keywords if pair[0] == "by")))
