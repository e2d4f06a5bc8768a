"""Runs a study's jobs in processes, and keeps each outcome in a folder so that it resumes."""

import functools
import json
import re
import time
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import fieldfit as ff


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def serial_fit(*model, **options):
    """The study's own processes already fill the cores."""
    with ThreadPoolExecutor(1) as serial:
        return ff.fit(*model, executor=serial, progress=False, **options)


def _outcome(work, folder, job):
    file = folder / (re.sub(r"\W+", "-", " ".join(map(str, job.values()))) + ".json")
    if not file.exists():
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            found = work(**job)
        file.write_text(json.dumps(found | {"seconds": time.process_time() - start}))
    return job | json.loads(file.read_text())


def outcomes(work, jobs, folder):
    """A row for each job, which is a dict of keywords for `work`, and the dict that it returns."""
    (folder := Path(folder) / "jobs").mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as workers:
        return pd.DataFrame(workers.map(functools.partial(_outcome, work, folder), jobs))
