import importlib
import os
import warnings
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

mpl.use("agg")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The day's first import of ArviZ 0.x writes a file, and workers that race to do so crash."""
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module("arviz")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference answers beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def _trial():
    """A nitrogen trial: yield = 4 + variety + 0.06 N − 0.0002 N² + block + N(0, 0.3²)."""
    rng = np.random.default_rng(5)
    block, variety, rate = np.indices((12, 3, 7)).reshape(3, -1)
    n = 35.0 * rate
    mean = 4 + np.array([0, 0.8, -0.4])[variety] + 0.06 * n - 0.0002 * n**2
    return pd.DataFrame(
        {
            "block": block + 101,
            "variety": np.array(["ash", "birch", "cedar"])[variety],
            "N": n,
            "ph": rng.normal(6.5, 0.4, len(n)),
            "yield": rng.normal(mean + rng.normal(0, 0.5, 12)[block], 0.3),
        }
    )


@pytest.fixture
def trial(_trial):
    return _trial.copy()


@pytest.fixture(scope="session")
def _sensed():
    """150 cells on two dates: y = 1 + 0.8 x + N(0, 0.7²), with two readings of variance 0.5."""
    rng = np.random.default_rng(6)
    x = rng.normal(10, 1.5, 150)
    cells = pd.DataFrame({"cell": np.arange(150), "truth": x, "clay": x + rng.normal(0, 2, 150)})
    cells[["w1", "w2"]] = x[:, None] + rng.normal(0, 0.5**0.5, (150, 2))
    rows = pd.concat([cells.assign(date="may"), cells.assign(date="june")], ignore_index=True)
    return rows.assign(y=rng.normal(1 + 0.8 * rows.truth, 0.7))


@pytest.fixture
def sensed(_sensed):
    return _sensed.copy()
