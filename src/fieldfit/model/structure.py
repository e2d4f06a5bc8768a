"""A model as frozen at fit time: bases, levels, scalings and priors, but no rows.

All unknowns except the true values of latent covariates share one vector, `values`. Each
predictor owns a stretch of it: its coefficients, term by term, and then its hyperparameters.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families import family_named
from fieldfit.families.base import Family
from fieldfit.formula.syntax import Node
from fieldfit.io.archive import storable
from fieldfit.model.readings import Readings
from fieldfit.model.response import Response
from fieldfit.priors.choice import Parameter
from fieldfit.terms.base import Term


class Placed(NamedTuple):
    """A term and where its numbers lie in `values`."""

    term: Term
    coefficients: slice
    hyperparameters: slice


class Named(NamedTuple):
    """A reported quantity: `values[position]`, or the exponential of that."""

    name: str
    position: int
    parameter: Parameter | None  # None where a term's penalty is the prior
    exponentiate: bool = False


@storable
class Predictor:
    name: str
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    start: int
    # Just an intercept on the log scale, with its name and prior on the parameter's own scale.
    alone: bool = False

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def end(self) -> int:
        return self.start + self.size + sum(len(term.hyperparameters) for term in self.terms)

    def placed(self) -> Iterator[Placed]:
        at, hyper_at = self.start, self.start + self.size
        for term in self.terms:
            after, hyper_after = at + term.size, hyper_at + len(term.hyperparameters)
            yield Placed(term, slice(at, after), slice(hyper_at, hyper_after))
            at, hyper_at = after, hyper_after

    def column_names(self) -> list[str]:
        nodes = [*(m.expression for term in self.terms for m in term.margins), *self.offsets]
        return [name for node in nodes for name in node.names()]

    def named(self) -> Iterator[Named]:
        for term, coefficients, _ in self.placed():
            priors = term.parameters()
            for j, name in enumerate(term.coefficient_names()):
                yield Named(name, coefficients.start + j, priors[j] if priors else None, self.alone)
        for term, _, hyperparameters in self.placed():
            for index, parameter in enumerate(term.hyperparameters, hyperparameters.start):
                yield Named(parameter.name, index, parameter)


@storable
class Latent:
    """A covariate seen through readings, whose true value is N(mean, sd²) in each unit."""

    name: str
    readings: Readings
    predictors: tuple[Predictor, ...]  # the mean and the log sd

    def named(self) -> Iterator[Named]:
        for predictor in self.predictors:
            yield from predictor.named()
        for index, parameter in enumerate(self.readings.parameters(), self.readings.start):
            yield Named(parameter.name, index, parameter)


@storable
class Structure:
    family_name: str
    response: Response
    predictors: tuple[Predictor, ...]
    latents: tuple[Latent, ...]
    size: int

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    def all_predictors(self) -> list[Predictor]:
        return [*self.predictors, *(p for latent in self.latents for p in latent.predictors)]

    def placed(self) -> list[Placed]:
        return [placed for predictor in self.all_predictors() for placed in predictor.placed()]

    def named(self) -> list[Named]:
        parts: list[Predictor | Latent] = [*self.predictors, *self.latents]
        return [named for part in parts for named in part.named()]

    def reported(self, column: Callable[[int], Array]) -> dict[str, Array]:
        """The named quantities, given the draws of each place in `values`."""
        found = {}
        for name, index, parameter, exponentiate in self.named():
            draws = column(index)
            if parameter and parameter.prior.is_fixed:
                found[name] = np.full(draws.shape, parameter.prior.parameters[0])
            else:
                found[name] = np.exp(draws) if exponentiate else draws.copy()
        for term, _, _ in self.placed():
            found |= term.derived([found[each.name] for each in term.hyperparameters])
        return found

    def curves(self, values: Array, points: int) -> dict[str, Array]:
        """Draws (..., point) of each smooth term on a coarse grid."""
        found = {}
        for term, coefficients, _ in self.placed():
            if grid := term.curve(points):
                draws = values[..., coefficients]
                on_grid = grid.basis.matrix(term.size) @ draws.reshape(-1, term.size).T
                found[term.label] = on_grid.T.reshape(*draws.shape[:-1], -1)
        return found
