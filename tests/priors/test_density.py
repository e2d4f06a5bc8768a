import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from fieldfit import InputError, priors
from fieldfit.compiled import kernel
from fieldfit.priors.density import constrain, log_density, unconstrain
from fieldfit.priors.distributions import as_prior
from fieldfit.terms.smooth import ANISOTROPY
from tests.engines.twin import distribution

PRIORS = [
    priors.beta(2, 3, -1, 2),
    priors.normal(-1, 2),
    priors.student_t(3, 0.5, 2),
    priors.lognormal(0.3, 0.8),
    priors.gamma(2.5, 4),
    priors.gamma(0.5, 0.1),
    priors.inverse_gamma(3, 2),
    priors.variance_inverse_gamma(2, 0.5),
    priors.beta(2, 0.7, 1, 4),
    priors.uniform(-2, 5),
    priors.pc_sd(2, 0.05),
    priors.pc_range(30, 0.1),
]
SHARES = np.array([0.001, 0.1, 0.5, 0.8, 0.999])
each_prior = pytest.mark.parametrize("prior", PRIORS, ids=str)
each_limit = pytest.mark.parametrize("lower", [-np.inf, 0.0])


@kernel
def height_and_slope(density, value):
    return log_density(density, value)


@kernel
def there_and_back(density, position, uniform):
    value, log_jacobian = constrain(density, position)
    return value, log_jacobian, unconstrain(density, value, uniform)


def table(function, density, points, *others):
    return np.array([function(density, point, *others) for point in points]).T


def quantiles(prior, lower):
    law = distribution(prior)
    return law.isf((1 - SHARES) * law.sf(lower))


@each_prior
@each_limit
def test_density_and_slope(prior, lower):
    law, x = distribution(prior), quantiles(prior, lower)
    heights, slopes = table(height_and_slope, prior.density(lower), x)
    assert_allclose(heights - heights[0], law.logpdf(x) - law.logpdf(x[0]), atol=1e-10)
    step = 1e-4 * np.minimum(np.abs(x[:, None] - law.support()).min(axis=1), 1)
    differences = (law.logpdf(x + step) - law.logpdf(x - step)) / (2 * step)
    assert_allclose(slopes, differences, rtol=1e-6, atol=1e-8)


@each_prior
@each_limit
def test_nothing_lies_outside_the_support(prior, lower):
    low, high = distribution(prior).support()
    outside = [max(low, lower) - 1e-9, high + 1e-9, np.nan]
    assert (table(height_and_slope, prior.density(lower), outside)[0] == -np.inf).all()


@each_prior
def test_draws_come_from_the_part_above_a_positive_limit(prior):
    drawn = prior.draw(4_000, 1.0, np.random.default_rng(0))
    assert drawn.min() > 1
    shares = np.mean(drawn[:, None] < quantiles(prior, 1.0), axis=0)
    assert_allclose(shares, SHARES, atol=4 * 0.5 / np.sqrt(len(drawn)))


@each_prior
@pytest.mark.parametrize("lower", [-np.inf, 0.0, 1.0])
def test_quantiles(prior, lower):
    found = [prior.quantile(share, lower) for share in SHARES]
    assert_allclose(found, quantiles(prior, lower), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("prior", "below"), [(priors.pc_sd(2, 0.05), 0.95), (priors.pc_range(2, 0.1), 0.1)]
)
def test_penalised_complexity_priors_have_the_stated_probability(prior, below):
    density = prior.density()
    parts = [
        integrate.quad(lambda value: np.exp(height_and_slope(density, value)[0]), *ends)[0]
        for ends in ((0, 2), (2, np.inf))
    ]
    assert parts[0] / sum(parts) == pytest.approx(below)


@each_prior
def test_map_from_the_real_line(prior):
    density, positions = prior.density(), np.linspace(-6, 6, 7)
    _, log_jacobians, back = table(there_and_back, density, positions, 0.5)
    above, below = (table(there_and_back, density, positions + h, 0.5)[0] for h in (1e-4, -1e-4))
    assert_allclose(back, positions, atol=1e-10)
    assert np.ptp(log_jacobians - np.log(above - below)) < 1e-7


def test_anisotropy_takes_eleven_equally_likely_values():
    shares = (np.arange(110) + 0.5) / 110
    positions = np.log(shares / (1 - shares))
    values, _, back = table(there_and_back, ANISOTROPY.density(0, 1), positions, 0.25)
    assert_allclose(values, np.linspace(0.05, 0.95, 11).repeat(10))
    assert_allclose(back, positions[2::10].repeat(10))


@each_prior
@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (0.0, np.inf), None])
def test_log_integral_normalises_the_density(prior, limits):
    law = distribution(prior)
    limits = limits or law.ppf([0.2, 0.7])
    low, high = law.cdf(limits)
    x = law.ppf(low + SHARES * (high - low))
    heights = table(height_and_slope, prior.density(*limits), x)[0]
    assert_allclose(heights - prior.log_integral(*limits), law.logpdf(x) - np.log(high - low))


def test_flat_prior_has_an_integral_only_between_limits():
    assert np.isnan(priors.flat().log_integral(-np.inf, np.inf))
    assert np.isnan(priors.flat().log_integral(0, np.inf))
    assert priors.flat().log_integral(1, 4) == pytest.approx(np.log(3))


def test_continuous_stand_in_rounds_to_the_equally_likely_values():
    x = distribution(ANISOTROPY.continuous()).ppf((np.arange(1_000) + 0.5) / 1_000)
    values = np.linspace(0.05, 0.95, 11)
    nearest = values[np.abs(x[:, None] - values).argmin(axis=1)]
    assert_allclose(ANISOTROPY.nearest(x), nearest)
    assert_allclose(np.unique(nearest), values)


@each_prior
def test_other_priors_are_continuous_already(prior):
    assert prior.continuous() == prior
    assert_allclose(prior.nearest(SHARES), SHARES, rtol=0)


def test_a_lognormal_is_printed_and_read_with_its_median():
    text = "lognormal(log(120), 0.7)"
    assert str(priors.lognormal(np.log(120), 0.7)) == text
    assert as_prior(text).parameters == pytest.approx((np.log(120), 0.7))
    with pytest.raises(InputError, match="'mean' must be a finite number"):
        as_prior("lognormal(log(0), 1)")
