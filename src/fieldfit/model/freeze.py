"""From formula lines and data to a `Structure`, and to the rows that it uses."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted, listing
from fieldfit.families.base import Reference
from fieldfit.formula.comparisons import check_comparisons
from fieldfit.formula.syntax import Call, Name, Node, as_written
from fieldfit.formula.table import Table, alike, is_number
from fieldfit.model.freeze_curve import freeze_curve, refuse_too_few
from fieldfit.model.imputation import imputed
from fieldfit.model.known_error import freeze_known_error, read_known_error
from fieldfit.model.lines import Lines, Side
from fieldfit.model.measured import Measured, read_measured, with_parameters
from fieldfit.model.power import power_predictor, power_shift
from fieldfit.model.readings import Units, units_of
from fieldfit.model.response import Response, freeze_response
from fieldfit.model.response_checks import (
    censoring_note,
    check_response,
    expression_notes,
    refuse_vast_error,
    response_problems,
)
from fieldfit.model.rows import complete_rows, standard_order
from fieldfit.model.specification import Specification
from fieldfit.model.structure import Latent, Predictor, Structure, coefficients_first
from fieldfit.priors.choice import CLASSIC_SD, Parameter, PriorChoice, default_sd
from fieldfit.priors.distributions import Prior, flat, normal
from fieldfit.priors.links import IDENTITY
from fieldfit.problem import Problem
from fieldfit.residuals.autoregression import SerialErrors, asked_order, read_ar
from fieldfit.residuals.correlogram import MOST_ORDER
from fieldfit.residuals.known import SD, KnownError
from fieldfit.terms import build_terms
from fieldfit.terms.base import Site, Space, Term
from fieldfit.terms.linear import Bounded, Linear, linear_terms, margin_of, with_priors
from fieldfit.terms.margins import Levels


@dataclass(frozen=True)
class Frozen:
    structure: Structure
    table: Table  # the rows that were kept
    columns: tuple[str, ...]  # those that the model uses
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def freeze(
    specification: Specification,
    frame: pd.DataFrame,
    context: Mapping[str, Any],
    missing: str,
    space: Space = Space(),  # noqa: B008
    order: int = 0,
) -> Frozen:
    """`order` is that of an ar(order="auto")."""
    lines, family = specification.lines(), specification.family
    table = Table(frame, context)
    check_comparisons(specification.nodes(), table)
    measured = [
        read_measured(name, side.measured, table)
        for name, side in lines.latents.items()
        if side.measured
    ]
    for each in measured:
        table = table.assign(each.row_columns)
    if stated := lines.mean.known and read_known_error(lines.mean.known, table, lines.response):
        table = table.assign(stated.row_columns)
    table, columns, notes = complete_rows(table, lines, measured, missing)
    response = freeze_response(lines, family, table)
    seen = response.present(table)
    if not seen.any():
        raise InputError(
            f"No rows have a value of '{response.name}'. If a workbook computes it by a "
            "formula, open and save the file, so that it holds the results."
        )
    if not seen.all():
        notes.append(
            f"{counted((~seen).sum(), 'row')} without a response: left out of the fit, "
            "but still predicted."
        )
    observed = response.observed(fitted := table.take(seen))
    check_response(response, family, observed, fitted)

    typical = space.pilot.values if space.pilot else {}
    priors = PriorChoice(specification.priors, specification.classic, typical)
    freezer = _Freezer(lines, priors, table, replace(space, rows=table), notes)
    if response.censoring:
        response = replace(response, common_limits=observed.common_limits())
        notes.append(censoring_note(observed))
    freezer.problems += response_problems(response, family, observed, fitted)
    notes += expression_notes(response)
    if stated:
        refuse_vast_error(response, fitted.numbers(SD))
        rows = np.flatnonzero(seen)[standard_order(table.take(seen), columns)]
        site = freezer.site(table.take(rows), "", Reference(0.0), None)
        freezer.known, table = freeze_known_error(stated, site, table, rows)
        freezer.table = table
        notes.append(freezer.known.description)
    latents = tuple(freezer.latent(each) for each in measured)
    structure = freezer.structure(specification, response, latents, seen, order)
    _check_names(structure)
    freezer.priors.refuse_unused()
    # All else in the context is frozen into the structure or the table by now.
    constants = {name: float(value) for name, value in context.items() if is_number(value)}
    problems = (*dict.fromkeys(freezer.problems), *_similar_levels(specification, structure, table))
    return Frozen(structure, Table(table.frame, constants), tuple(columns), tuple(notes), problems)


@dataclass
class _Freezer:
    """Builds one predictor after another, and counts their places in `values`."""

    lines: Lines
    priors: PriorChoice
    table: Table  # gains a column of mean readings with each latent covariate
    space: Space
    notes: list[str]
    size: int = 0
    done: tuple[Latent, ...] = ()
    known: KnownError | None = None
    problems: list[Problem] = field(default_factory=list)

    def structure(
        self,
        specification: Specification,
        response: Response,
        latents: tuple[Latent, ...],
        seen: Array,
        order: int,
    ) -> Structure:
        family, lines, table = specification.family, self.lines, self.table.take(seen)
        y, trials, censored, *_ = response.observed(table)
        means, (mean, *scales) = y / np.maximum(trials, 1), family.links
        means = response.in_own_units(means) if family.transform else means
        offset = table.total(lines.mean.offsets)
        if censored.any() and family.link is IDENTITY:  # other links have a scale of their own
            y = offset + imputed(y - offset, censored)
        rows = np.lexsort([trials, offset, y])  # so that even the rounding ignores their order
        found = family.references(y[rows], trials[rows], offset[rows])
        references = dict(zip(family.links, found, strict=True))
        alone, curve = dict[str, Linear](), None
        if call := lines.mean.curve:
            references[mean] = replace(references[mean], centre=0.0)
            site = self.site(table, "", references[mean], None)
            curve, own, alone = freeze_curve(call, lines, site, means, family.curve_link)
            references |= own
        predictors: list[Predictor] = []
        for (name, side), reference in zip(
            lines.parameters.items(), references.values(), strict=True
        ):
            if predictors and side:
                shift = table.total(side.offsets).mean()
                reference = replace(reference, centre=reference.centre - float(shift))
            classic = {mean: flat(), **dict.fromkeys(scales, normal(0, 10))}.get(name)
            site = self.site(table, f"{name}_" * (name != mean), reference, classic)
            shift = power_shift(means) if lines.power and name == scales[0] else 0.0
            if self.known and not self.known.nugget and name == scales[0]:
                predictors.append(Predictor(name, (), (self.known.noise,), self.size))
                continue
            predictors.append(self.predictor(name, side, site, reference, alone.get(name), shift))
        if lines.power:
            site = self.site(table, f"{scales[0]}_", references[scales[0]], None)
            predictors.append(power_predictor(site, self.size))
            self.size = predictors[-1].end
        errors = self._errors(lines.mean.ar, table, order) if lines.mean.ar else None
        parts = latents, self.size, curve, lines.power, errors, self.known
        structure = Structure(specification.family_name, response, tuple(predictors), *parts)
        if not structure.composed:
            return structure
        free = [n for n in structure.named() if n.parameter and not n.parameter.prior.is_fixed]
        refuse_too_few(len(table), len(free) if curve else 0)
        return replace(structure, predictors=tuple(coefficients_first(predictors)))

    def _errors(self, call: Call, table: Table, order: int) -> SerialErrors:
        if (asked := asked_order(call, table)) is None:  # any of these may have a prior in waiting
            self.priors.tolerate(f"ar.phi{j}" for j in range(order + 1, MOST_ORDER + 1))
        errors = read_ar(call, table, order if asked is None else asked, self.priors, self.size)
        self.size += errors.order
        if errors.order:
            self.notes.append(errors.description(table))
        return errors

    def site(self, table: Table, prefix: str, reference: Reference, classic: Prior | None) -> Site:
        latents = frozenset(self.lines.latents)
        return Site(
            table,
            latents,
            prefix,
            reference.centre,
            reference.scale,
            self.priors,
            classic,
            self.space,
            self.notes,
            self.problems,
        )

    def predictor(
        self,
        name: str,
        side: Side | None,
        site: Site,
        reference: Reference,
        alone: Linear | None = None,
        shift: float = 0.0,
    ) -> Predictor:
        """`alone` is its one term if it has no formula. `shift` adds to the `intercept_shift`s."""
        if side is None and reference.alone:
            parameter = self.priors.parameter(*reference.alone)
            alone = Bounded(parameter.name, (), (), (parameter,))
        side = side or Side()
        terms = (alone,) if alone else _terms(side, site, shift)
        if side.known and self.known and self.known.term:
            terms += (self.known.term,)
        predictor = Predictor(name, terms, side.offsets, self.size)
        self.size = predictor.end
        return predictor

    def latent(self, measured: Measured) -> Latent:
        name, unit = measured.name, measured.readings.unit
        units = units_of(unit, self.table)
        moments = with_parameters(measured, measured.readings.read(self.table, units), self.priors)
        readings = replace(moments.readings, start=self.size)
        self.problems += moments.problems
        self.size += len(readings.parameters())
        # True values are often correlated, and a prior that denied it would bias their effects.
        linked = [(Name(other.name),) for other in self.done if other.readings.unit == unit]
        side = self.lines.latents[name]
        self._check_covariates(name, side, linked, units)
        side = replace(side, linear=(*side.linear, *(p for p in linked if p not in side.linear)))
        per_unit = self.table.take(units.first_row)
        centre = float(moments.unit_means.mean() - per_unit.total(side.offsets).mean())
        sd = Parameter(f"{name}.sd", default_sd(moments.sd), moments.sd, moments.sd, 0.0)
        mean, spread = (
            Reference(centre, moments.sd),
            Reference(math.log(moments.sd), alone=(sd, CLASSIC_SD)),
        )
        site = self.site(per_unit, f"{name}_", mean, normal(0, 1000))
        predictors = (
            self.predictor(name, side, site, mean),
            self.predictor(sd.name, None, site, spread),
        )
        self.table = self.table.assign({name: moments.unit_means[units.of_row]})
        self.done += (Latent(name, readings, predictors),)
        return self.done[-1]

    def _check_covariates(
        self, name: str, side: Side, linked: list[tuple[Name]], units: Units
    ) -> None:
        plain = [node for product in side.linear if product not in linked for node in product]
        for column in (c for node in (*plain, *side.special, *side.offsets) for c in node.names()):
            if column in self.lines.latents:
                raise InputError(
                    f"The line for '{name}' can use the latent covariate '{column}' only as a "
                    "plain linear term, if that is defined on an earlier line with the same unit."
                )
            if column in self.table.frame:
                units.shared(pd.factorize(self.table.frame[column])[0] + 1.0, column, self.table)


def _terms(side: Side, site: Site, shift: float) -> tuple[Term, ...]:
    if side.curve:  # which takes the place of the intercept
        site.claimed.add(frozenset())
    for offset in side.offsets:
        site.refuse_latent(Call("offset", (offset,)))
    # A curve per level is centred in each level, so the levels need means of their own.
    by_nodes = [dict(node.keywords).get("by") for node in side.special if isinstance(node, Call)]
    factors = [(by,) for by in by_nodes if by and _is_factor(by, site)]
    linear = linear_terms(sorted(dict.fromkeys([*side.linear, *factors]), key=len), site)
    others: list[Term] = []
    # Simpler smooths claim their slopes first, in whatever order they were written.
    for node in sorted(side.special, key=lambda node: len(node.names())):
        others += build_terms(node, site)
    if not linear and not others and not side.offsets and not side.curve:
        raise InputError("A formula line needs at least one term. Write '~ 1' for an intercept.")
    shift += sum(term.intercept_shift() for term in others)
    return (*with_priors(linear, site, shift), *others)


def _is_factor(node: Node, site: Site) -> bool:
    return node.names() != [] and isinstance(margin_of(node, site), Levels)


def _similar_levels(
    specification: Specification, structure: Structure, table: Table
) -> Iterator[Problem]:
    """Levels such as 'Ash' and 'ash' may be one level typed twice, or two as 'Aa' and 'aa' are."""
    declared = [n for n in specification.nodes() if isinstance(n, Call) and n.function == "C"]
    meant = {name for node in declared for name in node.names()}
    margins = [margin for placed in structure.placed() for margin in placed.term.margins]
    if structure.errors and (group := structure.errors.group):
        margins.append(Levels(group, as_written(group), tuple(table.labels(group)[1])))
    for margin in {m.expression: m for m in margins if isinstance(m, Levels)}.values():
        if (found := alike(margin.levels)) and not meant.issuperset(margin.expression.names()):
            yield Problem(
                f"'{margin.name}' has levels that differ only in letter case or spaces: "
                f"{listing(map(repr, found))}. They are fitted as different levels.",
                f"Correct them, or write C({margin.expression}) if that is meant.",
            )


def _check_names(structure: Structure) -> None:
    names = pd.Index([named.name for named in structure.named()])
    if names.has_duplicates:
        raise InputError(f"'{names[names.duplicated()][0]}' is in the model twice. Remove one.")
    used = set(structure.column_names())
    for latent in structure.latents:
        if latent.name not in used:
            raise InputError(
                f"'{latent.name}' is defined by measured(), but no predictor of the response "
                f"uses it. Add it to one, as in 'y ~ s({latent.name})'."
            )
