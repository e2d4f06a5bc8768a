"""The named priors. A prior on a positive quantity is cut off at zero."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.formula.options import constant
from fieldfit.formula.parser import parse_expression
from fieldfit.formula.syntax import Call, Node
from fieldfit.io.archive import storable
from fieldfit.priors import density as shapes
from fieldfit.priors.density import Density

MOST_LOG = 700  # whose exponential does not overflow


@storable
class Prior:
    kind: str
    parameters: tuple[float, ...] = ()

    def __str__(self) -> str:
        """As it could be typed. A lognormal shows its median, which is in the user's units."""
        words = [f"{value:.4g}" for value in self.parameters]
        if self.kind == "lognormal" and abs(self.parameters[0]) < MOST_LOG:
            words[0] = f"log({math.exp(self.parameters[0]):.4g})"
        return f"{self.kind}({', '.join(words)})"

    @property
    def is_fixed(self) -> bool:
        return self.kind == "fixed"

    @property
    def heavy_tailed(self) -> bool:
        """Whether data far from the prior can make a second mode, instead of a compromise."""
        return self.kind in ("student_t", "lognormal", "inverse_gamma")

    def continuous(self) -> "Prior":
        """Itself, or for equally likely values the uniform prior that rounds to them."""
        if self.kind != "equally_likely":
            return self
        density = self.density()
        return Prior("uniform", (density.lower, density.upper))

    def nearest(self, values: Array) -> Array:
        """The nearest of the equally likely values, if the prior has such."""
        if self.kind != "equally_likely":
            return values
        first, last, count = self.parameters
        step = (last - first) / (count - 1)
        return np.asarray(first + step * np.clip(np.round((values - first) / step), 0, count - 1))

    def density(self, lower: float = -math.inf, upper: float = math.inf) -> Density:
        """The compiled density, cut off at the limits of the quantity that it is for."""
        density = Density(**_SHAPES[self.kind](*self.parameters))
        density.first, density.last = density.lower, density.upper
        density.lower, density.upper = max(density.lower, lower), min(density.upper, upper)
        return density

    def quantile(self, p: Any, lower: float = -math.inf) -> Any:
        """One or more quantiles of the part above `lower`. They are NaN for an improper prior."""
        d = self.density()
        a, b, c = d.a, d.b, d.c
        if d.shape in (shapes.NORMAL, shapes.STUDENT):
            df = c if d.shape == shapes.STUDENT else math.inf
            return a - b * special.stdtrit(df, (1 - p) * special.stdtr(df, (a - lower) / b))
        if lower > d.lower:
            log_kept = self.log_integral(lower, math.inf) - self.log_integral(d.lower, math.inf)
            p = 1 - (1 - p) * math.exp(log_kept)
        if d.shape == shapes.LOGNORMAL:
            return np.exp(np.minimum(a + b * special.ndtri(p), MOST_LOG))
        if d.shape == shapes.POWER:
            power = np.maximum(special.gammaincinv((a + 1) / c, p if c > 0 else 1 - p) / b, 1e-300)
            return power ** (1 / c)
        if d.shape == shapes.BETA:
            return d.lower + (d.upper - d.lower) * special.betaincinv(a + 1, b + 1, p)
        return math.nan * p

    def draw(self, count: int, lower: float, rng: np.random.Generator) -> Array:
        """From the part above `lower`. Gammas and betas have far quicker ways than quantiles."""
        d = self.density()
        if d.shape == shapes.POWER and lower <= d.lower:
            return (rng.standard_gamma((d.a + 1) / d.c, count) / d.b) ** (1 / d.c)
        if d.shape == shapes.BETA and lower <= d.lower:
            return d.lower + (d.upper - d.lower) * rng.beta(d.a + 1, d.b + 1, count)
        return np.asarray(self.quantile(rng.random(count), lower))

    def log_integral(self, lower: float, upper: float) -> float:
        """Of the compiled density, which lacks its constant. It is NaN for an improper prior."""
        d = self.density(lower, upper)
        a, b, c, ends = d.a, d.b, d.c, np.array([d.lower, d.upper])
        with np.errstate(divide="ignore"):
            if d.shape in (shapes.NORMAL, shapes.LOGNORMAL):
                whole = math.log(b * math.sqrt(2 * math.pi))
                shares = special.ndtr(
                    (a - (ends if d.shape == shapes.NORMAL else np.log(ends))) / b
                )
            elif d.shape == shapes.STUDENT:
                whole = math.log(b * math.sqrt(c)) + special.betaln(0.5, c / 2)
                shares = special.stdtr(c, (a - ends) / b)
            elif d.shape == shapes.POWER:
                shape = (a + 1) / c
                whole = special.gammaln(shape) - shape * math.log(b) - math.log(abs(c))
                shares = special.gammainc(shape, b * ends**c)
            elif d.shape == shapes.BETA:
                width = d.last - d.first
                whole = special.betaln(a + 1, b + 1) + (a + b + 1) * math.log(width)
                shares = special.betainc(a + 1, b + 1, (ends - d.first) / width)
            else:
                whole, shares = 0.0, ends
            total = float(whole + np.log(np.ptp(shares)))
        return total if math.isfinite(total) else math.nan


def _shape(shape: int, a: float = 0, b: float = 0, c: float = 0, **support: float) -> Any:
    return {"shape": shape, "a": a, "b": b, "c": c, **support}


