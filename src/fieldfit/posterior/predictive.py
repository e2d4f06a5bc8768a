"""Draws of a fit's predictors on the rows of a table, a batch of rows at a time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.tape import evaluate
from fieldfit.errors import InputError, choices
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.syntax import Call, as_written
from fieldfit.formula.table import Table
from fieldfit.model.composition import family_tape, inputs_of
from fieldfit.model.design import follows
from fieldfit.model.structure import Predictor, Structure
from fieldfit.posterior.effects import Draws, LatentEffect, add_known_effects, by_draw_and_row
from fieldfit.posterior.holding import held_names, holding, under
from fieldfit.posterior.linked_sums import linked_sum
from fieldfit.posterior.true_values import Conditional, Evidence
from fieldfit.priors.choice import name_key
from fieldfit.priors.links import Link
from fieldfit.residuals.known import LABEL

BATCH_NUMBERS = 1_000_000
FITTED, STATED, NOWHERE = "as fitted", "as stated", "nowhere"


@dataclass(frozen=True)
class Batch:
    rows: Array
    table: Table
    draws: Draws
    known: Array  # (predictor, draw, row): all but the terms in unknown true values
    latent_effects: list[tuple[int, LatentEffect]]
    conditionals: list[Conditional]
    wanted: list[int]  # the numbers of the predictors that were asked for
    inputs: list[int]  # and of those in `known`

    def predictors_at(self, true_values: Mapping[str, Array]) -> Array:
        eta = self.known.copy(order="K") if self.latent_effects else self.known
        for line, effect in self.latent_effects:
            eta[line] += effect.at(true_values)
        return eta if self.inputs is self.wanted else self._composed(eta)

    def _composed(self, eta: Array) -> Array:
        structure, count = self.draws.result.structure, len(self.draws.values)
        flat = np.zeros((len(structure.predictors), eta[0].size))
        flat[self.inputs] = eta.swapaxes(1, 2).reshape(len(eta), -1)
        lines = [
            evaluate(family_tape(structure, line, self.table, count), flat)[0]
            if line < len(structure.family.links)
            else flat[line]
            for line in self.wanted
        ]
        found = np.reshape(lines, (len(lines), -1, count))
        if structure.power and 1 in self.wanted:
            # A new group's mean can fall below 0 in a few draws, where log(mu) gives no scale.
            scale = found[self.wanted.index(1)]
            scale[:] = np.where(np.isnan(scale), np.fmin.reduce(scale, axis=1)[:, None], scale)
        return found.swapaxes(1, 2)

    def predictors(self) -> Array:
        """With one draw of the true values for each posterior draw."""
        true_values: dict[str, Array] = {}
        for each in self.conditionals:
            keys = each.keys.tolist()
            noise = [
                np.array([self.draws.noise(x.name, key) for key in keys]).T for x in each.latents
            ]
            true_values |= each.at(noise)
        return self.predictors_at(true_values)


class Predictive:
    """The predictors numbered `lines`, without the terms named in `exclude`.

    `setting` overrides columns in the predictors, but not in what the rows say of true values.
    With `own_terms`, a curve and log(mu) are left out too.

    `error` says where a known error goes: as `FITTED`, into sigma as `STATED`, or `NOWHERE`. By
    default it is as fitted, unless that would leave the rows no noise.
    """

    def __init__(
        self,
        draws: Draws,
        table: Table,
        lines: Collection[int],
        exclude: Collection[str] = (),
        setting: Mapping[str, object] | None = None,
        own_terms: bool = False,
        error: str | None = None,
    ):
        structure = draws.result.structure
        left_out = _excluded(structure, exclude)
        self._error = error or (STATED if structure.correlated else FITTED)
        left_out |= {LABEL} if structure.known and self._error != FITTED else set()
        table = structure.known.with_sds(table) if structure.known else table
        self.wanted = list(lines)
        needs = [[line] if own_terms else inputs_of(structure, line) for line in lines]
        self.direct = needs == [[line] for line in lines]  # no curve or log(mu) lies between
        self.inputs = self.wanted if self.direct else sorted(set().union(*needs))
        predictors = [structure.predictors[line] for line in self.inputs]
        held = held_names(structure, setting) if setting else {}
        self.draws, self.table = draws, under(setting, table, held) if setting else table
        self.terms = [
            [holding(p, held) for p in each.placed() if p.term.label not in left_out]
            for each in predictors
        ]
        self.offsets = [
            tuple(
                node
                for node in each.offsets
                if _offset_label(structure, each, node) not in left_out
            )
            for each in predictors
        ]
        used = {name for terms in self.terms for p in terms for name in p.term.covariates()}
        self.unknown = {
            latent.name: latent
            for latent in structure.latents
            if latent.name in used and latent.name not in self.table.frame
        }
        units = dict.fromkeys(latent.readings.unit for latent in self.unknown.values())
        groups = [
            [each for each in structure.latents if each.readings.unit == unit] for unit in units
        ]
        self.evidence = [
            Evidence(group, table, draws.result.table, self.unknown) for group in groups
        ]

    def batches(self, rows: Array | None = None, together: Array | None = None) -> Iterator[Batch]:
        """These rows, or all, in any order. Rows with one number in `together` stay adjacent.

        By default those are the rows of a unit, whose true values are then worked out once.
        """
        rows = np.arange(len(self.table)) if rows is None else rows
        if together is None and self.evidence:
            together = self.evidence[0].units.of_row
        size = max(BATCH_NUMBERS // len(self.draws.values) // max(len(self.inputs) - 1, 1), 16)
        cuts = np.arange(size, len(rows), size)
        if together is not None:
            rows = rows[np.argsort(together[rows], kind="stable")]
            cuts = np.searchsorted(together[rows], together[rows[cuts]])
        for part in np.split(rows, cuts):
            if len(part):
                yield self._batch(part)

    def _batch(self, rows: Array) -> Batch:
        table, draws = self.table.take(rows), self.draws
        conditionals = [each.conditional(rows, draws) for each in self.evidence]
        units = {
            latent.name: each.unit_of_row
            for each in conditionals
            for latent in each.latents
            if latent.name in self.unknown
        }
        effects = [
            (line, LatentEffect(placed, table, draws, units))
            for line, terms in enumerate(self.terms)
            for placed in terms
            if follows(placed.term, units)
        ]
        known = self.known(table, range(len(self.terms)))
        return Batch(rows, table, draws, known, effects, conditionals, self.wanted, self.inputs)

    def known(self, table: Table, lines: range) -> Array:
        """(predictor, draw, row) of all but the terms in unknown true values."""
        offsets = np.array([table.total(self.offsets[line]) for line in lines])
        known = by_draw_and_row(offsets, self.draws)
        for line, out in zip(lines, known, strict=True):
            plain = [each for each in self.terms[line] if not follows(each.term, self.unknown)]
            add_known_effects(plain, table, self.draws, out)
            error = self.draws.result.structure.known
            if error and self._error != FITTED and self.inputs[line] == 1:
                out[:] = error.log_sd(out, table, observed=self._error == STATED)
        return known

    def linked_sum(self, link: Link, weights: Array) -> Array:
        """The weighted sum of the first predictor's inverse link, if no true value is unknown."""
        parts = [self.draws.term_on(placed, self.table) for placed in self.terms[0]]
        terms = [(term.basis(self.table).matrix(term.size), draws) for term, draws in parts]
        offset = self.table.total(self.offsets[0])
        return linked_sum(terms, offset, link, weights, len(self.draws.values))

    def extrapolated(self) -> dict[str, Array]:
        """For each covariate, the rows that lie well outside its fitted range.

        A latent covariate counts by its expected true value. This also checks every row, so that
        a fault is reported before any long work.
        """
        table, result = self.table, self.draws.result
        for evidence in self.evidence:
            at_mean = Draws.at(result, result.mean_values[None])
            each = evidence.conditional(np.arange(len(table)), at_mean)
            expected = each.at([0.0] * len(each.latents)).items()
            table = table.assign(
                {n: x[0, each.unit_of_row] for n, x in expected if n in self.unknown}
            )
        found: dict[str, Array] = {}
        if (curve := result.structure.curve) and not self.direct:
            found = {as_written(m.expression): m.extrapolated(table) for m in curve.covariates}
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
