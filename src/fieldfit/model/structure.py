"""A model as frozen at fit time: bases, levels, scalings and priors, but no rows.

All unknowns except the true values of latent covariates share one vector, `values`. Each
predictor owns a stretch of it: its coefficients, term by term, and then its hyperparameters. In a
composed model, all of the response's coefficients come before any of its hyperparameters.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.families import family_named
from fieldfit.families.base import Family
from fieldfit.formula.syntax import Node
from fieldfit.io.archive import storable
from fieldfit.model.readings import Readings
from fieldfit.model.response import Response
from fieldfit.priors.choice import Parameter
from fieldfit.priors.links import IDENTITY, Link
from fieldfit.residuals.autoregression import SerialErrors
from fieldfit.residuals.known import KnownError
from fieldfit.terms.base import Term


class Placed(NamedTuple):
    """A term and where its numbers lie in `values`."""

    term: Term
    coefficients: slice
    hyperparameters: slice


class Named(NamedTuple):
    """A reported quantity: `values[position]`, through the inverse of a link."""

    name: str
    position: int
    parameter: Parameter | None  # None where a term's penalty is the prior
    link: Link = IDENTITY


@storable
class Predictor:
    name: str
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    start: int
    gap: int = 0  # between its coefficients and its hyperparameters

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def end(self) -> int:
        count = sum(len(term.hyperparameters) for term in self.terms)
        return self.start + self.size + self.gap + count

    def placed(self) -> Iterator[Placed]:
        at, hyper_at = self.start, self.start + self.size + self.gap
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
                yield Named(name, coefficients.start + j, priors[j] if priors else None, term.link)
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
    predictors: tuple[Predictor, ...]  # the family's, then the curve's, and then the power's
    latents: tuple[Latent, ...]
    size: int
    curve: Curve | None = None
    power: bool = False  # whether the scale's predictor has log(mu) in it
    errors: SerialErrors | None = None
    known: KnownError | None = None

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    @property
    def quadratic(self) -> bool:
        """Whether the log likelihood is quadratic in the family's first predictor."""
        return self.family.quadratic and not self.response.censoring

    @property
    def plain_mean(self) -> bool:
        """Whether the response's mean depends on the family's first predictor alone."""
        return self.family.plain_mean and not self.response.transform

    @property
    def separable(self) -> bool:
        """Whether some rows may always fit better the further out their mean is."""
        return bool(self.family.discrete or self.response.censoring) and not self.composed

    @property
    def composed(self) -> bool:
        """Whether the likelihood is more than the family on each row's predictors."""
        return bool(self.curve or self.power or self.serial)

    @property
    def serial(self) -> SerialErrors | None:
        """The errors, unless their order is 0."""
        return self.errors if self.errors and self.errors.order else None

    @property
    def correlated(self) -> KnownError | None:
        """The known error, if it leaves the rows no noise of their own."""
        return self.known if self.known and self.known.is_correlated else None

    @property
    def has_dependent_rows(self) -> bool:
        return bool(self.serial or self.correlated)

    @property
    def links(self) -> dict[str, Link]:
        """Of the parameters, in the order of their predictors."""
        return self.family.links | (self.curve.links if self.curve else {})

    @property
    def joined(self) -> Predictor:
        """All of a composed model's terms."""
        terms = tuple(term for each in self.predictors for term in each.terms)
        return Predictor(self.predictors[0].name, terms, (), self.predictors[0].start)

    def blocks(self) -> list[Predictor]:
        """What each of a built model's components stands for."""
        own = [self.joined] if self.composed else self.predictors
        return [*own, *self.all_predictors()[len(self.predictors) :]]

    def column_names(self) -> list[str]:
        """Those that the response's predictors and curve use."""
        own = self.curve.column_names() if self.curve else []
        return [*own, *(name for each in self.predictors for name in each.column_names())]

    def all_predictors(self) -> list[Predictor]:
        return [*self.predictors, *(p for latent in self.latents for p in latent.predictors)]

    def placed(self) -> list[Placed]:
        return [placed for predictor in self.all_predictors() for placed in predictor.placed()]

    def named(self) -> list[Named]:
        scales, curve_end = len(self.family.links), len(self.links)
        mean, *others = self.predictors[:scales]
        own = [mean, *self.predictors[scales:curve_end], *others, *self.predictors[curve_end:]]
        phi = enumerate(self.errors.parameters, self.errors.start) if self.errors else ()
        return [
            *(named for part in own for named in part.named()),
            *(Named(parameter.name, index, parameter) for index, parameter in phi),
            *(named for latent in self.latents for named in latent.named()),
        ]

    def reported(self, column: Callable[[int], Array]) -> dict[str, Array]:
        """The named quantities, given the draws of each place in `values`."""
        found = {}
        for name, index, parameter, link in self.named():
            draws = column(index)
            if parameter and parameter.prior.is_fixed:
                found[name] = np.full(draws.shape, parameter.prior.parameters[0])
            else:
                found[name] = link.inverse(draws.copy())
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


def coefficients_first(predictors: list[Predictor]) -> list[Predictor]:
    at, placed = predictors[0].start, []
    hyper_at = at + sum(each.size for each in predictors)
    for each in predictors:
        placed.append(replace(each, start=at, gap=hyper_at - at - each.size))
        at, hyper_at = at + each.size, placed[-1].end
    return placed
