"""How a fit runs: seeds, workers, convergence, other modes, progress and Ctrl-C."""

import multiprocessing
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fieldfit as ff
from tests.support import quick

LINES = ["y ~ s(x, k=6)", "x ~ measured(w1, w2, unit=cell)"]


def test_one_seed_gives_one_result_whoever_runs_the_chains(sensed):
    expected = quick(LINES, sensed).draws["sigma"]
    spawned = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    for executor in (ThreadPoolExecutor(1), spawned):
        with executor:
            assert_array_equal(quick(LINES, sensed, executor=executor).draws["sigma"], expected)
    assert not np.array_equal(quick(LINES, sensed, seed=2).draws["sigma"], expected)


def test_a_fit_without_a_seed_can_be_repeated(trial):
    fit = quick("yield ~ N", trial, seed=None)
    assert_array_equal(quick("yield ~ N", trial, seed=fit.seed).draws["N"], fit.draws["N"])


def test_a_short_run_warns_and_the_default_run_converges(sensed):
    with pytest.warns(ff.FitWarning, match="not converged.*Leave out draws="):
        short = ff.fit(LINES, sensed, engine=ff.MCMC(3, draws=40, thin=2), seed=1)
    assert short.draws["sigma"].shape == (3, 40)
    assert not short.check().ok
    assert ff.fit(LINES, sensed, seed=1).check().ok


def test_two_modes_of_equal_mass_are_reported():
    """Each row has a twin with the opposite reading, so the slope's sign cannot be known."""
    rng = np.random.default_rng(0)
    reading, count = rng.normal(0, 1.3, 150), rng.poisson(np.exp(rng.normal(3, 1, 150)))
    data = {"w": np.r_[reading, -reading], "y": np.r_[count, count]}
    with pytest.warns(ff.FitWarning, match="different modes"):
        fit = ff.fit(["y ~ x", "x ~ measured(w, var=1.2)"], data, family="poisson", seed=1)
    assert fit.draws["x"].mean(axis=1).min() < -1 < 1 < fit.draws["x"].mean(axis=1).max()


def test_a_far_mode_that_holds_the_mass_is_found():
    """The prior's spike at 0 is a mode too, and the one that a chain starting there stays in."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"x": x, "y": x + rng.normal(size=300)}
    fit = ff.fit("y ~ x", data, priors={"x": "student_t(8, 0, 0.0005)"}, seed=1)
    assert fit.draws["x"].min() > 0.6


def test_progress_goes_to_standard_error_on_request(sensed, capsys):
    for progress in (True, False, None):
        ff.fit(LINES, sensed, engine=ff.MCMC(draws=1000, thin=2), seed=1, progress=progress)
        out, error = capsys.readouterr()
        assert (out, "Sampling" in error) == ("", bool(progress))


def test_ctrl_c_stops_all_chains_promptly(sensed, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    quick(LINES, sensed)
    threads, started = threading.active_count(), time.monotonic()
    timer = threading.Timer(1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ff.fit(LINES, sensed, engine=ff.MCMC(draws=1000, thin=1000))
    timer.join()
    assert time.monotonic() - started < 5
    assert threading.active_count() == threads
