"""Draws of a Matérn field at new places, given its draws at the fitted ones.

    f(s) = λ(s)′ f(S) + sd σ(s) r(s),    r(s) ∝ w(s) − λ(s)′ w(S),

with the kriging weights λ and sd σ at each draw's range. The field w is a prior draw made of
waves, and r is scaled to unit variance. So each place has the kriging variance whatever the
waves' error, nearby places are correlated, and no place depends on the other new ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, spatial

from fieldfit.arrays import Array
from fieldfit.geo.conditionals import condition, new_conditionals
from fieldfit.geo.covariance import JITTER, correlation_at_logs, log_distances
from fieldfit.geo.waves import Waves, wave_noise
from fieldfit.linalg.threads import one_thread

# λ and log σ are parabolas through ranges this far apart in log. Those ranges are fixed, so that
# a draw does not depend on which other draws are asked for.
RANGE_STEP = 0.25
MOST_AT_ONCE = 1_000  # new places


class Weights(NamedTuple):
    matrix: Any  # (new place, fitted place), dense or sparse
    log_sd: Array


class Kriging(NamedTuple):
    """`nearest` gives the fitted places that inform each new one. Without it, all do."""

    points: Array
    nu: float
    waves: Waves
    nearest: Callable[[Array], Array] | None

    def draws(
        self, new: Array, fitted: Array, ranges: Array, sds: Array, noise: Callable[[str], Array]
    ) -> Array:
        """(new place, draw), from `fitted` as (fitted place, draw)."""
        out, normals = np.empty((len(new), len(ranges))), wave_noise(noise)
        # On many small products, NumPy's and SciPy's threads spend their time awaiting each other.
        with one_thread():
            for start in range(0, len(new), MOST_AT_ONCE):
                part = slice(start, start + MOST_AT_ONCE)
                means, residuals = self._parts(new[part], fitted, ranges, normals)
                out[part] = means + sds * residuals
        return out

    def _parts(self, new: Array, fitted: Array, ranges: Array, normals: Array) -> Array:
        """The kriging means, and the residuals of a field with unit variance."""
        used, weights_at = self._from_nearest(new) if self.nearest else self._from_all(new)
        weights = functools.cache(lambda step: weights_at(self._range(step)))
        own, theirs = (self.waves.features(p - self.points[0]) for p in (new, self.points[used]))
        position = np.log(ranges / self.waves.longest) / RANGE_STEP
        steps, fitted = np.round(position), fitted[used]
        out = np.empty((2, len(ranges), len(new)))
        for step in np.unique(steps):
            chosen = np.flatnonzero(steps == step)
            around = [weights(step + offset) for offset in (-1, 0, 1)]
            mean, sd = _interpolated(around, position[chosen] - step, fitted[:, chosen])
            left = own - weights(step).matrix @ theirs
            left *= self.waves.amplitudes(np.array([self._range(step)]), self.nu).T
            sd /= np.sqrt(np.einsum("ij,ij->i", left, left))[:, None]
            out[0, chosen], out[1, chosen] = mean.T, sd.T * (normals[chosen] @ left.T)
        return out.swapaxes(1, 2)

    def _range(self, step: float) -> float:
        return self.waves.longest * math.exp(RANGE_STEP * step)

    def _from_all(self, new: Array) -> tuple[Array, Callable[[float], Weights]]:
        among, across = (
            log_distances(spatial.distance.cdist(self.points, p)) for p in (self.points, new)
        )

        def weights(range_: float) -> Weights:
            matrix = correlation_at_logs(among, range_, self.nu) + JITTER * np.eye(len(among))
            towards = correlation_at_logs(across, range_, self.nu)
            solved = linalg.cho_solve(linalg.cho_factor(matrix), towards)
            variance = np.maximum(1 - np.sum(solved * towards, axis=0), 0.0) + JITTER
            return Weights(solved.T, 0.5 * np.log(variance))

        return np.arange(len(self.points)), weights

    def _from_nearest(self, new: Array) -> tuple[Array, Callable[[float], Weights]]:
        assert self.nearest
        used, near = np.unique(self.nearest(new), return_inverse=True)
        near = near.reshape(len(new), -1)
        sets = np.column_stack([near, len(used) + np.arange(len(new))])
        conditionals = new_conditionals(np.vstack([self.points[used], new]), sets, self.nu)[0]
        layout = near.ravel(), near.shape[1] * np.arange(len(new) + 1)

        def weights(range_: float) -> Weights:
            condition(conditionals, range_)
            others, own = np.split(conditionals.whiteners, [-1], axis=1)
            matrix = sparse.csr_array(((-others / own).ravel(), *layout), (len(new), len(used)))
            crowded = 10 * near.shape[1] > len(used)  # then dense products are quicker
            return Weights(matrix.toarray() if crowded else matrix, -np.log(own[:, 0]))

        return used, weights


def _interpolated(around: list[Weights], t: Array, fitted: Array) -> tuple[Array, Array]:
    """The kriging mean and sd of draws that lie t steps from the middle one of three ranges."""
    shares = np.array([t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2])
    mean = sum(share * (each.matrix @ fitted) for share, each in zip(shares, around, strict=True))
    return np.asarray(mean), np.exp(np.column_stack([each.log_sd for each in around]) @ shares)
