"""The mean, sd and interval of sums of terms at some points, by the quickest way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.formula.table import Table
from fieldfit.model.structure import Placed
from fieldfit.posterior.normal_mixture import NormalMixture
from fieldfit.posterior.predictive import BATCH_NUMBERS
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band, check_level
from fieldfit.terms.base import Marginal, Term
from fieldfit.terms.margins import Basis

# Up to so many coefficients, one set of draws costs less than factorising again for each term.
MOST_DRAWN = 1_000

Design = tuple[Placed, Basis]


def sum_band(result: Result, designs: Sequence[Design], level: float) -> pd.DataFrame:
    """A row for each point. The designs must all be for the same points."""
    check_level(level)
    mean = result.structure.predictors[0]
    in_mean = all(placed.coefficients.stop <= mean.end for placed, _ in designs)
    exact = result.gaussians and in_mean and mean.size > MOST_DRAWN
    return (_from_marginals if exact else _from_draws)(result, designs, level)


def _from_draws(result: Result, designs: Sequence[Design], level: float) -> pd.DataFrame:
    products = [
        (basis.matrix(placed.term.size), result.by_value[placed.coefficients])
        for placed, basis in designs
    ]
    size, parts = max(BATCH_NUMBERS // result.draw_count, 16), []
    for at in range(0, len(designs[0][1].cell), size):
        total = sum(matrix[at : at + size] @ draws for matrix, draws in products)
        parts.append(pd.DataFrame(band(np.transpose(total), level)))
    return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True)
class _Evaluated(Term):
    """A term whose design is known already, whatever the table."""

    design: Basis

    def marginal_basis(self, table: Table) -> Marginal:
        return Marginal(self.design)


def _from_marginals(result: Result, designs: Sequence[Design], level: float) -> pd.DataFrame:
    assert result.gaussians
    count = len(designs[0][1].cell)
    terms = [
        placed._replace(term=_Evaluated("", (), placed.term.hyperparameters, basis))
        for placed, basis in designs
    ]
    points = Table(pd.DataFrame(index=range(count)))
    moments = result.gaussians.moments(terms, points, np.zeros(count))
    assert moments
    weights = result.gaussians.mixture.weights
    mixture = NormalMixture(weights, moments.means, np.sqrt(moments.variances))
    mean, sd = mixture.moments()
    lower, upper = (mixture.quantile((1 + side * level) / 2) for side in (-1, 1))
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper})


def coefficient_band(result: Result, placed: Placed, level: float) -> pd.DataFrame:
    """A row for each of a term's coefficients."""
    numbers: Array = np.arange(placed.term.size)
    identity = Basis(numbers, numbers[:, None], np.ones((len(numbers), 1)))
    return sum_band(result, [(placed, identity)], level)
