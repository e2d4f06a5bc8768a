"""ridge(a, b, ...): linear effects with βⱼ ~ N(0, (sd / sd of column j)²) and a shared sd."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Items, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.terms import penalties
from fieldfit.terms.base import Site, Term
from fieldfit.terms.linear import MAX_COEFFICIENTS
from fieldfit.terms.margins import Basis, Margin, beyond


@storable
class Columns(Margin):
    """Several numbers side by side."""

    expression: Items
    low: Array
    high: Array

    @property
    def size(self) -> int:
        return len(self.expression.items)

    def names(self) -> list[str]:
        return [as_written(node) for node in self.expression.items]

    def read(self, table: Table) -> Array:
        return np.column_stack([table.numbers(node) for node in self.expression.items])

    def basis(self, covariate: Array) -> Basis:
        return Basis(np.zeros(len(covariate), np.intp), np.arange(self.size)[None], covariate)

    def grid(self, points: int) -> tuple[Array, Any]:
        return np.eye(self.size), np.array(self.names(), object)

    def extrapolated(self, table: Table) -> Array:
        return np.asarray(beyond(self.read(table), self.low, self.high).any(axis=1))


@storable
class Ridge(Term):
    names: tuple[str, ...]
    scales: Array
    shift: float

    def coefficient_names(self) -> list[str]:
        return list(self.names)

    def penalty(self) -> penalties.Penalty:
        return penalties.diagonal(self.scales**2)

    def intercept_shift(self) -> float:
        return self.shift


def ridge(call: Call, site: Site) -> list[Term]:
    options = Options(call, site.table.context, "name", range(1, MAX_COEFFICIENTS + 1))
    site.refuse_latent(call)
    values = np.column_stack([site.table.numbers(node) for node in call.arguments])
    margin = Columns(Items(call.arguments), values.min(axis=0), values.max(axis=0))
    if constant := np.array(margin.names())[margin.low == margin.high].tolist():
        raise InputError(f"In ridge(), these are constant: {listing(constant)}. Remove them.")
    label, sds = site.label(options, ", ".join(map(str, call.arguments))), values.std(axis=0)
    term = Ridge(
        label,
        (margin,),
        (site.sd(label),),
        tuple(site.prefix + name for name in margin.names()),
        np.ones_like(sds) if site.priors.classic else sds,
        float(np.sum((values.mean(axis=0) / sds) ** 2)),
    )
    return [term]
