"""Geweke's test of the steps for curves, `log(mu)` and `ar`, and of broken versions of them."""

import numpy as np
import pytest

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel
from fieldfit.engines.mcmc import joined_surrogate, serial_step
from fieldfit.engines.mcmc.chain import analyses, new_chain
from fieldfit.engines.mcmc.joined_surrogate import JoinedSurrogate
from fieldfit.engines.mcmc.serial_step import Lag, SerialStep
from fieldfit.engines.mcmc.start import start
from fieldfit.engines.mcmc.step import Clock
from fieldfit.model.built import build
from fieldfit.model.readings import units_of
from tests.engines import twin
from tests.engines.geweke import Experiment, State
from tests.model.test_autoregression import ar_covariance, is_stationary
from tests.model.test_composition import family_predictors, growing


class Composed(Experiment):
    """Three plants at up to six times. Every prior is given, so none depends on the data."""

    def __init__(self, formula, family, priors):
        data, self.rng = growing(3, 6), np.random.default_rng(1)
        data["w"] = data.u + self.rng.normal(0, 0.3, len(data))
        self.structure, self.table = structure, table = twin.frozen(formula, data, family, priors)
        self.seen = structure.response.present(table)
        self.trials = structure.response.read_trials(table)[self.seen]
        self.observed = {
            each.name: each.readings.read(table, units_of(each.readings.unit, table))
            for each in structure.latents
        }
        built = build(structure, table)
        self.chain = new_chain(
            structure, built, analyses(structure, built), {}, self.rng.spawn(1)[0]
        )
        assert self.chain.sweep.rounds > 2 or not structure.curve
        self.chain.sweep.rounds = min(self.chain.sweep.rounds, 2)
        start(self.chain, structure, 0.0)
        state = self.prior(20)
        self.sweep(state, *self.simulate(state))  # so that it is tuned on typical data
        self.warm_up()

    def prior(self, count):
        if not (errors := self.structure.serial):
            return super().prior(count)
        values = super().prior(2 * count + 20).values
        return State(values[is_stationary(values[:, errors.places])][:count], {})

    def _eta(self, state):
        truths = {name: x[:, self.seen] for name, x in state.truths.items()}
        return family_predictors(self.structure, self.table.take(self.seen), state.values, truths)

    def _response(self, state):
        return twin.RESPONSES[self.structure.family_name](self.trials, *self._eta(state))

    def _root(self, state):
        phi, rows = state.values[:, self.structure.serial.places], self.table.frame[self.seen]
        return np.linalg.cholesky(ar_covariance(phi, rows["t"], rows["g"]))

    def simulate(self, state):
        if not self.structure.serial:
            return super().simulate(state)
        mu, log_sd = self._eta(state)
        z = self._root(state) @ self.rng.standard_normal((*mu.shape, 1))
        return mu + np.exp(log_sd) * z[..., 0], []

    def features(self, state, y, readings):
        """Under `ar`, the residuals are the innovations."""
        if self.structure.serial:
            mu, log_sd = self._eta(state)
            u = np.linalg.solve(self._root(state), ((y - mu) / np.exp(log_sd))[..., None])
            y = mu + np.exp(log_sd) * u[..., 0]
        return super().features(state, y, readings)


CURVE = {"inflection": "normal(3, 0.5)", "rate": "gamma(12, 15)"}
BY_PLANT = {"asymptote_Intercept": "normal(10, 1)", "asymptote_(1 | g).sd": "gamma(6, 8)"}
PHI = {"ar.phi1": "beta(3, 2, -1.2, 1.2)", "ar.phi2": "normal(-0.1, 0.3)"}
CASES = {
    "curve by plant, power and ar": (
        ["gappy ~ logistic(t) + ar(t, order=2, group=g)", "asymptote ~ (1 | g)", "sigma ~ log(mu)"],
        "gaussian",
        CURVE
        | BY_PLANT
        | PHI
        | {"sigma_Intercept": "normal(-1, 0.2)", "sigma_log(mu)": "normal(0.5, 0.15)"},
    ),
    "groups and ar": (
        ["y ~ (1 | g) + ar(t, group=g)"],
        "gaussian",
        {
            "Intercept": "normal(0, 0.5)",
            "(1 | g).sd": "gamma(4, 4)",
            "sigma": "gamma(8, 12)",
            "ar.phi1": "beta(3, 2, -1, 1)",
        },
    ),
    "counts with bounded priors": (
        ["count ~ richards(t) + (1 | g)"],
        "poisson",
        CURVE
        | {
            "asymptote": "uniform(5, 9)",
            "shape": "beta(1, 2, 0.3, 2)",
            "(1 | g).sd": "gamma(6, 20)",
        },
    ),
    "true values in a parameter": (
        ["y ~ gompertz(t)", "asymptote ~ x", "x ~ measured(w, var=0.3)"],
        "gaussian",
        CURVE
        | {"asymptote_Intercept": "normal(10, 1)", "asymptote_x": "normal(1.5, 0.4)"}
        | {"sigma": "gamma(8, 12)", "x_Intercept": "normal(0, 0.3)", "x.sd": "gamma(30, 40)"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_sweep_keeps_the_joint_distribution(case):
    verdict = Composed(*CASES[case]).verdict()
    assert verdict.z < verdict.limit
    assert verdict.moved > 0.5  # standing still would pass too


@kernel
def _height_without_determinant(lag: Lag) -> float:
    """For three series of order 1, each of which starts with the variance 1/(1 − φ²)."""
    return serial_step._height(lag) - 1.5 * np.log(1 - lag.values[lag.unknown.index] ** 2)


@kernel
def _no_rise(surrogate: JoinedSurrogate, pull: Vector, proposal: Vector) -> float:
    return 0.0


@kernel
def _follow_for_ever(surrogate: JoinedSurrogate, clock: Clock, current: bool) -> None:
    joined_surrogate._follow(surrogate, clock, True)
    surrogate.changed = True


def determinant_forgotten(experiment):
    (step,) = (each for each in experiment.chain.sweep.steps if isinstance(each, SerialStep))
    step.lags[0].log_likelihood = _height_without_determinant


def surrogate_counted_too(experiment):
    experiment.chain.blocks[0].surrogate.rise = _no_rise


def information_never_frozen(experiment):
    experiment.chain.blocks[0].surrogate.follow = _follow_for_ever


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("groups and ar", determinant_forgotten),
        ("groups and ar", surrogate_counted_too),
        ("counts with bounded priors", information_never_frozen),
    ],
)
def test_broken_step_is_caught(case, fault):
    experiment = Composed(*CASES[case])
    fault(experiment)
    verdict = experiment.verdict()
    assert verdict.z > verdict.limit
