"""SIR's log evidence and posterior means, against integrals that share none of its code.

Coefficients with normal priors are integrated exactly, and the rest by scrambled Sobol points
from their priors.
"""

import numpy as np
import pytest
from scipy import special, stats

import fieldfit as ff
from fieldfit.engines.weights import lattice
from fieldfit.priors.distributions import as_prior
from fieldfit.residuals.stationary import log_prior_integral
from tests.engines import twin
from tests.model.test_autoregression import ar_covariance, is_stationary, series_data
from tests.model.test_composition import growing
from tests.model.test_tape import FORMS

pytestmark = pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")  # the data are tiny

SCRAMBLES, POINTS = 8, 2**11
LIMIT = 4.0  # standard errors
DATA = series_data({"a": [0, 1, 2, 3, 4, 6, 7], "b": [0, 1, 2, 4, 5], "c": [2, 3]})
LINE = {"Intercept": "normal(0.8, 0.5)", "x": "normal(0.3, 0.4)"}
SIGMA = {"sigma": ("normal(0.3, 0.4)", 0, np.inf)}


def integrate(free, log_likelihood, allowed=None):
    """The log evidence and the means, and the standard errors of those.

    `free` gives each unknown's prior and limits. The prior is cut down to what is `allowed`.
    """
    found = []
    for seed in range(SCRAMBLES):
        points, draws = stats.qmc.Sobol(len(free), seed=seed).random(POINTS).T, []
        for (prior, *limits), share in zip(free.values(), points, strict=True):
            law = twin.distribution(as_prior(prior))
            low, high = law.cdf(limits or [-np.inf, np.inf])
            draws.append(law.ppf(low + share * (high - low)))
        draws = np.array(draws)
        draws = draws[:, allowed(*draws)] if allowed else draws
        logs = log_likelihood(*draws)
        found.append([special.logsumexp(logs, b=1 / len(logs)), *draws @ special.softmax(logs)])
    return np.mean(found, axis=0), stats.sem(found)


def assert_agrees(formula, data, priors, free, reference, candidate="adaptive", family="gaussian"):
    priors = priors | {name: prior for name, (prior, *_) in free.items()}
    engine = ff.SIR(4000 if candidate == "adaptive" else 1000, candidate)
    fit = ff.fit(formula, data, family=family, priors=priors, engine=engine, seed=1)
    summary, (wanted, error) = fit.summary().loc[list(free)], reference
    found = np.r_[fit.criteria()["log_evidence"], summary["mean"]]
    # The evidence's relative variance is below 1/ess. Resampling may double that of a mean.
    variance = np.r_[1, 2 * summary["sd"] ** 2] / summary["ess"].min()
    z = (found - wanted) / np.sqrt(variance + error**2)
    assert error[0] < 0.02
    assert np.abs(z).max() < LIMIT


def linear(covariance, y=DATA.y):
    """The log density with LINE's coefficients integrated out, for covariances (draw, row, row)."""
    x = DATA.x.to_numpy()
    root = np.linalg.cholesky(covariance + 0.5**2 + 0.4**2 * np.outer(x, x))
    white = np.linalg.solve(root, (np.asarray(y) - 0.8 - 0.3 * x)[:, None])[..., 0]
    return np.sum(stats.norm.logpdf(white) - np.log(np.diagonal(root, 0, 1, 2)), axis=1)


def serial(sigma, phi, steps=DATA.step):
    return np.reshape(sigma, (-1, 1, 1)) ** 2 * ar_covariance(np.transpose(phi), steps, DATA.plant)


PHI_PRIORS = [
    [("normal(0.6, 0.7)", -1, 1)],
    [("beta(3, 2, -1, 1)",), ("uniform(-1, 1)",)],
    [("normal(0.3, 0.6)",), ("student_t(4, 0, 0.4)",), ("beta(2, 2, -1, 1)",)],
]


@pytest.mark.parametrize("candidate", ["adaptive", "prior"])
@pytest.mark.parametrize("phi_priors", PHI_PRIORS, ids=len)
def test_autoregression(phi_priors, candidate):
    free = SIGMA | {f"ar.phi{j}": prior for j, prior in enumerate(phi_priors, 1)}
    reference = integrate(
        free,
        lambda sigma, *phi: linear(serial(sigma, phi)),
        lambda _, *phi: is_stationary(np.transpose(phi)),
    )
    formula = f"y ~ x + ar(day, order={len(phi_priors)}, group=plant)"
    assert_agrees(formula, DATA, LINE, free, reference, candidate)


@pytest.mark.parametrize("candidate", ["adaptive", "prior"])
def test_uneven_times_a_fixed_sigma_and_a_logged_response(candidate):
    data = DATA.assign(day=DATA.day**1.3, size=np.exp(DATA.y))
    steps = data.day / data.sort_values("day").groupby("plant").day.diff().median()
    free = {"ar.phi1": ("beta(2, 3, -1, 1)", 0, 1)}
    reference = integrate(free, lambda phi: linear(serial(0.7, [phi], steps)) - data.y.sum())
    priors = LINE | {"sigma": "fixed(0.7)"}
    assert_agrees("log(size) ~ x + ar(day, group=plant)", data, priors, free, reference, candidate)


