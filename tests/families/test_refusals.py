"""What a family cannot do, and which one can."""

import numpy as np
import pytest

import fieldfit as ff


@pytest.mark.parametrize(
    ("family", "size"),
    [("negative_binomial", 1e10), ("poisson", 1e12), ("zero_inflated_poisson", 1e12)],
)
def test_counts_that_rounding_would_distort_are_sent_to_the_gamma(family, size):
    with pytest.raises(ff.InputError, match=r"'y' has 5 values above 1.*family='gamma'"):
        ff.fit("y ~ 1", {"y": size * np.arange(1, 6)}, family=family)
