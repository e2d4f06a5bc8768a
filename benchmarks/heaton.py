"""Fit the MODIS temperatures of Heaton et al. (2019), and score the competition's test cells.

python benchmarks/heaton.py [formula]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from cases import REFERENCE
from scipy import stats

import fieldfit as ff

FORMULA = "temp ~ lon + lat + matern(lon, lat, scales=2, anisotropic=True)"


def main(formula=FORMULA):
    cells = pd.read_csv(REFERENCE.parent / "data" / "heaton_modis.csv.gz")
    training, test = cells[cells.split == "train"], cells[cells.split == "test"]
    started = time.perf_counter()
    fit = ff.fit(formula, training, seed=1)
    fitted = time.perf_counter()
    predicted = fit.predict(test[["lon", "lat"]], "response")
    finished = time.perf_counter()
    z = (test.temp - predicted["mean"]) / predicted.sd
    # The competition scored each prediction as a normal distribution.
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    print(fit, end="\n\n")
    print(f"fit {fitted - started:.0f} s, predict {finished - fitted:.0f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
    print(f"RMSE {np.sqrt(np.mean((z * predicted.sd) ** 2)):.3f}")
    print(f"CRPS {np.mean(predicted.sd * crps):.3f}")
    print(f"coverage {test.temp.between(predicted.lower, predicted.upper).mean():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
