"""The posterior of the hyperparameters θ, with one predictor's coefficients x integrated out.

    log p(θ | y) = log p(θ) + log p(y, x̂ | θ) − ½ log |Q| + a constant,

where x̂ is the mode of x given θ, and Q its precision there. θ includes the coefficients of the
family's other predictors. Each is mapped to the real line, and a `position` is a point there.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.engines.base import Report
from fieldfit.engines.laplace.modes import KnownModes
from fieldfit.families.base import STALE, WEIGHT
from fieldfit.linalg import Analysis, selected_inverse, solve
from fieldfit.model.approximation import Approximation, find_mode, follow_values, new_approximation
from fieldfit.model.coefficient_prior import refill
from fieldfit.model.component import Component, coefficients_of, log_posterior, transposed
from fieldfit.model.coordinates import Coordinate, coordinate_of, position_of, set_position
from fieldfit.model.cross_products import row_variances
from fieldfit.model.joined import Joined
from fieldfit.model.likelihood import require
from fieldfit.model.structure import Named

DIFFERENCE, WIDE_DIFFERENCE = 1e-4, 0.05
NO_MODE = (
    "The fit broke down in rounding errors, as it does when the model fits the data exactly. Look "
    "for a response without noise, or a covariate computed from it. Otherwise use engine='mcmc'."
)


class Nest(Record):
    approximation: Approximation
    others: tuple[Component, ...]  # the likelihood's other predictors
    coordinates: tuple[Coordinate, ...]


class Spread(NamedTuple):
    """Variances under the Gaussian approximation."""

    inverse: Array  # Q⁻¹ on the pattern of Q
    rows: Array  # of each row's predictor


class Marginal:
    """Each call leaves the coefficients at their mode, and their precision factorised."""

    def __init__(
        self,
        component: Component,
        others: Sequence[Component],
        analysis: Analysis,
        free: Sequence[Named],
        report: Report,
    ) -> None:
        self._report, self.calls = report, 0
        self._modes = KnownModes()
        self.component, self.analysis, self.free = component, analysis, free
        self.approximation = new_approximation(component, analysis)
        self.values = component.values
        self.coefficients = self.values[component.start : component.start + component.size]
        coordinates = tuple(map(coordinate_of, free))
        self.nest = Nest(
            approximation=self.approximation, others=tuple(others), coordinates=coordinates
        )
        self.origin, self.axes = np.zeros(len(free)), _axes(free, others)
        self.log_volume = float(np.linalg.slogdet(self.axes)[1])
        _read_position(self.nest, self.origin)

    def __call__(self, position: Array) -> float:
        """The log posterior, or −∞ where the coefficients have no mode."""
        kept, self.calls = self.coefficients.copy(), self.calls + 1
        # The number of calls to come is unknown, so the bar slows as it fills.
        self._report("Fitting", self.calls, self.calls + 10 * len(position))
        for start in [*self._modes.guess(position), kept]:
            self.coefficients[:] = start
            if math.isfinite(height := _log_marginal(self.nest, self._on_line(position))):
                if not self.component.quadratic:  # which needs only one step from anywhere
                    self._modes.add(position, self.coefficients)
                return height
        self.coefficients[:] = kept
        return -math.inf

    def _on_line(self, positions: Array) -> Array:
        return floats(self.origin + positions @ self.axes.T)

    def values_at(self, positions: Array) -> Array:
        """(point, coordinate), as the model's values hold them."""
        values = self._on_line(positions)
        _constrain_all(self.nest, values)
        return values

    def positions_of(self, values: Array) -> Array:
        """The inverse of `values_at`."""
        places, positions = [named.position for named in self.free], np.empty(values.shape)
        kept = self.values[places]
        for line, position in zip(values, positions, strict=True):
            self.values[places] = line
            _read_position(self.nest, position)
        self.values[places] = kept
        return np.asarray(np.linalg.solve(self.axes, (positions - self.origin).T).T)

    def spread(self) -> Spread:
        """At the position of the last call."""
        inverse = selected_inverse(self.approximation.factor)
        return Spread(inverse, row_variances(self.component.cross_products.pairs, inverse))

    def slopes(self, position: Array) -> tuple[Array, Array]:
        """The gradient at the position of the last call, and a rough curvature along each axis.

        The gradient equals that of an expression in which x̂ and Q⁻¹ stay fixed, so differences of
        that need no factorisation. The curvature is what it would be if x were known, which is
        too large.
        """
        if isinstance(self.component, Joined):  # whose rows have no single variance
            return self._differences(position)
        spread = self.spread()
        shift = self._mean_shift(spread)
        twice = 2 * spread.inverse  # each entry off the diagonal stands for two
        twice[: len(shift)] /= 2
        steps = DIFFERENCE * np.eye(len(position))
        heights = np.array(
            [
                _expected_log_joint(self.nest, each, shift, twice, spread.rows)
                for each in self._on_line(position + np.vstack([steps, -steps, 0 * position]))
            ]
        )
        up, down = heights[:-1].reshape(2, -1)
        return (up - down) / (2 * DIFFERENCE), (2 * heights[-1] - up - down) / DIFFERENCE**2

    def _differences(self, position: Array) -> tuple[Array, Array]:
        steps = WIDE_DIFFERENCE * np.eye(len(position))
        up, down = (np.array([self(position + side * step) for step in steps]) for side in (1, -1))
        bend = (2 * self(position) - up - down) / WIDE_DIFFERENCE**2
        return (up - down) / (2 * WIDE_DIFFERENCE), bend

    def _mean_shift(self, spread: Spread) -> Array:
        """Q⁻¹ ∂(−½ log |Q|)/∂x, which carries the change of Q that a moving mode brings."""
        component, likelihood = self.component, self.component.likelihood
        if component.quadratic:
            return np.zeros(component.size)
        weights, trial = [], likelihood.trial
        for step in (-DIFFERENCE, DIFFERENCE):
            trial.eta[:] = likelihood.current.eta
            trial.eta[component.line] += step
            likelihood.family(trial, WEIGHT)
            weights.append(trial.weight[component.line].copy())
        pull = spread.rows * (weights[0] - weights[1]) / (4 * DIFFERENCE)
        return solve(self.approximation.factor, transposed(component, pull))


