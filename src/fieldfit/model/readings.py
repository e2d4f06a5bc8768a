"""The readings of a latent covariate, taken from a table unit by unit.

Reading m of a unit with true value x is

    w_m = shift_m + c + gain_m (x − c) + error_m,

where c is the mean of all readings (0 with gains but no shifts), the shifts sum to zero and the
first gain is 1. The errors have the covariance S C S. C is known for each unit, and S is
diagonal: the estimated error sds, or the identity if the variances were given.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldfit.arrays import Array, distinct
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.priors.choice import Parameter


class Units(NamedTuple):
    name: str
    of_row: Array
    first_row: Array

    def shared(self, values: Array, what: str, table: Table) -> Array:
        """One value per unit from one per row (the first axis). Blanks give way to values."""
        if len(self.first_row) == len(values):
            return values
        result = np.full((len(self.first_row), *values.shape[1:]), np.nan)
        np.fmax.at(result, self.of_row, values)
        differ = (np.abs(result[self.of_row] - values) > 1e-9 * np.abs(values)).reshape(
            len(values), -1
        )
        if differ.any():
            rows = self.of_row == self.of_row[differ.any(axis=1).argmax()]
            raise InputError(
                f"'{what}' differs between rows of one '{self.name}', such as {table.where(rows)}. "
                "A unit has one true value: repeat the same numbers on all its rows, with a "
                "column for each reading, or leave out unit=."
            )
        return result


def units_of(unit: Node | None, table: Table) -> Units:
    """Units in order of first appearance. Without `unit`, each row is its own."""
    if unit is None:
        return Units("row", np.arange(len(table)), np.arange(len(table)))
    return Units(as_written(unit), *distinct(table.labels(unit)[0]))


class Observed(NamedTuple):
    units: Units
    values: Array  # (unit, reading), NaN where missing
    covariance: Array  # (unit, reading, reading): C, with the identity's entries where missing


@storable
class Readings:
    columns: tuple[Node, ...]
    unit: Node | None
    # C is `matrix` scaled by the root of any `variances`, or else the columns `entries`.
    matrix: Array
    variances: tuple[Node, ...]
    entries: tuple[Node, ...]
    # The rest follows from the data. The parameters lie in `values` from `start`, in this order.
    centre: float = 0.0
    shifts: tuple[Parameter, ...] = ()
    gains: tuple[Parameter, ...] = ()
    error_sds: tuple[Parameter, ...] = ()
    start: int = 0

    def parameters(self) -> tuple[Parameter, ...]:
        return (*self.shifts, *self.gains, *self.error_sds)

    def nodes(self) -> tuple[Node, ...]:
        return (*self.columns, *self.variances, *self.entries)

    def read(self, table: Table, units: Units) -> Observed:
        count = len(self.columns)
        values = _per_unit(self.columns, table, units)
        if self.entries:
            covariance = _per_unit(self.entries, table, units).reshape(-1, count, count)
        else:
            variances = (
                _per_unit(self.variances, table, units) if self.variances else np.ones_like(values)
            )
            sds = np.sqrt(np.maximum(variances, 0))
            covariance = self.matrix * sds[:, :, None] * sds[:, None, :]
        seen = ~np.isnan(values)
        both = seen[:, :, None] & seen[:, None, :]
        observed = Observed(units, values, np.where(both, covariance, np.eye(count)))
        self._check_covariance(observed, table)
        return observed

    def _check_covariance(self, observed: Observed, table: Table) -> None:
        covariance = observed.covariance
        source = (
            "covariance"
            if self.entries
            else f"variance ({', '.join(map(str, dict.fromkeys(self.variances)))})"
        )
        variances = np.diagonal(covariance, axis1=1, axis2=2)
        faults: dict[str, Any] = {
            "is missing": np.isnan(covariance).any(axis=(1, 2)),
            "is not positive definite": (variances <= 0).any(axis=1),
        }
        if self.entries and not any(bad.any() for bad in faults.values()):
            faults["is not positive definite"] = ~is_covariance(covariance)
        for fault, bad in faults.items():
            if bad.any():
                raise InputError(
                    f"The error {source} {fault} in {table.where(bad[observed.units.of_row])}. "
                    "Every reading needs a positive error variance (a tiny one, if it is exact), "
                    "and correlations below 1."
                )


def is_covariance(matrices: Array) -> Array:
    """Whether each matrix is symmetric and positive definite."""
    variances = np.diagonal(matrices, axis1=-2, axis2=-1)
    sds = np.sqrt(np.where(variances > 0, variances, 1))
    correlation = matrices / sds[..., :, None] / sds[..., None, :]
    symmetric = (np.abs(correlation - correlation.swapaxes(-1, -2)) < 1e-6).all(axis=(-2, -1))
    return np.asarray(symmetric & (np.linalg.eigvalsh(correlation)[..., 0] > 1e-10))


def _per_unit(nodes: Sequence[Node], table: Table, units: Units) -> Array:
    found = {
        node: units.shared(table.numbers(node, missing=True), as_written(node), table)
        for node in dict.fromkeys(nodes)
    }
    return np.column_stack([found[node] for node in nodes])
