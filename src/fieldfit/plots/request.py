"""What a user asked of `Fit.plot`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.model.structure import Placed
from fieldfit.plots.style import LEVEL, MOST_POINTS
from fieldfit.posterior.predictive import matching
from fieldfit.posterior.residuals import MOST_DRAWS, residuals
from fieldfit.posterior.result import Result
from fieldfit.posterior.subsample import draws_for, some_linked_rows
from fieldfit.posterior.summaries import check_level

MOST_ROWS_BY_QUADRATURE = 5_000  # which is far cheaper than a CDF for each of many draws


class NotApplicable(InputError):
    """The model lacks what a plot shows. The message is a clause that says what."""


@dataclass(frozen=True, eq=False)
class Request:
    result: Result
    term: str | None = None
    by: str | None = None
    priors: bool = False
    intervals: bool = True
    level: float = LEVEL
    mesh: bool = False
    outline: Any = None
    coords: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_level(self.level)
        for name in ("priors", "intervals", "mesh"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name}= must be True or False.")

    @functools.cached_property
    def chosen(self) -> str | None:
        """`term`, as the model spells it."""
        if self.term is None:
            return None
        structure = self.result.structure
        labels = [placed.term.label for placed in structure.placed()]
        labels += [structure.curve.label] if structure.curve else []
        return matching(self.term, [*labels, *structure.column_names(), *self.result.marginals])

    def wants(self, *names: str) -> bool:
        return self.chosen is None or self.chosen in names

    def wants_term(self, placed: Placed) -> bool:
        return self.wants(placed.term.label, *placed.term.covariates())

    @functools.cached_property
    def left_out(self) -> pd.Series:
        """Leave-one-out quantile residuals by row number, of some rows if there are many."""
        most = MOST_ROWS_BY_QUADRATURE if self.result.gaussians else MOST_POINTS
        rows, needed = some_linked_rows(self.result, most)
        found = residuals(self.result, min(MOST_DRAWS, draws_for(needed)), True, rows)
        return pd.Series(found.to_numpy()[rows], rows)
