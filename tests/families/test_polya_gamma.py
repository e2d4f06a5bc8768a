import numpy as np
import pytest

from fieldfit.families.polya_gamma import polya_gamma


@pytest.mark.parametrize("logit", [0.0, -0.7, 3.0, 3.3, 12.0, 400.0])
def test_draws_have_the_laplace_transform(logit):
    rng = np.random.default_rng(1)
    draws = np.array([polya_gamma(logit, rng) for _ in range(8_000)])
    for t in np.array([0.3, 1, 4]) / draws.mean():
        values = np.exp(-t * draws)
        exact = np.cosh(logit / 2) / np.cosh(np.sqrt(logit**2 / 4 + t / 2))
        assert abs(values.mean() - exact) < 4 * values.std() / np.sqrt(len(draws))
