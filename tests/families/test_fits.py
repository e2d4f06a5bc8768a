"""Each family, with and without censoring, against a posterior that SciPy's densities give."""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fieldfit as ff
from fieldfit.families import FAMILIES
from fieldfit.posterior.residuals import step_shares
from tests.engines import twin

ROWS, CANDIDATES, TRIALS = 120, 4_000, 12
# The intercept, and then the other predictors.
TRUTHS = {
    "gaussian": [3, 0.2],
    "beta": [0, 2],
    "poisson": [1.5],
    "binomial": [0],
    "student_t": [3, -0.3, 1.3],
    "gamma": [2, 1],
    "lognormal": [1, -0.5],
    "negative_binomial": [2, 1],
    "zero_inflated_poisson": [1.5, -1.5],
    "hurdle_gamma": [1, 1, -1.7],
    "zero_one_inflated_beta": [0, 2, -1.5, 0],
}
every_case = pytest.mark.parametrize("censored", [False, True], ids=["plain", "censored"])
pytestmark = pytest.mark.parametrize("name", FAMILIES)


class Case:
    """y ~ x. Beta responses are percentages, so that their Jacobian counts."""

    def __init__(self, name, censored):
        self.name, self.family, rng = name, FAMILIES[name], np.random.default_rng(3)
        self.x, (first, *others) = rng.uniform(-1, 1, ROWS), TRUTHS[name]
        z = twin.RESPONSES[name](TRIALS, first + 0.6 * self.x, *others).rvs(random_state=rng)
        low, high = np.quantile(z, [0.3, 0.8], method="lower" if self.family.discrete else "linear")
        if self.family.atoms:  # hidden zeros could hardly be told from small values
            low = -1.0
        self.side = (1 * (z > high) - (z < low)) * censored
        self.z = np.where(self.side, np.clip(z, low, high), z)
        self.limits = self.own(np.array([low, high] if censored else [-np.inf, np.inf]))
        self.data = pd.DataFrame({"x": self.x, "y": self.own(z), "n": TRIALS})
        usual = {"trials": "trials(n)", "bounds": "bounds(0, 100)"}
        after = [usual[each] for each in self.family.modifiers]
        after += ["censored(left={!r}, right={!r})".format(*self.limits.tolist())] * censored
        self.formula = "y" + f" | {' + '.join(after)}" * bool(after) + " ~ x"

    def own(self, z):
        return np.exp(z) if self.family.transform else z * 100.0 ** ("beta" in self.name)

    @functools.cache  # noqa: B019
    def fit(self, engine):
        engine = {"mcmc": ff.MCMC(chains=2, draws=4000)}.get(engine, engine)
        return ff.fit(self.formula, self.data, family=self.name, engine=engine, seed=1)

    def law(self, values, x):
        first = values[:, :1] + values[:, 1:2] * x
        return twin.RESPONSES[self.name](TRIALS, first, *values[:, 2:].T[..., None])

    @functools.cached_property
    def posterior(self):
        """By importance sampling: the values, weights, rows' log likelihoods and log evidence."""
        result = self.fit("mcmc")._result
        rough = result.values
        proposal = stats.multivariate_t(rough.mean(axis=0), 1.3 * np.cov(rough.T), df=8, seed=0)
        values = proposal.rvs(CANDIDATES)
        rows = twin.log_likelihood(self.family, self.law(values, self.x), self.z, self.side)
        slope = (self.own(self.z + 1e-7) - self.own(self.z - 1e-7)) / 2e-7
        rows -= np.log(slope) * ((self.side == 0) & ~np.isin(self.z, self.family.atoms))
        logs = rows.sum(axis=1) - proposal.logpdf(values) + self._log_prior(result, values)
        return values, special.softmax(logs), rows, special.logsumexp(logs) - np.log(CANDIDATES)

    def _log_prior(self, result, values):
        total = 0
        for _, index, parameter, link in result.structure.named():
            law, own = twin.distribution(parameter.prior), link.inverse(values[:, index])
            stretch = (link.inverse(values[:, index] + 1e-7) - own) / 1e-7
            total += law.logpdf(own) + np.log(stretch) - law.logsf(parameter.lower)
            total[own <= parameter.lower] = -np.inf
        return total


