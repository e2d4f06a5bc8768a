"""A design in compiled code. Each distinct row is stored once, and may follow a latent value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import (
    Array,
    Indices,
    Vector,
    distinct,
    floats,
    indices,
    row_keys,
    shared,
)
from fieldfit.compiled import Record, helper, inlined, kernel, vectors
from fieldfit.compiled.runs import add_run, dot_run
from fieldfit.formula.table import Table
from fieldfit.terms.base import Term
from fieldfit.terms.margins import Axis, Basis, Margin, Numeric, product, strides


class Truth(NamedTuple):
    """A latent covariate as a design sees it."""

    values: Array  # one per unit; the design keeps this very array
    unit_of_row: Array


class Follower(Record):
    """A margin in a latent covariate, evaluated on a design's distinct rows."""

    axis: Axis
    truth: Vector
    unit: Indices
    x: Vector
    cells: int
    width: int
    cell: Indices
    values: Vector


class Design(Record):
    """Row i has `values[row[i] × width + j]` in column `columns[cell[row[i]] × width + j]`.

    With followers, `cell` and `values` are the product of the fixed part and their margins.
    """

    row: Indices
    cell: Indices
    width: int
    columns: Indices
    by_cell: Vector  # scratch: a number for each of `columns`
    values: Vector
    scratch: Vector  # a number for each distinct row
    followers: tuple[Follower, ...]
    moving_cells: int  # the cell is fixed_cell × moving_cells + the followers' cell
    fixed_cell: Indices
    fixed_values: Vector
    direct: bool  # a single follower writes straight into `cell` and `values`
    line: int = 0  # the likelihood's predictor that it adds to


def latent_of(margin: Margin, truths: Mapping[str, object]) -> str | None:
    return margin.latent if isinstance(margin, Numeric) and margin.latent in truths else None


def follows(term: Term, truths: Mapping[str, object]) -> bool:
    return any(latent_of(margin, truths) for margin in term.margins)


def term_design(term: Term, table: Table, truths: Mapping[str, Truth], start: int) -> Design:
    """The design of a term whose first coefficient is number `start`."""
    names = [latent_of(margin, truths) for margin in term.margins]
    known = [None if name else m.read(table) for m, name in zip(term.margins, names, strict=True)]
    moving = [
        (margin, truths[name], stride)
        for margin, name, stride in zip(term.margins, names, strides(term.margins), strict=True)
        if name and isinstance(margin, Numeric)
    ]
    return new_design(product(term.margins, known, len(table)).shifted(start), moving)


def new_design(fixed: Basis, moving: Sequence[tuple[Numeric, Truth, int]] = ()) -> Design:
    units = [truth.unit_of_row for _, truth, _ in moving]
    row, first = distinct(row_keys(fixed.cell, *fixed.values.T, *units))
    fixed_cell, fixed_values = (
        shared(indices(fixed.cell[first])),
        shared(floats(fixed.values[first].ravel())),
    )
    columns, followers = fixed.columns, []
    for margin, truth, stride in moving:
        axis, own = margin.axis()
        columns = columns[:, None, :, None] + stride * own[None, :, None, :]
        columns = columns.reshape(columns.shape[0] * len(own), -1)
        followers.append(_follower(axis, own, truth, first))
    cell, values = fixed_cell, fixed_values
    direct = len(followers) == 1 and fixed.columns.size == 1 and bool((fixed_values == 1).all())
    if direct:
        cell, values = followers[0].cell, followers[0].values
    elif followers:
        cell, values = np.zeros(len(first), np.uint32), np.zeros(len(first) * columns.shape[1])
    design = Design(
        row=shared(indices(row)),
        cell=cell,
        width=columns.shape[1],
        columns=shared(indices(columns.ravel())),
        by_cell=np.zeros(columns.size),
        values=values,
        scratch=np.zeros(len(first)),
        followers=tuple(followers),
        moving_cells=len(columns) // len(fixed.columns),
        fixed_cell=fixed_cell,
        fixed_values=fixed_values,
        direct=direct,
    )
    if followers:
        follow(design)
    return design


