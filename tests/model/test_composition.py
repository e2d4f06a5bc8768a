"""Composed likelihoods against a dense twin: density, score, and Gauss and Newton's J′WJ."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel
from fieldfit.families.base import DENSITY
from fieldfit.model.approximation import follow_values
from fieldfit.model.built import build
from fieldfit.model.coefficient_prior import CoefficientPrior, correction, gaussian_log_density
from fieldfit.model.component import log_posterior
from fieldfit.model.likelihood import require
from tests.engines import twin
from tests.model.test_autoregression import ar_covariance
from tests.model.test_tape import FORMS, differences

LINKS = {
    "gaussian": (np.positive, np.positive),
    "poisson": (np.log, np.exp),
    "binomial": (special.logit, special.expit),
    "beta": (special.logit, special.expit),
}
FORMS = FORMS | {"curve": lambda t, top, half: top * t / (half + t)}
PARTS = ["asymptote ~ f + (1 | g)", "rate ~ u + offset(v / 9)"]
CASES = {
    "curve": (["y ~ richards(t) + u + s(v, k=5) + offset(v)", *PARTS, "sigma ~ u"], "gaussian"),
    "own curve": (["y ~ curve(a * t / (b + t), a=9, b=3)", "a ~ s(u, k=5)"], "gaussian"),
    "power": (["y ~ gompertz(t) + offset(v / 99)", *PARTS, "sigma ~ u + log(mu)"], "gaussian"),
    "power, no curve": (["I(y + 9) ~ t + s(u, k=5)", "sigma ~ log(mu)"], "gaussian"),
    "poisson": (["count ~ logistic(t) + u + offset(log(n))", *PARTS], "poisson"),
    "binomial": (["count | trials(n) ~ gompertz(t) + (1 | g)", "inflection ~ f"], "binomial"),
    "beta": (["share ~ logistic(t) + s(u, k=5)", "phi ~ v"], "beta"),
    "beta, power": (["share ~ logistic(t) + u", "phi ~ log(mu)"], "beta"),
    "ar": (["y ~ s(t, k=6, by=f) + f + (u || g) + ar(t, order=3, group=g)"], "gaussian"),
    "ar, curve, power": (
        ["y ~ logistic(t) + ar(t, order=2, group=g)", *PARTS, "sigma ~ v + log(mu)"],
        "gaussian",
    ),
    "ar, gaps": (["gappy ~ logistic(t) + u + ar(t, group=g)", *PARTS, "sigma ~ v"], "gaussian"),
}


def growing(plants=4, times=9, seed=0):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(rng.permutation(plants * times), times)
    share, (u, v) = 0.8 * special.expit(0.8 * (t - 3)), rng.uniform(-1, 1, (2, len(t)))
    y, n = 12 * share * rng.lognormal(0, 0.1, len(t)), rng.integers(15, 25, len(t))
    columns = {"t": t + 1.0, "u": u, "v": v, "y": y, "n": n, "count": rng.binomial(n, share)}
    return pd.DataFrame(columns).assign(
        g=[f"g{number}" for number in g],
        f=np.array(["dry", "wet"])[g % 2],
        share=rng.beta(60 * share, 60 * (1 - share)),
        gappy=np.where(np.arange(len(t)) % 7 == 3, np.nan, y),
    )


def family_predictors(structure, table, values, truths=None):
    """The family's predictors (..., row). The curve's time is t."""
    shape = (*values.shape[:-1], len(table))
    lines = [
        np.broadcast_to(twin.linear_predictor(each, table, values, truths), shape)
        for each in structure.predictors
    ]
    (link, inverse), count = LINKS[structure.family_name], len(structure.family.links)
    eta = lines[:count]
    if curve := structure.curve:
        pairs = zip(curve.parameters, lines[count:], strict=False)
        own = [np.exp(line) if name == "rate" else line for name, line in pairs]
        eta[0] = eta[0] + link(FORMS[curve.kind](table.frame["t"].to_numpy(), *own))
    if structure.power:
        eta[1] = eta[1] + lines[-1] * np.log(inverse(eta[0]))
    return np.array(eta)


class Dense:
    """A built model at a state near its start, and its twin."""

    def __init__(self, case):
        formula, family = CASES[case]
        self.structure, table = twin.frozen(formula, growing(), family)
        self.built, self.table = (
            build(self.structure, table),
            table.take(self.structure.response.present(table)),
        )
        (self.component,), values = self.built.components, self.built.values
        self.point = values[: self.component.size]
        self.point += np.random.default_rng(1).normal(0, 0.02, len(self.point))
        self.process = None
        if errors := self.structure.serial:
            values[errors.places] = phi = [0.5, -0.3, 0.2][: errors.order]
            self.process = ar_covariance(phi, self.table.frame["t"], self.table.frame["g"])
        follow_values(self.component)
        self.y = self.structure.response.read(self.table)
        self.trials = self.structure.response.read_trials(self.table)

    def eta(self, point):
        values = np.r_[point, self.built.values[len(point) :]]
        return family_predictors(self.structure, self.table, values)

    def log_likelihood(self, point):
        eta = self.eta(point)
        if self.process is None:
            law = twin.RESPONSES[self.structure.family_name](self.trials, *eta)
            return twin.log_density(law, self.y).sum()
        z = (self.y - eta[0]) / np.exp(eta[1])
        return stats.multivariate_normal(cov=self.process).logpdf(z) - eta[1].sum()

    def weights(self):
        """A matrix for each of the family's predictors. Their cross terms are left out."""
        family, eta = self.structure.family_name, self.eta(self.point)
        mu = LINKS[family][1](eta[0])
        if family == "gaussian":
            process = np.eye(len(mu)) if self.process is None else self.process
            return [np.linalg.inv(process * np.exp(eta[1] + eta[1][:, None])), 2 * np.eye(len(mu))]
        if family != "beta":
            return [np.diag(mu if family == "poisson" else self.trials * mu * (1 - mu))]
        phi = np.exp(eta[1])
        a, b, whole = special.polygamma(1, [mu * phi, (1 - mu) * phi, phi])
        by_phi = phi**2 * (mu**2 * a + (1 - mu) ** 2 * b - whole)
        return [np.diag((phi * mu * (1 - mu)) ** 2 * (a + b)), np.diag(by_phi)]


