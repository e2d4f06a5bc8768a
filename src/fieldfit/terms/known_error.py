"""The response's known error as a term: one value at each place, with a fixed covariance."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from fieldfit.arrays import Array
from fieldfit.formula.syntax import Node
from fieldfit.formula.table import Table
from fieldfit.geo.matern import Matern
from fieldfit.io.archive import storable
from fieldfit.terms.base import Term
from fieldfit.terms.gp import MOST_EXACT
from fieldfit.terms.margins import Basis, Margin
from fieldfit.terms.penalties import Penalty, scaled


@storable
class Numbered(Margin):
    """Each row names its own coefficient, or −1 for none, and a `scale` for it."""

    expression: Node
    scale: Node
    count: int

    @property
    def size(self) -> int:
        return self.count

    def read(self, table: Table) -> Array:
        return np.column_stack([table.numbers(self.expression), table.numbers(self.scale)])

    def basis(self, covariate: Array) -> Basis:
        numbers, scales = covariate[:, 0].astype(np.intp), covariate[:, 1]
        return Basis.indicators(np.maximum(numbers, 0), self.count, scales * (numbers >= 0))

    def grid(self, points: int) -> tuple[Array, Any]:
        return np.column_stack([np.arange(self.count), np.ones(self.count)]), np.arange(self.count)


@storable
class ErrorTerm(Term):
    """Its one hyperparameter is a fixed sd. As it stands here, the errors are independent."""

    def whitener(self) -> sparse.csr_array:
        """The lower triangular B whose B′B is the inverse correlation."""
        return sparse.eye_array(self.size, format="csr")

    def _precision(self) -> Any:
        whitener = self.whitener()
        return whitener.T @ whitener

    def penalty(self) -> Penalty:
        lower = sparse.tril(self._precision(), format="coo")
        return scaled(lower.row, lower.col, lower.data, self.size)


@storable
class MaternError(ErrorTerm):
    points: Array  # in the order of conditioning
    range: float
    nu: float

    def whitener(self) -> sparse.csr_array:
        return Matern(1, self.range, self.nu).whitener(self.points, MOST_EXACT)

    def positions(self) -> Array:
        return self.points


@storable
class MatrixError(ErrorTerm):
    root: Array  # the correlation's Cholesky factor

    def whitener(self) -> sparse.csr_array:
        return sparse.csr_array(linalg.lapack.dtrtri(self.root, 1)[0])

    def _precision(self) -> Any:
        return linalg.lapack.dpotri(self.root, 1)[0]
