"""The `by` variable of a smooth or a field: a copy for each level, or a varying coefficient."""

from typing import NamedTuple

import numpy as np

from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Name, Node
from fieldfit.terms.base import Site
from fieldfit.terms.linear import margin_of
from fieldfit.terms.margins import Levels, Margin

FEW_VALUES = 12


class By(NamedTuple):
    node: Node | None
    margins: list[Margin]  # none or one
    label: str  # of the whole term
    multiplier: float  # the size of a varying coefficient's covariate, and otherwise 1

    @property
    def is_factor(self) -> bool:
        return any(isinstance(margin, Levels) for margin in self.margins)

    @property
    def copies(self) -> int:
        return self.margins[0].size if self.margins else 1


def read_by(options: Options, site: Site) -> By:
    node = options.nodes.get("by")
    if node is not None and not isinstance(node, Name | Call):
        raise options.error("by", "one column")
    arguments = [*map(str, options.call.arguments), *([f"by={node}"] if node else [])]
    margins = [] if node is None else [margin_of(node, site)]
    return By(node, margins, site.label(options, ", ".join(arguments)), _multiplier(margins, site))


def _multiplier(margins: list[Margin], site: Site) -> float:
    if not margins or isinstance(margins[0], Levels):
        return 1.0
    values = margins[0].read(site.table)
    if 2 < len(levels := np.unique(values)) <= FEW_VALUES and (levels % 1 == 0).all():
        by = margins[0].expression
        site.note(f"by={by} is a number, whose slope varies. For one per value, write by=C({by}).")
    if np.ptp(values) == 0:
        raise InputError(f"'{margins[0].expression}' is constant, so it cannot be a by=.")
    return float(values.std())
