"""CPU seconds and Voronoi balance of samples and partitions."""

import tracemalloc
from functools import partial

import numpy as np
from timing import timed

from fieldfit import sample

METHODS = ("nearest", "mutual")


def seconds(call, repeats=5):
    """The median of several runs, after one that loads or compiles the kernels."""
    return np.median([timed(call, seed=seed)[1] for seed in range(repeats + 1)][1:])


def layouts(count, rng):
    even, steps = rng.random((count, 2)), np.arange(count, dtype=float)
    yield "uniform", even
    yield "clustered", even[rng.integers(50, size=count)] + rng.normal(0, 1e-4, even.shape)
    yield "grid", np.column_stack(np.divmod(steps, int(count**0.5)))
    yield "line with growing gaps", np.column_stack([steps**2, steps**2])
    yield "ten places", even[rng.integers(10, size=count)]


def speed(rng):
    for count in (100_000, 1_000_000):
        for name, points in layouts(count, rng):
            calls = {m: partial(sample.balanced, points, count // 100, method=m) for m in METHODS}
            calls["100 parts"] = partial(sample.partition, points, 100)
            times = ", ".join(f"{key} {seconds(call):.3f} s" for key, call in calls.items())
            print(f"{count:,} {name}: {times}")


def partitions(rng):
    for count, parts, repeats in (
        (1000, 10, 99),
        (10**6, 2, 3),
        (10**6, 10**5, 3),
        (10**7, 100, 1),
    ):
        call = partial(sample.partition, points := rng.random((count, 2)), parts)
        taken = seconds(call, repeats)
        tracemalloc.start()
        call()
        memory = tracemalloc.get_traced_memory()[1] / points.nbytes
        tracemalloc.stop()
        print(f"{count:,} in {parts:,} parts: {taken:.3g} s, {memory:.2f} x the coordinates")


def evenness(rng, repeats=500):
    found = {}
    for _ in range(repeats):
        points = rng.random((2500, 2))
        labels = sample.partition(points, 25, rng)
        samples = {m: sample.balanced(points, 100, seed=rng, method=m) for m in METHODS}
        samples["first part"] = np.flatnonzero(labels == 0)
        samples["last part"] = np.flatnonzero(labels == 24)
        samples["random"] = sample.random(points, 100, rng)
        for name, rows in samples.items():
            found.setdefault(name, []).append(sample.balance(points, rows))
    for name, values in found.items():
        error = np.std(values) / repeats**0.5
        print(f"balance of 100 of 2,500, {name}: {np.mean(values):.4f} (s.e. {error:.4f})")


if __name__ == "__main__":
    for study in (evenness, speed, partitions):
        study(np.random.default_rng(1))
