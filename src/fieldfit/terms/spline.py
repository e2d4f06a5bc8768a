"""Cubic B-splines on equally spaced knots, continued linearly beyond the outer knots."""

import numpy as np

from fieldfit.arrays import Array, Indices, Vector, floats
from fieldfit.compiled import kernel, widest_vectors
from fieldfit.compiled.special import clamp
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.terms.margins import Axis, Basis, Numeric


class SplineAxis(Axis):
    low: float
    spacing: float
    intervals: float
    cyclic: bool


@kernel
def _evaluate(axis: SplineAxis, x: Vector, cell: Indices, values: Vector) -> None:
    widest_vectors()
    low, per_unit, intervals = axis.low, 1 / axis.spacing, axis.intervals
    turns_per_interval = 1 / intervals if axis.cyclic else 0.0
    for i in range(len(x)):
        t = (x[i] - low) * per_unit
        t -= intervals * np.floor(t * turns_per_interval)
        interval = clamp(np.floor(t), 0.0, intervals - 1) if t > 0 else 0.0  # NaN too stays inside
        u = clamp(t - interval, 0.0, 1.0)
        v, outside = 1 - u, t - interval - u
        cell[i] = np.int32(interval)
        values[4 * i] = v * v * (v * (1 / 6) - 0.5 * outside)
        values[4 * i + 1] = 2 / 3 + u * (u * (0.5 * u - 1) + outside * (1.5 * u - 2))
        values[4 * i + 2] = 2 / 3 + v * (v * (0.5 * v - 1) - outside * (1.5 * v - 2))
        values[4 * i + 3] = u * u * (u * (1 / 6) + 0.5 * outside)


@storable
class Spline(Numeric):
    """`count` basis functions on [low, high], which is one period if `cyclic`."""

    count: int
    cyclic: bool

    @property
    def size(self) -> int:
        return self.count

    def axis(self) -> tuple[Axis, Array]:
        intervals = self.count if self.cyclic else self.count - 3
        axis = SplineAxis(
            evaluate=_evaluate,
            low=self.low,
            spacing=(self.high - self.low) / intervals,
            intervals=intervals,
            cyclic=self.cyclic,
        )
        return axis, (np.arange(intervals)[:, None] + np.arange(4)) % self.count

    def basis(self, covariate: Array) -> Basis:
        axis, columns = self.axis()
        cell, values = np.empty(len(covariate), np.uint32), np.empty((len(covariate), 4))
        axis.evaluate(axis, floats(covariate), cell, values.ravel())
        return Basis(cell.astype(np.intp), columns, values)

    def extrapolated(self, table: Table) -> Array:
        return super().extrapolated(table) & (not self.cyclic)

    def penalty(self) -> Array:
        """D′D, where D takes second differences of the coefficients."""
        identity = np.eye(self.count)
        differences = np.diff(np.vstack([identity, identity[: 2 * self.cyclic]]), 2, axis=0)
        return np.asarray(differences.T @ differences)

    def eigenvalues(self) -> Array:
        """Those of the penalty, with exact zeros for what it leaves free."""
        values = np.linalg.eigvalsh(self.penalty())
        values[: 1 if self.cyclic else 2] = 0
        return values
