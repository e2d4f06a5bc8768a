"""A slow, dense twin of the model, in NumPy and SciPy. It calls no kernel.

It reads only what is frozen in a structure: knots, levels, scalings and priors. States may have
any leading axes.
"""

import functools

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.interpolate import BSpline

from fieldfit.model.freeze import freeze
from fieldfit.model.specification import specify
from fieldfit.terms.margins import Levels, Value
from fieldfit.terms.ridge import Ridge
from fieldfit.terms.smooth import Smooth
from fieldfit.terms.spline import Spline

PRIORS = {
    "normal": stats.norm,
    "student_t": stats.t,
    "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "inverse_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "variance_inverse_gamma": lambda shape, scale: stats.gengamma(shape, -2, scale=scale**0.5),
    "beta": lambda a, b, low, high: stats.beta(a, b, low, high - low),
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "pc_sd": lambda u, p: stats.expon(scale=-u / np.log(p)),
    "pc_range": lambda u, p: stats.invgamma(1, scale=-u * np.log(p)),
}
# Each takes the number of trials, and then the predictors.
RESPONSES = {
    "gaussian": lambda _, mu, log_sigma: stats.norm(mu, np.exp(log_sigma)),
    "beta": lambda _, logit, log_phi: stats.beta(
        special.expit(logit) * np.exp(log_phi), special.expit(-logit) * np.exp(log_phi)
    ),
    "poisson": lambda _, log_mu: stats.poisson(np.exp(log_mu)),
    "binomial": lambda trials, logit: stats.binom(np.int64(trials), special.expit(logit)),
    "student_t": lambda _, mu, log_sigma, log_nu: stats.t(np.exp(log_nu), mu, np.exp(log_sigma)),
    "gamma": lambda _, log_mu, log_phi: stats.gamma(np.exp(log_phi), 0, np.exp(log_mu - log_phi)),
    "lognormal": lambda *given: RESPONSES["gaussian"](*given),  # of the logarithm
    "negative_binomial": lambda _, log_mu, log_phi: stats.nbinom(
        np.exp(log_phi), special.expit(log_phi - log_mu)
    ),
    "zero_inflated_poisson": lambda _, log_mu, zi: Inflated(RESPONSES["poisson"](1, log_mu), zi),
    "hurdle_gamma": lambda _, *eta: Inflated(RESPONSES["gamma"](1, *eta[:2]), eta[2]),
    "zero_one_inflated_beta": lambda _, *eta: Inflated(RESPONSES["beta"](1, *eta[:2]), *eta[2:]),
}


class Inflated:
    """One of SciPy's distributions, or else an exact 0 or 1, with the logits of those chances."""

    def __init__(self, law, of_end, of_one=-np.inf):
        self.law, self.rest, end = law, special.expit(-of_end), special.expit(of_end)
        self.zero, self.one = end * special.expit(-of_one), end * special.expit(of_one)
        self.ends = [0.0] if np.all(of_one == -np.inf) else [0.0, 1.0]

    def logpdf(self, y):
        at_end = self.zero * (y == 0) + self.one * (y == 1)
        with np.errstate(divide="ignore"):
            if hasattr(self.law, "pmf"):
                return np.logaddexp(np.log(at_end), np.log(self.rest) + self.law.logpmf(y))
            inside = np.log(self.rest) + self.law.logpdf(np.where(np.isin(y, self.ends), 0.5, y))
            return np.where(np.isin(y, self.ends), np.log(at_end), inside)

    def cdf(self, y):
        return self.zero * (y >= 0) + self.one * (y >= 1) + self.rest * self.law.cdf(y)

    def sf(self, y):
        return self.zero * (y < 0) + self.one * (y < 1) + self.rest * self.law.sf(y)

    def ppf(self, p):
        share = (p - self.zero) / self.rest
        inside = self.law.ppf(np.clip(share, 1e-12, 1 - 1e-12))
        return np.where(share <= 0, 0.0, np.where(share >= 1, 1.0, inside))

    def rvs(self, random_state):
        return self.ppf(random_state.random(np.shape(self.law.mean() + self.zero)))

    def mean(self):
        return self.one + self.rest * self.law.mean()

    def std(self):
        square = self.one + self.rest * (self.law.var() + self.law.mean() ** 2)
        return np.sqrt(square - self.mean() ** 2)


def distribution(prior):
    return PRIORS[prior.kind](*prior.parameters)


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def chance_of(family, law, y):
    """P(Y = y)."""
    return np.exp(log_density(law, y)) * (family.discrete | np.isin(y, family.atoms))


def beyond(family, law, y, side):
    """The probability of lying strictly below y (−1) or above it (1)."""
    if side > 0:
        return law.sf(y)
    if family.atoms:
        return law.zero * (y > 0) + law.one * (y > 1) + law.rest * law.law.cdf(y)
    return law.cdf(np.ceil(y) - 1 if family.discrete else y)


