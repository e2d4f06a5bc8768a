"""The true values of latent covariates in any rows, given their readings but not the response.

For one posterior draw, the lines of the covariates that share a unit make their true values
jointly Gaussian, and so are they given the readings.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, Matrix, distinct, row_keys
from fieldfit.compiled import kernel, vectors
from fieldfit.errors import InputError, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from fieldfit.model.gauge import Gauge, new_gauge, reduce
from fieldfit.model.readings import Observed, Units, units_of
from fieldfit.model.structure import Latent
from fieldfit.posterior.effects import Draws, add_known_effects, by_draw_and_row
from fieldfit.posterior.identity import identities

EXACT = 1e18  # the precision of a true value that is given, relative to its line's


@dataclass(frozen=True)
class Conditional:
    """Arrays are (draw, unit). Each covariate is conditional on those before it."""

    latents: list[Latent]
    unit_of_row: Array
    keys: Array  # each unit's identity
    precision: list[list[Array]]  # the lower triangle
    pull: list[Array]

    def at(self, noise: Iterable[Array | float]) -> dict[str, Array]:
        """The true values that standard normal noise, for each covariate, leads to."""
        deviations: list[Array] = []
        for z, row, pull in zip(noise, self.precision, self.pull, strict=True):
            pull = pull - sum(entry * t for entry, t in zip(row, deviations, strict=False))
            deviations.append(pull / row[-1] + z / np.sqrt(row[-1]))
        pairs = zip(self.latents, deviations, strict=True)
        return {latent.name: latent.readings.centre + t for latent, t in pairs}


class Evidence:
    """What a table says about the latent covariates that share one unit."""

    def __init__(
        self, latents: list[Latent], table: Table, training: Table, needed: Collection[str]
    ):
        unit = latents[0].readings.unit
        has_unit = unit is not None and all(name in table.frame for name in unit.names())
        self.table, self.units = table, units_of(unit if has_unit else None, table)
        found = [
            _observed(latent, table, training, self.units, latent.name in needed)
            for latent in latents
        ]
        while found[-1] is None and latents[-1].name not in table.frame:
            latents, found = latents[:-1], found[:-1]  # nothing is known or asked of this one
        self.latents, self.observed = latents, found
        # With no unit, rows are told apart by their readings and by how often those came before.
        readings = [
            name for each in latents for node in each.readings.columns for name in node.names()
        ]
        names = unit.names() if unit is not None and has_unit else readings
        self.keys = identities(table.take(self.units.first_row), names)

    def conditional(self, rows: Array, draws: Draws) -> Conditional:
        unit_of_row, first = distinct(self.units.of_row[rows])
        units = self.units.of_row[rows][first]
        table, count = self.table.take(self.units.first_row[units]), len(self.latents)
        precision = [
            [np.zeros((len(draws.values), len(units))) for _ in range(a + 1)] for a in range(count)
        ]
        pull = [row[0].copy() for row in precision]
        for a, (latent, observed) in enumerate(zip(self.latents, self.observed, strict=True)):
            weight = np.exp(-2 * draws.values[:, [latent.predictors[1].start]])
            mean, slopes = self._line(a, table, draws)
            for b, slope in enumerate(slopes):
                pull[b] += weight * slope * mean
                for c in range(b + 1):
                    precision[b][c] += weight * slope * slopes[c]
            if latent.name in table.frame:
                precision[a][a] += EXACT * weight
                pull[a] += (
                    EXACT * weight * (table.numbers(Name(latent.name)) - latent.readings.centre)
                )
            elif observed:
                own = observed._replace(
                    values=observed.values[units], covariance=observed.covariance[units]
                )
                _add_readings(
                    new_gauge(latent.readings, own), draws.values, precision[a][a], pull[a]
                )
        for a in reversed(range(count)):  # integrate the later ones out of the earlier
            for b in range(a):
                share = precision[a][b] / precision[a][a]
                pull[b] -= share * pull[a]
                for c in range(b + 1):
                    precision[b][c] -= share * precision[a][c]
        return Conditional(self.latents, unit_of_row, self.keys[units], precision, pull)

    def _line(self, number: int, table: Table, draws: Draws) -> tuple[Array, list[Array | float]]:
        """A line as Σ slopes × t ~ N(mean, sd²), where t is a true value less its centre."""
        latent, earlier = self.latents[number], self.latents[:number]
        line = latent.predictors[0]
        at_centres = table.assign({each.name: each.readings.centre for each in earlier})
        mean = by_draw_and_row(table.total(line.offsets), draws)
        add_known_effects(list(line.placed()), at_centres, draws, mean)
        places = {
            t.margins[0].expression: where for t, where, _ in line.placed() if len(t.margins) == 1
        }
        slopes = [-draws.values[:, places[Name(each.name)]] for each in earlier]
        return mean - latent.readings.centre, [*slopes, 1.0]


@kernel
def _add_readings(gauge: Gauge, values: Matrix, precision: Matrix, pull: Matrix) -> None:
    for draw in range(len(values)):
        reduce(gauge, values[draw])
        vectors.add(precision[draw], 1.0, gauge.information)
        vectors.add(pull[draw], 1.0, gauge.pull)


def _observed(
    latent: Latent, table: Table, training: Table, units: Units, needed: bool
) -> Observed | None:
    readings = latent.readings
    if latent.name in table.frame:
        return None
    wanted = dict.fromkeys(name for node in readings.nodes() for name in node.names())
    absent = [name for name in wanted if name in training.frame and name not in table.frame]
    if absent and all(
        name.startswith((f"{latent.name}.cov[", f"{latent.name}.var[")) for name in absent
    ):
        return readings.read(table.assign(_looked_up(latent, absent, table, training)), units)
    if absent and needed:
        raise InputError(
            f"The data need either the true '{latent.name}' as a column, or all that describes its "
            f"readings. They lack {listing(absent)}."
        )
    return None if absent else readings.read(table, units)


def _looked_up(latent: Latent, names: list[str], table: Table, training: Table) -> dict[str, Array]:
    """Errors that the fit was given as an array with one entry per row, found by their readings."""

    def keys(rows: Table) -> Array:
        return row_keys(
            *(
                np.nan_to_num(rows.numbers(n, missing=True), nan=np.inf)
                for n in latent.readings.columns
            )
        )

    known = training.frame[names].set_axis(keys(training)).reset_index().drop_duplicates()
    known = known.drop_duplicates("index", keep=False).set_index("index")
    places = known.index.get_indexer(pd.Index(keys(table)))
    if (places < 0).any():
        raise InputError(
            f"The errors of '{latent.name}' were given row by row, and are not known for "
            f"{table.where(places < 0)}. Add the columns {listing(names)}, "
            f"or the true '{latent.name}'."
        )
    return {name: known[name].to_numpy()[places] for name in names}
