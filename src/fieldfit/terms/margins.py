"""Margins: bases in one covariate. A term's design is the row-wise product of its margins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fieldfit.arrays import Array, Indices, Vector, distinct
from fieldfit.compiled import Record, kernel
from fieldfit.errors import InputError, listing
from fieldfit.formula.syntax import Call, Node, as_written
from fieldfit.formula.table import Table, as_dates
from fieldfit.io.archive import storable

# A value counts as extrapolated when it is beyond the fitted range by this share of it.
EXTRAPOLATION_MARGIN = 0.05


class Basis(NamedTuple):
    """A sparse design with equally many entries in each row.

    Rows of one cell have their entries in the same columns: row i has `values[i]` in
    `columns[cell[i]]`.
    """

    cell: Array  # (rows,)
    columns: Array  # (cells, width)
    values: Array  # (rows, width)

    @staticmethod
    def ones(rows: int) -> "Basis":
        return Basis(np.zeros(rows, np.intp), np.zeros((1, 1), np.intp), np.ones((rows, 1)))

    @staticmethod
    def indicators(column: Array, size: int, values: Array | None = None) -> "Basis":
        """Each row has one entry, by default 1, in its own of `size` columns."""
        values = np.ones(len(column)) if values is None else values
        return Basis(column, np.arange(size)[:, None], values[:, None])

    def shifted(self, by: int) -> "Basis":
        return self._replace(columns=self.columns + by)

    def joint_cells(self, other: "Basis") -> tuple[Array, Array, Array]:
        """Each row's pair of cells, numbered, and both sides' columns for each pair."""
        cell, first = distinct(self.cell * len(other.columns) + other.cell)
        return cell, self.columns[self.cell[first]], other.columns[other.cell[first]]

    def times(self, other: "Basis", stride: int) -> "Basis":
        cell, left, right = self.joint_cells(other)
        columns = left[:, :, None] + stride * right[:, None, :]
        values = self.values[:, :, None] * other.values[:, None, :]
        return Basis(cell, columns.reshape(len(left), -1), values.reshape(len(cell), -1))

    def beside(self, other: "Basis") -> "Basis":
        cell, left, right = self.joint_cells(other)
        return Basis(cell, np.hstack([left, right]), np.hstack([self.values, other.values]))

    def matrix(self, size: int) -> sparse.csr_array:
        rows, width = self.values.shape
        parts = self.values.ravel(), self.columns[self.cell].ravel(), width * np.arange(rows + 1)
        return sparse.csr_array(parts, shape=(rows, size))


class Axis(Record):
    """A margin in compiled code, which can follow a latent covariate.

    `evaluate(axis, x, cell, values)` fills each x's cell and its entries, row after row.
    """

    evaluate: Callable[[Self, Vector, Indices, Vector], None]


class Margin(ABC):
    expression: Node

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def read(self, table: Table) -> Array:
        """The covariate of each row, in the form that `basis` takes."""

    @abstractmethod
    def basis(self, covariate: Array) -> Basis: ...

    @abstractmethod
    def grid(self, points: int) -> tuple[Array, Any]:
        """Covariates that span the fitted data, and how to show them to the user."""

    def names(self) -> list[str]:
        """What each column adds to a coefficient's name."""
        return [as_written(self.expression)]

    def extrapolated(self, table: Table) -> Array:
        return np.zeros(len(self.read(table)), bool)


@storable
class Numeric(Margin):
    """A margin in a number. If `latent` names a covariate, the expression depends on it alone."""

    expression: Node
    low: float
    high: float
    latent: str | None
    dated: bool

    @abstractmethod
    def axis(self) -> tuple[Axis, Array]:
        """The compiled margin as a function of the latent covariate, and each cell's columns."""

    def read(self, table: Table) -> Array:
        return table.numbers(self.expression)

    def grid(self, points: int) -> tuple[Array, Any]:
        x = np.linspace(self.low, self.high, points)
        return x, as_dates(x) if self.dated else x

    def extrapolated(self, table: Table) -> Array:
        return beyond(self.read(table), self.low, self.high)


def beyond(x: Array, low: Any, high: Any) -> Array:
    slack = EXTRAPOLATION_MARGIN * (high - low)
    return np.asarray((x < low - slack) | (x > high + slack))


class PowerAxis(Axis):
    power: int


@kernel
def _evaluate_power(axis: PowerAxis, x: Vector, cell: Indices, values: Vector) -> None:
    for i in range(len(x)):
        values[i] = x[i]
    for _ in range(axis.power - 1):
        for i in range(len(x)):
            values[i] *= x[i]


@storable
class Value(Numeric):
    """One column: the number itself, which may be a `power` of a latent covariate."""

    power: int = 1

    @property
    def size(self) -> int:
        return 1

    def basis(self, covariate: Array) -> Basis:
        return Basis.ones(len(covariate))._replace(values=covariate[:, None])

    def axis(self) -> tuple[Axis, Array]:
        return PowerAxis(evaluate=_evaluate_power, power=self.power), np.zeros((1, 1), np.intp)


@storable
class Levels(Margin):
    """An indicator for each level. `reduced` leaves out the first, the reference."""

    expression: Node
    name: str
    levels: tuple[str, ...]
    reduced: bool = False

    @property
    def size(self) -> int:
        return len(self.levels) - self.reduced

    def names(self) -> list[str]:
        mark = "T." if self.reduced else ""
        return [f"{self.name}[{mark}{level}]" for level in self.levels[self.reduced :]]

    def read(self, table: Table) -> Array:
        codes, labels = table.labels(self.expression)
        numbers = pd.Index(self.levels).get_indexer(labels)
        if (numbers < 0).any():
            new = [label for label, number in zip(labels, numbers, strict=True) if number < 0]
            raise InputError(
                f"'{self.name}' has levels that the fit has no response for ({listing(new)}), in "
                f"{table.where(numbers[codes] < 0)}. Its fitted levels are {listing(self.levels)}. "
                f"Only a random term such as (1 | {self.expression}) can predict a new level."
            )
        return np.asarray(numbers[codes])

    def basis(self, covariate: Array) -> Basis:
        column = covariate - self.reduced
        return Basis.indicators(np.maximum(column, 0), self.size, 1.0 * (column >= 0))

    def grid(self, points: int) -> tuple[Array, Any]:
        return np.arange(len(self.levels)), np.array(self.levels, object)


def without_c(node: Node) -> Node:
    """A grouping is a factor anyway, so C(g) means g."""
    is_declared = isinstance(node, Call) and node.function == "C" and node.arguments
    return node.children()[0] if is_declared else node


def copy_of_row(margins: Sequence[Margin], table: Table) -> Array:
    """A term whose first margin is a factor has a copy for each level, and else only one."""
    by = margins[0]
    return by.read(table) if isinstance(by, Levels) else np.zeros(len(table), np.intp)


def strides(margins: Sequence[Margin]) -> list[int]:
    """How far apart a margin's columns lie in the product. The first margin varies slowest."""
    sizes = [margin.size for margin in margins]
    return [int(np.prod(sizes[number + 1 :])) for number in range(len(sizes))]


def product(margins: Sequence[Margin], covariates: Sequence[Array | None], rows: int) -> Basis:
    """The row-wise product of the margins, leaving out those whose covariate is None."""
    basis = Basis.ones(rows)
    for margin, covariate, stride in zip(margins, covariates, strides(margins), strict=True):
        if covariate is not None:
            basis = basis.times(margin.basis(covariate), stride)
    return basis
