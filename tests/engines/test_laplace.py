"""The Laplace engine against dense algebra and quadrature.

The error budget of an integration is 0.05 in the log evidence, 0.05 sd in a mean and 5% in an sd.
A criterion that sums over the rows may be out by 0.005 for each.
"""

import functools
import itertools
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, spatial, special, stats

import fieldfit as ff
from fieldfit.engines.laplace.evidence import log_constant
from fieldfit.engines.laplace.pilot import marginal_of
from fieldfit.model.built import build, typical_values
from fieldfit.terms.gp import GaussianProcess
from fieldfit.terms.icar import Autoregression
from fieldfit.terms.matern import Matern
from tests.engines import twin
from tests.engines.geweke import prior_precision
from tests.model.test_icar import scaled_covariance
from tests.model.test_spde import lattice_mesh
from tests.support import quick, square_mesh, surveyed

ROWS, GROUPS = 60, 10
BUDGET, PER_ROW = 0.05, 0.005
RING = np.roll(np.eye(GROUPS), 1, axis=0) + np.roll(np.eye(GROUPS), -1, axis=0)
CONTEXT = {"m": lattice_mesh(5, jitter=0.6), "ring": np.argwhere(RING)}
KNOWN_NOISE = {"sigma": "fixed(0.5)"}


def example():
    data, rng = twin.example(ROWS, GROUPS), np.random.default_rng(1)
    region = data.g.str[1:].astype(int)
    trend = 0.5 * data.a + np.sin(3 * data.u) + 0.5 * data.v**2
    eta = trend + rng.normal(0, 0.5, GROUPS)[region]
    y, mean = rng.normal(eta, 0.4), special.expit(eta)
    share = rng.beta(20 * mean, 20 * (1 - mean))
    return data.assign(
        region=region,
        trend=trend,
        y=y,
        mass=np.exp(y),
        count=rng.poisson(np.exp(1 + eta)),
        n=12,
        hits=rng.binomial(12, mean),
        share=share,
        ndvi=4 * share - 1,
        gappy=np.where(data.index % 7, y, np.nan),
    )


def fitted(formula, family="gaussian", priors=None, integration="auto", data=None):
    options = {"family": family, "priors": priors, "context": CONTEXT, "seed": 1}
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        data = example() if data is None else data
        return ff.fit(formula, data, engine=ff.Laplace(integration), **options)


def design_of(term, table):
    if isinstance(term, Matern):
        return term.basis(table).matrix(term.size).toarray()
    return twin.design(term, table)


class Dense:
    """A model in the space of its rows, where the coefficients never appear."""

    def __init__(self, structure, table):
        self.structure, self.table = structure, table.take(structure.response.present(table))
        self.y = structure.response.read(self.table)
        self.design = functools.cache(lambda k: design_of(self.mean.terms[k], self.table))
        self.mean = structure.predictors[0]
        self.centre = self.table.total(self.mean.offsets) + sum(
            self.design(k) @ [each.prior.parameters[0] for each in term.parameters()]
            for k, term in enumerate(self.mean.terms)
            if not term.hyperparameters
        )

    def _covariance(self, k, hyperparameters):
        term, data = self.mean.terms[k], self.table.frame
        if isinstance(term, GaussianProcess):
            (reach, sd), points = hyperparameters, data[["u", "v"]].to_numpy()
            return sd**2 * np.exp(-2 * spatial.distance.cdist(points, points) / reach)
        if isinstance(term, Autoregression):
            whole = scaled_covariance(RING, [np.arange(GROUPS)])
            return hyperparameters**2 * whole[np.ix_(data.region, data.region)]
        design = self.design(k)
        if term.hyperparameters:
            return design @ np.linalg.solve(prior_precision(term, hyperparameters), design.T)
        priors = [each.prior for each in term.parameters()]
        return design * [0 if p.is_fixed else p.parameters[1] ** 2 for p in priors] @ design.T

    def covariance(self, values):
        placed = enumerate(self.mean.placed())
        return sum(self._covariance(k, values[each.hyperparameters]) for k, each in placed)

    def others(self, values):
        lines = self.structure.predictors[1:]
        return [twin.linear_predictor(each, self.table, values, {}) for each in lines]

    def gaussian(self, values):
        noise = np.exp(2 * self.others(values)[0])
        inverse = np.linalg.inv(self.covariance(values) + np.diag(noise))
        pull, diagonal = inverse @ (self.y - self.centre), np.diag(inverse)
        log_density = np.linalg.slogdet(inverse / (2 * np.pi))[1] - pull @ (self.y - self.centre)
        return Given(log_density / 2, self.y - noise * pull, noise - noise**2 * diagonal, noise)

    def log_likelihoods(self, eta, values):
        trials = self.structure.response.read_trials(self.table)
        law = twin.RESPONSES[self.structure.family_name](trials, eta, *self.others(values))
        return twin.log_density(law, self.y)


