"""From an expert's plausible range to a prior."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from scipy import special

from fieldfit.errors import InputError
from fieldfit.priors.distributions import Prior, beta, gamma, normal


def elicit(
    lower: float,
    upper: float,
    mean: float | None = None,
    level: float = 0.95,
    bounds: tuple[float, float] | None = None,
) -> Prior:
    """The prior with the probability `level` between `lower` and `upper`, and this mean.

    It is a beta if the quantity has `bounds`, a gamma if `lower` is not negative, and otherwise
    normal. Without a mean, both tails are equally likely.
    """
    from scipy import optimize  # slow to import

    given = [lower, upper, level, *([] if mean is None else [mean]), *(bounds or ())]
    if not all(isinstance(each, Real) and math.isfinite(each) for each in given):
        raise InputError("elicit() takes finite numbers.")
    low, high = bounds or (0.0 if lower >= 0 else -math.inf, math.inf)
    if not low <= lower < (lower / 2 + upper / 2 if mean is None else mean) < upper < high:
        raise InputError("elicit() needs lower < mean < upper, all within any bounds.")
    if not 0 < level < 1:
        raise InputError(f"level= must lie between 0 and 1, such as 0.95, not {level!r}.")
    make, cdf = _form(low, high)
    ends, width = np.array([lower, upper]), upper - lower

    def with_mean(centre: float) -> Prior:
        def excess(log_sd: float) -> float:
            return float(np.diff(cdf(make(centre, math.exp(log_sd)), ends))[0] - level)

        widest = min(1e3 * width, 0.999 * math.sqrt((centre - low) * (high - centre)))
        narrowest = 1e-3 * min(centre - lower, upper - centre)
        return make(
            centre, math.exp(optimize.brentq(excess, math.log(narrowest), math.log(widest)))
        )

    def imbalance(centre: float) -> float:
        return float(cdf(with_mean(centre), ends).sum() - 1)

    if mean is None and lower == low:  # there is no lower tail to balance
        mean = (lower + upper) / 2
    if mean is None:
        least, most = lower + 1e-3 * width, upper - 1e-3 * width
        if imbalance(least) * imbalance(most) > 0:
            raise InputError(
                "With equal tails, this prior's mean would lie outside the range. Give mean=, or "
                "a range with a higher level=."
            )
        mean = optimize.brentq(imbalance, least, most, xtol=1e-12 * width)
    return with_mean(mean)


def _form(low: float, high: float) -> tuple[Callable[..., Prior], Callable[..., np.ndarray]]:
    """A prior from its mean and sd, and its distribution function."""
    if low == -math.inf:
        return normal, lambda prior, x: special.ndtr(
            (x - prior.parameters[0]) / prior.parameters[1]
        )
    if high == math.inf:
        return (
            lambda mean, sd: gamma((mean / sd) ** 2, mean / sd**2),
            lambda prior, x: special.gammainc(prior.parameters[0], prior.parameters[1] * x),
        )

    def from_moments(mean: float, sd: float) -> Prior:
        size = ((mean - low) * (high - mean) / sd**2 - 1) / (high - low)
        return beta(size * (mean - low), size * (high - mean), low, high)

    return from_moments, lambda prior, x: special.betainc(
        *prior.parameters[:2], (x - low) / (high - low)
    )
