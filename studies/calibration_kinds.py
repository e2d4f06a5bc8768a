"""The kinds of model that `calibration.py` tests: fixed proper priors, and a simulator for each.

Priors, responses and likelihoods come from SciPy. Only a penalised term's basis and precision are
the package's own, and its coefficients are drawn from them by dense algebra.
"""

import functools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import fieldfit as ff
from fieldfit.formula.table import Table
from fieldfit.model.freeze import freeze
from fieldfit.model.specification import specify

TRIALS, LIMIT = 8, 0.7
PRIORS = {
    "normal": stats.norm,
    "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "beta": lambda a, b, lower=0, upper=1: stats.beta(a, b, lower, upper - lower),
    "pc_sd": lambda u, p: stats.expon(scale=-u / np.log(p)),
    "pc_range": lambda u, p: stats.invgamma(1, scale=-u * np.log(p)),
    "fixed": lambda value: stats.uniform(value, 0),
}
# The response's distribution, from the first predictor and the family's second parameter.
RESPONSES = {
    "gaussian": stats.norm,
    "student_t": lambda eta, sigma: stats.t(4, eta, sigma),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "gamma": lambda eta, phi: stats.gamma(phi, scale=np.exp(eta) / phi),
    "beta": lambda eta, phi: stats.beta(special.expit(eta) * phi, special.expit(-eta) * phi),
    "poisson": lambda eta, _: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, phi: stats.nbinom(phi, phi / (phi + np.exp(eta))),
    "binomial": lambda eta, _: stats.binom(TRIALS, special.expit(eta)),
}


@functools.cache
def distribution(prior):
    name, _, numbers = prior.rstrip(")").partition("(")
    return PRIORS[name](*map(float, numbers.split(",")))


