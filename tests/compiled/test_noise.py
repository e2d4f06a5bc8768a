import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from fieldfit.compiled.noise import fill_normal, fill_uniform


def filled(fill, calls, length):
    out, rng = np.full((calls, length), np.nan), np.random.default_rng(0)
    for line in out:
        fill(line, rng)
    return out


@pytest.mark.parametrize("length", [1, 2, 7, 16])
@pytest.mark.parametrize(("fill", "cdf"), [(fill_uniform, np.asarray), (fill_normal, special.ndtr)])
def test_places_and_calls_are_independent_with_the_right_distribution(fill, cdf, length):
    shares = cdf(filled(fill, 10_000, length))
    assert stats.kstest(shares, "uniform").pvalue.min() > 1e-3 / length
    two_calls = special.ndtri(shares).reshape(-1, 2 * length)
    for power in (1, 2):  # Box-Muller pairs share a radius, which only squares would show
        z = np.corrcoef(two_calls.T**power)[np.triu_indices(2 * length, 1)] * len(two_calls) ** 0.5
        assert np.abs(z).max() < stats.norm.isf(1e-3 / 2 / len(z))


def test_long_uniform_vector_fills_the_cube_evenly():
    triples = filled(fill_uniform, 1, 600_000).reshape(-1, 3)
    assert triples.min() >= 0 and triples.max() < 1
    counts, _ = np.histogramdd(triples, 16, [(0, 1)] * 3)
    assert 1e-3 < stats.chisquare(counts.ravel()).pvalue < 1 - 1e-3


def test_normals_are_the_box_muller_transform_of_the_uniforms():
    first, second = filled(fill_uniform, 1, 200_000).reshape(2, -1)
    points = np.sqrt(-2 * np.log1p(-first)) * np.exp(2j * np.pi * (second - 0.5))
    assert_allclose(filled(fill_normal, 1, 200_000)[0], np.r_[points.real, points.imag], atol=1e-11)
