"""A Dask cluster on this machine gives the numbers that one thread gives."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import fieldfit as ff
from fieldfit.cli import run
from tests.support import surveyed

SPATIAL = "z ~ w + gp(x, y)"
DATA = surveyed(400).assign(count=lambda d: np.round(np.exp(d.z / 2)))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_everywhere(client, work):
    with ThreadPoolExecutor(1) as serial:
        expected = work(serial)
    for executor in (None, client):
        pd.testing.assert_frame_equal(work(executor), expected, check_exact=True)


def subsets(executor):
    return ff.subsemble(SPATIAL, DATA, parts=6, seed=1, executor=executor).summary()


def chains(executor):
    return ff.fit("z ~ s(w)", DATA, engine="mcmc", seed=1, executor=executor).summary()


def folds(executor):
    fit = ff.fit("count ~ s(x) + w", DATA, family="poisson", engine="laplace", seed=1)
    return ff.cross_validate(fit, ff.KFold(4), executor=executor).predictions


class DiesOnce(WorkerPlugin):
    """Kills the first worker that starts a second task."""

    def __init__(self, marker):
        self.marker, self.started = str(marker), 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing"
        if self.started == 2 and not Path(self.marker).exists():
            Path(self.marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
@pytest.mark.parametrize("work", [subsets, chains, folds])
def test_the_same_numbers_even_if_a_worker_is_killed(client, work, tmp_path):
    assert_same_everywhere(client, work)
    client.register_plugin(DiesOnce(tmp_path / "died"), name="dies")
    found = work(client)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("dies")
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(found, work(None), check_exact=True)


def test_commands_take_a_schedulers_address(client, tmp_path, capsys):
    ff.write(DATA, tmp_path / "data.csv")
    command = ["subsemble", str(tmp_path / "data.csv"), "z ~ w", "--seed", "1"]
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert run([*command, "--scheduler", client.scheduler.address]) == 0
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) - sum(before.values()) == 10
    remote = capsys.readouterr().out
    assert run(command) == 0
    assert capsys.readouterr().out == remote
    assert run([*command, "--scheduler", "nonsense://"]) == 2
