"""Each kind of step passes Geweke's test, and fails it when broken."""

import numpy as np
import pytest

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel, vectors
from fieldfit.engines.mcmc import carry_step, censored_step, predictor_step
from fieldfit.engines.mcmc.auxiliary_step import Draw
from fieldfit.engines.mcmc.block import Block
from fieldfit.engines.mcmc.carry_step import CarryStep, slow_directions
from fieldfit.engines.mcmc.censored_step import CensoredStep
from fieldfit.engines.mcmc.gauge_step import GaugeStep
from fieldfit.engines.mcmc.hamiltonian import hamiltonian_update
from fieldfit.engines.mcmc.hyperparameters import walk
from fieldfit.engines.mcmc.joint import read_position
from fieldfit.engines.mcmc.truth_step import TruthStep
from fieldfit.families.base import Rows
from fieldfit.model.built import settle
from fieldfit.model.component import coefficients_of
from fieldfit.priors import density
from tests.engines.geweke import Experiment


def steps(experiment, kind):
    return [step for step in experiment.chain.sweep.steps if isinstance(step, kind)]


def mean_block(experiment):
    return experiment.chain.blocks[0]


# Ways to steer a sweep down one path.


def live_weights(experiment):
    mean_block(experiment).surrogate.live = True


def frozen_weights(experiment):
    mean_block(experiment).surrogate.live = False


def only_slices(experiment):
    mean_block(experiment).walks = 0


def only_walks(experiment):
    for each in mean_block(experiment).hyperparameters:
        each.width = 0.0


def skewed_proposals(experiment):
    """As a pilot fit would leave them."""
    joint = mean_block(experiment).joint
    assert joint.leaps
    assert len(joint.scale) == 1
    joint.root[:] = 0.3 * np.eye(len(joint.root)) + 0.1 * np.tri(len(joint.root), k=-1)


def carry(experiment):
    draws = experiment.prior(800).values.reshape(4, 1, 200, -1)
    experiment.chain.carry(np.vstack([slow_directions(experiment.structure, d)[0] for d in draws]))
    for step in steps(experiment, CarryStep):
        step.period = 1
    experiment.warm_up()


def only_carry(experiment):
    carry(experiment)
    experiment.chain.sweep.steps = tuple(steps(experiment, CarryStep))