@pytest.mark.parametrize(
    ("term", "label", "phi"),
    [
        ("(1 | plant)", "(1 | plant)", 0),
        ("s(step, k=5)", "s(step)", 0.4),
        ("(1 | plant)", "(1 | plant)", -0.3),
    ],
)
def test_groups_and_smooths(term, label, phi):
    assert_shrunk_term_agrees(term, label, phi, "gamma(10, 25)")


def assert_shrunk_term_agrees(term, label, phi, sd_prior):
    formula = f"y ~ x + {term}" + " + ar(day, group=plant)" * bool(phi)
    priors = LINE | ({"ar.phi1": f"fixed({phi})"} if phi else {})
    structure, table = twin.frozen(formula, DATA, priors=priors)
    (shrunk,) = (placed.term for placed in structure.placed() if placed.term.hyperparameters)
    design = twin.design(shrunk, table)

    def log_likelihood(sigma, sd):
        covariance = design @ np.linalg.inv(twin.precision(shrunk, sd[:, None])) @ design.T
        return linear(covariance + serial(sigma, [[phi]]))

    free = {"sigma": ("inverse_gamma(4, 2)",), f"{label}.sd": (sd_prior,)}
    assert_agrees(formula, DATA, priors, free, integrate(free, log_likelihood))


@pytest.mark.parametrize("candidate", ["adaptive", "prior"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_curve_for_counts_with_bounded_priors(family, candidate):
    data = growing(1)
    t, count, n = data[["t", "count", "n"]].to_numpy().T[..., None]
    top = 1 if family == "binomial" else np.inf
    free = {"asymptote": ("normal(0.8, 0.3)", 0, top), "rate": ("gamma(6, 8)",)}
    free |= {"shape": ("normal(0, 1)", -1, np.inf)}

    def log_likelihood(asymptote, rate, shape):
        mu = FORMS["richards"](t, asymptote, 4, rate, shape)
        law = stats.binom(n, mu) if family == "binomial" else stats.poisson(n * mu)
        return law.logpmf(count).sum(axis=0)

    formula = {
        "binomial": "count | trials(n) ~ richards(t)",
        "poisson": "count ~ richards(t) + offset(log(n))",
    }[family]
    reference = integrate(free, log_likelihood)
    assert_agrees(formula, data, {"inflection": "fixed(4)"}, free, reference, candidate, family)


def test_curve_whose_spread_follows_its_mean():
    data = growing(1)
    t, y = data[["t", "y"]].to_numpy().T[..., None]
    free = {"asymptote": ("lognormal(2.3, 0.15)",), "sigma_log(mu)": ("uniform(0.2, 1.2)",)}
    priors = {"inflection": "fixed(4)", "rate": "fixed(0.8)", "sigma_Intercept": "fixed(-2)"}

    def log_likelihood(asymptote, power):
        mu = FORMS["logistic"](t, asymptote, 4, 0.8)
        return stats.norm(mu, np.exp(-2) * mu**power).logpdf(y).sum(axis=0)

    formula = ["y ~ logistic(t)", "sigma ~ log(mu)"]
    assert_agrees(formula, data, priors, free, integrate(free, log_likelihood))


def test_an_improper_prior_gives_no_evidence():
    priors = LINE | {"x": "flat()"}
    fit = ff.fit("y ~ x + ar(day, group=plant)", DATA, priors=priors, engine=ff.SIR(500), seed=1)
    assert "log_evidence" not in fit.criteria()


def test_sir_reaches_a_group_sd_near_zero():
    assert_shrunk_term_agrees("(1 | plant)", "(1 | plant)", -0.3, "pc_sd(1, 0.1)")


@pytest.mark.parametrize(("order", "sd"), [(2, 0.005), (3, 0.02), (4, 0.05)])
def test_tight_priors_on_phi_keep_their_constant(order, sd):
    means = enumerate([0.3, 0.2, -0.4, 0.1][:order], 1)
    priors = {f"ar.phi{j}": f"normal({mean}, {sd})" for j, mean in means}
    structure, _ = twin.frozen(f"y ~ ar(day, order={order}, group=plant)", DATA, priors=priors)
    found = log_prior_integral(structure.serial.parameters, lattice(2**14, order))
    assert found == pytest.approx(order * np.log(sd * np.sqrt(2 * np.pi)), abs=0.01)


@pytest.mark.parametrize("first", ["fixed(0.3)", "normal(0.3, 0.2)"])
def test_evidence_with_a_fixed_phi(first):
    priors = {"ar.phi1": first, "ar.phi2": "fixed(0.1)"}
    fit = ff.fit("y ~ ar(day, order=2, group=plant)", DATA, priors=priors, engine="sir", seed=1)
    assert "log_evidence" in fit.criteria()
