"""Z′WZ for a predictor, one pair of designs at a time.

Weights are summed over the rows that two designs share before anything is multiplied, and the
products that no latent value can move are kept until the weights change. A Gaussian's weights
change only by a factor within each group of rows that share a scale, so its products are kept too.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from fieldfit.arrays import (
    Array,
    Indices,
    Integers,
    Matrix,
    Vector,
    distinct,
    indices,
    shared,
    zeros,
)
from fieldfit.compiled import Record, helper, inlined, kernel, vectors
from fieldfit.compiled.runs import add_run, dot_run
from fieldfit.model.design import Design, sum_by
from fieldfit.model.pattern import Pattern


class Pair(Record):
    """Two designs, or one with itself, on the distinct combinations of their rows."""

    first: Design
    second: Design
    same: bool
    moves: bool
    row: Indices  # from an observation to its combination
    first_row: Indices
    second_row: Indices
    weight: Vector
    # A combination's products go to line offset + first cell × second.moving_cells + second cell
    # of `sums`; with one design, to the line of its cell.
    offset: Integers
    sums: Vector
    positions: Indices  # of the sums in the pattern


class CrossProducts(Record):
    pairs: tuple[Pair, ...]
    weight: Vector
    group: Indices  # of each row
    leaders: Indices  # the first row of each group
    base: Vector  # the weights that `unmoving` is for
    ratios: Vector  # of each group's weights to those
    unmoving: Matrix  # (group, entry of the pattern)


def new_cross_products(pairs: tuple[Pair, ...], entries: int, keys: Array) -> CrossProducts:
    """Rows with equal keys form a group."""
    group, leaders = distinct(keys)
    return CrossProducts(
        pairs=pairs,
        group=shared(indices(group)),
        leaders=shared(indices(leaders)),
        ratios=np.ones(len(leaders)),
        unmoving=np.zeros((len(leaders), entries)),
        **zeros(len(keys), "weight base"),
    )


def new_pairs(designs: Sequence[Design], pattern: Pattern) -> tuple[Pair, ...]:
    by_width = sorted(designs, key=lambda design: design.width)  # long inner loops
    return tuple(
        new_pair(a, b, pattern) for a, b in itertools.combinations_with_replacement(by_width, 2)
    )


def new_pair(first: Design, second: Design, pattern: Pattern) -> Pair:
    row, representative = distinct(first.row.astype(np.int64) * len(second.cell) + second.row)
    first_row, second_row = first.row[representative], second.row[representative]
    if first is second:
        offset, sums = np.zeros(0, np.int64), np.zeros(len(first.columns) * first.width)
        positions = pattern.add_triangles(first.columns.reshape(-1, first.width))
    else:
        a = first.fixed_cell[first_row].astype(np.int64)
        b = second.fixed_cell[second_row].astype(np.int64)
        cells, one = distinct(a * len(second.columns) + b)
        offset = ((cells - a) * first.moving_cells - b) * second.moving_cells
        left = first.columns.reshape(-1, first.moving_cells, 1, first.width, 1)
        right = second.columns.reshape(-1, 1, second.moving_cells, 1, second.width)
        positions = pattern.add(left[a[one]], right[b[one]])
        sums = np.zeros(len(positions))
    return Pair(
        first=first,
        second=second,
        same=first is second,
        moves=bool(first.followers or second.followers),
        row=first.row if first is second else shared(indices(row)),
        first_row=shared(first_row),
        second_row=shared(second_row),
        weight=np.zeros(len(first_row)),
        offset=shared(offset),
        sums=sums,
        positions=positions,
    )


def multiplications(pair: Pair) -> int:
    products = pair.first.width * pair.second.width
    return len(pair.weight) * ((products + 1) // 2 if pair.same else products)


@inlined
def _sum_squares(pair: Pair, width: int) -> None:
    cell, values, weight, sums = pair.first.cell, pair.first.values, pair.weight, pair.sums
    for r in range(len(weight)):
        at, start = cell[r] * width * width, r * width
        for a in range(width):
            weighted = weight[r] * values[np.uint64(start + a)]
            add_run(sums, at + a * width, weighted, values, start, min((a | 3) + 1, width))


@inlined
def _sum_products(pair: Pair, first_width: int, second_width: int) -> None:
    first, second, weight, sums = pair.first, pair.second, pair.weight, pair.sums
    first_cell, first_values, first_row = first.cell, first.values, pair.first_row
    second_cell, second_values, second_row = second.cell, second.values, pair.second_row
    offset, stride = pair.offset, second.moving_cells
    for r in range(len(weight)):
        i, j = first_row[r], second_row[r]
        at = (offset[r] + first_cell[i] * stride + second_cell[j]) * first_width * second_width
        for a in range(first_width):
            weighted = weight[r] * first_values[np.uint64(i * first_width + a)]
            add_run(
                sums, at + a * second_width, weighted, second_values, j * second_width, second_width
            )


@kernel
def add_pair(pair: Pair, out: Vector) -> None:
    first_width, second_width, sums, positions = (
        pair.first.width,
        pair.second.width,
        pair.sums,
        pair.positions,
    )
    vectors.fill(sums, 0.0)
    if not pair.same:
        if first_width == 1 and second_width == 4:
            _sum_products(pair, 1, 4)
        elif second_width == 16:
            _sum_products(pair, first_width, 16)
        else:
            _sum_products(pair, first_width, second_width)
        vectors.scatter_add(out, positions, sums)
        return
    if first_width == 4:
        _sum_squares(pair, 4)
    else:
        _sum_squares(pair, first_width)
    at = 0
    for line in range(len(sums) // first_width):
        count = line % first_width + 1  # of the square, only the lower triangle
        vectors.scatter_add(out, positions[at : at + count], sums[line * first_width :])
        at += count


@helper
def reweigh(products: CrossProducts, weight: Vector) -> None:
    base, group, ratios, mismatch = products.base, products.group, products.ratios, 0.0
    for g in range(len(ratios)):
        ratios[g] = weight[products.leaders[g]] / base[products.leaders[g]]
    for i in range(len(base)):
        mismatch += abs(weight[i] - ratios[group[i]] * base[i])
    if not mismatch < 1e-13 * vectors.total(weight):
        _rebase(products, weight)
    vectors.copy(products.weight, weight)
    for pair in products.pairs:
        if pair.moves:
            sum_by(pair.row, weight, pair.weight)


@kernel
def _rebase(products: CrossProducts, weight: Vector) -> None:
    own, group = products.weight, products.group
    vectors.copy(products.base, weight)
    vectors.fill(products.ratios, 1.0)
    for g in range(len(products.ratios)):
        for i in range(len(own)):
            own[i] = products.base[i] if group[i] == g else 0.0
        vectors.fill(products.unmoving[g], 0.0)
        for pair in products.pairs:
            if not pair.moves:
                sum_by(pair.row, own, pair.weight)
                add_pair(pair, products.unmoving[g])


@helper
def write_cross_products(products: CrossProducts, out: Vector) -> None:
    vectors.fill(out, 0.0)
    for g in range(len(products.ratios)):
        vectors.add(out, products.ratios[g], products.unmoving[g])
    for pair in products.pairs:
        if pair.moves:
            add_pair(pair, out)


def row_variances(pairs: Sequence[Pair], inverse: Array) -> Array:
    """The diagonal of Z Σ Z′, given Σ on the pattern."""
    out = np.zeros(len(pairs[0].row))
    for pair in pairs:
        _add_variances(pair, inverse, np.empty(len(pair.weight)), out)
    return out


@kernel
def _add_variances(pair: Pair, inverse: Vector, combined: Vector, out: Vector) -> None:
    first, second, positions, entries = pair.first, pair.second, pair.positions, pair.sums
    first_width, second_width = first.width, second.width
    first_values, second_values = first.values, second.values
    stride = second.moving_cells
    if pair.same:  # the lower triangles, with half of each diagonal, inside zeroed squares
        vectors.fill(entries, 0.0)
        at = 0
        for line in range(len(entries) // first_width):
            last = line % first_width
            for b in range(last + 1):
                share = 0.5 if b == last else 1.0
                entries[line * first_width + b] = share * inverse[positions[at + b]]
            at += last + 1
    else:
        for k in range(len(positions)):
            entries[k] = inverse[positions[k]]
    for r in range(len(combined)):
        i, j = pair.first_row[r], pair.second_row[r]
        line = second.cell[j] + (0 if pair.same else pair.offset[r] + first.cell[i] * stride)
        total = 0.0
        for a in range(first_width):
            at = (line * first_width + a) * second_width
            inner = dot_run(entries, at, second_values, j * second_width, second_width)
            total += first_values[np.uint64(i * first_width + a)] * inner
        combined[r] = 2 * total
    row = pair.row
    for i in range(len(out)):
        out[i] += combined[row[i]]