SMOOTH = "u + s(u, k=5) + (1 | g)"
PENALISED = "u * v + te(u, v, k=[4, 5]) + ridge(a, b) + (1 | g)"
ODD_PRIORS = {
    "Intercept": "student_t(8, 0, 0.2)",
    "u": "uniform(-0.2, 0.4)",
    "v": "beta(1, 3, -0.3, 0.8)",
    "a": "gamma(1, 4)",
    "b": "lognormal(-1.5, 0.6)",
}
UNEQUAL_SHIFTS = {"x.shift[w1]": "normal(0.3, 0.1)", "x.shift[w3]": "normal(0, 0.15)"}
LINKED = ["x ~ measured(p1, var=0.3, unit=g)", "z ~ measured(q1, q2, unit=g)"]
FIELD = "matern(u, v, mesh=coarse, name='field')"
RANGE = {"field.range": "gamma(8, 4)"}
# The formula, the family, priors, and the path.
CASES = {
    "exact": (["y ~ f + s(u, k=5, by=f) + (a || g)"], "gaussian", {"sigma": "gamma(4, 6)"}),
    "exact, varying scale": (
        ["y ~ s(u, k=5, cyclic=True) + offset(a)", "sigma ~ v + (1 | f)"],
        "gaussian",
        {"s(u).sd": "student_t(3, 0, 0.5)"},
        live_weights,
    ),
    "gaussian": ([f"y ~ {SMOOTH}", "sigma ~ v"], "gaussian", {}, frozen_weights),
    "beta": ([f"share ~ {SMOOTH}", "phi ~ v"], "beta", {"phi_Intercept": "normal(3, 0.3)"}),
    "poisson": ([f"count ~ {SMOOTH}"], "poisson", {}),
    "binomial": ([f"count | trials(n) ~ {SMOOTH}"], "binomial", {}),
    "priors, sigma": (["y ~ u + v + a + b"], "gaussian", ODD_PRIORS | {"sigma": "uniform(0.6, 1)"}),
    "priors, phi": (["share ~ u + v + a + b"], "beta", ODD_PRIORS | {"phi": "gamma(12, 0.6)"}),
    "slices": ([f"y ~ {PENALISED}"], "gaussian", {"(1 | g).sd": "uniform(0.1, 1)"}, only_slices),
    "exact walks": ([f"y ~ {PENALISED}"], "gaussian", {}, only_walks),
    "confirmed walks": ([f"count ~ {PENALISED}"], "poisson", {"u": "gamma(2, 6)"}, only_walks),
    "exact field": ([f"y ~ a + {FIELD} + (1 | g)"], "gaussian", RANGE, skewed_proposals),
    "exact stretched field, varying scale": (
        ["y ~ matern(u, v, mesh=coarse, anisotropic=True, name='field')", "sigma ~ I(a + 1)"],
        "gaussian",
        RANGE | {"field.sd": "uniform(0.2, 1)"},
        skewed_proposals,
    ),
    "exact censored field": ([f"y | censored(left=0.2) ~ {FIELD}", "sigma ~ f"], "gaussian", RANGE),
    "exact field with outliers": ([f"y ~ {FIELD}"], "student_t", RANGE | {"nu": "gamma(20, 4)"}),
    "exact binomial field": ([f"count | trials(n) ~ {FIELD}"], "binomial", RANGE),
    "confirmed field": ([f"count ~ {FIELD}"], "poisson", RANGE),
    "units": (
        ["gappy ~ x + s(x, k=5)", "sigma ~ x", "x ~ measured(p1, var=0.4, unit=g)"],
        "gaussian",
        {"x.sd": "gamma(30, 40)", "sigma_x": "normal(0.6, 0.2)"},
    ),
    "linked": (
        ["count ~ x * z + x:u + u + te(x, u, k=4)", *LINKED],
        "poisson",
        {"z_x": "normal(1, 0.3)", "x:z": "normal(0, 0.1)", "te(x, u).sd": "gamma(8, 40)"},
    ),
    "shared error": (["y ~ x", "x ~ a + measured(w1, w2, w3)"], "gaussian", UNEQUAL_SHIFTS),
    "separate errors": (
        ["y ~ x", "x ~ measured(w1, w2, w3, var='separate', gain=True, cor=0.5)"],
        "gaussian",
        UNEQUAL_SHIFTS | {"x.gain[w2]": "normal(1.5, 0.3)", "x.gain[w3]": "gamma(9, 12)"},
    ),
    "carry": (
        ["y ~ x + I(x^2)", "x ~ measured(w1, w2, gain=True)"],
        "gaussian",
        {"sigma": "gamma(8, 40)", "x": "normal(1, 0.4)"},
        only_carry,
    ),
    "carry, linked": (["y ~ x + s(x, k=5) + z", *LINKED], "gaussian", {}, carry),
}


def prepared(case):
    formula, family, priors, *path = CASES[case]
    experiment = Experiment(formula, family, priors)
    experiment.warm_up()
    for steer in path:
        steer(experiment)
    return experiment


@pytest.mark.parametrize("case", CASES)
def test_sweep_keeps_the_joint_distribution(case):
    experiment = prepared(case)
    assert not case.startswith("exact") or mean_block(experiment).surrogate.live
    verdict = experiment.verdict()
    assert verdict.z < verdict.limit
    assert verdict.moved > 0.05  # standing still would pass too


# Ways to break a step.


@kernel
def _until_accepted(block: Block, rng: np.random.Generator) -> None:
    predictor_step.update(block, rng)
    before = coefficients_of(block.component)[0]
    while coefficients_of(block.component)[0] == before:
        hamiltonian_update(block, rng)


@kernel
def _walk_unconfirmed(block: Block, rng: np.random.Generator) -> None:
    predictor_step.update(block, rng)
    walk(block, rng)


