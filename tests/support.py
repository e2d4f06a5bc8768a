import os
import warnings

import numpy as np
import pandas as pd
from scipy import spatial, special

import fieldfit as ff


def quick(formula, data, draws=100, **options):
    """A short fit, for tests that need one but not its convergence."""
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return ff.fit(formula, data, engine=ff.MCMC(2, draws, 60), **{"seed": 1, **options})


def cases(count):
    """How many cases a property test tries. FIELDFIT_CASES=100 searches 100 times as long."""
    return count * int(os.environ.get("FIELDFIT_CASES", "1"))


def assert_recovers(fit, truth, sds=3.5):
    """Each true value lies within so many posterior sds of the posterior mean."""
    summary = fit.summary()
    for name, value in truth.items():
        mean, sd = summary.loc[name, ["mean", "sd"]]
        assert abs(mean - value) < sds * sd, f"{name}: {mean:.4g} ± {sd:.2g}, not {value:.4g}"


def matern_field(points, reach, rng):
    """An exact draw of a Matérn field with ν = 1 and sd 1."""
    scaled = spatial.distance.cdist(points, points) * np.sqrt(8) / reach + 1e-12
    correlation = scaled * special.k1(scaled) + 1e-8 * np.eye(len(points))
    return np.linalg.cholesky(correlation) @ rng.standard_normal(len(points))


def surveyed(rows=300, reach=0.3, noise=0.3, seed=0):
    """z = 1 + 0.5 w + a field + noise, on the unit square."""
    rng = np.random.default_rng(seed)
    points, w = rng.random((rows, 2)), rng.standard_normal(rows)
    field = matern_field(points, reach, rng)
    frame = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "w": w, "field": field})
    return frame.assign(z=rng.normal(1 + 0.5 * w + field, noise))


def square_mesh(edge, margin=0.3):
    corners = np.indices((9, 9)).reshape(2, -1).T / 8
    return ff.Mesh.build(corners, (edge, max(edge, 0.2)), (0.05, margin))
