"""How far cross-validation's shortcuts lie from refits of each fold by the whole engine.

Usage: python studies/fast_folds.py [part of a case's name]
"""

import sys
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import fieldfit as ff
from fieldfit.engines.laplace import exploration
from fieldfit.validation import refits, running

SHARED = Path(__file__).resolve().parents[2] / "shared"


def trial(seed, groups=15):
    rng = np.random.default_rng(seed)
    plot, x, v = rng.integers(groups, size=200), rng.random(200), rng.standard_normal(200)
    eta = np.sin(5 * x) + rng.normal(0, 0.5, groups)[plot]
    mean = 1 / (1 + np.exp(-eta))
    return {
        "plot": plot,
        "x": x,
        "v": v,
        "amount": rng.normal(eta, 0.4 * np.exp(0.3 * v)),
        "count": rng.poisson(np.exp(1 + eta)),
        "cover": rng.beta(20 * mean, 20 * (1 - mean)),
    }


def cases():
    meuse = pd.read_csv(SHARED / "data/meuse.csv").dropna(subset="om")
    rongelap, gambia = (SHARED / f"reference/{name}/data.csv" for name in ("rongelap", "gambia"))
    large = pd.read_csv(SHARED / "reference/sim_10k/data.csv.gz")
    spatial = [ff.BufferedLOO(n=20), ff.Blocks(), ff.KFold()]
    plain = [ff.KFold(), ff.Groups("plot")]
    yield "Meuse cadmium", "cadmium ~ elev + dist + om + matern(x, y)", meuse, {}, spatial
    yield "Meuse zinc", "log(zinc) ~ dist + matern(x, y)", meuse, {}, spatial
    yield "Meuse gp", "log(zinc) ~ s(dist) + gp(x, y)", meuse, {}, spatial
    yield "Meuse linear", "cadmium ~ elev + dist + om", meuse, {}, [ff.Blocks(), ff.KFold()]
    counts, binary = {"family": "poisson"}, {"family": "binomial"}
    yield "Rongelap", "count ~ offset(log(time)) + matern(sx, sy)", rongelap, counts, spatial
    yield "Gambia", "pos ~ age_years + netuse + matern(sx, sy)", gambia, binary, spatial
    yield "10k Gaussian", "y_gaussian ~ x1 + x2 + matern(sx, sy)", large, {}, spatial[1:2]
    yield "10k Poisson", "y_poisson ~ x1 + x2 + matern(sx, sy)", large, counts, spatial[1:2]
    yield "groups", ["amount ~ s(x) + (1 | plot)", "sigma ~ v"], trial(1), {}, plain
    yield "groups Poisson", "count ~ s(x) + (1 | plot)", trial(2), counts, plain
    yield "groups Beta", "cover ~ s(x) + (1 | plot)", trial(3, 30), {"family": "beta"}, plain
    long_run = {"engine": ff.MCMC(draws=4000)}
    yield "MCMC", "amount ~ s(x)", trial(4), long_run, [ff.KFold(40), ff.Groups("plot")]


def without_shortcuts(fit, scheme):
    """Each refit integrates as finely as the engine does for a wide posterior."""
    with (
        mock.patch.object(exploration, "WIDE", 0.0),
        mock.patch.object(running, "conditioned", return_value=()),
        mock.patch.object(running, "reweighted", return_value=()),
        mock.patch.object(refits, "refit_nearby", return_value=None),
    ):
        return ff.cross_validate(fit, scheme)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main(wanted=""):
    warnings.simplefilter("ignore", ff.FitWarning)
    print("case, scheme: largest error of a mean and of an sd; CPU seconds, and those of refits")
    for name, formula, data, options, schemes in cases():
        if wanted not in name:
            continue
        fit = ff.fit(formula, data, seed=1, **options)
        for scheme in schemes:
            (fast, quick), (plain, slow) = (
                timed(each, fit, scheme) for each in (ff.cross_validate, without_shortcuts)
            )
            gaps = (fast.predictions - plain.predictions)[["mean", "sd"]].abs()
            mean, sd = gaps.div(plain.predictions["sd"], axis=0).max()
            methods = fast.folds["method"].value_counts().to_dict()
            label = f"{name}, {type(scheme).__name__}:"
            print(f"{label:30} {mean:.3f} {sd:.3f} {quick:6.2f} {slow:6.2f}  {methods}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
