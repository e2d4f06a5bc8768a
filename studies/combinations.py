"""Every family × term × residual structure × engine, each on simulated data with a known slope.

A cell must fit, predict, score, plot and survive saving, or else be refused at once.

Usage: python studies/combinations.py FOLDER [cells]
Each cell's outcome is kept in the folder, so the study resumes. The cells run in a shuffled order.
"""

import itertools
import json
import sys
import tempfile
import time
import traceback
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fieldfit as ff
from fieldfit.families import FAMILIES
from fieldfit.fitting import ENGINES
from fieldfit.terms import TERMS

ROWS, SLOPE, TRIALS = 150, 0.4, 10
MOST_ERROR = 4.0  # of the slope, in posterior sds
SLOWEST_REFUSAL = 1.0  # CPU seconds
SCALES = {"sigma": -1.0, "phi": 2.5, "nu": 1.6}  # other parameters' predictors are −1.5
# Each term's formula, and its true effect.
EFFECTS = {
    "linear": ("", "0 * x"),
    "s": ("s(x, k=8)", "0.5 * sin(6 * x)"),
    "te": ("te(x, y, k=4)", "2 * (x - 0.5) * (y - 0.5)"),
    "ridge": ("ridge(x, y, u)", "0.3 * (x - y)"),
    "(1 | g)": ("(1 | g)", "0.4 * sin(g)"),
    "matern": ("matern(x, y)", "0.5 * sin(5 * x) * cos(4 * y)"),
    "gp": ("gp(x, y, nu=1.5)", "0.5 * sin(5 * x) * cos(4 * y)"),
    "icar": ("icar(g, graph=chain)", "0.4 * sin(g / 2)"),
    "curve": ("logistic(t)", "0 * x"),
    "measured": ("", "0 * x"),
}
# What each structure adds to the response's line.
RESIDUALS = {
    "independent": "",
    "censored": "",
    "log(mu)": "",
    "ar": "ar(t, group=g)",
    "known variance": "known_error(var=variance)",
    "known correlation": "known_error(x, y, sd=0.35, range=0.05)",
}
CONTEXT = {"chain": {g: [g + 1] for g in range(9)}}
SHORT = {"mcmc": ff.MCMC(2, 200, 200), "sir": ff.SIR(500)}
KEYS = ["family", "term", "residuals", "engine"]


def simulated(name, term, residuals, rng):
    family, row = FAMILIES[name], np.arange(ROWS)
    data = pd.DataFrame(rng.random((ROWS, 3)), columns=list("xyu"))
    data = data.assign(g=row % 10, t=row // 10, w=rng.uniform(-1, 1, ROWS), n=TRIALS)
    first = 0.0 if family.link.name == "logit" else 2.0
    if term == "curve":
        top = 0.8 if family.link.name == "logit" else 12
        first = family.curve_link.apply(top / (1 + np.exp(0.5 * (5 - data["t"].to_numpy()))))
    first = first + SLOPE * data["w"].to_numpy() + data.eval(EFFECTS[term][1]).to_numpy()
    others = [np.full(ROWS, SCALES.get(each, -1.5)) for each in list(family.links)[1:]]
    z = family.simulate(family.parameters([first, *others]), np.array(TRIALS), rng)
    if family.quadratic and residuals == "known correlation":
        z = first + ff.Matern(0.35, 0.05).simulate(data[["x", "y"]], rng)
    readings = data["w"].to_numpy() + rng.normal(0, 0.3, (2, ROWS))
    data = data.assign(z=np.exp(z) if family.transform else z, variance=np.exp(-2.0))
    return data.assign(w1=readings[0], w2=readings[1]).drop(columns=["w"] * (term == "measured"))


def lines_of(name, term, residuals, data):
    family, after = FAMILIES[name], []
    after += ["trials(n)"] * ("trials" in family.modifiers)
    if residuals == "censored":
        after.append(f"censored(right={data['z'].quantile(0.8, 'lower')})")
    right = " + ".join(filter(None, ["w", EFFECTS[term][0], RESIDUALS[residuals]]))
    lines = ["z" + f" | {' + '.join(after)}" * bool(after) + f" ~ {right}"]
    lines += [f"{[*family.links, 'sigma'][1]} ~ log(mu)"] * (residuals == "log(mu)")
    return lines + ["w ~ measured(w1, w2)"] * (term == "measured")


def exercise(fit, data):
    """Raises if anything is amiss. Returns the slope's error in sds."""
    new = data.iloc[:5].assign(x=data["x"].iloc[:5] * 0.99 + 0.005)
    found = fit.predict(new, "response")
    assert np.isfinite(fit.predict(new)[["mean", "sd", "lower", "upper"]].to_numpy()).all()
    assert np.isfinite(fit.criteria()).all() and np.isfinite(fit.residuals()).all()
    with ThreadPoolExecutor(1) as serial:
        scores = ff.cross_validate(fit, ff.KFold(2), executor=serial).scores["estimate"]
    assert np.isfinite(scores[["rmse", "log", "crps"]]).all() and scores["coverage"] > 0.8
    plt.close(fit.plot())
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder) / "cell.fit")
        pd.testing.assert_frame_equal(ff.load(path).predict(new, "response"), found)
    mean, sd = fit.summary().loc["w", ["mean", "sd"]]
    return (mean - SLOPE) / sd


def outcome(name, term, residuals, engine):
    rng = np.random.default_rng(zlib.crc32(f"{name} {term} {residuals}".encode()))
    data, start = simulated(name, term, residuals, rng), time.process_time()
    options = {"family": name, "context": CONTEXT, "seed": 1, "progress": False}
    try:
        lines = lines_of(name, term, residuals, data)
        with ThreadPoolExecutor(1) as serial:
            fit = ff.fit(lines, data, engine=SHORT.get(engine, engine), executor=serial, **options)
    except ff.InputError as error:
        is_quick = time.process_time() - start < SLOWEST_REFUSAL
        return {"outcome": "refused" if is_quick else "refused late", "why": str(error)}
    error, problems = exercise(fit, data), [each.message for each in fit.check().problems]
    kind = "wrong" if abs(error) > MOST_ERROR else "works"
    return {"outcome": kind, "error": error, "why": " ".join(problems)}


def one(folder, cell):
    file = folder / f"{zlib.crc32(repr(cell).encode()):08x}.json"
    if not file.exists():
        start = time.process_time()
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", ff.FitWarning)
            try:
                found = outcome(*cell)
            except Exception:
                found = {"outcome": "crashed", "why": traceback.format_exc()}
        found |= dict(zip(KEYS, cell, strict=True)) | {"seconds": time.process_time() - start}
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def main(folder, count=None):
    assert set(TERMS) <= set(EFFECTS)
    plt.switch_backend("agg")
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    cells = list(itertools.product(FAMILIES, EFFECTS, RESIDUALS, sorted(ENGINES.keys() - {"auto"})))
    cells = [cells[k] for k in np.random.default_rng(0).permutation(len(cells))]
    with ProcessPoolExecutor() as workers:
        found = workers.map(one, itertools.repeat(folder), cells[: count and int(count)])
        table = pd.DataFrame(found)
    ff.write(table, folder / "combinations.csv")
    print(table["outcome"].value_counts().to_string())
    print(table[~table["outcome"].isin(["works", "refused"])][[*KEYS, "outcome"]].to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
