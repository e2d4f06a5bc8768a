"""CPU seconds of each plot, drawn to pixels, and of the report, at 100,000 rows.

python benchmarks/plots.py

Each is timed on a freshly loaded fit, so none gains from the work of another.
"""

import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from spatial_cases import CASES

import fieldfit as ff
from fieldfit.plots.catalogue import PLOTS

SAMPLER = ff.MCMC(chains=2, draws=500, warmup=100)


def plants():
    plant, visit = np.indices((5_000, 20)).reshape(2, -1)
    height = (100 + 20 * (plant % 2)) / (1 + np.exp(5 - visit / 2))
    water = np.array(["rain", "irrigated"])[plant % 2]
    data = pd.DataFrame({"plant": plant, "day": 5.0 * visit, "water": water})
    return data.assign(height=np.random.default_rng(0).normal(height, 4))


def fits():
    for case in (case for case in CASES if case.folder == "sim_100k"):
        data = case.data()
        yield f"field, {case.family}", case.model().fit(data, seed=1)
    formula = "y_gaussian ~ s(x1) + x2 + te(sx, sy) + (1 | plot)"
    yield "smooths", ff.fit(formula, data.assign(plot=data.index % 50), engine=SAMPLER, seed=1)
    lines = ["height ~ logistic(day) + ar(day, group=plant)", "asymptote ~ water"]
    yield "growth", ff.fit(lines, plants(), engine=SAMPLER, seed=1)


def seconds(saved, call, *arguments):
    fit, started = ff.load(saved), time.process_time()
    try:
        call(fit, *arguments)
    except ff.InputError:  # the model has no such plot
        return np.nan
    return time.process_time() - started


def draw(fit, which):
    figure = fit.plot(which)
    figure.canvas.draw()
    plt.close(figure)


def timed(fit, folder):
    saved, page = folder / "saved.fit", folder / "report.html"
    fit.save(saved)
    fit.report(page)  # which loads the fonts and the compiled code
    times = {which or "overview": seconds(saved, draw, which) for which in [*PLOTS, None]}
    times["report"] = seconds(saved, ff.Fit.report, page)
    return times | {"report, MB": page.stat().st_size / 1e6}


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", ff.FitWarning)  # the chains are short
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame({name: timed(fit, Path(folder)) for name, fit in fits()})
    print(table.to_string(na_rep="", float_format="{:.2f}".format))
