"""What a term provides, and what it is told while it is built."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.priors.choice import CLASSIC_SD, Parameter, PriorChoice
from fieldfit.priors.distributions import Prior, pc_sd
from fieldfit.priors.links import IDENTITY, Link
from fieldfit.problem import Problem
from fieldfit.terms.margins import Basis, Margin, Value, product
from fieldfit.terms.penalties import Penalty


class Anchors(NamedTuple):
    """Independent priors Σⱼ values[i, j] β[columns[i, j]] ~ N(mean[i], 1/precision[i]).

    They hold what a penalty leaves free. A very large precision makes one a constraint.
    """

    columns: Array
    values: Array
    mean: Array
    precision: Array


class Grid(NamedTuple):
    """A term's design at some covariate values, and those values as the user knows them."""

    columns: dict[str, Any]
    basis: Basis
    extrapolated: Array | bool = False


class Marginal(NamedTuple):
    """A term on new rows: the fitted coefficients' part, and one that no data have informed.

    The second has the sd `unseen` × the term's hyperparameter number `sd`.
    """

    basis: Basis
    unseen: Array | None = None
    sd: int = 0


class Fitted(NamedTuple):
    """A term at its posterior mean."""

    coefficients: Array
    hyperparameters: Array
    # For a term of the mean: the fitted rows, and their Pearson residuals.
    residuals: Callable[[], tuple[Table, Array]] | None


class Pilot(NamedTuple):
    """What a rough fit found. Terms go by the name of their first hyperparameter."""

    values: dict[str, float]  # the hyperparameters' mode
    informed: dict[str, float]  # each term's effective number of coefficients
    terms: dict[str, "Term"]  # as they were in that fit


@storable
class Term:
    """A sum of basis functions with a Gaussian prior, frozen at fit time."""

    label: str
    margins: tuple[Margin, ...]
    hyperparameters: tuple[Parameter, ...]

    @property
    def size(self) -> int:
        return math.prod(margin.size for margin in self.margins)

    @property
    def link(self) -> Link:
        """From what its coefficient's name and prior describe, to the coefficient."""
        return IDENTITY

    @property
    def pools_levels(self) -> bool:
        """Whether the other levels of a factor tell what to expect of one without data."""
        return False

    def covariates(self) -> list[str]:
        return [name for margin in self.margins for name in margin.expression.names()]

    def basis(self, table: Table) -> Basis:
        return product(self.margins, [margin.read(table) for margin in self.margins], len(table))

    def penalty(self) -> Penalty | None:
        """A new compiled precision, for a term with hyperparameters."""
        return None

    def anchors(self) -> Anchors | None:
        return None

    def parameters(self) -> tuple[Parameter, ...]:
        """The coefficients, if each has a prior of its own."""
        return ()

    def coefficient_names(self) -> list[str]:
        """Names for the coefficients, if they mean something one by one."""
        return [parameter.name for parameter in self.parameters()]

    def curve(self, points: int) -> Grid | None:
        """A coarse grid on which a sampler must have converged, for a term that is a curve."""
        return None

    def intercept_shift(self) -> float:
        """The squared distance, in sds of its covariates, from the data to the term's zero."""
        return 0.0

    def extrapolated(self, table: Table) -> dict[str, Array]:
        """For each covariate, the rows well outside its fitted range. Refuses unusable rows."""
        return {as_written(m.expression): m.extrapolated(table) for m in self.margins}

    def extended(
        self, table: Table, draws: Array, hyperparameters: Array, noise: Callable[[str], Array]
    ) -> tuple["Term", Array]:
        """The term and its draws (coefficient, draw), grown to cover new rows.

        `noise(key)` gives one standard normal per draw, the same whenever the key is.
        """
        return self, draws

    def marginal_basis(self, table: Table) -> "Marginal | None":
        """What new rows' marginal posteriors need, or None if only `extended` can give them."""
        return Marginal(self.basis(table))

    @property
    def adaptive(self) -> bool:
        """Whether a pilot fit could still change its basis."""
        return False

    def derived(self, hyperparameters: list[Array]) -> dict[str, Array]:
        """Further quantities to report, from the draws of each hyperparameter."""
        return {}

    @property
    def periods(self) -> dict[str, float]:
        """Of the `derived` quantities that are angles."""
        return {}

    def problems(self, fitted: "Fitted") -> Iterator[Problem]:
        """Reasons to doubt the term."""
        return iter(())

    def positions(self) -> Array | None:
        """(coefficient, axis): where each lies in space, which helps to order a factorisation."""
        return None

    def grid(self, points: int) -> Grid:
        """All combinations of the margins' grids.

        A number that only multiplies a penalised term is held at 1, which shows its coefficient.
        """
        held = [bool(self.hyperparameters) and isinstance(m, Value) for m in self.margins]
        grids = [m.grid(points) for m in self.margins]
        sizes = [1 if hold else len(values) for hold, (values, _) in zip(held, grids, strict=True)]
        picks = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
        covariates: list[Array | None] = []
        shown = {}
        for margin, hold, (values, labels), pick in zip(
            self.margins, held, grids, picks, strict=True
        ):
            covariates.append(None if hold else values[pick])
            if not hold:
                shown[as_written(margin.expression)] = labels[pick]
        return Grid(shown, product(self.margins, covariates, math.prod(sizes)))


@dataclass(frozen=True)
class Space:
    """What fields and curves need to know beyond their own rows."""

    crs: object = None
    most_nodes: int = 100_000  # of an automatic mesh
    pilot: Pilot | None = None
    rows: Table | None = None  # all that will be predicted, with or without a response
    first_day: float | None = None  # of a larger survey, from which a curve counts dates


@dataclass
class Site:
    """The predictor that a term is being built for."""

    table: Table  # latent covariates appear here as the means of their readings
    latents: frozenset[str]
    prefix: str
    centre: float
    scale: float
    priors: PriorChoice
    classic_coefficient: Prior | None
    space: Space
    notes: list[str]  # for the user
    problems: list[Problem]
    # Products of covariates that some term already fits without a penalty.
    claimed: set[frozenset[Node]] = field(default_factory=set)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def label(self, options: Options, arguments: str) -> str:
        name = options.typed("name", "")
        return name or f"{self.prefix}{options.call.function}({arguments})"

    def sd(self, label: str, per: float = 1.0) -> Parameter:
        """The hyperparameter of a term whose effect is about `per` times that sd."""
        return self.priors.sd(f"{label}.sd", self.scale / per, 0.3 * self.scale / per)

    def field_sd(self, name: str, per: float = 1.0) -> Parameter:
        """Like `sd`, with the penalised-complexity prior whose mean is the predictor's scale."""
        scale = self.scale / per
        return self.priors.parameter(
            Parameter(name, pc_sd(3 * scale, 0.05), 0.6 * scale, scale, 0.0), CLASSIC_SD
        )

    def latent_in(self, node: Node) -> str | None:
        return next((name for name in node.names() if name in self.latents), None)

    def refuse_latent(self, node: Node) -> None:
        if name := self.latent_in(node):
            raise InputError(
                f"'{name}' is measured with error, so it cannot be used as in {node}. It can "
                f"enter as {name}, I({name}^2), {name}:other, s({name}) or te({name}, other)."
            )
