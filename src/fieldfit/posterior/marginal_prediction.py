"""Predictions from a `Mixture` without draws, for what is a rising function of a Gaussian."""

from collections.abc import Callable, Iterator

import numpy as np

from fieldfit.arrays import Array
from fieldfit.model.response import TRANSFORMS
from fieldfit.posterior.gaussians import Moments
from fieldfit.posterior.normal_mixture import NormalMixture
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.priors.links import IDENTITY

NUMBERS_PER_PASS = 24_000_000  # points × rows, for each factorisation of all the points
NUMBERS_PER_BATCH = 100_000
BISECTIONS = 60


def has_marginals(result: Result, what: str) -> bool:
    response, family = result.structure.response, result.structure.family
    if result.gaussians is None or what == "forecast" or what in list(family.links)[1:]:
        return False
    if what in ("link", *family.links):
        return True
    rising = response.transform is None or TRANSFORMS[response.transform].rate is not None
    return rising and (
        family.quadratic if what == "response" else family.plain_mean or bool(family.mean_shift)
    )


def marginal_columns(
    predictive: Predictive, what: str, trials: Array, level: float, above: float | None
) -> dict[str, Array] | None:
    """`predictive` holds the mixture's points. Returns None if some term needs draws after all."""
    result, parts = predictive.draws.result, []
    function = _function(result, what)
    for rows, mixture in _mixtures(predictive, what):
        if mixture is None:
            return None
        factor, plain = trials[rows], function or (lambda eta: eta)
        with np.errstate(over="ignore", invalid="ignore"):
            mean, sd = mixture.moments_of(function) if function else mixture.moments()
            ends = [plain(mixture.quantile((1 + side * level) / 2)) for side in (-1, 1)]
            part = dict(
                zip(
                    ("mean", "sd", "lower", "upper"),
                    factor * np.array([mean, sd, *ends]),
                    strict=True,
                )
            )
            if above is not None:
                part["p_above"] = mixture.survival(_crossing(mixture, plain, factor, above))
        parts.append(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _function(result: Result, what: str) -> Callable[[Array], Array] | None:
    """From the Gaussian to what is predicted, per trial. None stands for the identity."""
    response, link = result.structure.response, result.structure.family.link
    if what == "link":
        return None
    if what in result.structure.family.links:
        return None if link is IDENTITY else link.inverse
    if link is IDENTITY and not response.transform:
        return None
    return lambda eta: response.in_own_units(link.inverse(eta))


def _mixtures(predictive: Predictive, what: str) -> Iterator[tuple[Array, NormalMixture | None]]:
    result, count = predictive.draws.result, len(predictive.table)
    assert result.gaussians
    weights, transform = result.gaussians.mixture.weights, result.structure.response.transform
    for rows in _parts(np.arange(count), NUMBERS_PER_PASS // len(weights)):
        if (moments := _moments(predictive, rows)) is None:
            yield rows, None
            return
        means, variances = moments
        if what == "mean" and (shift := result.structure.family.mean_shift):
            means = means + shift(scale_predictors(predictive, rows))
        elif len(predictive.terms) > 1:  # a Gaussian's sd adds to the spread, or shifts the mean
            noise = np.exp(2 * scale_predictors(predictive, rows)[0])
            if what == "response":
                variances = variances + noise
            else:
                assert transform
                means = means + 0.5 * (TRANSFORMS[transform].rate or 0) * noise
        for batch in _parts(np.arange(len(rows)), NUMBERS_PER_BATCH // len(weights)):
            own = slice(batch[0], batch[-1] + 1)
            yield rows[own], NormalMixture(weights, means[:, own], np.sqrt(variances[:, own]))


def _parts(rows: Array, size: int) -> list[Array]:
    return np.split(rows, range(size, len(rows), size))


def _moments(predictive: Predictive, rows: Array) -> Moments | None:
    result, table = predictive.draws.result, predictive.table
    assert result.gaussians
    mean = result.structure.predictors[0]
    whole = len(predictive.terms[0]) == len(mean.terms) and predictive.offsets[0] == mean.offsets
    if (
        whole
        and table.frame is result.table.frame
        and len(rows) == result.fitted_count == len(table)
    ):
        return result.gaussians.fitted
    table = table if len(rows) == len(table) else table.take(rows)
    return result.gaussians.moments(predictive.terms[0], table, table.total(predictive.offsets[0]))


def row_mixture(predictive: Predictive) -> RowMixture:
    """For rows on which no term needs new coefficients. `predictive` holds the mixture's points."""
    result, rows = predictive.draws.result, np.arange(len(predictive.table))
    moments = _moments(predictive, rows)
    assert result.gaussians and moments
    others = list(scale_predictors(predictive, rows)) if len(predictive.terms) > 1 else []
    weights = np.broadcast_to(result.gaussians.mixture.weights[:, None], moments.means.shape)
    return RowMixture(rows, weights, np.array([moments.means, *others]), np.sqrt(moments.variances))


def scale_predictors(predictive: Predictive, rows: Array) -> Array:
    """(predictor, point, row) for all but the mean."""
    return predictive.known(predictive.table.take(rows), range(1, len(predictive.terms)))


def _crossing(
    mixture: NormalMixture, function: Callable[[Array], Array], factor: Array, value: float
) -> Array:
    """Where factor × function passes the value, or else a point beyond all the mass."""
    reach = 9 * mixture.sds + 1e-9 * np.abs(mixture.means) + 1e-100
    low, high = (mixture.means - reach).min(axis=0), (mixture.means + reach).max(axis=0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_above = factor * function(middle) > value
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.asarray(high)
