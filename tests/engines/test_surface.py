"""Integration of a bent posterior whose integral and moments have closed forms."""

import numpy as np
import pytest
from scipy import special

from fieldfit.engines.laplace.surface import Surface

BEND = 0.15


def fall(z):
    """z₁ given z₀ is normal around BEND z₀², and the rest are standard normal."""
    return 0.5 * (z @ z - z[1] ** 2 + (z[1] - BEND * z[0] ** 2) ** 2)


def log_integral(cloud):
    return special.logsumexp(-cloud.falls - cloud.log_proposal) - np.log(len(cloud.z))


@pytest.mark.parametrize("dimensions", [2, 6])
@pytest.mark.parametrize("how", ["interpolated", "weighed"])
def test_integral_and_mean(dimensions, how):
    surface = Surface(fall, dimensions, thorough=True)
    if how == "interpolated":
        surface.refine(np.eye(dimensions), 16 * dimensions, 60 * dimensions)
    cloud = surface.cloud(12_000)
    if how == "weighed":  # guided by the profiles alone, which know nothing of the bend
        cloud = surface.weighed(cloud, 3_000)
    assert not surface.surprise.too_great
    assert log_integral(cloud) == pytest.approx(dimensions / 2 * np.log(2 * np.pi), abs=0.05)
    weights, z = cloud.weights(), cloud.z[:, 1]
    monte_carlo_error = np.linalg.norm(weights * (z - BEND))
    assert weights @ z == pytest.approx(BEND, abs=3.5 * monte_carlo_error)
