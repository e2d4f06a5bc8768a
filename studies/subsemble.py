"""The subsemble poster's 24 conditions, for each way of combining the subsets.

The poster gives no sizes. Here 1,000 random points lie in a square of side 40. Its exponential
range r is half of ours. The overlapping subsets have a fifth of the rows each, so that ten of them
hold 89% of the rows. Each field is also run with a partition, and two fields with 5 and 20 parts
for every other data set. Every fifth data set also gets a full-data fit, for the widths.

Usage: python studies/subsemble.py FOLDER [data sets]
Each data set's results are kept in the folder, so the study resumes. It writes subsemble.csv.
"""

import itertools
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import fieldfit as ff

ROWS, OVERLAPPING_ROWS, SIDE, FULL_EVERY = 1_000, 200, 40, 5
FORMULA = "z ~ x1 + x2 + gp(x, y, nu=0.5, name='field')"
FIELDS = list(itertools.product(["gaussian", "poisson"], [1, 2], [5, 10, 20]))
OTHER_PARTS = [("gaussian", 1, 10), ("poisson", 2, 10)]
COMBINERS = {
    "calibrated": ("calibrated", None),
    "mean, Wald": ("mean", "wald"),
    "inverse MSE, Wald": ("inverse_mse", "wald"),
    "5% trimmed, Wald": ("trim5", "wald"),
    "10% trimmed, Wald": ("trim10", "wald"),
    "mean, percentile": ("mean", "percentile"),
}
KEYS = ["family", "sill", "range", "sampling", "parts", "combiner", "name"]


def simulated(family, sill, reach, number):
    rng = np.random.default_rng([sill, reach, number, family == "poisson"])
    data = pd.DataFrame(SIDE * rng.random((ROWS, 2)), columns=["x", "y"])
    field = ff.Matern(sill**0.5, 2 * reach, 0.5).simulate(data, rng)
    data = data.assign(x1=rng.random(ROWS), x2=rng.integers(2, size=ROWS))
    eta = 0.5 + 0.25 * data["x1"] + 0.5 * data["x2"] + field
    return data.assign(z=rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta)))


def truths(sill, reach):
    field = {"sill": sill, "range": 2 * reach, "range_over_sill": 2 * reach / sill}
    return pd.Series(
        {"Intercept": 0.5, "x1": 0.25, "x2": 0.5} | {f"field.{k}": v for k, v in field.items()}
    )


def full_widths(data, family):
    draws = dict(ff.fit(FORMULA, data, family=family, engine="laplace", seed=1).draws)
    draws["field.sill"] = draws["field.sd"] ** 2
    draws["field.range_over_sill"] = draws["field.range"] / draws["field.sill"]
    return pd.Series(
        {name: np.ptp(np.quantile(each, [0.025, 0.975])) for name, each in draws.items()}
    )


def one(folder, number, condition):
    family, sill, reach = condition
    if (file := folder / f"{family}-{sill}-{reach}-{number}.csv").exists():
        return pd.read_csv(file)
    warnings.simplefilter("ignore", ff.FitWarning)
    data, truth, tables = simulated(*condition, number), truths(sill, reach), []
    full = full_widths(data, family) if number % FULL_EVERY == 0 else np.nan
    designs = [("partition", 10), ("balanced", 10), ("random", 10)]
    for sampling, parts in designs + [("partition", 5), ("partition", 20)] * (
        condition in OTHER_PARTS and number % 2 == 0
    ):
        options = {"family": family, "engine": "laplace", "seed": number, "progress": False}
        options["size"] = None if sampling == "partition" else OVERLAPPING_ROWS
        with ThreadPoolExecutor(1) as serial:
            found = ff.subsemble(
                FORMULA, data, parts=parts, sampling=sampling, executor=serial, **options
            )
        for label, combiner in COMBINERS.items():
            table = found.summary(0.95, *combiner).loc[truth.index]
            width = table["upper"] - table["lower"]
            columns = {
                "bias": table["median" if label == "calibrated" else "mean"] - truth,
                "coverage": 1.0 * truth.between(table["lower"], table["upper"]),
                "width": width,
                "width_over_full": width / full,
                "failed_subsets": parts - len(found.estimates),
            }
            keys = dict(zip(KEYS, (*condition, sampling, parts, label), strict=False))
            tables.append(
                pd.DataFrame(columns, truth.index.rename("name")).reset_index().assign(**keys)
            )
    ff.write(whole := pd.concat(tables), file)
    return whole


def main(folder, count=100):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as workers:
        tasks = [
            workers.submit(one, folder, *job)
            for job in itertools.product(range(int(count)), FIELDS)
        ]
        table = pd.concat(task.result() for task in tasks).groupby(KEYS, sort=False).mean()
    ff.write(table.round(3).reset_index(), folder / "subsemble.csv")
    by_combiner = table.groupby(["parts", "sampling", "combiner", "name"], sort=False)
    ranges = by_combiner[["bias", "coverage", "width_over_full"]].agg(["min", "max"])
    print(f"Ranges over the conditions, each of {count} data sets:\n{ranges.round(2).to_string()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