@dataclass
class Kind:
    """Independent rows. Each of `theta`'s values is a number, or a column of draws."""

    lines: list
    priors: dict
    engines: tuple = ("mcmc", "laplace")
    family: str = "gaussian"
    rows: int = 100
    context: dict = field(default_factory=dict)

    @functools.cached_property
    def design(self):
        rng, row = np.random.default_rng(0), np.arange(self.rows)
        frame = pd.DataFrame(rng.random((self.rows, 2)), columns=["x", "y"])
        frame["w"], frame["v"] = rng.normal(size=self.rows), row % 2
        groups = np.sort(rng.integers(0, 12, self.rows))
        return frame.assign(g=groups, t=row % 16 + 1, plant=row // 16, n=TRIALS)

    @functools.cached_property
    def structure(self):
        noise = np.random.default_rng(0).uniform(0.1, 0.9, self.rows)
        counts = self.family in ("poisson", "negative_binomial", "binomial")
        frame = self.design.assign(z=noise.round() if counts else noise)
        specification = specify(self.lines, self.family, self.priors)
        return freeze(specification, frame, self.context, "raise").structure

    def draw(self, rng):
        """The named quantities from their priors, and each penalised term with coefficients."""
        theta = {name: distribution(p).rvs(random_state=rng) for name, p in self.priors.items()}
        terms = []
        for term, _, _ in self.structure.placed():
            for each in term.hyperparameters:
                if each.name.endswith("anisotropy"):
                    theta[each.name] = rng.choice(np.linspace(0.05, 0.95, 11))
            if term.hyperparameters and term.hyperparameters[0].name in theta:  # not known_error
                hyperparameters = np.array([theta[each.name] for each in term.hyperparameters])
                terms.append((term, penalised_draw(term, hyperparameters, rng)))
        return theta, terms

    def linear(self, theta, data):
        """The sum of the coefficients that are named after columns."""
        columns = data.assign(Intercept=1.0, **{"x:y": data["x"] * data["y"]})
        return sum(theta[name] * columns[name].to_numpy() for name in theta if name in columns)

    def predictor(self, theta, terms, data):
        table = Table(data, self.context)
        return self.linear(theta, data) + sum(
            term.basis(table).matrix(term.size) @ coefficients for term, coefficients in terms
        )

    def response(self, theta, eta):
        for name in ("sigma", "phi"):
            if f"{name}_v" in theta:
                log = theta[f"{name}_Intercept"] + theta[f"{name}_v"] * self.design["v"].to_numpy()
                return RESPONSES[self.family](eta, np.exp(log))
        return RESPONSES[self.family](eta, theta.get("sigma", theta.get("phi")))

    def places(self):
        """The rows at which the predictor is compared."""
        return self.design

    def simulate(self, rng):
        """The data, the named quantities, and the predictor at the `places`."""
        theta, terms = self.draw(rng)
        eta = self.predictor(theta, terms, self.design)
        return self.design.assign(z=self.noisy(theta, eta, rng)), theta, eta

    def noisy(self, theta, eta, rng):
        z = self.response(theta, eta).rvs(random_state=rng)
        return np.minimum(z, 1 - 1e-16) if self.family == "beta" else z

    def log_likelihood(self, theta, eta, data):
        response = self.response(theta, eta)
        density = response.logpmf if hasattr(response.dist, "pmf") else response.logpdf
        return density(data["z"]).sum(axis=-1)


def penalised_draw(term, hyperparameters, rng):
    penalty, precision = term.penalty(), np.zeros((term.size, term.size))
    penalty.fill(penalty, hyperparameters)
    np.add.at(precision, (penalty.rows, penalty.columns), penalty.values)
    precision += precision.T - np.diag(np.diag(precision))
    allowed = np.eye(term.size)
    if anchors := term.anchors():
        assert (anchors.precision > 1e6).all(), "a free part would have a prior from the data"
        constraints = np.zeros((len(anchors.mean), term.size))
        np.put_along_axis(constraints, anchors.columns, anchors.values, axis=1)
        allowed = linalg.null_space(constraints)
    root = linalg.cholesky(allowed.T @ precision @ allowed)
    return allowed @ linalg.solve_triangular(root, rng.standard_normal(len(root)))


class Binary(Kind):
    def response(self, theta, eta):
        return stats.bernoulli(special.expit(eta))


class Censored(Kind):
    def noisy(self, theta, eta, rng):
        z = super().noisy(theta, eta, rng)
        return np.where(z < LIMIT, LIMIT / 2, z)

    def log_likelihood(self, theta, eta, data):
        response, z = self.response(theta, eta), data["z"].to_numpy()
        return np.where(z < LIMIT, response.logcdf(LIMIT), response.logpdf(z)).sum(axis=-1)


class Growth(Kind):
    """Logistic curves on 16 dates, with AR(1) errors within each plant."""

    def predictor(self, theta, terms, data):
        table = Table(data, self.context)
        top = theta.get("asymptote", theta.get("asymptote_Intercept"))
        top = top + sum(term.basis(table).matrix(term.size) @ each for term, each in terms)
        return top * special.expit(theta["rate"] * (data["t"].to_numpy() - theta["inflection"]))

    def noisy(self, theta, eta, rng):
        phi, lags = theta["ar.phi1"], linalg.toeplitz(np.arange(16))
        covariance = theta["sigma"] ** 2 * phi**lags / (1 - phi**2)
        return eta + rng.multivariate_normal(np.zeros(16), covariance, self.rows // 16).ravel()

    def log_likelihood(self, theta, eta, data):
        phi, sigma, errors = theta["ar.phi1"], theta["sigma"], data["z"].to_numpy() - eta
        first = stats.norm.logpdf(errors, 0, sigma / np.sqrt(1 - phi**2))
        later = stats.norm.logpdf(errors, phi * np.roll(errors, 1, axis=-1), sigma)
        return np.where(data["t"] == 1, first, later).sum(axis=-1)


class KnownError(Kind):
    """An error with an exponential covariance, and no other noise."""

    def error(self):
        x, y = self.design[["x", "y"]].to_numpy().T
        distances = np.hypot(x - x[:, None], y - y[:, None])
        return stats.multivariate_normal(cov=0.25 * np.exp(-2 * distances / 0.2))

    def noisy(self, theta, eta, rng):
        return eta + self.error().rvs(random_state=rng)

    def log_likelihood(self, theta, eta, data):
        return self.error().logpdf(data["z"].to_numpy() - eta)


class Measured(Kind):
    """The true value `u` has two readings, whose error sd is estimated with its mean and sd."""

    TRUTHS = np.linspace(-7, 7, 141)

    @functools.cached_property
    def design(self):
        readings = np.random.default_rng(1).multivariate_normal(
            [0, 0], 1 + np.eye(2) / 2, self.rows
        )
        return Kind.design.func(self).assign(u1=readings[:, 0], u2=readings[:, 1])

    def places(self):
        return pd.DataFrame({"u": self.TRUTHS, "x": 0.0, "y": 0.0})

    def readings(self, theta, rng):
        truth = rng.normal(theta["u_Intercept"], theta["u.sd"], self.rows)
        first, second = rng.normal(truth, theta["u.error_sd"], (2, self.rows))
        return self.design.assign(u=truth, u1=first, u2=second)

    def simulate(self, rng):
        theta, terms = self.draw(rng)
        data = self.readings(theta, rng)
        z = self.noisy(theta, self.predictor(theta, terms, data), rng)
        return (
            data.drop(columns="u").assign(z=z),
            theta,
            self.predictor(theta, terms, self.places()),
        )

    def log_likelihood(self, theta, eta, data):
        """Of the responses and the readings, with the true values integrated out."""
        truths, error = self.TRUTHS[:, None, None], theta.get("u.error_sd", np.sqrt(0.5))
        joint = self.response(theta, eta.T[..., None]).logpdf(data["z"])
        joint = joint + stats.norm.logpdf(truths, theta["u_Intercept"], theta["u.sd"])
        joint = joint + sum(stats.norm.logpdf(data[each], truths, error) for each in ("u1", "u2"))
        return special.logsumexp(joint, axis=0).sum(axis=-1)


class MeasuredCurve(Measured):
    """A smooth's knots follow the readings. So those stay, and true values are drawn given them.

    The true values are N(0, 1), and the errors' variance is ½.
    """

    def readings(self, theta, rng):
        total = self.design["u1"] + self.design["u2"]
        return self.design.assign(u=rng.normal(0.4 * total, np.sqrt(0.2)))


SIGMA = {"sigma": "lognormal(-0.7, 0.4)"}
SLOPE = {"Intercept": "normal(0.5, 0.5)", "w": "normal(0, 0.4)"}
SMOOTH = {"Intercept": "normal(0, 0.5)", "x": "normal(0, 0.7)", "s(x).sd": "pc_sd(1.2, 0.05)"}
GROUPS = SLOPE | {"(1 | g).sd": "pc_sd(1.5, 0.05)"}
FIELD = SLOPE | {"f.sd": "lognormal(-0.5, 0.5)", "f.range": "lognormal(-1, 0.5)"}
CURVE = {"inflection": "normal(8, 1.5)", "rate": "lognormal(-0.6, 0.25)"} | SIGMA
CURVE |= {"ar.phi1": "beta(6, 3, -1, 1)"}
TRUTH = {"u_Intercept": "normal(0, 0.3)", "u.sd": "lognormal(0, 0.2)"}
KNOWN_TRUTH = {"u_Intercept": "fixed(0)", "u.sd": "fixed(1)"}
LATENT_SMOOTH = {
    "Intercept": "normal(0, 0.5)",
    "u": "normal(0, 0.3)",
    "s(u).sd": "pc_sd(1.2, 0.05)",
}
READ_TWICE = "u ~ measured(u1, u2, var=0.5, shift=False)"
MESH = {
    "mesh": ff.Mesh.build(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), max_edge=0.18, offset=0.3)
}
ALL, ONLY_MCMC = ("mcmc", "laplace", "sir"), ("mcmc",)


def varying(name, centre):
    return {f"{name}_Intercept": f"normal({centre}, 0.4)", f"{name}_v": "normal(0, 0.4)"}


KINDS = {
    "linear, varying sigma": Kind(
        ["z ~ w", "sigma ~ v"], SLOPE | varying("sigma", -0.7), ALL, rows=30
    ),
    "Student's t": Kind(["z ~ w"], SLOPE | SIGMA | {"nu": "fixed(4)"}, ALL, "student_t", 40),
    "negative binomial": Kind(
        ["z ~ w"], SLOPE | {"phi": "gamma(4, 1)"}, ALL, "negative_binomial", 60
    ),
    "censored lognormal": Censored(
        [f"z | censored(left={LIMIT}) ~ w"], SLOPE | SIGMA, ALL, "lognormal", 40
    ),
    "groups": Kind(["z ~ w + (1 | g)"], GROUPS | SIGMA, ALL, rows=60),
    "binomial groups": Kind(["z | trials(n) ~ w + (1 | g)"], GROUPS, ALL, "binomial", 60),
    "smooth": Kind(["z ~ x + s(x)"], SMOOTH | SIGMA),
    "Beta smooth, varying phi": Kind(
        ["z ~ x + s(x)", "phi ~ v"], SMOOTH | varying("phi", 2.5), family="beta"
    ),
    "surface": Kind(
        ["z ~ x * y + te(x, y, k=6, name='f')"],
        dict.fromkeys(["Intercept", "x", "y", "x:y"], "normal(0, 0.5)")
        | {"f.sd": "pc_sd(1.2, 0.05)"}
        | SIGMA,
    ),
    "field on a mesh": Kind(
        ["z ~ w + matern(x, y, mesh=mesh, name='f')"], FIELD | SIGMA, context=MESH
    ),
    "Poisson field": Kind(
        ["z ~ w + matern(x, y, mesh=mesh, name='f')"], FIELD, family="poisson", context=MESH
    ),
    "censored field": Censored(
        [f"z | censored(left={LIMIT}) ~ w + gp(x, y, name='f')"],
        FIELD | SIGMA,
        family="lognormal",
        rows=50,
    ),
    "Student's t field": Kind(
        ["z ~ w + gp(x, y, name='f')"],
        FIELD | SIGMA | {"nu": "fixed(4)"},
        family="student_t",
        rows=50,
    ),
    "binary field": Binary(["z ~ w + gp(x, y, name='f')"], FIELD, family="binomial", rows=50),
    "gp": Kind(["z ~ w + gp(x, y, name='f')"], FIELD | SIGMA, rows=50),
    "gamma icar": Kind(
        ["z ~ w + icar(g, graph=chain, name='f')"],
        SLOPE | {"f.sd": "pc_sd(1.2, 0.05)", "phi": "gamma(8, 1)"},
        family="gamma",
        rows=60,
        context={"chain": {g: [g + 1] for g in range(11)}},
    ),
    "smooth with known error": KnownError(
        ["z ~ x + s(x) + known_error(x, y, sd=0.5, range=0.2, nu=0.5)"], SMOOTH, rows=60
    ),
    "growth with ar": Growth(
        ["z ~ logistic(t) + ar(t)"],
        CURVE | {"asymptote": "normal(10, 2)"},
        ("mcmc", "sir"),
        rows=16,
    ),
    "growth of several plants": Growth(
        ["z ~ logistic(t) + ar(t, group=plant)", "asymptote ~ (1 | plant)"],
        CURVE | {"asymptote_Intercept": "normal(10, 1)", "asymptote_(1 | plant).sd": "gamma(3, 3)"},
        ONLY_MCMC,
        rows=96,
    ),
    "measured slope": Measured(
        ["z ~ u", "u ~ measured(u1, u2, shift=False)"],
        {"Intercept": "normal(0, 1)", "u": "normal(0, 0.7)", "u.error_sd": "lognormal(-0.4, 0.3)"}
        | TRUTH
        | SIGMA,
        ONLY_MCMC,
        rows=60,
    ),
    "measured curve, varying sigma": MeasuredCurve(
        ["z ~ u + s(u)", "sigma ~ v", READ_TWICE],
        LATENT_SMOOTH | KNOWN_TRUTH | varying("sigma", -0.7),
        ONLY_MCMC,
    ),
    "measured Beta curve": MeasuredCurve(
        ["z ~ u + s(u)", READ_TWICE],
        LATENT_SMOOTH | KNOWN_TRUTH | {"phi": "gamma(8, 0.5)"},
        ONLY_MCMC,
        "beta",
    ),
}
