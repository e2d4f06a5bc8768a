"""A `Mixture`'s Gaussians, factorised again: joint draws, and the moments of rows' predictors."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.base import Mixture
from fieldfit.errors import InputError
from fieldfit.formula.table import Table
from fieldfit.linalg import Analysis, Factor, analyse, one_thread, sample, selected_inverse
from fieldfit.model.approximation import expand, follow_values, new_approximation
from fieldfit.model.built import Built, build
from fieldfit.model.cross_products import new_pairs, row_variances
from fieldfit.model.design import add_effect, new_design
from fieldfit.model.ordering import analysis_of
from fieldfit.model.pattern import Pattern
from fieldfit.model.structure import Placed, Structure
from fieldfit.terms.margins import Basis

NUMBERS_AT_ONCE = 4_000_000


class Moments(NamedTuple):
    """Of the mean's predictor, as (point, row)."""

    means: Array
    variances: Array


class Gaussians:
    def __init__(self, structure: Structure, table: Table, mixture: Mixture) -> None:
        self.structure, self.table, self.mixture = structure, table, mixture

    def _factors(self, built: Built, analysis: Analysis) -> Iterator[Factor]:
        """One factor, filled for each point in turn."""
        approximation = new_approximation(built.components[0], analysis)
        for values, mode in zip(self.mixture.values, self.mixture.modes, strict=True):
            built.values[:], built.values[: len(mode)] = values, mode
            for component in built.components:
                follow_values(component)
            if not expand(approximation):
                raise InputError("The fit's precision is not positive definite. Fit it again.")
            yield approximation.factor

    def _analysis(self, built: Built) -> Analysis:
        mean = built.components[0]
        return analyse(mean.rows, mean.columns, mean.size, order=self.mixture.order)

    @one_thread()
    def draws(self, rng: np.random.Generator) -> Array:
        """(value, draw). They come in opposite pairs, so their means are exact."""
        mixture, built = self.mixture, build(self.structure, self.table)
        size, out = mixture.modes.shape[1], np.take(mixture.values.T, mixture.member, axis=1)
        out[mixture.free] = mixture.sample[: len(mixture.member)].T
        for point, factor in enumerate(self._factors(built, self._analysis(built))):
            pairs = rng.permutation(np.flatnonzero(mixture.member == point)).reshape(-1, 2)
            for part in np.array_split(pairs, 1 + len(pairs) * size // NUMBERS_AT_ONCE):
                noise = sample(factor, rng, len(part)).T
                out[:size, part[:, 0]] += noise
                out[:size, part[:, 1]] -= noise
        return np.asarray(out)

    @functools.cached_property
    @one_thread()
    def fitted(self) -> Moments:
        """On the rows that have a response."""
        built = build(self.structure, self.table)
        mean, means, variances = built.components[0], [], []
        for point, factor in enumerate(self._factors(built, self._analysis(built))):
            variances.append(row_variances(mean.cross_products.pairs, selected_inverse(factor)))
            built.values[:] = self.mixture.values[point]
            follow_values(mean)
            means.append(mean.likelihood.current.eta[0].copy())
        return Moments(np.array(means), np.maximum(variances, 0))

    def moments(self, terms: Sequence[Placed], table: Table, offset: Array) -> Moments | None:
        """Of the sum of some of the mean's terms. None if a term needs draws on these rows."""
        values = self.mixture.values
        means, variances = np.tile(offset, (len(values), 1)), np.zeros((len(values), len(table)))
        linear, bases = list[Basis](), list[Basis]()
        for term, coefficients, hyperparameters in terms:
            if (marginal := term.marginal_basis(table)) is None:
                return None
            (bases if term.hyperparameters else linear).append(
                marginal.basis.shifted(coefficients.start)
            )
            if marginal.unseen is not None:
                variances += (
                    np.outer(values[:, hyperparameters.start + marginal.sd], marginal.unseen) ** 2
                )
        bases += [functools.reduce(Basis.beside, linear)] if linear else []
        if bases:
            self._add(bases, means, variances)
        return Moments(means, np.maximum(variances, 0, out=variances))

    @one_thread()
    def _add(self, bases: list[Basis], means: Array, variances: Array) -> None:
        """New rows may join coefficients that no fitted row joins, and so widen the pattern."""
        built, designs = build(self.structure, self.table), [new_design(each) for each in bases]
        mean = built.components[0]
        pattern = Pattern(mean.size)
        pattern.add(mean.rows, mean.columns)
        pairs = new_pairs(designs, pattern)
        pattern.close()
        analysis = (
            self._analysis(built)
            if len(pattern.rows) == len(mean.rows)
            else analysis_of(self.structure.predictors[0], pattern.rows, pattern.columns)
        )
        for point, factor in enumerate(self._factors(built, analysis)):
            variances[point] += row_variances(pairs, selected_inverse(factor))
            for design in designs:
                add_effect(design, self.mixture.values[point], 1.0, means[point])