_SHAPES: dict[str, Callable[..., Any]] = {
    "normal": lambda mean, sd: _shape(shapes.NORMAL, mean, sd),
    "student_t": lambda df, mean, sd: _shape(shapes.STUDENT, mean, sd, df),
    "lognormal": lambda mean, sd: _shape(shapes.LOGNORMAL, mean, sd, lower=0),
    "gamma": lambda shape, rate: _shape(shapes.POWER, shape - 1, rate, 1, lower=0),
    "inverse_gamma": lambda shape, scale: _shape(shapes.POWER, -shape - 1, scale, -1, lower=0),
    "variance_inverse_gamma": lambda a, b: _shape(shapes.POWER, -2 * a - 1, b, -2, lower=0),
    "pc_sd": lambda u, p: _shape(shapes.POWER, 0, -math.log(p) / u, 1, lower=0),
    "pc_range": lambda u, p: _shape(shapes.POWER, -2, -math.log(p) * u, -1, lower=0),
    "beta": lambda a, b, low, high: _shape(shapes.BETA, a - 1, b - 1, lower=low, upper=high),
    "uniform": lambda low, high: _shape(shapes.BETA, lower=low, upper=high),
    "equally_likely": lambda first, last, count: _shape(
        shapes.BETA,
        lower=first - (last - first) / (count - 1) / 2,
        upper=last + (last - first) / (count - 1) / 2,
        steps=int(count),
    ),
    "flat": lambda: _shape(shapes.FLAT),
    "fixed": lambda value: _shape(shapes.FLAT),
}


def _prior(kind: str, positive: str = "", **parameters: Any) -> Prior:
    for name, value in parameters.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"In the prior {kind}(), '{name}' must be a finite number.")
        if name in positive.split() and value <= 0:
            raise InputError(f"In the prior {kind}(), '{name}' must be positive.")
    if parameters.get("lower", 0) >= parameters.get("upper", 1):
        raise InputError(f"In the prior {kind}(), 'lower' must be below 'upper'.")
    if parameters.get("p", 0) >= 1:
        raise InputError(f"In the prior {kind}(), the probability 'p' must be below 1.")
    return Prior(kind, tuple(map(float, parameters.values())))


def normal(mean: float, sd: float) -> Prior:
    return _prior("normal", "sd", mean=mean, sd=sd)


def student_t(df: float, mean: float, sd: float) -> Prior:
    """Student's t with location `mean` and scale `sd`."""
    return _prior("student_t", "df sd", df=df, mean=mean, sd=sd)


def lognormal(mean: float, sd: float) -> Prior:
    """The logarithm is normal(mean, sd)."""
    return _prior("lognormal", "sd", mean=mean, sd=sd)


def gamma(shape: float, rate: float) -> Prior:
    return _prior("gamma", "shape rate", shape=shape, rate=rate)


def inverse_gamma(shape: float, scale: float) -> Prior:
    return _prior("inverse_gamma", "shape scale", shape=shape, scale=scale)


def variance_inverse_gamma(shape: float, scale: float) -> Prior:
    """For a standard deviation: its square is inverse_gamma(shape, scale)."""
    return _prior("variance_inverse_gamma", "shape scale", shape=shape, scale=scale)


def beta(a: float, b: float, lower: float = 0, upper: float = 1) -> Prior:
    return _prior("beta", "a b", a=a, b=b, lower=lower, upper=upper)


def uniform(lower: float, upper: float) -> Prior:
    return _prior("uniform", lower=lower, upper=upper)


def pc_sd(u: float, p: float) -> Prior:
    """The penalised-complexity (exponential) prior with P(sd > u) = p."""
    return _prior("pc_sd", "u p", u=u, p=p)


def pc_range(u: float, p: float) -> Prior:
    """The penalised-complexity prior for a range in the plane, with P(range < u) = p."""
    return _prior("pc_range", "u p", u=u, p=p)


def fixed(value: float) -> Prior:
    return _prior("fixed", value=value)


def flat() -> Prior:
    return Prior("flat")


_BY_NAME: dict[str, Callable[..., Prior]] = {
    make.__name__: make
    for make in (
        *(normal, student_t, lognormal, gamma, inverse_gamma, variance_inverse_gamma),
        *(pc_sd, pc_range, beta, uniform, flat, fixed),
    )
}


def as_prior(given: object) -> Prior:
    """A `Prior`, or its spelling such as ``"normal(0, 10)"``."""
    if isinstance(given, Prior):
        return given
    call = parse_expression(given) if isinstance(given, str) else None
    if not isinstance(call, Call):
        raise InputError(f"{given!r} is not a prior. Write one like 'normal(0, 10)'.")
    if call.function not in _BY_NAME:
        raise InputError(f"There is no prior '{call.function}'. {choices(call.function, _BY_NAME)}")
    make = _BY_NAME[call.function]
    arguments = [_argument(node) for node in call.arguments]
    keywords = {name: _argument(node) for name, node in call.keywords}
    try:
        return make(*arguments, **keywords)
    except TypeError:
        wanted = ", ".join(inspect.signature(make).parameters)
        raise InputError(
            f"Cannot read the prior '{given}'. Write {call.function}({wanted})."
        ) from None


def _argument(node: Node) -> Any:
    match node:
        case Call("log", (inner,), ()):
            median = constant(inner, {})
            return math.log(median) if isinstance(median, float) and median > 0 else math.nan
    return constant(node, {})