class Given(NamedTuple):
    """log p(y | θ), and each row's posterior mean and variance, and the variance of its noise."""

    log_density: float
    mean: np.ndarray
    variance: np.ndarray
    noise: np.ndarray


def free_numbers(structure):
    """All but the mean's coefficients and what is fixed."""
    size = structure.predictors[0].size
    return [n for n in structure.named() if n.position >= size and not n.parameter.prior.is_fixed]


def log_prior(named, values):
    """The normalised density of log θ if θ is positive, and otherwise of θ."""
    law, lower = twin.distribution(named.parameter.prior), named.parameter.lower
    value = named.link.inverse(values[named.position])
    return law.logpdf(value) - law.logsf(lower) + (np.log(value) if lower == 0 else 0)


def grid(fit, count):
    """Values (point, value) on an even grid that goes beyond all draws, and their prior masses."""
    structure, axes, log_cell = fit._result.structure, [], 0.0
    for named in (free := free_numbers(structure)):
        positive, draws = named.parameter.lower == 0, fit.draws[named.name]
        line = np.log(draws) if positive else draws
        axis, step = np.linspace(
            line.min() - line.std(), line.max() + line.std(), count, True, True
        )
        axes.append(np.exp(axis) if positive and named.link.name == "identity" else axis)
        log_cell += np.log(step)
    values = np.tile(typical_values(structure), (count ** len(free), 1))
    values[:, [named.position for named in free]] = list(itertools.product(*axes))
    return values, np.full(len(values), log_cell) + sum(log_prior(n, values.T) for n in free)


def assert_moments(mean, sd, weights, means, variances=0.0):
    """Within the budget of those of a mixture."""
    centre = weights @ means
    spread = np.sqrt(weights @ (variances + (means - centre) ** 2))
    assert_allclose((mean - centre) / spread, 0, atol=BUDGET)
    assert_allclose(sd, spread, rtol=BUDGET)


def marginal_and_twin(formula, family="gaussian", priors=None):
    structure, table = twin.frozen(formula, example(), family, priors, **CONTEXT)
    marginal = marginal_of(structure.predictors, 0, build(structure, table), lambda *_: None)
    return marginal, Dense(structure, table)


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        (["y ~ a + offset(b) + (a || g)", "sigma ~ v + f"], {"a": "fixed(0.3)"}),
        (["gappy ~ u + s(u, k=7, by=f) + s(v, k=6, cyclic=True)"], {"sigma": "normal(0.2, 1)"}),
        (["y ~ te(u, v, k=[4, 5])"], {"te(u, v).anisotropy": "fixed(0.3)"}),
        (["y ~ icar(region, graph=ring) + ridge(a, b)"], {"sigma": "inverse_gamma(2, 1)"}),
        (["y ~ gp(u, v)"], KNOWN_NOISE),
        (["y ~ matern(u, v, mesh=m, by=f)"], {}),
        (["y ~ matern(u, v, mesh=m, by=a, anisotropic=True)"], {}),
    ],
)
def test_gaussian_marginal_is_exact_with_all_its_constants(formula, priors):
    """To 1e-3, which leaves room for a gp's jitter, interpolation and rounding in constraints."""
    marginal, dense = marginal_and_twin(formula, priors=priors)
    for position in np.random.default_rng(0).normal(0, 0.5, (3, len(marginal.free))):
        found = marginal(position) + log_constant(marginal) - marginal.log_volume
        expected = dense.gaussian(marginal.values).log_density
        expected += sum(log_prior(n, marginal.values) for n in free_numbers(dense.structure))
        assert found == pytest.approx(expected, abs=1e-3)