def _follower(axis: Axis, columns: Array, truth: Truth, rows: Array) -> Follower:
    unit = truth.unit_of_row[rows]
    one_each = np.array_equal(unit, np.arange(len(truth.values)))
    return Follower(
        axis=axis,
        truth=truth.values,
        unit=shared(indices([] if one_each else unit)),
        x=truth.values if one_each else np.zeros(len(rows)),
        cells=columns.shape[0],
        width=columns.shape[1],
        cell=np.zeros(len(rows), np.uint32),
        values=np.zeros(len(rows) * columns.shape[1]),
    )


@kernel
def follow(design: Design) -> None:
    """Bring the design up to date with the latent values."""
    for follower in design.followers:
        x, truth, unit = follower.x, follower.truth, follower.unit
        for r in range(len(unit)):
            x[r] = truth[unit[r]]
        follower.axis.evaluate(follower.axis, x, follower.cell, follower.values)
    if not design.direct:
        _multiply_out(design)


@helper
def _multiply_out(design: Design) -> None:
    cell, values, width = design.cell, design.values, design.width
    filled = len(design.fixed_values) // len(cell)
    for r in range(len(cell)):
        cell[r] = design.fixed_cell[r]
        for a in range(filled):
            values[r * width + a] = design.fixed_values[r * filled + a]
    for follower in design.followers:
        own, own_width = follower.values, follower.width
        for r in range(len(cell)):
            cell[r] = cell[r] * follower.cells + follower.cell[r]
            for a in range(filled - 1, -1, -1):  # backwards, so that nothing unread is overwritten
                value = values[r * width + a]
                for b in range(own_width):
                    values[r * width + a * own_width + b] = value * own[r * own_width + b]
        filled *= own_width


@inlined
def _multiply(design: Design, width: int) -> None:
    cell, by_cell, values, out = design.cell, design.by_cell, design.values, design.scratch
    for r in range(len(cell)):
        out[r] = dot_run(values, r * width, by_cell, cell[r] * width, width)


@kernel
def add_effect(design: Design, coefficients: Vector, factor: float, eta: Vector) -> None:
    """eta += factor × Z coefficients."""
    width, effect, row = design.width, design.scratch, design.row
    columns, by_cell = design.columns, design.by_cell
    for k in range(len(columns)):
        by_cell[k] = coefficients[columns[k]]
    # Constant widths let the compiler unroll the commonest cases.
    if width == 4:
        _multiply(design, 4)
    elif width == 16:
        _multiply(design, 16)
    else:
        _multiply(design, width)
    if len(effect) == len(eta):
        vectors.add(eta, factor, effect)
    elif len(effect) == 1:
        for i in range(len(eta)):
            eta[i] += factor * effect[0]
    else:
        for i in range(len(eta)):
            eta[i] += factor * effect[row[i]]


@kernel
def sum_by(group: Indices, values: Vector, out: Vector) -> None:
    """Sum values within groups that are numbered in order of first appearance."""
    if len(out) == len(values):
        vectors.copy(out, values)
    elif len(out) <= 4:  # adding to the same few places would wait on memory at every row
        for g in range(len(out)):
            total, wanted = 0.0, np.uint32(g)
            for i in range(len(values)):
                value = values[i]
                total += value if group[i] == wanted else 0.0
            out[g] = total
    else:
        vectors.fill(out, 0.0)
        for i in range(len(values)):
            out[group[i]] += values[i]


@inlined
def _multiply_transposed(design: Design, width: int) -> None:
    cell, by_cell, values, sums = design.cell, design.by_cell, design.values, design.scratch
    for r in range(len(cell)):
        add_run(by_cell, cell[r] * width, sums[r], values, r * width, width)


@kernel
def add_transposed(design: Design, per_row: Vector, out: Vector) -> None:
    """out += Z′ per_row."""
    sum_by(design.row, per_row, design.scratch)
    vectors.fill(design.by_cell, 0.0)
    if design.width == 4:
        _multiply_transposed(design, 4)
    elif design.width == 16:
        _multiply_transposed(design, 16)
    else:
        _multiply_transposed(design, design.width)
    vectors.scatter_add(out, design.columns, design.by_cell)
