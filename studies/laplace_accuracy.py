"""The Laplace engine beside long MCMC runs, on models from easy to hopeless.

    python studies/laplace_accuracy.py [--seeds 3] [--cache FOLDER] [name ...]

Errors are in MCMC's posterior sds, and the largest over the summary's rows, or over all rows'
predictors. Positive quantities are compared on the log scale.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import fieldfit as ff


def simulate(family, eta, rng):
    if family == "gaussian":
        return eta + 0.5 * rng.standard_normal(len(eta))
    if family == "beta":
        return rng.beta(15 * special.expit(eta), 15 * special.expit(-eta)).clip(1e-6, 1 - 1e-6)
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))


def data_for(rng, family, rows, level=0.0, curve=0.0, groups=2, group_sd=0.0, field_sd=0.0):
    x, z, east, north = rng.random((4, rows))
    group = np.arange(rows) % groups
    distance = np.hypot(east - east[:, None], north - north[:, None]) * np.sqrt(8) / 0.3 + 1e-12
    field = 0.0
    if field_sd:
        correlation = distance * special.k1(distance) + 1e-8 * np.eye(rows)
        field = field_sd * np.linalg.cholesky(correlation) @ rng.standard_normal(rows)
    eta = level + 0.5 * z + curve * np.sin(6 * x) + rng.normal(0, group_sd, groups)[group] + field
    columns = {"x": x, "z": z, "east": east, "north": north, "g": group, "h": np.arange(rows) % 7}
    return pd.DataFrame({"y": simulate(family, eta, rng), **columns})


SPLINE, GROUPS = "y ~ z + s(x)", "y ~ z + (1 | g)"
FIELD = "y ~ z + matern(east, north, mesh=mesh)"
CASES = {
    "gaussian line, 12 rows": ("y ~ x + z", "gaussian", {"rows": 12}),
    "gaussian spline": (SPLINE, "gaussian", {"rows": 150, "curve": 1}),
    "gaussian spline, straight": (SPLINE, "gaussian", {"rows": 150}),
    "gaussian, 4 groups": (GROUPS, "gaussian", {"rows": 48, "groups": 4, "group_sd": 0.4}),
    "gaussian, five terms": (
        "y ~ s(x) + s(z) + s(east) + (1 | g) + (1 | h)",
        "gaussian",
        {"rows": 400, "curve": 1, "groups": 20, "group_sd": 0.3},
    ),
    "gaussian surface": ("y ~ te(east, north, k=7)", "gaussian", {"rows": 400, "field_sd": 1}),
    "gaussian, varying sd": ([SPLINE, "sigma ~ x + z"], "gaussian", {"rows": 200, "curve": 1}),
    "gaussian field": (FIELD, "gaussian", {"rows": 200, "field_sd": 1}),
    "gaussian, no field": (FIELD, "gaussian", {"rows": 200}),
    "beta spline": (SPLINE, "beta", {"rows": 200, "curve": 1}),
    "beta groups": (GROUPS, "beta", {"rows": 150, "groups": 50, "group_sd": 0.7, "level": -1.5}),
    "beta field": (FIELD, "beta", {"rows": 300, "field_sd": 0.7}),
    "counts, spline": (SPLINE, "poisson", {"rows": 200, "curve": 1, "level": 1}),
    "counts, field": (FIELD, "poisson", {"rows": 300, "field_sd": 0.8, "level": 1}),
    "counts, a group per row": (
        GROUPS,
        "poisson",
        {"rows": 200, "groups": 200, "group_sd": 0.6, "level": 1.5},
    ),
    "sparse counts, line": ("y ~ x + z", "poisson", {"rows": 60, "level": -2}),
    "sparse counts, spline": (SPLINE, "poisson", {"rows": 500, "curve": 1, "level": -2}),
    "sparse counts, groups": (
        GROUPS,
        "poisson",
        {"rows": 600, "groups": 60, "group_sd": 0.7, "level": -1.5},
    ),
    "sparse counts, pairs": (
        GROUPS,
        "poisson",
        {"rows": 400, "groups": 200, "group_sd": 1.2, "level": -1.5},
    ),
    "sparse counts, field": (FIELD, "poisson", {"rows": 800, "field_sd": 1, "level": -1.5}),
    "binary line": ("y ~ x + z", "binomial", {"rows": 200}),
    "binary line, 20 rows": ("y ~ x + z", "binomial", {"rows": 20}),
    "binary spline": (SPLINE, "binomial", {"rows": 400, "curve": 1.5}),
    "binary groups": (GROUPS, "binomial", {"rows": 800, "groups": 40, "group_sd": 1}),
    "binary, groups of 5": (GROUPS, "binomial", {"rows": 750, "groups": 150, "group_sd": 1}),
    "binary pairs": (GROUPS, "binomial", {"rows": 400, "groups": 200, "group_sd": 2}),
    "binary field": (FIELD, "binomial", {"rows": 800, "field_sd": 1.2}),
    "binary, strong field": (FIELD, "binomial", {"rows": 400, "field_sd": 3}),
}


def moments(fit):
    """Mean, sd and 95% interval of each named quantity, and of each row's predictor."""
    named = {
        name: np.log(draws) if name.endswith((".sd", ".range", "sigma", "phi")) else draws
        for name, draws in fit.draws.items()
    }
    table = fit.derive(lambda _: named)
    both = pd.concat([table, fit.predict(what="link")], keys=["named", "rows"])
    return both[["mean", "sd", "lower", "upper"]]


def errors(found, reference):
    gaps = (found - reference).abs().div(reference["sd"], axis=0)
    gaps = gaps.assign(ends=gaps[["lower", "upper"]].max(axis=1))
    worst = gaps.groupby(level=0)[["mean", "sd", "ends"]].max().stack()
    return {f"{part} {column}": value for (part, column), value in worst.items()}


def compare(name, seed, cache):
    formula, family, design = CASES[name]
    data = data_for(np.random.default_rng([seed, len(name)]), family, **design)
    corners = np.indices((9, 9)).reshape(2, -1).T / 8
    context = {"mesh": ff.Mesh.build(corners, (0.08, 0.2), (0.05, 0.3))}
    model = ff.Model(formula, family=family, context=context)
    stored = cache and cache / f"{name} {seed}.pickle"
    if stored and stored.exists():
        reference = pd.read_pickle(stored)
    else:
        reference = moments(model.fit(data, engine=ff.MCMC(2, 8000, 500, 2), seed=seed))
        if stored:
            reference.to_pickle(stored)
    started = time.process_time()
    fit = model.fit(data, engine="laplace", seed=seed)
    seconds = time.process_time() - started
    refused = any("mcmc" in problem.remedy for problem in fit.check().problems)
    outcome = {"case": name, "seed": seed, "auto": "mcmc" if refused else "laplace", "s": seconds}
    return outcome | errors(moments(fit), reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the cases to run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the MCMC results")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ff.FitWarning)
    names = [name for name in CASES if any(part in name for part in options.names or [""])]
    seeds = range(options.seeds)
    table = pd.DataFrame([compare(name, seed, options.cache) for name in names for seed in seeds])
    print(table.round(2).to_string(index=False))
    print(table.drop(columns=["case", "seed", "s"]).groupby("auto").agg("max").round(2))
    print(table["auto"].value_counts().to_string())


if __name__ == "__main__":
    main()
