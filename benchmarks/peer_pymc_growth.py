"""The logistic curve with AR(1) residuals of growth.py, in PyMC with nutpie.

python peer_pymc_growth.py DATA.csv FOLDER writes draws.npy (chain, draw, quantity) and seconds.txt.
"""

import sys
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm

data, folder = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
with pm.Model() as model:
    asymptote = pm.Gamma("asymptote", 10, 0.04)
    inflection = pm.Gamma("inflection", 1.5, 0.003)
    rate = pm.Beta("rate", 2.25, 1500)
    phi = pm.Deterministic("phi", 2 * pm.Beta("share", 3, 2) - 1)
    sigma = pm.Exponential("sigma", -np.log(0.05) / 20)
    mean = asymptote / (1 + pm.math.exp(rate * (inflection - data.day.to_numpy(float))))
    height = data.height.to_numpy()
    pm.Normal("first", mean[0], sigma / pm.math.sqrt(1 - phi**2), observed=height[0])
    pm.Normal("rest", mean[1:] + phi * (height[:-1] - mean[:-1]), sigma, observed=height[1:])
compiled = nutpie.compile_pymc_model(model)
nutpie.sample(compiled, draws=10, tune=10, chains=1, progress_bar=False)
started = time.process_time()
trace = nutpie.sample(compiled, draws=4000, chains=4, cores=1, seed=1, progress_bar=False)
(folder / "seconds.txt").write_text(str(time.process_time() - started))
names = ["asymptote", "inflection", "rate", "phi", "sigma"]
np.save(folder / "draws.npy", np.dstack([trace.posterior[name] for name in names]))
