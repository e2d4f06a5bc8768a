"""Geweke's (2004) test that a sweep leaves the posterior unchanged.

Alternating "simulate data given the state" with "sweep given the data" must keep the joint
distribution that simulating from the prior gives directly. Here many short runs each start from
the prior. They are stationary and independent, so the standard errors hold however they mix.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from fieldfit.compiled import kernel
from fieldfit.engines.mcmc.censored_step import CensoredStep
from fieldfit.engines.mcmc.chain import analyses, new_chain
from fieldfit.engines.mcmc.start import start
from fieldfit.model.built import Built, build, settle
from fieldfit.model.coefficient_prior import refill
from fieldfit.model.readings import units_of
from fieldfit.terms.matern import Matern
from tests.engines import twin
from tests.model.test_spde import dense_precision, lattice_mesh

RUNS, LENGTH, SWEEPS = 2_000, 8, 2
PRIOR_DRAWS = 16_000
FALSE_ALARM = 1e-3  # for each test, over all its statistics
CONTEXT = {"coarse": lattice_mesh(3, jitter=0.6)}


class State(NamedTuple):
    values: np.ndarray  # (run, value)
    truths: dict[str, np.ndarray]  # (run, unit)


class Verdict(NamedTuple):
    z: float  # the largest in size
    limit: float
    moved: float  # the share of visits that changed the most sluggish unknown


def prior_precision(term, hyperparameters):
    if isinstance(term, Matern):
        return np.kron(np.eye(term.copy_count), dense_precision(term.places.mesh, hyperparameters))
    return twin.precision(term, hyperparameters)


def linear_predictor(predictor, table, values, truths):
    """The twin's, but a field's design is its own."""
    total = table.total(predictor.offsets)
    for term, coefficients, _ in predictor.placed():
        if isinstance(term, Matern):
            design = term.basis(table).matrix(term.size).toarray()
        else:
            design = twin.design(term, table, truths)
        total = total + (design @ values[..., coefficients, None])[..., 0]
    return total


class Experiment:
    """A small model whose priors are tight enough that all simulated data are plausible."""

    def __init__(self, formula, family="gaussian", priors=None):
        data = twin.example()
        tight = {
            name: "gamma(8, 16)" if parameter.lower == 0 else "normal(0.1, 0.4)"
            for name, _, parameter, _ in twin.frozen(formula, data, family, **CONTEXT)[0].named()
            if parameter and parameter.upper == np.inf
        }
        priors = tight | (priors or {})
        self.structure, self.table = twin.frozen(formula, data, family, priors, **CONTEXT)
        self.seen = ~np.isnan(self.structure.response.read(self.table))
        self.trials = self.structure.response.read_trials(self.table)[self.seen]
        self.observed = {
            each.name: each.readings.read(self.table, units_of(each.readings.unit, self.table))
            for each in self.structure.latents
        }
        self.rng = np.random.default_rng(1)
        built = build(self.structure, self.table)
        self.chain = new_chain(
            self.structure, built, analyses(self.structure, built), {}, np.random.default_rng(2)
        )
        start(self.chain, self.structure, 0.0)
        for step in self.chain.sweep.steps:
            step.period = 1

    def warm_up(self, sweeps=150):
        clock = self.chain.sweep.clock
        clock.warmup = clock.sweep + sweeps
        self.chain.draw(1, sweeps, 1)

    def prior(self, count):
        state = State(np.zeros((count, self.structure.size)), {})
        values = state.values
        for _, index, parameter, link in self.structure.named():
            if parameter:
                draws = self._draw(parameter, count)
                values[:, index] = link.apply(draws)
        for term, coefficients, hyperparameters in self.structure.placed():
            if term.hyperparameters:
                root = np.linalg.cholesky(prior_precision(term, values[:, hyperparameters]))
                noise = self.rng.standard_normal((count, term.size, 1))
                values[:, coefficients] = np.linalg.solve(root.mT, noise)[..., 0]
        for latent in self.structure.latents:
            # Normal shifts, conditioned on their sum.
            variances = np.array([s.prior.parameters[1] ** 2 for s in latent.readings.shifts])
            shifts = values[:, latent.readings.start :][:, : len(variances)]
            shifts -= shifts.sum(axis=1, keepdims=True) * variances / variances.sum()
            state.truths[latent.name] = self._line(latent, state).rvs(random_state=self.rng)
        return state

    def _draw(self, parameter, count):
        if parameter.prior.kind == "equally_likely":
            return self.rng.choice(np.linspace(0.05, 0.95, 11), count)
        law = twin.distribution(parameter.prior)
        return law.ppf(self.rng.uniform(*law.cdf([parameter.lower, parameter.upper]), count))

    def _predictors(self, predictors, rows, state):
        truths = {n: x[:, self.observed[n].units.of_row[rows]] for n, x in state.truths.items()}
        table = self.table.take(rows)
        return [linear_predictor(each, table, state.values, truths) for each in predictors]

    def _line(self, latent, state):
        rows = self.observed[latent.name].units.first_row
        return twin.RESPONSES["gaussian"](1, *self._predictors(latent.predictors, rows, state))

    def _response(self, state):
        eta = self._predictors(self.structure.predictors, self.seen, state)
        return twin.RESPONSES[self.structure.family_name](self.trials, *eta)

    def simulate(self, state):
        """The response, and each latent covariate's readings, with NaN where they are missing."""
        readings = []
        for latent in self.structure.latents:
            observed, truth = self.observed[latent.name], state.truths[latent.name]
            means, sds = twin.calibration(latent.readings, state.values, truth)
            noise = self.rng.standard_normal((*means.shape, 1))
            errors = (np.linalg.cholesky(observed.covariance) @ noise)[..., 0]
            readings.append(means + sds * errors + 0 * observed.values)
        return self._response(state).rvs(random_state=self.rng).astype(float), readings

    def features(self, state, y, readings):
        """Every unknown, and how well each level of the model fits the one below: (run, many)."""
        law = self._response(state)
        residuals = (y - law.mean()) / law.std()
        found = [state.values, residuals.mean(axis=1), np.mean(residuals**2, axis=1)]
        for term, coefficients, hyperparameters in self.structure.placed():
            if term.hyperparameters:
                own = state.values[:, coefficients]
                precision = prior_precision(term, state.values[:, hyperparameters])
                found.append(np.einsum("ri,rij,rj->r", own, precision, own))
        for latent, w in zip(self.structure.latents, readings, strict=True):
            truth, line = state.truths[latent.name], self._line(latent, state)
            means, sds = twin.calibration(latent.readings, state.values, truth)
            errors = (w - means) / sds
            found += [truth, np.mean(((truth - line.mean()) / line.std()) ** 2, axis=1)]
            found += [np.nanmean(errors, axis=1), np.nanmean(errors**2, axis=1)]
        return np.column_stack(found)

    def sweep(self, state, y, readings):
        """Put each run's state and data in the one chain, and sweep."""
        built, runs = self.chain.sweep.built, len(y)
        rows, columns = built.response.current, self.structure.family.prepare(y, self.trials)
        rows.extra = built.response.trial.extra = rows.extra.copy()
        extra = np.array([np.broadcast_to(column, y.shape) for column in columns])
        data = [(rows.y, y), (rows.extra, extra.reshape(-1, *y.shape).swapaxes(0, 1))]
        unknowns = [(built.values, state.values)]
        for latent, truth, w in zip(built.latents, state.truths.values(), readings, strict=True):
            unknowns.append((latent.truth, truth))
            data.append((latent.gauge.deviations, np.nan_to_num(w - latent.gauge.centre).mT))
        for step in self.chain.sweep.steps:
            if isinstance(step, CensoredStep):  # some rows tell only their side of the limit
                data.append(
                    (step.rows.tails.side, np.sign(y[:, step.rows.places] - step.rows.tails.y))
                )
                unknowns.append((rows.y, y))
        for run in range(runs):
            for own, all_runs in data + unknowns:
                own[:] = all_runs[run]
            adopt(built)
            for block in self.chain.blocks:
                block.surrogate.changed = True
            self.chain.draw(1, SWEEPS, 1)
            for own, all_runs in unknowns:
                all_runs[run] = own

    def verdict(self):
        state = self.prior(PRIOR_DRAWS)
        direct = self.features(state, *self.simulate(state))
        centre, spread = np.median(direct, axis=0), stats.iqr(direct, axis=0)

        def bounded(features):
            scores = np.tanh((features - centre) / spread)
            return np.hstack([scores, scores**2])

        state, successive, moved = self.prior(RUNS), 0.0, 0.0
        for _ in range(LENGTH):
            data, before = self.simulate(state), np.hstack([state.values, *state.truths.values()])
            self.sweep(state, *data)
            successive += bounded(self.features(state, *data)) / LENGTH
            after = np.hstack([state.values, *state.truths.values()])
            moved += np.mean(~np.isclose(before, after, 1e-10, 0), axis=0) / LENGTH
        z = stats.ttest_ind(successive, bounded(direct), equal_var=False).statistic
        return Verdict(np.abs(z).max(), stats.norm.isf(FALSE_ALARM / 2 / len(z)), moved.min())


@kernel
def adopt(built: Built) -> None:
    """Recompute all that follows from the state and the data."""
    for component in built.components:
        for term in component.prior.terms:
            refill(term, built.values)
    settle(built)
