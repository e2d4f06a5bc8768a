"""A response whose error is known.

Independent errors are the Gaussian's sd. Correlated ones are a term of the mean. Without a nugget,
a trace of independent noise is then left for the likelihood, so engines need nothing new.
"""

import functools

import numpy as np
from scipy import sparse

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Call, Literal, Name, Node, Operation
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.terms.known_error import ErrorTerm

LABEL = "known_error"
# Columns that follow the rows into folds and files.
SD, PLACE = Name(f"{LABEL}.row_sd"), Name(f"{LABEL}.place")
TRACE = 0.002  # the noise's sd, as a share of the error's


@storable
class KnownError:
    description: str
    given: Node | None  # each row's sd, where columns decide it
    inflation: float  # of the variance
    typical: float  # the root mean square sd, once inflated
    term: ErrorTerm | None
    nugget: bool
    independent: bool  # as stated, however it is treated

    @property
    def is_correlated(self) -> bool:
        """Whether rows have no noise of their own, and so no likelihood one by one."""
        return self.term is not None and not self.nugget

    @property
    def noise(self) -> Node:
        """The log sd that is left to the likelihood, unless there is a nugget."""
        return Call("log", (Operation(("*",), (SD, Literal(TRACE))) if self.term else SD,))

    def with_sds(self, table: Table) -> Table:
        """New rows get their own sd where they give one, and else the typical one."""
        if SD.name in table.frame:
            return table
        sds = np.full(len(table), np.nan)
        if self.given and all(n in table.frame or n in table.context for n in self.given.names()):
            sds = read_sds(self.given, table) * self.inflation**0.5
        return table.assign({SD.name: np.nan_to_num(sds, nan=self.typical)})

    def log_sd(self, log_sigma: Array, table: Table, observed: bool) -> Array:
        """Any nugget, and for an `observed` value the error as stated, without inflation."""
        variance = table.numbers(SD) ** 2 / self.inflation * observed
        return np.asarray(0.5 * np.log(np.exp(2 * log_sigma) * self.nugget + variance + 1e-300))

    @functools.cached_property
    def _whitener(self) -> sparse.csr_array:
        assert self.term
        return self.term.whitener()

    def conditioned(self, table: Table, errors: Array, on_all: bool) -> tuple[Array, Array]:
        """The mean (draw, row) and the sd of each error, given the earlier ones or all others.

        The table must hold all the rows that have a response.
        """
        places, sds = table.numbers(PLACE).astype(int), table.numbers(SD)
        whitener, z = self._whitener, np.empty(errors.T.shape)
        z[places] = (errors / sds).T
        if on_all:
            pull, precision = whitener.T @ (whitener @ z), whitener.power(2).sum(axis=0)
        else:
            pull, precision = (
                whitener.diagonal()[:, None] * (whitener @ z),
                whitener.diagonal() ** 2,
            )
        return sds * (z - pull / precision[:, None])[places].T, sds / np.sqrt(precision[places])


def read_sds(node: Node, table: Table) -> Array:
    """Blanks become NaN. `node` is an sd, or sqrt() of a variance."""
    is_variance = isinstance(node, Call) and node.function == "sqrt"
    values = table.numbers(node.children()[0] if is_variance else node, missing=True)
    if (bad := values <= 0).any():
        raise InputError(f"A known error must be above 0, unlike that of {table.where(bad)}.")
    return np.sqrt(values) if is_variance else values
