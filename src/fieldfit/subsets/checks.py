"""Reasons why the subsets' average may be off by more than its interval says.

Averaging shrinks the noise by the root of the number of subsets, but leaves each one's bias.
"""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from fieldfit.errors import listing
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem

MOST_BIAS = 2.0  # a rough bound, in sds of the average
MOST_PRIOR = 0.5  # J priors' worth of precision, over one subset's whole precision
REMEDY = "Use fewer, larger subsets, or fit all the rows at once."


def bias_problems(
    first: Result, estimates: pd.DataFrame, smoothness: Mapping[str, float]
) -> Iterator[Problem]:
    structure, parts = first.structure, len(estimates.index.unique("subset"))
    named = {each.name: each.parameter for each in structure.named() if each.parameter}
    # With p parameters and m rows, a nonlinear estimate's bias is of the order of p / m.
    is_linear = structure.quadratic and not (structure.latents or structure.curve)
    if not is_linear and len(named) * math.sqrt(parts / first.fitted_count) > MOST_BIAS:
        yield Problem(
            f"With {first.fitted_count:,} rows for {len(named)} parameters, each subset's "
            f"estimates are biased, and the average of {parts} keeps that bias.",
            REMEDY,
        )
    variances = estimates["variance"].groupby(level="name").mean()
    pulled = [
        name
        for name, parameter in named.items()
        if parameter.prior.kind == "normal"
        and parameter.lower == -math.inf
        and smoothness.get(name, 1) < 0.5
        and parts * variances[name] > MOST_PRIOR * parameter.prior.parameters[1] ** 2
    ]
    if pulled:
        message = (
            f"The prior of {listing(pulled)} matters in each subset, and so counts {parts} times."
        )
        yield Problem(message, REMEDY)
