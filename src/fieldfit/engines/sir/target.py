"""The posterior of all of a model's unknowns at once, each mapped to the real line."""

import math

import numpy as np
from scipy import linalg

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import Record, kernel, vectors
from fieldfit.engines.sir.shrunk import (
    Shrunk,
    dense,
    expand_at_mode,
    new_shrunk,
    of_terms,
    take_along,
)
from fieldfit.engines.weights import lattice
from fieldfit.families.base import DENSITY
from fieldfit.model.approximation import (
    find_mode,
    follow_values,
    new_approximation,
    prior_precision,
)
from fieldfit.model.built import Built
from fieldfit.model.coefficient_prior import gaussian_log_density
from fieldfit.model.component import coefficients_of
from fieldfit.model.coordinates import Coordinate, coordinate_of, position_of, set_position
from fieldfit.model.likelihood import require
from fieldfit.model.ordering import analysis_of
from fieldfit.model.structure import Named, Structure
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import flat
from fieldfit.residuals.stationary import log_prior_integral

CYCLES = 3  # over the components, towards their mode
UNKNOWN_SD = 0.8  # of a position that the mode's curvature does not cover


class Posterior(Record):
    built: Built
    coordinates: tuple[Coordinate, ...]
    shrunk: tuple[Shrunk, ...]
    scratch: Vector


def free_quantities(structure: Structure) -> list[Named]:
    """All that is not fixed. A penalised coefficient has a flat prior here, beside its term's."""
    named = {each.position: each for each in structure.named() if each.parameter}
    plain = Parameter("", flat(), 0.0, 1.0)
    every = (named.get(index, Named("", index, plain)) for index in range(structure.size))
    return [each for each in every if each.parameter and not each.parameter.prior.is_fixed]


class Target:
    def __init__(self, structure: Structure, built: Built) -> None:
        self.structure, self.built, self.free = structure, built, free_quantities(structure)
        self.places = np.array([each.position for each in self.free], int)
        self._penalised = np.array([each.position for each in self.free if not each.name], int)
        shrunk = [
            new_shrunk(each, self._penalised) for each in built.components if each.prior.terms
        ]
        self._posterior = Posterior(
            built=built,
            coordinates=tuple(map(coordinate_of, self.free)),
            shrunk=tuple(shrunk),
            scratch=np.zeros(structure.size),
        )
        self._approximations = [
            new_approximation(component, analysis_of(block, component.rows, component.columns))
            for block, component in zip(structure.blocks(), built.components, strict=True)
            if component.size
        ]

    def __call__(self, positions: Array) -> tuple[Array, Array, Array]:
        """For (candidate, axis): the log prior, the log likelihood, and the model's values."""
        logs, values = (
            np.empty((2, len(positions))),
            np.empty((len(positions), self.structure.size)),
        )
        _evaluate(self._posterior, floats(positions), logs, values)
        logs[:, ~np.isfinite(logs).all(axis=0)] = -np.inf
        return logs[0], logs[1], values

    def positions(self, values: Array) -> Array:
        out = np.empty((len(values), len(self.free)))
        _read_positions(self._posterior, floats(values), out)
        return out

    def rough_shape(self) -> tuple[Array, Array]:
        """The coefficients' mode at typical hyperparameters, and a root of the covariance there."""
        values, root = self.built.values, np.diag(np.full(self.structure.size, UNKNOWN_SD))
        for component in self.built.components:
            follow_values(component)
        for each in self._approximations * (CYCLES if len(self._approximations) > 1 else 1):
            find_mode(each)  # even if it stalls, as against a bound, it has come closer
        covered = np.zeros(len(values), bool)
        for each in self._approximations:
            own = slice(each.component.start, each.component.start + each.component.size)
            precision, covered[own] = dense(each.component, each.precision), True
            root[own, own] = _inverse_root(precision)
            for shrunk in self._posterior.shrunk:
                if shrunk.component is each.component:
                    root[own, own] = expand_at_mode(shrunk, precision, root[own, own])
        centre, root = self.positions(values[None])[0], root[np.ix_(self.places, self.places)]
        steps = 1e-6 * np.linalg.norm(root, axis=1)
        moved = values + np.eye(len(values))[self.places] * steps[:, None]
        slopes = (np.diag(self.positions(moved)) - centre) / steps
        # Near a bound the map is steep, but the posterior of the position is not that wide.
        bounded = np.array([each.density.lower > -math.inf for each in self._posterior.coordinates])
        slopes = np.where(bounded, np.fmin(np.abs(slopes), 1e-6 / steps), 1.0)
        centre[np.isin(self.places, self._penalised)] = 0
        return centre, root * np.where(covered[self.places], slopes, 1.0)[:, None]

    def log_constant(self) -> float:
        """What the priors' densities leave out, or NaN if one is improper."""
        errors, total = self.structure.serial, 0.0
        phi = errors.parameters if errors else ()
        for name, _, parameter, _ in self.free:
            if name and parameter and parameter not in phi:
                total -= parameter.prior.log_integral(parameter.lower, parameter.upper)
        if errors:
            total -= log_prior_integral(phi, lattice(2**14, errors.order))
        shrunk = self._penalised
        for each in self._approximations:
            component = each.component
            follow_values(component)
            own = np.flatnonzero(np.isin(component.start + np.arange(component.size), shrunk))
            precision = dense(component, prior_precision(each))[np.ix_(own, own)] / (2 * math.pi)
            proper = all((a.precision > 0).all() for a in of_terms(component.prior).anchors)
            total += 0.5 * np.linalg.slogdet(precision)[1] if proper else math.nan
            total -= 0.5 * sum(term.log_determinant for term in component.prior.terms)
        return float(total)


def _inverse_root(precision: Array) -> Array:
    scale = np.sqrt(np.diag(precision))
    sizes, directions = linalg.eigh(precision / scale / scale[:, None])
    return np.asarray(
        directions / np.sqrt(np.maximum(sizes, 1e-14)) @ directions.T / scale[:, None]
    )


@kernel
def _read_positions(posterior: Posterior, values: Matrix, out: Matrix) -> None:
    for i in range(len(values)):
        for j in range(out.shape[1]):
            out[i, j] = position_of(posterior.coordinates[j], values[i])


@kernel
def _evaluate(posterior: Posterior, positions: Matrix, logs: Matrix, values: Matrix) -> None:
    built, coordinates = posterior.built, posterior.coordinates
    for i in range(len(positions)):
        log_prior = 0.0
        for j in range(len(coordinates)):
            log_prior += set_position(coordinates[j], built.values, positions[i, j])
        for each in posterior.shrunk:
            log_prior += take_along(each)
        for component in built.components:
            follow_values(component)
        for each in posterior.shrunk:
            coefficients = coefficients_of(each.component)
            log_prior += gaussian_log_density(each.prior, coefficients, posterior.scratch)
        logs[0, i], logs[1, i] = log_prior, require(built.response, built.response.current, DENSITY)
        vectors.copy(values[i], built.values)
