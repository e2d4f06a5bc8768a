"""CPU seconds for inflation factors and block covariances, and the error on scattered points."""

import time
from unittest import mock

import numpy as np

import fieldfit as ff
from fieldfit.geo import pair_sums


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main():
    rng, grid = np.random.default_rng(1), np.indices((1000, 1000)).reshape(2, -1).T / 1000
    even = rng.random((100_000, 2))
    clumped = even[:50].repeat(2_000, axis=0) + rng.normal(0, 0.01, even.shape)
    ff.inflation(ff.Matern(1, 1), even[:10])  # compiles
    print(f"a million grid points: {timed(ff.inflation, ff.Matern(1, 0.1), grid)[1]:.2f} s")
    for name, points in (("even", even), ("clumped", clumped)):
        for error in (ff.Matern(1, 0.005, 0.5), ff.Matern(1, 0.05, 2.5), ff.Matern(1, 0.5)):
            found, seconds = timed(ff.inflation, error, points)
            with mock.patch.object(pair_sums, "OPENING", 0.04):
                gap = found.factor / ff.inflation(error, points).factor - 1
            print(f"100,000 {name}, {error}: {seconds:.2f} s, {gap:+.3%} from a far finer sum")
    for points, cell in ((even, 0.02), (grid, 0.02)):
        frame = {"x": points[:, 0], "y": points[:, 1]}
        seconds = timed(ff.upscale, frame, cell=cell, error=ff.Matern(1, 0.02))[1]
        print(f"{len(points):,} points to 2,500 cells: {seconds:.2f} s")


if __name__ == "__main__":
    main()
