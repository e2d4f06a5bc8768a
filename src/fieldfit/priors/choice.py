"""Which prior each named quantity gets: the user's, the classic one, or the default."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.io.archive import storable
from fieldfit.priors.density import Density, write_log_densities
from fieldfit.priors.distributions import Prior, as_prior, student_t, variance_inverse_gamma

# Default priors are this many times wider than the spread of what they explain.
WIDTH = 2.5
CLASSIC_SD = variance_inverse_gamma(0.001, 0.001)
RARE = 1e-4  # what a prior leaves beyond its plausible range, on each side


def default_sd(scale: float) -> Prior:
    return student_t(3, 0, WIDTH * scale)


@storable
class Parameter:
    """A named number of the model. `typical` is a plausible value; `spread` a plausible change."""

    name: str
    prior: Prior
    typical: float
    spread: float
    lower: float = -math.inf
    upper: float = math.inf

    def density(self) -> Density:
        return self.prior.density(self.lower, self.upper)

    def log_densities(self, values: Array) -> Array:
        """Without the constant that `Prior.log_integral` gives."""
        write_log_densities(self.density(), out := np.array(values, float))
        return out

    def plausible_range(self) -> tuple[float, float]:
        """The values that the prior does not all but rule out."""
        if self.prior.is_fixed:
            return self.prior.parameters[0], self.prior.parameters[0]
        low, high = self.prior.quantile(np.array([RARE, 1 - RARE]), self.lower)
        return float(np.fmax(low, self.lower)), float(np.fmin(high, self.upper))

    def allowed(self, value: float) -> float:
        """The nearest plausible thing to `value`."""
        low, high = self.plausible_range()
        nearest = min(max(value, low), high)
        return nearest if self.prior.is_fixed or self.lower < nearest < self.upper else value


@dataclass
class PriorChoice:
    """Hands out priors while a model is built, and remembers the names that it has seen."""

    given: Mapping[str, Prior]
    classic: bool = False
    typical: Mapping[str, float] = field(default_factory=dict)  # from a pilot fit
    names: dict[str, str] = field(default_factory=dict)

    def own(self, name: str) -> Prior | None:
        return next(
            (prior for key, prior in self.given.items() if name_key(key) == name_key(name)), None
        )

    def parameter(self, default: Parameter, classic: Prior | None = None) -> Parameter:
        name = default.name
        if name_key(name) in self.names:
            raise InputError(
                f"Two parts of the model are both called '{name}'. "
                "Rename the column, or give one of the terms a name=."
            )
        self.names[name_key(name)] = name
        own = self.own(name)
        prior = own or (classic if self.classic and classic else default.prior)
        chosen = replace(default, prior=prior, typical=self.typical.get(name, default.typical))
        if own:
            _check_support(chosen)
        return chosen

    def sd(self, name: str, scale: float, typical: float) -> Parameter:
        return self.parameter(Parameter(name, default_sd(scale), typical, scale, 0.0), CLASSIC_SD)

    def tolerate(self, names: Iterable[str]) -> None:
        """Names that may have a prior although the model lacks them."""
        self.names |= {name_key(name): name for name in names}

    def refuse_unused(self) -> None:
        for name in self.given:
            if name_key(name) not in self.names:
                raise InputError(
                    f"There is a prior for '{name}', but the model has nothing of that name. "
                    + choices(name, self.names.values())
                )


def read_priors(priors: object) -> tuple[dict[str, Prior], bool]:
    """The user's own priors by name, and whether the rest are the classic ones."""
    if priors is None or (isinstance(priors, str) and priors in ("default", "classic")):
        return {}, priors == "classic"
    if not isinstance(priors, Mapping):
        raise InputError("priors= takes 'classic', or a dict such as {'x': 'normal(0, 1)'}.")
    return {str(name): as_prior(prior) for name, prior in priors.items()}, False


def name_key(name: str) -> str:
    """Spaces matter only inside a level's brackets."""
    term, bracket, level = name.partition("[")
    return "".join(term.split()).replace("^", "**") + bracket + level


def _check_support(parameter: Parameter) -> None:
    density, prior = parameter.density(), parameter.prior
    fixed_outside = prior.is_fixed and not density.lower < prior.parameters[0] < density.upper
    if fixed_outside or density.lower >= density.upper:
        raise InputError(
            f"The prior {prior} leaves no possible value for '{parameter.name}', "
            f"which lies between {parameter.lower:g} and {parameter.upper:g}."
        )