def _axes(free: Sequence[Named], others: Sequence[Component]) -> Array:
    """Directions in which a step of 1 changes another predictor by about 1, whatever its units."""
    axes, indices = np.eye(len(free)), np.array([named.position for named in free], int)
    for other in others:
        own = np.flatnonzero((other.start <= indices) & (indices < other.start + other.size))
        if len(own):
            eta, columns = other.likelihood.current.eta[other.line], []
            for step in np.eye(len(own)):
                other.values[indices[own]] += step
                follow_values(other)
                other.values[indices[own]] -= step
                columns.append(eta.copy())
            follow_values(other)
            design = (np.array(columns) - eta).T / math.sqrt(len(eta))
            root = np.linalg.qr(design, "r")
            axes[np.ix_(own, own)] = linalg.inv(root * np.sign(np.diag(root))[:, None])
    return axes


@helper
def _move(nest: Nest, position: Vector) -> float:
    """Set θ, and return its log prior."""
    log_prior = 0.0
    for j in range(len(position)):
        log_prior += set_position(
            nest.coordinates[j], nest.approximation.component.values, position[j]
        )
    for other in nest.others:
        follow_values(other)
    return log_prior


@kernel
def _read_position(nest: Nest, position: Vector) -> None:
    for j in range(len(position)):
        position[j] = position_of(nest.coordinates[j], nest.approximation.component.values)


@kernel
def _constrain_all(nest: Nest, positions: Matrix) -> None:
    values = nest.approximation.component.values
    for j in range(positions.shape[1]):
        coordinate = nest.coordinates[j]
        kept = values[coordinate.index]
        for i in range(len(positions)):
            set_position(coordinate, values, positions[i, j])
            positions[i, j] = values[coordinate.index]
        values[coordinate.index] = kept


@kernel
def _log_marginal(nest: Nest, position: Vector) -> float:
    log_prior, approximation = _move(nest, position), nest.approximation
    follow_values(approximation.component)
    return log_prior + find_mode(approximation) - 0.5 * approximation.factor.log_determinant


@kernel
def _expected_log_joint(
    nest: Nest, position: Vector, shift: Vector, inverse: Vector, variances: Vector
) -> float:
    """log p(θ, y, x̂) + shift′ ∇ log p(y, x̂ | θ) − ½ trace(Q⁻¹ Q(θ))."""
    total, component = _move(nest, position), nest.approximation.component
    rows, gradient = component.likelihood.current, nest.approximation.gradient
    for term in component.prior.terms:
        refill(term, component.values)
        entries, positions, trace = term.penalty.values, term.positions, 0.0
        for k in range(len(entries)):
            trace += entries[k] * inverse[positions[k]]
        total -= 0.5 * trace
    rows.order = STALE
    require(component.likelihood, rows, WEIGHT)
    total += log_posterior(component, coefficients_of(component), rows, gradient)
    total += vectors.dot(shift, gradient)
    return total - 0.5 * vectors.dot(variances, rows.weight[component.line])
