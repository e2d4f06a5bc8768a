"""The model's sparse, compiled algebra against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from fieldfit.compiled import kernel
from fieldfit.formula.syntax import Name
from fieldfit.model.built import build, log_joint
from fieldfit.model.coefficient_prior import add_penalties
from fieldfit.model.component import transpose
from fieldfit.model.cross_products import reweigh, write_cross_products
from fieldfit.model.gauge import log_likelihood, summarise
from fieldfit.model.readings import units_of
from fieldfit.terms.spline import Spline
from tests.engines import twin
from tests.engines.geweke import adopt

DATA = twin.example(rows=60, groups=12)
BY_ROW, BY_GROUP = "x ~ measured(w1, w2)", "x ~ measured(p1, p2, unit=g)"
MODELS = [
    ["y ~ f * u + ridge(a, b) + (v || g) + offset(b)"],
    ["y ~ s(u, k=6, by=f) + s(v, k=5, by=a) + s(b, k=4, cyclic=True)", "sigma ~ s(a, k=5)"],
    ["y ~ te(u, v, k=[4, 6], by=f) + te(a, b, k=5) + s(u, k=7)"],
    ["y ~ x + I(x^3) + x:f + s(x, k=7) + te(u, v, k=4)", "sigma ~ x", BY_ROW],
    ["y ~ s(x, k=6, by=f) + s(u, k=5, by=x) + te(v, x, k=[4, 5]) + (1 | g)", BY_GROUP],
    ["y ~ x:z + te(x, z, k=[5, 4]) + s(z, k=5)", BY_GROUP, "z ~ measured(q1, q2, unit=g)"],
    ["y ~ te(z, x, k=4) + s(x, k=5, cyclic=True)", BY_GROUP, "z ~ a + measured(w1, w3)"],
]
each_model = pytest.mark.parametrize("formula", MODELS, ids=lambda lines: lines[0])


@pytest.mark.parametrize("count", [4, 5, 20])
@pytest.mark.parametrize("cyclic", [False, True])
def test_spline_basis(count, cyclic):
    spline = Spline(Name("x"), -2.0, 5.0, None, False, count, cyclic)
    x = np.r_[np.linspace(-20, 20, 401), np.linspace(-2, 5, count + 1), np.nextafter(5, [0, 9])]
    assert_allclose(spline.basis(x).matrix(count).toarray(), twin.spline_basis(spline, x), 0, 1e-12)


class Shaken:
    """A built model, moved to a random state with true values on both sides of the knots."""

    def __init__(self, formula, **context):
        self.structure, self.table = twin.frozen(formula, DATA, **context)
        self.built, self.rng = build(self.structure, self.table), np.random.default_rng(0)
        self.values = self.built.values
        self.shake()

    def shake(self):
        self.values[:] = self.rng.uniform(0.2, 0.9, len(self.values))
        self.truths = {}
        for latent, own in zip(self.structure.latents, self.built.latents, strict=True):
            own.truth[:] = self.rng.normal(0.5, 1, len(own.truth))
            self.truths[latent.name] = own.truth[units_of(latent.readings.unit, self.table).of_row]
        adopt(self.built)

    def predictors(self):
        """Those of the response, each with its component and its dense design."""
        for predictor, component in zip(
            self.structure.predictors, self.built.components, strict=False
        ):
            parts = [twin.design(term, self.table, self.truths) for term in predictor.terms]
            yield predictor, component, np.hstack(parts)


@kernel
def transposed(component, per_row, out):
    transpose(component, per_row, out)


@kernel
def weighted_products(component, weight, out):
    reweigh(component.cross_products, weight)
    write_cross_products(component.cross_products, out)


@kernel
def penalties(component, out):
    add_penalties(component.prior, out)


def symmetric(component, entries):
    matrix = np.zeros((component.size, component.size))
    matrix[component.rows, component.columns] = matrix[component.columns, component.rows] = entries
    return matrix


@each_model
def test_designs_and_their_transposes(formula):
    model = Shaken(formula)
    for predictor, component, design in model.predictors():
        eta = twin.linear_predictor(predictor, model.table, model.values, model.truths)
        assert_allclose(model.built.response.current.eta[component.line], eta, atol=1e-12)
        per_row, out = model.rng.standard_normal(len(design)), np.empty(component.size)
        transposed(component, per_row, out)
        assert_allclose(out, design.T @ per_row, atol=1e-12)


@each_model
def test_cross_products_follow_weights_and_true_values(formula):
    model = Shaken(formula)
    first, second = model.rng.uniform(0.1, 3, (2, len(DATA)))
    for weight in (first, 3 * first, second):  # proportional weights take a short cut
        model.shake()
        for _, component, design in model.predictors():
            out = np.empty(len(component.rows))
            weighted_products(component, weight, out)
            assert_allclose(symmetric(component, out), design.T * weight @ design, atol=1e-10)


@each_model
def test_prior_precision(formula):
    model = Shaken(formula)
    for predictor, component, _ in model.predictors():
        if predictor.terms[0].link.name == "identity":
            blocks = [
                twin.precision(term, model.values[own])
                if term.hyperparameters
                else np.diag([each.prior.parameters[1] ** -2 for each in term.parameters()])
                for term, _, own in predictor.placed()
            ]
            out = component.anchor_precision.copy()
            penalties(component, out)
            assert_allclose(symmetric(component, out), linalg.block_diag(*blocks), 1e-9, 1e-12)


@each_model
def test_log_determinants_normalise_the_whole_prior(formula):
    """The pseudo-determinant must change as the determinant does with the free parts anchored."""
    for term, _, _ in twin.frozen(formula, DATA)[0].placed():
        if penalty := term.penalty():
            gaps = []
            for point in ([0.1, 0.05], [0.5, 0.5], [0.3, 0.95]):
                own = np.array(point[: len(term.hyperparameters)])
                dense = np.linalg.slogdet(twin.precision(term, own)).logabsdet
                gaps.append(penalty.fill(penalty, own) - dense)
            assert np.ptp(gaps) < 1e-4  # constraints give condition numbers near 1e11


@pytest.mark.parametrize("term", ["s(u, k=8)", "s(u, k=30)", "s(u, cyclic=True)", "te(u, v, k=6)"])
def test_sd_is_the_root_mean_square_of_the_penalised_coefficients(term):
    smooth = twin.frozen(f"y ~ {term}", DATA)[0].predictors[0].terms[-1]
    penalty = twin.penalty(smooth, [0.7, 0.5][: len(smooth.hyperparameters)])
    assert np.diag(np.linalg.pinv(penalty, 1e-10)).mean() == pytest.approx(0.7**2)


CORRELATION = np.array([[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]])
SDS = np.random.default_rng(0).uniform(0.2, 0.4, (len(DATA), 3))
COVARIANCES = SDS[:, :, None] * CORRELATION * SDS[:, None, :]


@kernel
def gauge_log_likelihood(gauge, values, truth):
    summarise(gauge, truth)
    return log_likelihood(gauge, values)


def readings_log_densities(readings, values, truth, covariances):
    """Of each row's w1, w2 and w3, leaving out the missing ones."""
    means, sds = twin.calibration(readings, values, truth)
    errors = DATA[["w1", "w2", "w3"]].to_numpy() - means
    scaled = np.broadcast_to(sds.T * covariances * sds, COVARIANCES.shape)
    return np.array(
        [
            stats.multivariate_normal.logpdf(e[seen], cov=c[seen][:, seen]) if seen.any() else 0.0
            for e, c, seen in zip(errors, scaled, ~np.isnan(errors), strict=True)
        ]
    )


