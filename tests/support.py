import warnings

import fieldfit as ff


def quick(formula, data, draws=100, **options):
    """A short fit, for tests that need one but not its convergence."""
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return ff.fit(formula, data, engine=ff.MCMC(2, draws, 60), **{"seed": 1, **options})


def assert_recovers(fit, truth, sds=3.5):
    """Each true value lies within so many posterior sds of the posterior mean."""
    summary = fit.summary()
    for name, value in truth.items():
        mean, sd = summary.loc[name, ["mean", "sd"]]
        assert abs(mean - value) < sds * sd, f"{name}: {mean:.4g} ± {sd:.2g}, not {value:.4g}"