FAMILIES = {
    "poisson": ["count ~ a + offset(b) + icar(region, graph=ring) + matern(u, v, mesh=m)"],
    "binomial": ["hits | trials(n) ~ a + s(u, k=6) + (1 | g)"],
    "beta": ["share ~ a + s(u, k=6) + (1 | g)", "phi ~ v"],
    "gaussian": ["y ~ te(a, b, k=4) + matern(u, v, mesh=m, anisotropic=True)", "sigma ~ v + f"],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_gradient(family):
    """Differences are good to 0.01. The beta's expected information may cost 0.04 more."""
    marginal, _ = marginal_and_twin(FAMILIES[family], family)
    position = np.random.default_rng(0).normal(0, 0.3, len(marginal.free))
    marginal(position)
    found, steps = marginal.slopes(position)[0], 0.01 * np.eye(len(position))
    expected = [(marginal(position + step) - marginal(position - step)) / 0.02 for step in steps]
    assert_allclose(found, expected, atol=0.05 if family == "beta" else 0.01)


@pytest.mark.parametrize(
    ("formula", "priors", "log_slope"),
    [
        ("y ~ a", KNOWN_NOISE, 0),
        ("y ~ a", {"sigma": "student_t(3, 1, 2)"}, 0),
        ("log(mass) ~ a + offset(b) + (1 | g)", {}, -np.log(example().mass)),
        ("log10(mass) ~ s(u, k=8)", {}, -np.log(example().mass * np.log(10))),
        (["y ~ a", "sigma ~ I(1000 * v)"], {}, 0),
        ("y ~ gp(u, v)", KNOWN_NOISE, 0),
    ],
)
def test_gaussian_fit_agrees_with_quadrature(formula, priors, log_slope):
    fit = fitted(formula, priors=priors)
    dense, (values, log_masses) = Dense(fit._result.structure, fit._result.table), grid(fit, 21)
    log_density, mean, variance, noise = map(
        np.array, zip(*map(dense.gaussian, values), strict=True)
    )
    weights, summary = special.softmax(log_masses + log_density), fit.summary()
    for name, position, _, link in free_numbers(dense.structure):
        column = link.inverse(values[:, position])
        assert_moments(*summary.loc[name, ["mean", "sd"]], weights, column)
    assert_moments(*fit.predict(what="link")[["mean", "sd"]].T.values, weights, mean, variance)

    squares, jacobian = (dense.y - mean) ** 2, np.sum(log_slope)
    expected = -0.5 * (np.log(2 * np.pi * noise) + (squares + variance) / noise)
    spread = variance * (variance / 2 + squares) / noise**2 + (expected - weights @ expected) ** 2
    within = np.log(weights @ stats.norm.pdf(dense.y, mean, np.sqrt(variance + noise))).sum()
    plugged = stats.norm.logpdf(dense.y, weights @ mean, np.exp(weights @ np.log(noise) / 2)).sum()
    p_waic, p_dic = np.sum(weights @ spread), 2 * (plugged - np.sum(weights @ expected))
    waic, dic = 2 * (p_waic - within - jacobian), 2 * (p_dic - plugged - jacobian)
    found = fit.criteria()
    assert_allclose(
        found[["dic", "p_dic", "waic", "p_waic"]], [dic, p_dic, waic, p_waic], 0, PER_ROW * ROWS
    )
    evidence = special.logsumexp(log_masses + log_density) + jacobian
    assert found["log_evidence"] == pytest.approx(evidence, abs=BUDGET)


def test_cpo_is_the_ratio_of_evidences_with_and_without_the_row():
    fit = fitted("gappy ~ a + (1 | g)")
    dense, (values, log_masses) = Dense(fit._result.structure, fit._result.table), grid(fit, 15)
    rows, residuals = np.arange(len(dense.y)), dense.y - dense.centre
    matrices = np.array(
        [dense.covariance(each) + np.diag(np.exp(2 * dense.others(each)[0])) for each in values]
    )

    def log_evidence(kept):
        part = matrices[:, kept[:, None], kept]
        squares = np.linalg.solve(part, residuals[kept]) @ residuals[kept]
        return special.logsumexp(
            log_masses - (squares + np.linalg.slogdet(2 * np.pi * part)[1]) / 2
        )

    lpml = len(rows) * log_evidence(rows) - sum(log_evidence(np.delete(rows, i)) for i in rows)
    assert fit.criteria()["lpml"] == pytest.approx(lpml, abs=PER_ROW * len(rows))


@pytest.mark.parametrize(
    ("response", "family", "priors", "width"),
    [
        ("count", "poisson", {}, 1),
        ("hits | trials(n)", "binomial", {}, 1),
        ("ndvi | bounds(-1, 3)", "beta", {"phi": "fixed(10)"}, 4),
    ],
)
def test_other_families_agree_with_quadrature(response, family, priors, width):
    """Given their sd the groups are independent, so each needs a grid of one dimension."""
    priors = {"Intercept": "fixed(0.6)", **priors}
    fit = fitted(f"{response} ~ offset(trend) + (1 | g)", family, priors)
    dense, (values, log_masses) = Dense(fit._result.structure, fit._result.table), grid(fit, 41)
    (named,), group = free_numbers(dense.structure), dense.table.frame.region.to_numpy()
    effects = np.linspace(-12, 12, 1_201)
    rows = dense.log_likelihoods(dense.centre + effects[:, None], values[0])  # (effect, row)
    sds = values[:, named.position]
    log_shares = special.log_softmax(-0.5 * (effects / sds[:, None]) ** 2, axis=1)
    joint = log_shares[..., None] + rows @ np.eye(GROUPS)[group]
    log_joint = log_masses + special.logsumexp(joint, axis=1).sum(axis=1)
    weights = special.softmax(log_joint)
    log_cells = special.log_softmax(log_joint)[:, None, None] + special.log_softmax(joint, axis=1)
    log_posterior = special.logsumexp(log_cells, axis=0)[:, group]

    assert_moments(*fit.summary().loc[named.name, ["mean", "sd"]], weights, sds)
    link = fit.predict(what="link")
    for row in np.unique(group, return_index=True)[1]:
        eta = dense.centre[row] + effects
        assert_moments(link["mean"][row], link["sd"][row], np.exp(log_posterior[:, row]), eta)
    found, jacobian = fit.criteria(), -ROWS * np.log(width)
    assert found["log_evidence"] == pytest.approx(
        special.logsumexp(log_joint) + jacobian, abs=BUDGET
    )
    lpml = jacobian - special.logsumexp(log_posterior - rows, axis=0).sum()
    within = jacobian + special.logsumexp(log_posterior + rows, axis=0).sum()
    assert found["lpml"] == pytest.approx(lpml, abs=PER_ROW * ROWS)
    assert found["p_waic"] - found["waic"] / 2 == pytest.approx(within, abs=PER_ROW * ROWS)


def test_improper_priors_have_no_evidence():
    assert "log_evidence" in fitted("y ~ a").criteria()
    for name in ("a", "sigma"):
        assert "log_evidence" not in fitted("y ~ a", priors={name: "flat()"}).criteria()


def test_empirical_bayes_conditions_on_the_mode():
    fit = fitted("y ~ a + (1 | g)", integration="eb")
    dense, (point,) = Dense(fit._result.structure, fit._result.table), fit._result.sample.values
    free = free_numbers(dense.structure)

    def fall(steps):
        values = point.copy()
        values[free[0].position] *= np.exp(steps[0])
        values[free[1].position] += steps[1]
        return -dense.gaussian(values).log_density - sum(log_prior(n, values) for n in free)

    assert fall([0, 0]) - optimize.minimize(fall, [0, 0]).fun < BUDGET
    given, found = dense.gaussian(point), fit.predict()
    assert_allclose(found["mean"], given.mean, atol=1e-8)
    assert_allclose(found["sd"] ** 2, given.variance, rtol=1e-7)
    # Laplace's formula. The engine's one-sided curvature may cost as much again.
    steps = 0.01 * np.eye(2)
    curvature = [
        [(fall(a + b) - fall(a - b) - fall(b - a) + fall(-a - b)) / 4e-4 for a in steps]
        for b in steps
    ]
    evidence = np.log(2 * np.pi) - fall([0, 0]) - np.linalg.slogdet(curvature)[1] / 2
    assert fit.criteria()["log_evidence"] == pytest.approx(evidence, abs=2 * BUDGET)


def test_joint_draws_have_the_dense_covariance():
    priors = KNOWN_NOISE | {"f.range": "fixed(1)", "f.sd": "fixed(0.7)", "(1 | g).sd": "fixed(0.4)"}
    fit = fitted("y ~ a + (1 | g) + matern(u, v, mesh=m, name='f')", priors=priors)
    dense, values = Dense(fit._result.structure, fit._result.table), fit._result.mean_values
    prior = dense.covariance(values)
    variances, directions = np.linalg.eigh(
        0.25 * np.linalg.solve(prior + 0.25 * np.eye(ROWS), prior)
    )
    kept = variances > 1e-6
    draws = fit.predict_draws(example(), "link")[0] - dense.gaussian(values).mean
    assert_allclose(draws.mean(axis=0), 0, atol=1e-8)  # they come in opposite pairs
    white = draws @ directions[:, kept] / np.sqrt(variances[kept])
    identity, pairs = np.eye(kept.sum()), len(draws) / 2
    z = (white.T @ white / len(draws) - identity) / np.sqrt((1 + identity) / pairs)
    assert np.abs(z).max() < stats.norm.isf(1e-3 / z.size)


def test_draws_of_coefficients_go_with_their_hyperparameters():
    fit = fitted("y ~ ridge(a, b)", priors=KNOWN_NOISE)
    dense, (values, log_masses) = Dense(fit._result.structure, fit._result.table), grid(fit, 41)
    given = [dense.gaussian(each) for each in values]
    weights = special.softmax(log_masses + [each.log_density for each in given])
    (named,), row = free_numbers(dense.structure), np.argmax(np.abs(example().a))
    means, variances = np.array([(each.mean[row], each.variance[row]) for each in given]).T
    x, y = np.log(values[:, named.position]), means
    x, y = x - weights @ x, y - weights @ y
    expected = weights @ (x * y) / np.sqrt((weights @ x**2) * (weights @ (y**2 + variances)))
    draws = np.log(fit.draws[named.name][0]), fit.predict_draws(example(), "link")[0, :, row]
    tolerance = BUDGET + 3.3 / np.sqrt(len(draws[0]) / 2)
    assert abs(expected) > 2 * tolerance
    assert np.corrcoef(draws)[0, 1] == pytest.approx(expected, abs=tolerance)


def test_evidence_under_a_bounded_prior():
    narrow, wide = (
        fitted("y ~ a", priors={"sigma": f"uniform(0, {upper})"}).criteria()["log_evidence"]
        for upper in (5, 50)
    )
    assert narrow - wide == pytest.approx(np.log(10), abs=BUDGET)


def test_lpml_survives_a_vanishing_nugget():
    data = surveyed(80, noise=0.1).rename(columns={"x": "u", "y": "v"})
    lpml = fitted("z ~ w + gp(u, v)", data=data).criteria()["lpml"]
    assert lpml == pytest.approx(-67.43, abs=PER_ROW * 80)  # by dense quadrature


def test_lone_scale_coefficient_is_free_of_units():
    found = [
        fitted(
            ["y ~ a", "sigma ~ v"],
            priors={"sigma_Intercept": "fixed(-0.2)"},
            data=example().eval(f"v = v * {unit}"),
        )
        .summary()
        .loc["sigma_v", "sd"]
        * unit
        for unit in (1, 1e6, 1e-6)
    ]
    assert_allclose(found, found[0], rtol=BUDGET)


def test_a_step_along_the_scales_first_axis_raises_it():
    marginal, _ = marginal_and_twin(["y ~ a", "sigma ~ v"])
    assert marginal.axes[0, 0] == pytest.approx(1)


def test_anisotropy_has_its_discrete_posterior():
    name, values = "te(u, v).anisotropy", np.linspace(0.05, 0.95, 11)
    fits = [fitted("y ~ te(u, v, k=5)", priors=KNOWN_NOISE | {name: f"fixed({v})"}) for v in values]
    evidences = [each.criteria()["log_evidence"] for each in fits]
    fit = fitted("y ~ te(u, v, k=5)", priors=KNOWN_NOISE)
    found = np.isclose(fit._result.marginals[name][:, None], values).mean(axis=0)
    assert_allclose(found, special.softmax(evidences), atol=BUDGET)


def test_the_mode_of_a_scale_s_field_is_found_where_scoring_overshoots():
    data, rng = surveyed(500, reach=0.6, seed=4), np.random.default_rng(7)
    data["z"] = rng.normal(data.w, np.exp(0.7 * data.field))
    lines = ["z ~ w", "sigma ~ matern(x, y, mesh=m)"]
    found = quick(lines, data, context={"m": square_mesh(0.06)}).predict(what="sigma")["mean"]
    assert np.corrcoef(np.log(found), data.field)[0, 1] > 0.7