case_of = functools.cache(Case)


def moments(values, weights):
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


@every_case
@pytest.mark.parametrize("engine", ["mcmc", "laplace", "sir"])
def test_posterior_criteria_and_predictions(name, censored, engine):
    case = case_of(name, censored)
    fit, (values, weights, rows, evidence) = case.fit(engine), case.posterior
    assert fit.check().ok and 1 / (weights @ weights) > 1_500
    named = fit._result.structure.named()
    assert [each.name for each in named] == ["Intercept", "x", *list(case.family.links)[1:]]
    found = np.column_stack([each.link.apply(fit.draws[each.name].ravel()) for each in named])
    mean, sd = moments(values, weights)
    assert np.abs((found.mean(axis=0) - mean) / sd).max() < 0.13
    assert_allclose(found.std(axis=0), sd, rtol=0.1)

    criteria = fit.criteria()
    assert criteria["lpml"] == pytest.approx(-np.log(weights @ np.exp(-rows)).sum(), abs=0.4)
    assert criteria["p_waic"] == pytest.approx(np.sum(moments(rows, weights)[1] ** 2), rel=0.12)
    if engine != "mcmc":
        assert criteria["log_evidence"] == pytest.approx(evidence, abs=0.1)

    law, new = case.law(values, np.array([-0.5, 0.7])), {"x": [-0.5, 0.7], "n": TRIALS}
    means = law.median() if case.family.robust else law.mean()
    means = case.own(means + law.var() / 2 if case.family.transform else means)
    (mean, sd), found = moments(means, weights), fit.predict(new)
    assert np.abs((found["mean"] - mean) / sd).max() < 0.13
    assert_allclose(found["sd"], sd, rtol=0.1)
    middle = np.median(case.z)
    found = np.mean(fit.predict_draws(new, "response") > case.own(middle), axis=(0, 1))
    assert_allclose(found, weights @ law.sf(middle), atol=0.035)


@every_case
def test_residuals_are_spread_over_their_steps(name, censored):
    case, rows = case_of(name, censored), slice(30)
    (values, weights, *_), z, side = case.posterior, case.z[rows], case.side[rows]
    law = case.law(values, case.x[rows])
    below, above = (weights @ twin.beyond(case.family, law, z, each) for each in (-1, 1))
    low = np.select([side < 0, side > 0], [0, 1 - above], below)
    high = np.select([side < 0, side > 0], [below, 1], 1 - above)
    for fit in map(case.fit, ["mcmc", "laplace"]):
        share = step_shares(fit._result)[rows]
        assert (share < 1).tolist() == (high - low > 1e-9).tolist()
        # Residuals use 500 draws, so these have a Monte Carlo error of up to 0.003.
        assert_allclose(special.ndtr(fit.residuals()[rows]), low + share * (high - low), atol=0.012)


@every_case
def test_cross_validation_plots_and_saving(name, censored, tmp_path):
    case = case_of(name, censored)
    fit, (_, weights, rows, _) = case.fit("laplace"), case.posterior
    found = ff.cross_validate(fit, ff.KFold(3), seed=1)
    held = found.predictions.sort_values("row")
    assert held["log"].mean() == pytest.approx(-np.log(weights @ np.exp(-rows)).mean(), abs=0.04)
    errors = (held["mean"] - held["observed"])[case.side == 0]
    scores = found.scores["estimate"]
    assert_allclose(scores[["rmse", "mae"]], [np.sqrt(np.mean(errors**2)), errors.abs().mean()])
    assert np.isfinite(found.scores.to_numpy()).all() and scores["coverage"] > 0.88
    assert ("leave out the" in repr(found)) == censored

    for figure in (fit.plot("observed"), found.plot("predictions")):
        marked = [line for line in figure.axes[0].lines if line.get_gid() == "censored"]
        assert sum(len(line.get_xdata()) for line in marked) == np.count_nonzero(case.side)
        plt.close(figure)
    fit.save(tmp_path / "saved.fit")
    loaded = ff.load(tmp_path / "saved.fit")
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict())
    pd.testing.assert_series_equal(loaded.criteria(), fit.criteria())
