"""The features of continuous predictive distributions, from their densities on a grid.

The response is mapped to a position u on the real line, and u = centre + 2 scale sinh(t/2). In t
the density is smooth and falls off very quickly. So sums over an even grid give its integrals, and
sums of sine integrals give its partial integrals, with errors that fall exponentially (Stenger's
sinc methods).
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.families.observed import Observed
from fieldfit.families.tails import beyond
from fieldfit.model.response import Response
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.density import log_density
from fieldfit.validation.features import Features, Nodes, interpolated

GRIDS = ((5, 1 / 4), (10, 1 / 8), (24, 1 / 6), (24, 1 / 32))  # reach and step in t, tried in turn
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

    def frame(self, mixture: RowMixture) -> tuple[Array, Array]:
        """Roughly the centre and sd of u."""
        centre, sd = mixture.predictor()
        return centre, np.sqrt(sd**2 + 1 / mixture.information(self.family, np.ones(len(sd))))

    def log_chances(self, mixture: RowMixture) -> Array:
        """Of the lowest and the highest value, as (end, row)."""
        out = np.full((2, len(mixture.rows)), -np.inf)
        for line, atom in zip(out, self.family.atoms, strict=False):
            z = np.full((1, len(line)), atom)
            extra = np.array(self.family.prepare(z[0], np.ones(len(line))))
            line[:] = log_density(mixture, self.family, z, extra[:, None])[0]
        return out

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

    def frame(self, mixture: RowMixture) -> tuple[Array, Array]:
        centre, sd = super().frame(mixture)
        return np.log(size := np.hypot(centre, sd)), sd / size

    def peaked_share(self, mixture: RowMixture) -> Array:
        """The response's density has a pole at 0, in so far as z can change its sign."""
        zero = np.zeros(len(mixture.rows))
        negative = mixture.average(beyond(self.family, zero, zero + 1, -1, mixture.eta))
        return np.asarray(np.minimum(negative, 1 - negative))

    def log_densities(self, mixture: RowMixture, u: Array) -> tuple[Array, Array]:
        z, extra = self._z(u), np.zeros((0, *u.shape))
        found = np.logaddexp(*(log_density(mixture, self.family, x, extra) for x in (z, -z)))
        return found + u, found + self._log_slope(z.ravel()).reshape(u.shape)

    def _z(self, u: Array) -> Array:
        return np.asarray(np.exp(np.minimum(u, 150)))


def features(
    whole: RowMixture,
    few: RowMixture,
    family: Family,
    response: Response,
    observed: Observed,
    level: float,
) -> Features:
    """The density at z comes from the `whole` mixture, and all else from a `few` components."""
    line, z = (FoldedLine if response.folded else Line)(family, response), observed.z
    out, left = np.empty((len(Features._fields), len(z))), np.arange(len(z))
    with np.errstate(all="ignore"):  # far nodes overflow, but have no mass
        out[0] = line.log_densities(whole, line.position(z)[None])[1][0]
        for atom, log_chance in zip(family.atoms, line.log_chances(whole), strict=False):
            out[0, z == atom] = log_chance[z == atom]
        for grid in GRIDS:
            size, unsettled = NUMBERS_AT_ONCE // len(_grid(*grid)[0]), []
            for rows in np.split(left, range(size, len(left), size)):
                own = few.take(rows), observed.take(rows)
                out[1:, rows], settled = _on_grid(line, *own, level, grid)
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


class _Sums(NamedTuple):
    """The continuous part of some distributions, as (node, row)."""

    u: Array
    mass: Array  # which sums to 1, up to the grid's error
    squares: Array
    shares: Callable[[Array], Array]  # of each node's mass below a position


def _sums(line: Line, mixture: RowMixture, chance: Array, grid: tuple[float, float]) -> _Sums:
    """`chance` is that of the continuous part."""
    (reach, step), t, (centre, scale) = grid, _grid(*grid)[0], line.frame(mixture)
    u = centre + 2 * scale * np.sinh(t / 2)
    log_of_u, log_of_y = line.log_densities(mixture, u)
    log_mass = log_of_u + np.log(step * scale * np.cosh(t / 2))

    def shares(position: Array) -> Array:
        place = 2 * np.arcsinh((position - centre) / (2 * scale))
        inside = _share_below((np.clip(place, -reach, reach) - t) / step)
        return np.where(np.abs(place) > reach, place > 0, inside)

    mass, squares = np.exp(log_mass) / chance, np.exp(log_mass + log_of_y)
    return _Sums(u, np.nan_to_num(mass), np.nan_to_num(squares), shares)


def _on_grid(
    line: Line, mixture: RowMixture, observed: Observed, level: float, grid: tuple[float, float]
) -> tuple[list[Array], Array]:
    """All features but the first, and the rows for which this grid is enough.

    The first and last nodes are the ends of the line, which have a mass under some families.
    """
    (t, accumulate), (low, high) = _grid(*grid), np.exp(line.log_chances(mixture))
    chance, peaked = np.maximum(1 - low - high, 1e-12), line.peaked_share(mixture)
    u, mass, squares, shares = _sums(line, mixture, chance, grid)
    total, typical = np.maximum(mass.sum(axis=0), 1e-300), line.own_units(u[len(u) // 2])
    mass, squares = mass / total, squares / total**2 * ((np.abs(t) <= GRIDS[0][0]) | (peaked == 0))
    ends = line.own_units(np.full((2, len(low)), [[-np.inf], [np.inf]]))
    cdf, masses = accumulate @ mass, np.vstack([low, chance * mass, high])
    x = np.where(masses > 1e-200, np.vstack([ends[0], line.own_units(u), ends[1]]) - typical, 0.0)

    def all_shares(z: Array, also_at: bool) -> Array:
        at = line.position(z)
        return np.vstack([(at > -np.inf) | also_at, shares(at), (at == np.inf) & also_at])

    nodes = Nodes(
        x,
        masses,
        np.vstack([low / 2, low + chance * cdf, 1 - high / 2]),
        np.vstack([low**2, squares, high**2]),
        lambda z: line.response.in_own_units(z) - typical,
        all_shares,
    )
    below, crps, norm, sd = nodes.features(observed)
    probits = special.ndtri(np.maximum.accumulate(np.clip(cdf, 1e-9, 1 - 1e-9)))
    quantiles = []
    for share in ((1 - level) / 2 - low) / chance, ((1 + level) / 2 - low) / chance:
        inside = line.own_units(interpolated(probits, u, special.ndtri(share)))
        quantiles.append(np.select([share <= 0, share >= 1], list(ends), inside))
    moments = mass * (x[1:-1] - np.sum(mass * x[1:-1], axis=0)) ** 2
    settled = _is_resolved(mass) & _is_resolved(moments) & (_is_resolved(squares) | (peaked > 0))
    found = [below, crps, np.where(peaked > PEAKED_SHARE, np.nan, norm), sd, *quantiles]
    return found, settled & (np.abs(total - 1) * chance < ROUGHNESS)


def _is_resolved(terms: Array) -> Array:
    """The ends hold next to nothing, and every other node would give nearly the same sum."""
    total = terms.sum(axis=0)
    smooth = np.abs(2 * terms[::2].sum(axis=0) - total) <= ROUGHNESS * total
    return np.asarray(smooth & (terms[0] + terms[-1] <= LEFT_OUT * total))
