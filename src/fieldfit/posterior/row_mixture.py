"""The predictive distribution of some rows, as a mixture of the family's distributions."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.model.quadrature import normal_rule

REACH = 6.5  # in sds of the mean's predictor
MOST_NODES = 1_001
SHARP_ROWS = 50  # at once, as each has many nodes


class RowMixture(NamedTuple):
    """In each component the mean's predictor is Gaussian, and the other predictors are known."""

    rows: Array  # in the fit's table
    weights: Array  # (component, row); each row's sum to 1
    eta: Array  # (predictor, component, row), with the mean of the first
    sd: Array  # (component, row) of the first

    @staticmethod
    def of_draws(rows: Array, eta: Array, weights: Array | None = None) -> "RowMixture":
        shape = eta.shape[1:]
        weights = np.asarray(1 / shape[0]) if weights is None else weights
        return RowMixture(rows, np.broadcast_to(weights, shape), eta, np.broadcast_to(0.0, shape))

    @staticmethod
    def joined(parts: Sequence["RowMixture"]) -> "RowMixture":
        """They must have equally many components."""
        return RowMixture(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def take(self, places: Array | slice) -> "RowMixture":
        return RowMixture(*(each[..., places] for each in self))

    def average(self, values: Array) -> Array:
        """Of (component, row)."""
        return np.asarray(np.einsum("kr,kr->r", self.weights, values))

    def predictor(self) -> tuple[Array, Array]:
        """The mean and sd of the first."""
        mean = self.average(self.eta[0])
        return mean, np.sqrt(self.average(self.sd**2 + (self.eta[0] - mean) ** 2))

    def information(self, family: Family, trials: Array) -> Array:
        """What one observation tells about the first predictor, at the predictors' means."""
        return family.information(np.array([self.average(line) for line in self.eta]), trials)

    def sharpness(self, family: Family, trials: Array) -> Array:
        """How many times narrower than a component's sd one observation's likelihood is."""
        return np.asarray(self.sd.max(axis=0) * np.sqrt(self.information(family, trials)))

    def resolved(self, family: Family, trials: Array) -> Iterator[tuple[Array, "RowMixture"]]:
        """Some rows' places, and their distributions with no uncertainty within a component."""
        if family.quadratic:
            yield np.arange(len(self.rows)), self.absorbed()
            return
        sharpness = self.sharpness(family, trials)
        order = np.argsort(sharpness)
        for part in np.split(order, range(int(np.sum(sharpness <= 1)), len(order), SHARP_ROWS)):
            if len(part):
                yield part, self.take(part).at_nodes(sharpness[part].max())

    def absorbed(self) -> "RowMixture":
        """For a Gaussian family, whose sd can take in that of its mean."""
        log_sd = 0.5 * np.log(np.exp(2 * self.eta[1]) + self.sd**2)
        return RowMixture.of_draws(self.rows, np.array([self.eta[0], log_sd]), self.weights)

    def at_nodes(self, sharpness: float = 0.0) -> "RowMixture":
        """With a component for each node of a quadrature over the first predictor.

        `sharpness` is how many times narrower than its sd the features to be integrated are.
        """
        if not self.sd.any():
            return self
        nodes, weights = normal_rule()
        if sharpness > 1:
            nodes = np.linspace(-REACH, REACH, min(math.ceil(2 * REACH * sharpness), MOST_NODES))
            weights = special.softmax(-0.5 * nodes**2)
        eta = np.tile(self.eta, (1, len(nodes), 1))
        eta[0] += np.concatenate(nodes[:, None, None] * self.sd)
        return RowMixture.of_draws(
            self.rows, eta, np.concatenate(weights[:, None, None] * self.weights)
        )
