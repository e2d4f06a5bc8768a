"""Where candidates come from: the priors, or a distribution adapted to the posterior."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.sir.mixture import StudentMixture, fitted, refitted
from fieldfit.engines.sir.target import Target
from fieldfit.errors import InputError

FIRST_WIDTH = 1.5
BATCH, BATCH_PER_AXIS = 1_500, 400
KEPT_SHARE = 0.12  # weights are flattened until this share of a batch is effective
MOST_ROUNDS = 40
FULL_ROUNDS = 3  # of adaptation to weights that needed no flattening
GOOD_SHARE = 0.6  # one that ends the adaptation early
MOST_COMPONENTS = 8


class Batch(NamedTuple):
    values: Array  # (candidate, value)
    log_weights: Array  # the mean of their exponentials is the posterior's integral


class Candidates(ABC):
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng

    @abstractmethod
    def draw(self, count: int) -> Batch: ...

    def adapt(self, effort: int) -> None:  # noqa: B027
        """Improve the candidate, with batches that are `effort` times the usual size."""


class FromPriors(Candidates):
    def draw(self, count: int) -> Batch:
        target, log_share = self.target, 0.0
        values = np.tile(target.built.values, (count, 1))
        for _, index, parameter, link in target.free:
            assert parameter
            drawn = parameter.prior.draw(count, parameter.lower, self.rng)
            values[:, index] = link.apply(drawn)
            log_share += parameter.prior.log_integral(parameter.lower, math.inf)
        with np.errstate(invalid="ignore"):
            _, log_likelihood, values = target(target.positions(values))
        return Batch(values, log_likelihood + log_share)


class Adaptive(Candidates):
    """Population Monte Carlo, in coordinates that are whitened at the mode."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        super().__init__(target, rng)
        self.centre, self.root = target.rough_shape()
        self.log_volume = float(np.linalg.slogdet(self.root)[1])
        self.candidate = self.core = StudentMixture.standard(len(self.centre), FIRST_WIDTH)

    def _draw(self, count: int) -> tuple[Array, Batch]:
        z = self.candidate.draw(count, self.rng)
        log_prior, log_likelihood, values = self.target(self.centre + z @ self.root.T)
        log_candidate = self.candidate.log_density(z) - self.log_volume
        return z, Batch(values, log_prior + log_likelihood - log_candidate)

    def draw(self, count: int) -> Batch:
        return self._draw(count)[1]

    def adapt(self, effort: int) -> None:
        count, full = effort * (BATCH + BATCH_PER_AXIS * len(self.centre)), 0
        for _ in range(MOST_ROUNDS):
            z, (_, log_weights) = self._draw(count)
            possible = log_weights > -np.inf
            if possible.sum() <= 2 * len(self.centre):
                raise InputError(
                    "The model is impossible or undefined nearly everywhere near its start. Check "
                    "the priors and the curve."
                )
            weights, exponent = _flattened(log_weights[possible])
            z, full = z[possible], full + (exponent == 1)
            self.core = refitted(z, weights, self.core, MOST_COMPONENTS, self.rng)
            self.candidate = self.core.defended(fitted(z, weights[None]))
            if full == FULL_ROUNDS or (full and 1 / (weights @ weights) > GOOD_SHARE * count):
                return


def _flattened(log_weights: Array) -> tuple[Array, float]:
    """Normalised weights, to the highest power up to 1 that leaves enough of them effective."""
    exponent = 1.0
    while True:
        weights = special.softmax(exponent * log_weights)
        if 1 / (weights @ weights) >= KEPT_SHARE * len(weights):
            return weights, exponent
        exponent *= 0.7
