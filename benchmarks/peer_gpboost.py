"""A Matérn field (ν = 1.5, Vecchia) in GPBoost: point estimates, and the field at each row.

python peer_gpboost.py FOLDER FAMILY, where spatial.py has written the folder's files.
"""

import sys
import time
from pathlib import Path

import gpboost
import numpy as np
import pandas as pd

folder, family = Path(sys.argv[1]), sys.argv[2]
rows = pd.read_csv(folder / "rows.csv")
design = np.column_stack([np.ones(len(rows)), rows.drop(columns=["y", "offset", "sx", "sy"])])
started = time.process_time()
model = gpboost.GPModel(
    gp_coords=rows[["sx", "sy"]].to_numpy(),
    cov_function="matern",
    cov_fct_shape=1.5,
    gp_approx="vecchia" if len(rows[["sx", "sy"]].drop_duplicates()) > 1_000 else "none",
    likelihood="bernoulli_logit" if family == "binomial" else family,
    num_parallel_threads=1,
)
model.fit(y=rows.y.to_numpy(float), X=design, offset=rows.offset.to_numpy(float))
model.predict_training_data_random_effects(predict_var=True)
(folder / "seconds.txt").write_text(str(time.process_time() - started))
print(model.get_cov_pars())