@pytest.mark.parametrize("case", CASES)
def test_density_score_and_information(case):
    """Central differences leave errors below 1e-7 of each array's scale."""
    dense = Dense(case)
    component, point, rows = dense.component, dense.point, dense.built.response.current
    total = require(dense.built.response, rows, DENSITY)
    assert total == pytest.approx(dense.log_likelihood(point), 1e-10)

    gradient, of_prior = np.zeros((2, len(point)))
    log_posterior(component, point, rows, gradient)
    _prior_gradient(component.prior, point, of_prior)
    wanted = differences(dense.log_likelihood, point.copy())
    np.testing.assert_allclose(gradient - of_prior, wanted, atol=1e-7 * np.abs(wanted).max())

    component.information(component, entries := np.zeros(len(component.rows)))
    found = np.zeros((len(point), len(point)))
    found[component.rows, component.columns] = found[component.columns, component.rows] = entries
    jacobians = differences(dense.eta, point.copy()).swapaxes(0, 1)
    wanted = sum(j @ w @ j.T for j, w in zip(jacobians, dense.weights(), strict=True))
    scale = np.sqrt(np.outer(np.diag(wanted), np.diag(wanted))) + 1e-12
    np.testing.assert_allclose(found / scale, wanted / scale, atol=1e-6)


@kernel
def _prior_gradient(prior: CoefficientPrior, coefficients: Vector, out: Vector) -> None:
    gaussian_log_density(prior, coefficients, out)
    correction(prior, coefficients, out)
