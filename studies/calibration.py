"""Simulation-based calibration (Talts et al. 2018) of each engine, with its default settings.

Parameters are drawn from their priors, and data from those. If the posterior is right, each true
value's rank among its draws is uniform. That is tested for the named quantities, the predictor at
two places, and the log-likelihood, which sees faults that the others miss (Modrák et al. 2025).
Empirical Bayes is known to be wrong, and is there to show that the test can fail. Its fault is
slight, so it gets three times as many data sets.

python studies/calibration.py FOLDER [DATA_SETS [PART_OF_A_KIND'S_NAME ...]]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from calibration_kinds import KINDS
from running import generator, outcomes, serial_fit
from scipy import stats

import fieldfit as ff

DRAWS = 99  # so few, of 400 effective ones or more, that they are all but independent
LEVEL = 0.05  # for all the tests together
WRONG = ("smooth", "empirical Bayes")


def ranks(kind, engine, replicate):
    model, rng = KINDS[kind], generator(kind, replicate)
    data, truth, eta = model.simulate(rng)
    options = {"family": model.family, "priors": model.priors, "context": model.context}
    chosen = ff.Laplace("eb") if engine == WRONG[1] else engine
    try:
        fit = serial_fit(model.lines, data, engine=chosen, seed=replicate, **options)
    except ff.InputError as error:  # which depends on the data alone, and so biases no rank
        return {"refused": str(error)}
    etas = fit.predict_draws(model.places(), "link").reshape(-1, len(eta))
    some = np.linspace(0, len(etas) - 1, DRAWS).astype(int)
    theta = {name: np.r_[truth[name], fit.draws[name].ravel()[some]] for name in truth}
    etas = np.vstack([eta, etas[some]])
    columns = {name: values[:, None] for name, values in theta.items()}
    tested = {name: values for name, values in theta.items() if np.ptp(values)} | {
        "predictor A": etas[:, 2 * len(eta) // 5],
        "predictor B": etas[:, 2 * len(eta) // 3],
        "log-likelihood": model.log_likelihood(columns, etas, data),
    }
    jitter = 1e-9 * rng.standard_normal(DRAWS + 1)  # breaks a discrete quantity's ties
    found = {name: int(stats.rankdata(values + jitter)[0]) - 1 for name, values in tested.items()}
    return {"ranks": found, "passed": fit.check().ok}


def extremity(counts):
    """The least pointwise probability of the ranks' cumulative counts (Säilynoja et al. 2022)."""
    below, chances = np.cumsum(counts, axis=-1)[..., :-1], np.arange(1, DRAWS + 1) / (DRAWS + 1)
    tails = stats.binom.cdf(
        np.arange(-1, counts.sum(axis=-1).max() + 1)[:, None], counts.sum(axis=-1).max(), chances
    )
    at = np.arange(DRAWS)
    return np.minimum(tails[below + 1, at], 1 - tails[below, at]).min(axis=-1)


def tested(ranks, simulations=200_000):
    """For each column of ranks, the p-value of uniformity and the coverage of 90% intervals."""
    even = np.full(DRAWS + 1, 1 / (DRAWS + 1))
    null = np.sort(extremity(np.random.default_rng(0).multinomial(len(ranks), even, simulations)))
    counts = np.array([np.bincount(ranks[name], minlength=DRAWS + 1) for name in ranks])
    p = (np.searchsorted(null, extremity(counts), "right") + 1) / (simulations + 1)
    return pd.DataFrame({"p": p, "coverage": counts[:, 5:-5].sum(axis=1) / len(ranks)}, list(ranks))


def draw(cells, path):
    """Each quantity's cumulative distribution of ranks, less the uniform one."""
    figure, axes = plt.subplots(-(-len(cells) // 6), 6, figsize=(15, 15), layout="constrained")
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, (name, ranks) in zip(axes.flat, cells.items(), strict=False):
        shares = np.arange(DRAWS + 2) / (DRAWS + 1)
        band = 3 * np.sqrt(shares * (1 - shares) / len(ranks))
        ax.fill_between(shares, -band, band, color="0.9")
        for quantity in ranks:
            below = np.r_[0, np.cumsum(np.bincount(ranks[quantity], minlength=DRAWS + 1))]
            colour = "C3" if quantity == "log-likelihood" else "C0"
            ax.plot(shares, below / len(ranks) - shares, colour, linewidth=0.8)
        ax.set_title("\n".join(name), fontsize=9)
    figure.suptitle("Departures from uniform ranks. Grey: 3 standard errors. Red: log-likelihood.")
    figure.savefig(path, dpi=70)


def main(folder, count=400, *parts):
    pairs = [(kind, engine) for kind, model in KINDS.items() for engine in model.engines]
    pairs = [pair for pair in pairs if not parts or any(part in " ".join(pair) for part in parts)]
    counts = dict.fromkeys(pairs, int(count)) | {WRONG: 3 * int(count)}
    jobs = [
        {"kind": kind, "engine": engine, "replicate": replicate}
        for replicate in range(counts[WRONG])
        for kind, engine in counts
        if replicate < counts[kind, engine]
    ]
    found = outcomes(ranks, jobs, folder).groupby(["kind", "engine"], sort=False)
    # Fits that fail their check count too: a user may well go on with one.
    cells = {name: pd.DataFrame(list(rows["ranks"].dropna())) for name, rows in found}
    tests = pd.concat({name: tested(ranks) for name, ranks in cells.items()})
    by_cell = tests.groupby(level=[0, 1], sort=False)
    table = pd.DataFrame(
        {
            "fits": found["ranks"].count(),
            "passed": found["passed"].sum(),
            "seconds": found["seconds"].mean(),
            "least p": by_cell["p"].min(),
            "of": by_cell["p"].idxmin().str[2],
            "log-likelihood p": tests["p"].xs("log-likelihood", level=2),
            "least coverage": by_cell["coverage"].min(),
            "most": by_cell["coverage"].max(),
        }
    )
    print(table.loc[list(cells)].round(4).to_string())
    own = tests[tests.index.get_level_values(1) != WRONG[1]]
    print(f"\n{(own['p'] < LEVEL).sum()} of {len(own)} tests have p < {LEVEL}.")
    print("With Bonferroni's correction, these fail:")
    print(tests[tests["p"] < LEVEL / len(own)].to_string())
    draw(cells, Path(folder) / "calibration.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
