"""All of a composed likelihood's predictors as one component.

A curve's parameters are too correlated to be updated in turn. Their joint information is Gauss
and Newton's J′WJ, where W has the bands of any autoregression. It is summed pair by pair of
designs, and for each band with the second design moved back by that many rows.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from fieldfit.arrays import Array, Integers, Vector, floats, indices, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.families.base import WEIGHT
from fieldfit.formula.table import Table
from fieldfit.model.component import Component, designs_of, prior_and_pattern
from fieldfit.model.composition import Composed, Composition, evaluate
from fieldfit.model.cross_products import Pair, add_pair, new_cross_products, new_pair
from fieldfit.model.design import Design, Truth, sum_by
from fieldfit.model.pattern import Pattern
from fieldfit.model.structure import Structure


class Coupling(Record):
    pair: Pair
    band: int
    earlier: Integers  # each row's predecessor so many rows back


class Joined(Component):
    likelihood: Composed
    couplings: tuple[Coupling, ...]  # the bands beyond the diagonal come first


def new_joined(
    structure: Structure,
    table: Table,
    truths: Mapping[str, Truth],
    values: Array,
    likelihood: Composed,
) -> Joined:
    whole, pattern = structure.joined, Pattern(structure.joined.size)
    designs = [
        design
        for line, each in enumerate(structure.predictors)
        for design in designs_of(each, table, truths, line, whole.start)
    ]
    couplings = tuple(_couplings(designs, likelihood.current.composition, pattern))
    offsets = [table.total(each.offsets) for each in structure.predictors]
    return Joined(
        likelihood=likelihood,
        information=_information,
        line=0,
        quadratic=False,
        values=values,
        start=whole.start,
        size=whole.size,
        offset=shared(floats(np.concatenate(offsets))),
        designs=tuple(designs),
        couplings=couplings,
        cross_products=new_cross_products((), 0, np.zeros(len(table))),
        **prior_and_pattern(whole, pattern),
    )


def _couplings(
    designs: list[Design], composition: Composition, pattern: Pattern
) -> Iterator[Coupling]:
    groups = [set(tape.inputs.tolist()) for tape in composition.tapes]
    for serial in composition.serial:
        of_mean = [design for design in designs if design.line in groups[0]]
        earlier = rows = np.arange(len(serial.z))
        for band in range(1, len(serial.bands)):
            earlier = np.where(earlier < 0, earlier, serial.whitening.previous[earlier])
            back = np.where(earlier < 0, rows, earlier)  # such rows have no weight in this band
            for moved in map(Design.clone, of_mean):
                moved.row = shared(indices(moved.row[back]))
                for first in of_mean:
                    yield Coupling(pair=new_pair(first, moved, pattern), band=band, earlier=back)
    by_width = sorted(designs, key=lambda design: design.width)
    for first, second in itertools.combinations_with_replacement(by_width, 2):
        if any({first.line, second.line} <= group for group in groups):
            pair = new_pair(first, second, pattern)
            yield Coupling(pair=pair, band=0, earlier=np.zeros(0, np.int64))


@helper
def _weigh(composition: Composition, coupling: Coupling, out: Vector) -> None:
    slopes, first, second = composition.slopes, coupling.pair.first.line, coupling.pair.second.line
    if coupling.band:
        serial, earlier = composition.serial[0], coupling.earlier
        band, inverse_sd = serial.bands[coupling.band], serial.inverse_sd
        for i in range(len(out)):
            scaled = band[i] * inverse_sd[i] * inverse_sd[earlier[i]]
            out[i] = scaled * slopes[0, first, i] * slopes[0, second, earlier[i]]
        return
    vectors.fill(out, 0.0)
    for j in range(len(slopes)):
        weight, left, right = composition.inner.weight[j], slopes[j, first], slopes[j, second]
        for i in range(len(out)):
            out[i] += weight[i] * left[i] * right[i]


@kernel
def _information(component: Joined, out: Vector) -> None:
    rows, weight = component.likelihood.current, component.cross_products.weight
    evaluate(rows, WEIGHT)  # the composition may have been at other rows since
    vectors.fill(out, 0.0)
    doubled = False
    for coupling in component.couplings:
        if coupling.band == 0 and not doubled:
            # A band and its transpose share their entries in one triangle, but not the diagonal.
            vectors.add(out[: component.size], 1.0, out)
            doubled = True
        _weigh(rows.composition, coupling, weight)
        sum_by(coupling.pair.row, weight, coupling.pair.weight)
        add_pair(coupling.pair, out)
