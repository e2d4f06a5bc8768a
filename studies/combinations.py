"""Every family × term × residual structure × engine, each on simulated data with a known slope.

A cell must fit, predict, score, plot and survive saving, or else be refused at once. Its slope and
any autocorrelation or power must be near the truth, and its slope and predictions near MCMC's.

python studies/combinations.py FOLDER [PART_OF_A_CELL'S_NAME ...]
"""

import itertools
import sys
import tempfile
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from running import generator, outcomes, serial_fit
from scipy import linalg

import fieldfit as ff
from fieldfit.families import FAMILIES
from fieldfit.fitting import ENGINES
from fieldfit.terms import TERMS

ROWS, SLOPE, TRIALS, PHI, POWER = 150, 0.4, 10, 0.7, 1.0
MOST_ERROR = 4.0  # in posterior sds
SLOWEST_REFUSAL = 1.0  # CPU seconds
MOST_GAP = 0.35  # from MCMC, in its sds. Beyond it, a short run is replaced by a converged one.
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
    if residuals == "log(mu)" and others:
        mean = np.log(family.curve_link.inverse(first))
        others[0] = others[0] + POWER * (mean - mean.mean())
    z = family.simulate(family.parameters([first, *others]), np.array(TRIALS), rng)
    if family.quadratic and residuals == "ar":
        covariance = np.exp(2 * SCALES["sigma"]) * PHI ** linalg.toeplitz(range(ROWS // 10))
        z = first + rng.multivariate_normal(np.zeros(ROWS // 10), covariance, 10).T.ravel()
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


def new_rows(data):
    return data.iloc[:5].assign(x=data["x"].iloc[:5] * 0.99 + 0.005)


def exercise(fit, data):
    """Raises if anything is amiss."""
    new = new_rows(data)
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


def moments(fit, data):
    """Of the slope and of five rows' predictors."""
    slope, links = fit.summary().loc["w"], fit.predict(new_rows(data), "link")
    return {name: [slope[name], *links[name]] for name in ("mean", "sd")}


def converged(family, term, residuals, engine):
    data = simulated(family, term, residuals, generator(family, term, residuals))
    lines = lines_of(family, term, residuals, data)
    return moments(
        serial_fit(lines, data, family=family, context=CONTEXT, engine="mcmc", seed=1), data
    )


def attempt(family, term, residuals, engine):
    data = simulated(family, term, residuals, generator(family, term, residuals))
    lines, start = lines_of(family, term, residuals, data), time.process_time()
    options = {"family": family, "context": CONTEXT, "engine": SHORT.get(engine, engine), "seed": 1}
    try:
        fit = serial_fit(lines, data, **options)
    except ff.InputError as error:
        is_quick = time.process_time() - start < SLOWEST_REFUSAL
        return {"outcome": "refused" if is_quick else "refused late", "why": str(error)}
    exercise(fit, data)
    found = moments(fit, data) | {"why": " ".join(each.message for each in fit.check().problems)}
    truths = {"w": SLOPE, "ar.phi1": PHI, "sigma_log(mu)": POWER, "phi_log(mu)": POWER}
    known = fit.summary().filter(truths, axis=0)
    is_wrong = (abs(known["mean"] - known.index.map(truths)) > MOST_ERROR * known["sd"]).any()
    return found | {"outcome": "wrong" if is_wrong else "works"}


def outcome(**cell):
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ff.FitWarning)
        try:
            return attempt(**cell)
        except Exception:
            return {"outcome": "crashed", "why": traceback.format_exc()}


def gaps(cells, exact):
    """For each cell, the largest difference of a mean and of a log sd, in the exact ones' sds."""
    pairs = cells.merge(exact, "left", KEYS[:3], suffixes=("", " exact"))
    names = "mean", "sd", "mean exact", "sd exact"
    mean, sd, exact_mean, exact_sd = (np.reshape(pairs[n].tolist(), (-1, 6)) for n in names)
    largest = np.abs([(mean - exact_mean) / exact_sd, np.log(sd / exact_sd)]).max(axis=2)
    return pd.DataFrame(largest.T, cells.index, ["mean", "log sd"])


def compare_engines(table, folder):
    """Mark what differs from MCMC without saying so."""
    works = table[table["outcome"] == "works"]
    silent = works[(works["engine"] != "mcmc") & (works["why"] == "")]
    found = gaps(silent, works[works["engine"] == "mcmc"])
    if len(doubtful := silent[found.max(axis=1) > MOST_GAP]):
        jobs = doubtful[KEYS].assign(engine="converged").drop_duplicates().to_dict("records")
        found.update(gaps(doubtful, outcomes(converged, jobs, folder)))
    table.loc[found.index[found.max(axis=1) > MOST_GAP], "outcome"] = "differs"
    return found.describe([0.5, 0.99])


def markdown(table):
    """The engines that fit each cell, for each set of families that are alike in that."""
    initials = table["engine"].str[0].str.upper().where(table["outcome"] == "works", "")
    cells = initials.groupby([table[key] for key in KEYS[:3]], sort=False).sum().replace("", "no")
    grids = {}
    for family in table["family"].unique():
        grid = cells[family].unstack(sort=False)
        lines = [["term", *grid], ["---"] * (1 + grid.shape[1]), *grid.reset_index().to_numpy()]
        rows = (" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines)
        grids.setdefault("\n".join(f"| {row} |" for row in rows), []).append(f"`{family}`")
    return "\n\n".join(f"{', '.join(families)}:\n\n{grid}" for grid, families in grids.items())


def main(folder, *parts):
    assert set(TERMS) <= set(EFFECTS)
    plt.switch_backend("agg")
    cells = itertools.product(FAMILIES, EFFECTS, RESIDUALS, sorted(ENGINES.keys() - {"auto"}))
    cells = [cell for cell in cells if all(part in " ".join(cell) for part in parts)]
    table = outcomes(outcome, [dict(zip(KEYS, cell, strict=True)) for cell in cells], folder)
    print(f"Largest gaps from MCMC, in its sds:\n{compare_engines(table, folder).round(2)}\n")
    ff.write(table.drop(columns=["mean", "sd"]), Path(folder) / "combinations.csv")
    print(f"{markdown(table)}\n\n{table['outcome'].value_counts().to_string()}")
    faults = table[~table["outcome"].isin(["works", "refused"])]
    sys.exit(faults[[*KEYS, "outcome"]].to_string() if len(faults) else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
