"""The features of continuous predictive distributions, from their densities on a grid.

The response is mapped to a position u on the real line, and u = centre + 2 scale sinh(t/2). In t
the density is smooth and falls off very quickly. So sums over an even grid give its integrals, and
sums of sine integrals give its partial integrals, with errors that fall exponentially (Stenger's
sinc methods).
"""

import functools
import math

import numpy as np
from scipy import linalg, special

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.model.response import Response
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.density import log_density
from fieldfit.validation.features import Features, interpolated

GRIDS = ((5, 1 / 4), (10, 1 / 8), (16, 1 / 32))  # the reach and step in t, until one is enough
ROUGHNESS, LEFT_OUT = 3e-3, 2e-5  # the most that a grid may show
NUMBERS_AT_ONCE = 200_000
# Far in its tails, nearly any posterior allows a density whose square has no integral.
PEAKED_SHARE = 0.01


class Line:
    """The map between z, which the family describes, and u."""

    def __init__(self, family: Family, response: Response) -> None:
        self.family, self.response = family, response

    def position(self, z: Array) -> Array:
        return self.family.to_line(z)

    def own_units(self, u: Array) -> Array:
        return self.response.in_own_units(self._z(u))

    def frame(self, mixture: RowMixture, z: Array) -> tuple[Array, Array]:
        """Roughly the centre and sd of u."""
        centre, sd = mixture.predictor()
        return centre, np.sqrt(sd**2 + 1 / mixture.information(self.family, z, np.ones(len(z))))

    def peaked_share(self, mixture: RowMixture) -> Array:
        if self.family.quadratic:
            return np.zeros(len(mixture.rows))
        mixture = mixture.at_nodes()
        peaked = self.family.too_peaked(self.family.parameters(mixture.eta))
        return mixture.average(np.broadcast_to(peaked, mixture.weights.shape))

    def log_densities(self, mixture: RowMixture, u: Array) -> tuple[Array, Array]:
        """Of u, and of the response, at (value, row)."""
        z, slope, extra = self.family.from_line(u.ravel())
        found = log_density(
            mixture, self.family, z.reshape(u.shape), np.reshape(extra, (-1, *u.shape))
        )
        return found + np.reshape(slope + 0 * z, u.shape), found + self._log_slope(z).reshape(
            u.shape
        )

    def _z(self, u: Array) -> Array:
        return self.family.from_line(u.ravel())[0].reshape(u.shape)

    def _log_slope(self, z: Array) -> Array:
        return self.response.log_slope(z)


class FoldedLine(Line):
    """Under a square root, z and −z give the same response, and u is log |z|."""

    def position(self, z: Array) -> Array:
        return np.asarray(np.log(z))

    def frame(self, mixture: RowMixture, z: Array) -> tuple[Array, Array]:
        centre, sd = super().frame(mixture, z)
        return np.log(size := np.hypot(centre, sd)), sd / size

    def peaked_share(self, mixture: RowMixture) -> Array:
        """The response's density has a pole at 0, in so far as z can change its sign."""
        theta = self.family.parameters(mixture.eta)
        negative = mixture.average(self.family.cdf(np.zeros(1), theta, np.ones(1)))
        return np.asarray(np.minimum(negative, 1 - negative))

    def log_densities(self, mixture: RowMixture, u: Array) -> tuple[Array, Array]:
        z, extra = self._z(u), np.zeros((0, *u.shape))
        found = np.logaddexp(*(log_density(mixture, self.family, x, extra) for x in (z, -z)))
        return found + u, found + self._log_slope(z.ravel()).reshape(u.shape)

    def _z(self, u: Array) -> Array:
        return np.asarray(np.exp(np.minimum(u, 150)))


def features(
    whole: RowMixture, few: RowMixture, family: Family, response: Response, z: Array, level: float
) -> Features:
    """The density at z comes from the `whole` mixture, and all else from a `few` components."""
    line = (FoldedLine if response.folded else Line)(family, response)
    out, left = np.empty((len(Features._fields), len(z))), np.arange(len(z))
    with np.errstate(all="ignore"):  # far nodes overflow, but have no mass
        out[0] = line.log_densities(whole, line.position(z)[None])[1][0]
        for grid in GRIDS:
            size, unsettled = NUMBERS_AT_ONCE // len(_grid(*grid)[0]), []
            for rows in np.split(left, range(size, len(left), size)):
                out[1:, rows], settled = _on_grid(line, few.take(rows), z[rows], level, *grid)
                unsettled.append(rows[~settled])
            if not len(left := np.concatenate(unsettled)):
                break
    return Features(*out)


@functools.cache
def _grid(reach: float, step: float) -> tuple[Array, Array]:
    """t, and the matrix from the nodes' masses to the mass below each."""
    t = step * np.arange(-reach / step, reach / step + 1)
    shares = _share_below(np.arange(len(t)))
    return t[:, None], linalg.toeplitz(shares, 1 - shares)


def _share_below(steps: Array) -> Array:
    """Of a sinc function's mass, so many steps past its node."""
    return np.asarray(0.5 + special.sici(math.pi * steps)[0] / math.pi)


def _on_grid(
    line: Line, mixture: RowMixture, z: Array, level: float, reach: float, step: float
) -> tuple[list[Array], Array]:
    """All features but the first, and the rows for which this grid is enough."""
    (t, accumulate), (centre, scale) = _grid(reach, step), line.frame(mixture, z)
    u = centre + 2 * scale * np.sinh(t / 2)
    log_of_u, log_of_y = line.log_densities(mixture, u)
    log_mass = log_of_u + np.log(step * scale * np.cosh(t / 2))
    mass, peaked = np.exp(log_mass), line.peaked_share(mixture)
    squares = np.nan_to_num(np.exp(log_mass + log_of_y))
    squares *= (np.abs(t) <= GRIDS[0][0]) | (peaked == 0)
    total = mass.sum(axis=0)
    mass /= total
    typical = line.own_units(centre)
    x = np.where(mass > 1e-200, line.own_units(u) - typical, 0.0)
    y = line.response.in_own_units(z) - typical
    moments, cdf = mass * (x - np.sum(mass * x, axis=0)) ** 2, accumulate @ mass
    position = 2 * np.arcsinh((line.position(z) - centre) / (2 * scale))
    below = _share_below((np.clip(position, -reach, reach) - t) / step)
    below[:, np.abs(position) > reach] = position[np.abs(position) > reach] > 0
    probits = special.ndtri(np.maximum.accumulate(np.clip(cdf, 1e-9, 1 - 1e-9)))
    ends = special.ndtri([(1 - level) / 2, (1 + level) / 2])
    found = [
        np.clip(np.sum(mass * below, axis=0), 0, 1),
        np.sum(mass * (x - y) * (1 - 2 * below), axis=0),
        np.sum(mass * x * (2 * cdf - 1), axis=0),
        np.where(peaked > PEAKED_SHARE, np.nan, squares.sum(axis=0) / total**2),
        np.sqrt(moments.sum(axis=0)),
        *(line.own_units(interpolated(probits, u, end)) for end in ends),
    ]
    settled = _is_resolved(mass) & _is_resolved(moments) & (_is_resolved(squares) | (peaked > 0))
    return found, settled & (np.abs(total - 1) < ROUGHNESS)


def _is_resolved(terms: Array) -> Array:
    """The ends hold next to nothing, and every other node would give nearly the same sum."""
    total = terms.sum(axis=0)
    smooth = np.abs(2 * terms[::2].sum(axis=0) - total) <= ROUGHNESS * total
    return np.asarray(smooth & (terms[0] + terms[-1] <= LEFT_OUT * total))
