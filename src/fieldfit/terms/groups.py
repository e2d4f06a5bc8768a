"""(1 | g) and (x || g): an independent N(0, sd²) intercept or slope for each group."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning, InputError
from fieldfit.formula.algebra import Product, expand, products_of
from fieldfit.formula.syntax import Node, Operation, as_written
from fieldfit.formula.table import Table, check_expression
from fieldfit.io.archive import storable
from fieldfit.terms import penalties
from fieldfit.terms.base import Marginal, Site, Term
from fieldfit.terms.linear import coded
from fieldfit.terms.margins import Basis, Levels, product, without_c

MAX_EFFECTS = 2_000_000  # of one term: its groups, times the levels of any factor before the bar


@storable
class Groups(Term):
    """The first margin is the grouping; any others multiply it."""

    @property
    def grouping(self) -> Levels:
        assert isinstance(self.margins[0], Levels)
        return self.margins[0]

    @property
    def pools_levels(self) -> bool:
        return True

    def penalty(self) -> penalties.Penalty:
        return penalties.diagonal(np.ones(self.size))

    def extrapolated(self, table: Table) -> dict[str, Array]:
        grouping = self.grouping
        if absent := [name for name in grouping.expression.names() if name not in table.frame]:
            raise InputError(
                f"The data have no column '{absent[0]}'. To predict for a typical group, "
                f"leave the term out with exclude=['{self.label}']."
            )
        spellings = {level.strip().casefold(): level for level in grouping.levels}
        for level in set(table.labels(grouping.expression)[1]) - set(grouping.levels):
            if known := spellings.get(level.strip().casefold()):
                message = (
                    f"'{level}' is predicted as a new {grouping.name}. Did you mean '{known}'?"
                )
                warnings.warn(message, FitWarning, stacklevel=7)
        return Term.extrapolated(replace(self, margins=self.margins[1:]), table)

    def _grown(self, table: Table) -> tuple["Groups", list[str]]:
        """The term with the table's new levels after its own, and those levels."""
        grouping = self.grouping
        known = set(grouping.levels)
        new = [level for level in table.labels(grouping.expression)[1] if level not in known]
        grown = replace(grouping, levels=(*grouping.levels, *new))
        return replace(self, margins=(grown, *self.margins[1:])), new

    def extended(
        self, table: Table, draws: Array, hyperparameters: Array, noise: Callable[[str], Array]
    ) -> tuple[Term, Array]:
        term, new = self._grown(table)
        if not new:
            return self, draws
        each = range(self.size // self.grouping.size)
        effects = np.array([noise(f"{level} {j}") for level in new for j in each])
        return term, np.vstack([draws, hyperparameters * effects])

    def marginal_basis(self, table: Table) -> Marginal:
        cell, columns, values = self._grown(table)[0].basis(table)
        is_new = (columns >= self.size)[cell]
        unseen = np.linalg.norm(values * is_new, axis=1)
        return Marginal(Basis(cell, columns % self.size, values * ~is_new), unseen)


def groups(bar: Node, site: Site) -> list[Term]:
    assert isinstance(bar, Operation)
    if len(bar.operands) != 2:
        raise InputError(f"Cannot read ({bar}). Put each random term in brackets of its own.")
    effects = expand(bar.operands[0])
    if not effects:
        raise InputError(f"({bar}) has neither an intercept nor a slope.")
    if bar.operators[0] == "|" and len(effects) > 1:
        raise InputError(
            f"({bar}) asks for correlated random effects, which are not available. "
            f"Write ({bar.operands[0]} || {bar.operands[1]}) for independent ones."
        )
    terms: list[Term] = []
    for grouping in (_grouping(factors, site) for factors in products_of(bar.operands[1])):
        for effect, margins in coded(effects, replace(site, claimed=set())):
            name = ":".join(map(str, effect)) or "1"
            label = f"{site.prefix}({name} | {grouping.expression})"
            if (size := math.prod(each.size for each in (grouping, *margins))) > MAX_EFFECTS:
                raise InputError(
                    f"{label} has {size:,} effects, and the most is {MAX_EFFECTS:,}. Merge groups."
                )
            rows = len(site.table)
            values = product(margins, [margin.read(site.table) for margin in margins], rows).values
            if not values.any():
                raise InputError(f"'{name}' is zero throughout, so {label} has no effect.")
            sd = site.sd(label, per=float(values.std() or np.abs(values).max()))
            terms.append(Groups(label, (grouping, *margins), (sd,)))
    return terms


def _grouping(factors: Product, site: Site) -> Levels:
    nodes = tuple(map(without_c, factors))
    if not nodes:
        raise InputError("A random term needs a column after its bar, as in (1 | plot).")
    node = nodes[0] if len(nodes) == 1 else Operation((":",) * (len(nodes) - 1), nodes)
    check_expression(node)
    site.refuse_latent(node)
    levels = site.table.labels(node)[1]
    if len(levels) < 2:
        raise InputError(f"'{as_written(node)}' has only one group. A random term needs several.")
    return Levels(node, as_written(node), tuple(levels))