@kernel
def _leap_from_here(block: Block, rng: np.random.Generator) -> None:
    read_position(block.joint)
    vectors.copy(block.joint.centre, block.joint.position)
    predictor_step.update(block, rng)


@kernel
def _carry_nothing(step: CarryStep, rng: np.random.Generator) -> None:
    truths = step.truths
    vectors.copy(truths.previous, truths.latent.truth)
    carry_step.update(step, rng)
    vectors.copy(truths.latent.truth, truths.previous)
    settle(step.built)


@kernel
def _overshoot(step: CensoredStep, rng: np.random.Generator) -> None:
    censored_step.update(step, rng)
    for k in range(len(step.rows.places)):
        step.rows.y[step.rows.places[k]] += 0.1 * step.rows.tails.side[k]


@kernel
def _trust_all(rows: Rows, out: Vector, rng: np.random.Generator) -> None:
    vectors.fill(out, 1.0)


def cross_products_too_small(experiment):
    mean_block(experiment).component.cross_products.unmoving[:] *= 0.9


def refusals_retried(experiment):
    mean_block(experiment).update = _until_accepted


def stand_in_uncorrected(experiment):
    for each in mean_block(experiment).component.prior.corrected:
        own = each.density
        own.shape, own.a, own.b = density.NORMAL, each.mean, each.precision**-0.5


def no_jacobian(experiment):
    experiment.chain.blocks[1].component.prior.corrected[0].density.a -= 1


def rank_off_by_one(experiment):
    mean_block(experiment).component.prior.terms[0].penalty.rank += 1


def determinant_ignores_anisotropy(experiment):
    for term in mean_block(experiment).component.prior.terms:
        if len(term.unknowns) == 2:
            term.penalty.first_eigenvalues[:] = term.penalty.second_eigenvalues[:] = 1


def coefficients_left_behind(experiment):
    mean_block(experiment).update = _walk_unconfirmed


def leaps_follow_the_state(experiment):
    mean_block(experiment).update = _leap_from_here


def range_without_jacobian(experiment):
    mean_block(experiment).joint.unknowns[0].density.a -= 1


def values_too_far(experiment):
    (step,) = steps(experiment, CensoredStep)
    step.update = _overshoot


def trusts_without_residuals(experiment):
    steps(experiment, Draw)[0].draw = _trust_all


def scale_forgotten(experiment):
    dependent = steps(experiment, TruthStep)[0].affected[0].dependent
    dependent.uses = tuple(use for use in dependent.uses if use.component.line == 0)


def link_forgotten(experiment):
    step = steps(experiment, TruthStep)[0]
    step.affected = step.affected[:1]


def partner_without_prior(experiment):
    for each in steps(experiment, GaugeStep)[0].slices:
        for partner in each.partners:
            partner.density = density.Density(shape=density.FLAT)


def missing_readings_counted(experiment):
    gauge = experiment.chain.sweep.built.latents[0].gauge
    gauge.counts[:] = len(gauge.pull)


def truths_left_behind(experiment):
    steps(experiment, CarryStep)[0].update = _carry_nothing


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("exact", cross_products_too_small),
        ("gaussian", refusals_retried),
        ("priors, sigma", stand_in_uncorrected),
        ("priors, phi", no_jacobian),
        ("binomial", rank_off_by_one),
        ("slices", determinant_ignores_anisotropy),
        ("confirmed walks", coefficients_left_behind),
        ("exact field", leaps_follow_the_state),
        ("confirmed field", range_without_jacobian),
        ("exact censored field", values_too_far),
        ("exact field with outliers", trusts_without_residuals),
        ("units", scale_forgotten),
        ("linked", link_forgotten),
        ("shared error", partner_without_prior),
        ("separate errors", missing_readings_counted),
        ("carry", truths_left_behind),
    ],
)
def test_broken_step_is_caught(case, fault):
    experiment = prepared(case)
    fault(experiment)
    verdict = experiment.verdict()
    assert verdict.z > verdict.limit
