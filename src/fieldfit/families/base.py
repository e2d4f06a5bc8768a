"""What a family provides, and the compiled rows on which it is evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import Record
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import Prior

# How much a family's kernel computes. Each order includes those below it.
STALE, DENSITY, SCORE, WEIGHT = -1, 0, 1, 2


class Rows(Record):
    """Observations with their predictors; matrices have one line per parameter."""

    y: Vector
    extra: Matrix  # whatever else `Family.prepare` keeps of each observation
    eta: Matrix
    log_density: Vector
    score: Matrix  # ∂ log density / ∂ eta
    weight: Matrix  # the expected value of −∂² log density / ∂ eta², which is positive
    order: int = STALE  # what is up to date
    total: float = 0.0


@dataclass(frozen=True)
class Link:
    name: str
    apply: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    expression: str  # the link and its inverse as formulas in x, for curves
    inverse_expression: str
    limits: tuple[float, float]


IDENTITY = Link("identity", np.asarray, np.asarray, "x", "x", (-np.inf, np.inf))
LOG = Link("log", lambda mu: np.log(np.maximum(mu, 0)), np.exp, "log(x)", "exp(x)", (0.0, np.inf))
LOGIT = Link(
    "logit",
    lambda mu: special.logit(np.clip(mu, 0, 1)),
    special.expit,
    "log(x / (1 - x))",
    "1 / (1 + exp(-x))",
    (0.0, 1.0),
)


@dataclass(frozen=True)
class Reference:
    """Where a predictor lies and how much it can vary, on its link scale. Priors start here."""

    centre: float
    scale: float = 1.0
    # For a positive parameter without a formula: its prior on its own scale, and the classic one.
    alone: tuple[Parameter, Prior] | None = None


class Family(ABC):
    """A distribution of y given parameters θ, listed in the order of `links`.

    `trials` is the binomial's number of trials, and 1 for the other families.
    """

    links: ClassVar[dict[str, Link]]
    modifiers: ClassVar[tuple[str, ...]] = ()  # allowed after `|` on the response's side
    discrete: ClassVar[bool] = False
    # The log density is quadratic in the mean's predictor, so that has a Gaussian conditional.
    quadratic: ClassVar[bool] = False
    evaluate: ClassVar["staticmethod[[Rows, int], None]"]

    @abstractmethod
    def faults(self, y: Array, trials: Array) -> Iterator[tuple[Array, str, str]]:
        """Each way to be outside the support: the rows, what they are, and a remedy."""

    @abstractmethod
    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]: ...

    @abstractmethod
    def cdf(self, y: Array, theta: list[Array], trials: Array) -> Array:
        """P(Y ≤ y)."""

    @abstractmethod
    def survival(self, y: Array, theta: list[Array], trials: Array) -> Array:
        """P(Y > y), accurate where it is tiny."""

    @abstractmethod
    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array: ...

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        """Columns that the kernel needs and that depend on the data alone."""
        return []

    def extreme(self, y: Array, trials: Array) -> Array:
        """−1 where a lower mean always fits y better, 1 where a higher one does, and else 0."""
        return np.zeros(len(y))

    def to_line(self, y: Array) -> Array:
        """A continuous y as a position u on the real line, on the scale of the first predictor."""
        return y

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        """y, log dy/du, and what `prepare` gives, all accurate far out in the tails."""
        return u, 0.0, self.prepare(u, np.ones(len(u)))

    def too_peaked(self, theta: list[Array]) -> Array | bool:
        """Where the squared density has no finite integral."""
        return False

    def parameters(self, eta: Array) -> list[Array]:
        return [link.inverse(line) for link, line in zip(self.links.values(), eta, strict=True)]

    def rows(self, y: Array, trials: Array, repeats: int = 1) -> Rows:
        """With each observation taken `repeats` times running."""
        extra = floats(self.prepare(y, trials)).reshape(-1, len(y)).repeat(repeats, axis=1)
        y = y.repeat(repeats) if repeats > 1 else y  # a latent covariate's line shares its array
        return self.prepared_rows(y, extra)

    def prepared_rows(self, y: Array, extra: Array) -> Rows:
        shape = (len(self.links), len(y))
        return Rows(
            y=floats(y),
            extra=extra,
            eta=np.zeros(shape),
            log_density=np.zeros(len(y)),
            score=np.zeros(shape),
            weight=np.zeros(shape),
        )


def count_faults(y: Array, remedy: str) -> Iterator[tuple[Array, str, str]]:
    yield y < 0, "below 0", "Counts cannot be negative; leave unknown ones blank."
    yield y != np.round(y), "with a fraction", remedy
