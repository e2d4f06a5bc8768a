"""The adaptive candidate: a mixture of Student's t distributions, fitted to weighted draws."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import kernel, vectors
from fieldfit.compiled.special import log

DEGREES = 4.0
DEFENCE = 0.08  # the share of a wide component, which keeps the weights' tail light
DEFENCE_WIDTH = 1.7
POINTS_PER_AXIS = 25  # effective ones that a component needs
STEPS = 3  # in each round, since the next round goes on from there


class StudentMixture(NamedTuple):
    shares: Array
    centres: Array  # (component, axis)
    roots: Array  # (component, axis, axis), lower triangular

    @staticmethod
    def standard(dimensions: int, width: float) -> "StudentMixture":
        return StudentMixture(
            np.ones(1), np.zeros((1, dimensions)), width * np.eye(dimensions)[None]
        )

    def defended(self, whole: "StudentMixture") -> "StudentMixture":
        return StudentMixture(
            np.r_[(1 - DEFENCE) * self.shares, DEFENCE],
            np.vstack([self.centres, whole.centres]),
            np.vstack([self.roots, DEFENCE_WIDTH * whole.roots]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, self.centres.shape[1]))
        noise /= np.sqrt(rng.chisquare(DEGREES, (count, 1)) / DEGREES)
        parts = np.split(noise, np.cumsum(rng.multinomial(count, self.shares))[:-1])
        every = zip(parts, self.centres, self.roots, strict=True)
        return np.vstack([centre + part @ root.T for part, centre, root in every])

    def log_parts(self, z: Array) -> Array:
        """(component, draw) of each share times its density."""
        dimensions, out = z.shape[1], np.zeros((len(self.shares), len(z)))
        power, across, scratch = (DEGREES + dimensions) / 2, floats(z.T), np.empty(len(z))
        constants = special.gammaln(power) - special.gammaln(DEGREES / 2) + np.log(self.shares)
        constants -= dimensions / 2 * math.log(DEGREES * math.pi)
        constants -= np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        inverses = floats(np.linalg.inv(self.roots))
        for line, constant, centre, inverse in zip(
            out, constants, self.centres, inverses, strict=True
        ):
            _log_student(across, inverse, inverse @ centre, constant, scratch, line)
        return out

    def log_density(self, z: Array) -> Array:
        parts = self.log_parts(z)
        highest = parts.max(axis=0)
        return np.asarray(highest + np.log(np.exp(parts - highest).sum(axis=0)))


@kernel
def _log_student(
    across: Matrix, inverse: Matrix, shift: Vector, constant: float, white: Vector, out: Vector
) -> None:
    """`across` is (axis, draw), and `out` starts as zeros."""
    for a in range(len(across)):
        vectors.fill(white, -shift[a])
        for b in range(a + 1):
            vectors.add(white, inverse[a, b], across[b])
        for i in range(len(out)):
            out[i] += white[i] * white[i]
    for i in range(len(out)):
        out[i] = constant - (DEGREES + len(across)) / 2 * log(1 + out[i] / DEGREES)


def fitted(z: Array, memberships: Array) -> StudentMixture:
    """A component for each line of weights, with their mean and nearly their covariance."""
    dimensions, totals = z.shape[1], memberships.sum(axis=1)
    sizes = totals**2 / np.maximum(np.sum(memberships**2, axis=1), 1e-300)
    kept = sizes >= min(2 * dimensions + 2, sizes.max())
    centres, roots, across = [], [], np.ascontiguousarray(z.T)
    for weights, size in zip(memberships[kept] / totals[kept, None], sizes[kept], strict=True):
        centres.append(across @ weights)
        centred = across - centres[-1][:, None]
        covariance = (weights * centred) @ centred.T
        # Few points make a flat cloud by chance.
        covariance[np.diag_indices(dimensions)] *= 1 + 0.1 * dimensions / size**2 + 1e-12
        roots.append(np.linalg.cholesky(covariance + 1e-24 * np.eye(dimensions)))
    return StudentMixture(totals[kept] / totals[kept].sum(), np.array(centres), np.array(roots))


def refitted(
    z: Array, weights: Array, before: StudentMixture, most: int, rng: np.random.Generator
) -> StudentMixture:
    """By expectation and maximisation, with as many components as the weights can support."""
    count = min(most, int(1 / (weights @ weights) / (POINTS_PER_AXIS * z.shape[1])))
    mixture = whole = fitted(z, weights[None])
    if count > len(before.shares):
        seeds = z[rng.choice(len(z), count, replace=False, p=weights)]
        mixture = StudentMixture(
            np.full(count, 1 / count), seeds, 0.6 * whole.roots.repeat(count, 0)
        )
    elif count > 1:
        mixture = before
    for _ in range(STEPS if count > 1 else 0):
        mixture = fitted(z, weights * special.softmax(mixture.log_parts(z), axis=0))
    return mixture
