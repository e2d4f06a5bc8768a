"""A likelihood in which a family's predictors are functions of the model's, or rows correlate.

That is so with a curve, with `sigma ~ log(mu)` and with `ar`. Its `Rows` have a line for each of
the model's predictors, so the engines treat it like a family. Under `ar`, a row's log density is
that given the rows before it.
"""

import math
from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array, Cube, Matrix, Vector, zeros
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.compiled.special import HALF_LOG_TWO_PI, exp
from fieldfit.curves.tape import Tape, new_tape, run
from fieldfit.families.base import DENSITY, WEIGHT, Rows
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.syntax import Call, Name, Node, Operation, substituted
from fieldfit.formula.table import Table
from fieldfit.model.likelihood import Likelihood
from fieldfit.model.structure import Structure
from fieldfit.residuals.whitening import (
    Whitening,
    precision_bands,
    set_phi,
    whiten,
    whiten_transposed,
)


class Serial(Record):
    whitening: Whitening
    values: Vector  # the whole model's
    start: int  # of φ
    inverse_sd: Vector
    z: Vector
    innovations: Vector
    bands: Matrix  # of the precision of z, to the order's lag


class Composition(Record):
    """Its arrays describe the rows that were evaluated last."""

    family: Callable[[Rows, int], None]
    inner: Rows  # the family's
    tapes: tuple[Tape, ...]  # one for each of the family's predictors
    slopes: Cube  # (the family's predictor, the model's, row)
    serial: tuple[Serial, ...]  # none or one


class ComposedRows(Rows):
    composition: Composition


class Composed(Likelihood):
    current: ComposedRows
    trial: ComposedRows


def family_tape(structure: Structure, line: int, table: Table, repeats: int = 1) -> Tape:
    """For one of the family's predictors, with each row taken `repeats` times running."""

    def numbers(node: Node) -> Array:
        known = structure.curve.with_time(table) if structure.curve else table
        return known.numbers(node).repeat(repeats)

    expression = _expressions(structure)[line]
    return new_tape(expression, _names(structure), len(table) * repeats, numbers)


def inputs_of(structure: Structure, line: int) -> list[int]:
    """The model's predictors on which the value of one depends."""
    if line >= len(structure.family.links) or not structure.composed:
        return [line]
    used = _expressions(structure)[line].names()
    return [number for number, name in enumerate(_names(structure)) if name in used]


def _names(structure: Structure) -> list[str]:
    return [f" {line}" for line in range(len(structure.predictors))]  # no column has such a name


def _expressions(structure: Structure) -> list[Node]:
    names = _names(structure)
    link, mean = structure.family.curve_link, structure.predictors[0]
    lines: list[Node] = [Name(name) for name in names[: len(structure.family.links)]]
    if curve := structure.curve:
        own = curve.on_predictors(names[len(lines) :][: len(curve.parameters)])
        own = substituted(parse_expression(link.expression), {"x": own})
        lines[0] = Operation(("+",), (own, lines[0])) if mean.terms or mean.offsets else own
    if structure.power:
        mu = substituted(parse_expression(link.inverse_expression), {"x": lines[0]})
        term = Operation(("*",), (Name(names[-1]), Call("log", (mu,))))
        lines[1] = Operation(("+",), (lines[1], term))
    return lines


def new_composed(structure: Structure, table: Table, plain: Likelihood, values: Array) -> Composed:
    inner = plain.current
    shape, errors = (len(structure.predictors), len(table)), structure.errors
    serial = [
        Serial(
            whitening=errors.whitening(table),
            values=values,
            start=errors.start,
            bands=np.zeros((errors.order + 1, len(table))),
            **zeros(len(table), "inverse_sd z innovations"),
        )
        for errors in ([errors] if errors and errors.order else [])
    ]
    composition = Composition(
        family=plain.family,
        inner=inner,
        tapes=tuple(family_tape(structure, line, table) for line in range(len(inner.eta))),
        slopes=np.zeros((len(inner.eta), *shape)),
        serial=tuple(serial),
    )
    current, trial = (
        ComposedRows(
            y=inner.y,
            extra=inner.extra,
            eta=np.zeros(shape),
            log_density=np.zeros(len(table)),
            score=np.zeros(shape),
            weight=np.zeros((0, 0)),  # the predictors are coupled, so `joined` works it out
            composition=composition,
        )
        for _ in range(2)
    )
    return Composed(family=evaluate, current=current, trial=trial)  # type: ignore[arg-type]


@helper
def _evaluate_series(serial: Serial, rows: Rows, order: int) -> None:
    """The Gaussian's kernel, for correlated rows."""
    whitening, out = serial.whitening, rows.log_density
    if not set_phi(whitening, serial.values[serial.start :]):
        vectors.fill(out, -math.inf)
        return
    y, mu, log_sd = rows.y, rows.eta[0], rows.eta[1]
    inverse_sd, z, u = serial.inverse_sd, serial.z, serial.innovations
    for i in range(len(y)):
        inverse_sd[i] = exp(-log_sd[i])
        z[i] = (y[i] - mu[i]) * inverse_sd[i]
    whiten(whitening, z, u)
    log_leads, pattern = whitening.log_leads, whitening.pattern
    for i in range(len(y)):
        out[i] = log_leads[pattern[i]] - HALF_LOG_TWO_PI - log_sd[i] - 0.5 * u[i] * u[i]
    if order > DENSITY:
        by_mean, by_scale = rows.score[0], rows.score[1]
        whiten_transposed(whitening, u, by_mean)
        for i in range(len(y)):
            by_mean[i], by_scale[i] = by_mean[i] * inverse_sd[i], by_mean[i] * z[i] - 1
    if order >= WEIGHT:
        precision_bands(whitening, len(whitening.phi), serial.bands)
        for i in range(len(y)):
            rows.weight[0, i], rows.weight[1, i] = serial.bands[0, i] * inverse_sd[i] ** 2, 2.0


@kernel
def evaluate(rows: ComposedRows, order: int) -> None:
    composition = rows.composition
    inner, tapes = composition.inner, composition.tapes
    for j in range(len(tapes)):
        run(tapes[j], rows.eta, inner.eta[j], composition.slopes[j], order > DENSITY)
    if len(composition.serial):
        _evaluate_series(composition.serial[0], inner, order)
    else:
        composition.family(inner, order)
    vectors.copy(rows.log_density, inner.log_density)
    if order > DENSITY:
        for line in range(len(rows.score)):
            vectors.fill(rows.score[line], 0.0)
        for j in range(len(tapes)):
            for line in tapes[j].inputs:
                out, slopes, score = rows.score[line], composition.slopes[j, line], inner.score[j]
                for i in range(len(out)):
                    out[i] += slopes[i] * score[i]
