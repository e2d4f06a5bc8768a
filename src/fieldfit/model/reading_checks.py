"""What the readings' own moments say against the error model that was given for them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fieldfit.arrays import Array, unexplained
from fieldfit.errors import InputError, listing
from fieldfit.model.readings import Observed
from fieldfit.problem import Problem

CLEARLY = 3.0  # standard errors
FEWEST_UNITS = 10
TOLERATED_RATIO = 2.0  # between a known variance and the one that the readings show
COMPUTED, COPIED = 1e-3, 1e-11  # see refuse_computed_readings


def products(first: Array, second: Array) -> Array:
    """The terms whose mean is the covariance, over the units that have both."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    return np.asarray((first - first.mean()) * (second - second.mean())) if both.any() else first


def _clearly_negative(terms: Array) -> bool:
    enough = len(terms) >= FEWEST_UNITS
    return enough and bool(terms.mean() < -CLEARLY * terms.std() / math.sqrt(len(terms)))


def refuse_computed_readings(labels: list[str], observed: Observed) -> None:
    """A copy or a mean of other readings would pass for more evidence of the true value.

    However precise real readings are, all the others explain one little better than the best of
    them does. One that is computed leaves only its rounding.
    """
    complete = observed.values[~np.isnan(observed.values).any(axis=1)]
    count = len(labels)
    if count < 3 or len(complete) < count + FEWEST_UNITS or not np.ptp(complete, axis=0).all():
        return
    correlation = np.corrcoef(complete.T)
    left_by_one = 1 - np.max(correlation**2 - np.eye(count), axis=1)
    tied = unexplained(correlation) < np.maximum(COMPUTED * left_by_one, COPIED)
    if tied.any():
        raise InputError(
            "A reading is a copy or a combination of others, such as their mean: look at "
            f"{listing(itertools.compress(labels, tied))}. It has no error of its own, so leave it "
            "out of measured()."
        )


def refuse_unequal_scales(labels: list[str], observed: Observed, separate: bool) -> None:
    """On one scale, cov(w_m, w_m − w_j) is reading m's error variance less their covariance."""
    values, remedy = observed.values, "Add gain=True to measured() to estimate each one's scale."
    for m, j in itertools.permutations(range(len(labels)), 2):
        own, shared = observed.covariance[:, m, m], observed.covariance[:, m, j]
        pair = f"The readings '{labels[m]}' and '{labels[j]}'"
        if (shared >= 0).all() and _clearly_negative(products(values[:, m], values[:, j])):
            raise InputError(f"{pair} run in opposite directions. {remedy}")
        if (shared > (0 if separate else own)).any():
            continue  # then the covariance may well exceed the smaller variance
        if _clearly_negative(terms := products(values[:, m], values[:, m] - values[:, j])):
            raise InputError(
                f"{pair} are not on one scale: they imply an error variance of "
                f"{terms.mean():.2g} for the first. {remedy}"
            )


def refuse_excess_variance(labels: list[str], observed: Observed) -> None:
    for m, label in enumerate(labels):
        values = observed.values[:, m]
        stated, squares = observed.covariance[~np.isnan(values), m, m], products(values, values)
        # Even with no spread in the true values, these ratios would average 1.
        if _normal_score(float(np.mean(squares / stated)), len(stated)) < -2 * CLEARLY:
            raise InputError(
                f"The error variance given for '{label}' ({stated.mean():.3g}) exceeds the "
                f"variance of the reading itself ({squares.mean():.3g}). It must be a variance, "
                "not an sd, in the reading's units squared."
            )


def contradicted_variances(labels: list[str], observed: Observed) -> Iterator[Problem]:
    """The difference of two readings on one scale is all error, so it tests known variances."""
    values, covariance = observed.values, observed.covariance
    for m, j in itertools.combinations(range(len(labels)), 2):
        difference = values[:, m] - values[:, j]
        stated = covariance[:, m, m] + covariance[:, j, j] - 2 * covariance[:, m, j]
        stated, squares = stated[~np.isnan(difference)], products(difference, difference)
        if len(stated) < FEWEST_UNITS:
            continue
        ratio = squares.mean() / stated.mean()
        clear = abs(_normal_score(ratio, stated.sum() ** 2 / (stated @ stated))) > CLEARLY + 1
        if clear and not 1 / TOLERATED_RATIO < ratio < TOLERATED_RATIO:
            yield Problem(
                f"The difference of '{labels[m]}' and '{labels[j]}' has the variance "
                f"{squares.mean():.3g}, but the errors given for them imply {stated.mean():.3g}.",
                "Check that var= holds variances rather than sds, and check cor=. Or leave out "
                "var= to estimate it.",
            )


def _normal_score(ratio: float, count: float) -> float:
    """Of a χ² over its degrees of freedom, by Wilson and Hilferty's cube root."""
    return (math.cbrt(ratio) - 1) / math.sqrt(2 / (9 * count))
