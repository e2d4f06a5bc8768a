"""CPU seconds of each call on a finished fit, for a small, a latent and a large model.

python benchmarks/calls.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fieldfit as ff


def survey(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(rows), "f": rng.choice(list("abc"), rows)})
    data["plot"] = rng.integers(0, 30, rows)
    return data.assign(y=rng.normal(np.sin(3 * data.x) + rng.normal(size=30)[data["plot"]]))


def timed(lines, data, factor, covariate, folder):
    times = {}

    def call(name, function, *arguments, **options):
        started = time.process_time()
        result = function(*arguments, **options)
        times[name] = time.process_time() - started
        return result

    ff.write(data, folder / "data.csv")
    call("read", ff.read, folder / "data.csv")
    fit = call("fit", ff.fit, lines, data, seed=1)
    for name in ("summary", "predict", "criteria", "residuals", "plot"):
        call(name, getattr(fit, name))
    call("contrast", fit.contrast, factor)
    call("optimum", fit.optimum, covariate)
    call("save", fit.save, folder / "a.fit")
    call("load", ff.load, folder / "a.fit")
    return times


if __name__ == "__main__":
    plain = "y ~ f + s(x) + (1 | plot)"
    latent = ["ndvi ~ date + s(ec)", "ec ~ measured(ec1, ec2, ec3, var=25, cor=0.5, unit=cell)"]
    cases = {
        "500 rows": (plain, survey(500), "f", "x"),
        "1,800 rows, latent": (latent, ff.datasets.simulate_field(), "date", "ec"),
        "100,000 rows": (plain, survey(100_000), "f", "x"),
    }
    with tempfile.TemporaryDirectory() as name:
        for case in list(cases.values())[:2]:  # leaves out imports and compilation
            timed(*case, Path(name))
        print(
            pd.DataFrame({title: timed(*case, Path(name)) for title, case in cases.items()}).round(
                2
            )
        )
