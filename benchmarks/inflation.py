"""The error of an inflation factor on scattered points, against a far finer sum."""

from unittest import mock

import numpy as np

import fieldfit as ff
from fieldfit.geo import pair_sums


def main():
    rng = np.random.default_rng(1)
    even = rng.random((100_000, 2))
    clumped = even[:50].repeat(2_000, axis=0) + rng.normal(0, 0.01, even.shape)
    for name, points in (("even", even), ("clumped", clumped)):
        for error in (ff.Matern(1, 0.005, 0.5), ff.Matern(1, 0.05, 2.5), ff.Matern(1, 0.5)):
            found = ff.inflation(error, points)
            with mock.patch.object(pair_sums, "OPENING", 0.04):
                gap = found.factor / ff.inflation(error, points).factor - 1
            print(f"100,000 {name}, {error}: {gap:+.3%}")


if __name__ == "__main__":
    main()
