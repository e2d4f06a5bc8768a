"""What a family provides, and the compiled rows on which it is evaluated."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import Record, view
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import Prior, lognormal, student_t
from fieldfit.priors.links import Link

# How much a family's kernel computes. Each order includes those below it.
STALE, DENSITY, SCORE, WEIGHT = -1, 0, 1, 2
# A row that says nothing about a predictor keeps this share of a weight, which must be positive.
FAINT = 1e-8

Faults = Iterator[tuple[Array, str, str]]  # the rows, what they are, and a remedy
Tail = Callable[[float, float, bool, Vector], float]


class Rows(Record):
    """Observations with their predictors; matrices have one line per parameter."""

    y: Vector
    extra: Matrix  # whatever else `Family.prepare` keeps of each observation
    eta: Matrix
    log_density: Vector
    score: Matrix  # ∂ log density / ∂ eta
    weight: Matrix  # positive, and on average over y about −∂² log density / ∂ eta²
    order: int = STALE  # what is up to date
    total: float = 0.0

    def arrays(self) -> dict[str, Any]:
        """For other rows that share them."""
        names = "y", "extra", "eta", "log_density", "score", "weight"
        return {name: getattr(self, name) for name in names}


class AuxiliaryRows(Rows):
    auxiliary: Vector


class Auxiliary(NamedTuple):
    """Kernels for a variable in each row, given which the log density is quadratic in the mean."""

    draw: Callable[[Rows, Vector, np.random.Generator], None]
    evaluate: Callable[..., None]  # on `AuxiliaryRows`, with the mean's score and weight alone


@view
def by_order(loop: Callable[[Rows, int], None], rows: Rows, order: int) -> None:
    """Compile an `inlined` loop once for each order, so that it has no branches and vectorises."""
    if order == DENSITY:
        loop(rows, DENSITY)
    elif order == SCORE:
        loop(rows, SCORE)
    else:
        loop(rows, WEIGHT)


class Role(NamedTuple):
    """One parameter of a family."""

    link: Link
    meaning: str


@dataclass(frozen=True)
class Reference:
    """Where a predictor lies and how much it can vary, on its link scale. Priors start here."""

    centre: float
    scale: float = 1.0
    # For a parameter without a formula: its prior on its own scale, and any classic one.
    alone: tuple[Parameter, Prior | None] | None = None


class Family(ABC):
    """A distribution of y given parameters θ, listed in the order of `roles`.

    `trials` is the binomial's number of trials, and 1 for the other families. Two kernels define
    it: `evaluate(rows, order)`, and `tail(y, trials, upper, eta)`, which is P(Y > y) or P(Y < y)
    for any real y, and accurate where it is tiny.
    """

    roles: ClassVar[dict[str, Role]]
    evaluate: ClassVar["staticmethod[[Rows, int], None]"]
    tail: ClassVar["staticmethod[[float, float, bool, Vector], float]"]
    other_names: ClassVar[tuple[str, ...]] = ()  # in other packages, in lower-case letters alone
    modifiers: ClassVar[tuple[str, ...]] = ()  # allowed after `|`, besides censored()
    transform: ClassVar[str | None] = None  # a function of y that the family describes instead
    discrete: ClassVar[bool] = False
    atoms: ClassVar[tuple[float, ...]] = ()  # the ends of a continuous y that have a probability
    # The log density is quadratic in the mean's predictor, so that has a Gaussian conditional.
    quadratic: ClassVar[bool] = False
    # Far out, y hardly pulls on the mean's predictor, whose posterior can then have two modes.
    robust: ClassVar[bool] = False
    plain_mean: ClassVar[bool] = True  # the mean depends on the first parameter alone
    # If not, what the other predictors add to the first for it to be the mean's, if that can do it.
    mean_shift: ClassVar["staticmethod[[Array], Array] | None"] = None

    @abstractmethod
    def faults(self, y: Array, trials: Array) -> Faults:
        """Each way to be outside the support."""

    @abstractmethod
    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]: ...

    @abstractmethod
    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array: ...

    def auxiliary(self, rows: Rows) -> Auxiliary | None:
        """Its auxiliary variables, if it has any that suit these rows."""
        return None

    def mean(self, theta: list[Array]) -> Array:
        """Per trial."""
        return theta[0]

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        """Columns that the kernel needs and that depend on the data alone."""
        return []

    def extreme(self, y: Array, trials: Array) -> Array:
        """−1 where a lower mean always fits y better, 1 where a higher one does, and else 0."""
        return np.zeros(len(y))

    def to_line(self, y: Array) -> Array:
        """A continuous y as a position u on the real line, on the scale of the first predictor."""
        return self.link.apply(y)

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        """y, log dy/du, and what `prepare` gives, all accurate far out in the tails."""
        return u, 0.0, self.prepare(u, np.ones(len(u)))

    def too_peaked(self, theta: list[Array]) -> Array | bool:
        """Where the squared density has no finite integral."""
        return False

    @property
    def links(self) -> dict[str, Link]:
        return {name: role.link for name, role in self.roles.items()}

    @property
    def link(self) -> Link:
        """Of the first parameter. Its limits, times the trials, are those of y."""
        return next(iter(self.roles.values())).link

    @property
    def curve_link(self) -> Link:
        """From what a curve describes to the first predictor."""
        return self.link

    def parameters(self, eta: Array) -> list[Array]:
        return [link.inverse(line) for link, line in zip(self.links.values(), eta, strict=True)]

    def information(self, eta: Array, trials: Array) -> Array:
        """What a typical observation tells about the first of the predictors (predictor, row)."""
        if self.discrete:
            mean = trials * self.link.inverse(np.minimum(eta[0], 100))
            rows = self.rows(np.maximum(mean, FAINT), trials)
        else:
            y, _, extra = self.from_line(eta[0])
            rows = self.prepared_rows(y, floats(extra).reshape(-1, len(y)))
        rows.eta[:] = eta
        self.evaluate(rows, WEIGHT)
        return np.asarray(rows.weight[0])

    def rows(self, y: Array, trials: Array, repeats: int = 1) -> Rows:
        """With each observation taken `repeats` times running."""
        extra = floats(self.prepare(y, trials)).reshape(-1, len(y)).repeat(repeats, axis=1)
        y = y.repeat(repeats) if repeats > 1 else y  # a latent covariate's line shares its array
        return self.prepared_rows(y, extra)

    def prepared_rows(self, y: Array, extra: Array) -> Rows:
        shape = (len(self.roles), len(y))
        return Rows(
            y=floats(y),
            extra=extra,
            eta=np.zeros(shape),
            log_density=np.zeros(len(y)),
            score=np.zeros(shape),
            weight=np.zeros(shape),
        )


def count_faults(y: Array, remedy: str) -> Faults:
    yield y < 0, "below 0", "Counts cannot be negative; leave unknown ones blank."
    yield y != np.round(y), "with a fraction", remedy


def precision_reference(phi: float) -> Reference:
    """From a moment estimate. Covariates only raise the precision above that, often by far."""
    phi = min(max(phi, 0.1), 1e11)
    alone = Parameter("phi", student_t(1, 0, 10 * phi), phi, phi, 0.0), lognormal(0, 10)
    return Reference(math.log(phi), alone=alone)