def log_likelihood(family, law, y, side):
    found = log_density(law, y)
    for each in set(np.ravel(side)) - {0}:
        with np.errstate(divide="ignore"):  # SciPy skips the NaNs, which saves time
            logs = np.log(beyond(family, law, np.where(side == each, y, np.nan), each))
        found = np.where(side == each, logs, found)
    return found


def example(rows=18, groups=6, seed=0):
    """Covariates, responses for each family, and readings: w per row, and p and q per group."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(rows) % groups
    columns = {name: rng.uniform(-1, 1, rows) for name in "uvab"}
    for name, units in (("w", np.arange(rows)), ("p", g), ("q", g)):
        count = units.max() + 1
        truth = 0.5 + rng.permutation(np.linspace(-1, 1, count))
        for m in (1, 2, 3):
            columns[f"{name}{m}"] = (truth + rng.normal(0, 0.3, count))[units]
    columns["w2"][:4] = columns["w3"][2:8] = columns["w1"][3] = np.nan
    return pd.DataFrame(columns).assign(
        g=[f"g{number}" for number in g],
        f=rng.permutation(np.resize(list("klm"), rows)),
        y=rng.normal(0, 0.7, rows),
        gappy=lambda frame: frame.y.where(frame.index != 5),
        share=rng.beta(4, 4, rows),
        count=rng.poisson(1.5, rows),
        n=lambda frame: frame["count"] + rng.integers(1, 4, rows),
    )


def frozen(formula, data, family="gaussian", priors=None, **context):
    """The structure and the table."""
    found = freeze(specify(formula, family, priors), data, context, "raise")
    return found.structure, found.table


def spline_basis(spline, x):
    intervals = spline.count if spline.cyclic else spline.count - 3
    width, columns = spline.high - spline.low, np.arange(intervals + 3) % spline.count
    knots = spline.low + width / intervals * np.arange(-3, intervals + 4)
    curves = BSpline(knots, np.eye(spline.count)[columns], 3)
    if spline.cyclic:
        return curves(spline.low + (x - spline.low) % width)
    inside = np.clip(x, spline.low, spline.high)
    return curves(inside) + (x - inside)[..., None] * curves(inside, 1)


def _margin(margin, table, truths):
    latent = getattr(margin, "latent", None)
    x = truths[latent] ** getattr(margin, "power", 1) if latent else margin.read(table)
    if isinstance(margin, Spline):
        return spline_basis(margin, x)
    if isinstance(margin, Levels):
        return np.eye(len(margin.levels))[x, int(margin.reduced) :]
    return x[..., None] if isinstance(margin, Value) else x


def design(term, table, truths=None):
    """(..., row, coefficient), given the true values (..., row) by name."""
    matrix = np.ones((len(table), 1))
    for margin in term.margins:
        products = matrix[..., None] * _margin(margin, table, truths)[..., None, :]
        matrix = products.reshape(*products.shape[:-2], -1)
    return matrix


def linear_predictor(predictor, table, values, truths):
    return table.total(predictor.offsets) + sum(
        (design(term, table, truths) @ values[..., coefficients, None])[..., 0]
        for term, coefficients, _ in predictor.placed()
    )


def _roughness(spline):
    identity = np.eye(spline.count)
    second = identity - 2 * np.roll(identity, 1, axis=1) + np.roll(identity, 2, axis=1)
    kept = second if spline.cyclic else second[:-2]
    return kept.T @ kept


def penalty(term, hyperparameters):
    sd, *omega = np.moveaxis(np.asarray(hyperparameters), -1, 0)[..., None, None]
    if not isinstance(term, Smooth):
        return np.diag(term.scales**2 if isinstance(term, Ridge) else np.ones(term.size)) / sd**2
    splines, copies = term.splines(), np.eye(len(term.free_sd))
    along = [
        functools.reduce(
            np.kron, [_roughness(s) if s is own else np.eye(s.count) for s in splines], copies
        )
        for own in splines
    ]
    blend = omega[0] * along[0] + (1 - omega[0]) * along[1] if omega else along[0]
    return term.penalty_scale * blend / sd**2


def precision(term, hyperparameters):
    """A penalised term's whole prior precision, which has full rank."""
    matrix = penalty(term, hyperparameters)
    if not isinstance(term, Smooth):
        return matrix
    parts = np.kron(np.eye(len(term.free_sd)), term.free_parts) / term.free_sd.reshape(-1, 1)
    return matrix + parts.T @ parts


def calibration(readings, values, truth):
    """The readings' means (..., unit, reading) and their errors' scales (..., 1, reading)."""
    own, count = values[..., None, readings.start :], len(readings.columns)
    ends = np.cumsum([len(readings.shifts), len(readings.gains), len(readings.error_sds)])
    shifts, gains, sds, _ = np.split(own, ends, axis=-1)
    ones = np.ones((*own.shape[:-1], count))
    gains = np.concatenate([ones[..., :1], gains], axis=-1) if gains.size else ones
    means = readings.centre + gains * (truth[..., None] - readings.centre)
    return means + (shifts if shifts.size else 0), ones * (sds if sds.size else 1)