@pytest.mark.parametrize(
    ("options", "covariances"),
    [
        ("shift=False", np.eye(3)),
        ("cor=R", CORRELATION),
        ("var='separate', cor=R, gain=True", CORRELATION),
        ("var=[0.1, 0.2, 0.05], gain=True, shift=False", np.diag([0.1, 0.2, 0.05])),
        ("var=V, cor=R", COVARIANCES),
        ("cov=S, gain=True", COVARIANCES),
    ],
)
def test_gauge(options, covariances):
    formula = ["y ~ x", f"x ~ measured(w1, w2, w3, {options})"]
    model, gaps = Shaken(formula, R=CORRELATION, V=SDS**2, S=COVARIANCES), []
    readings, gauge = model.structure.latents[0].readings, model.built.latents[0].gauge
    for _ in range(3):
        model.shake()
        values, truth = model.values, model.truths["x"]
        here, at_centre = (
            readings_log_densities(readings, values, x, covariances)
            for x in (truth, np.full_like(truth, gauge.centre))
        )
        gaps.append(gauge_log_likelihood(gauge, values, truth) - here.sum())
        t = truth - gauge.centre
        assert_allclose(gauge.pull * t - gauge.information * t**2 / 2, here - at_centre, atol=1e-9)
    assert np.ptp(gaps) < 1e-8


def test_log_joint():
    model, gaps = Shaken(["y ~ x + ridge(u, v)", "x ~ a + measured(w1, w2, w3, gain=True)"]), []
    structure, (latent,) = model.structure, model.structure.latents
    for _ in range(3):
        model.shake()
        values, truth = model.values, model.truths["x"]
        total = readings_log_densities(latent.readings, values, truth, np.eye(3)).sum()
        for predictors, y in ((structure.predictors, DATA.y), (latent.predictors, truth)):
            eta = [twin.linear_predictor(p, model.table, values, model.truths) for p in predictors]
            total += twin.RESPONSES["gaussian"](1, *eta).logpdf(y).sum()
        named = structure.reported(values.take)
        for name, index, parameter, link in structure.named():
            if parameter is None:
                total += stats.norm.logpdf(
                    named[name], 0, named["ridge(u, v).sd"] / DATA[name].std(ddof=0)
                )
            elif name != "ridge(u, v).sd":
                total += twin.distribution(parameter.prior).logpdf(named[name])
                total += values[index] * (link.name == "log")
        gaps.append(log_joint(model.built, np.zeros(len(values))) - total)
    assert np.ptp(gaps) < 1e-8
