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


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ ar(t)", "gamma", "normal residuals, so it needs family='gaussian' or 'lognormal'"),
        ("y ~ known_error(sd=1)", "beta", "needs family='gaussian' or 'lognormal'"),
        (
            ["y ~ x", "sigma ~ log(mu)"],
            "poisson",
            "no 'sigma', which needs family='gaussian', 'student_t' or 'lognormal'.*only a mean",
        ),
        (["y ~ x", "sigma ~ x"], "gamma", "no 'sigma'.*Choose from: phi"),
        (["y ~ x", "sigam ~ x"], "gaussian", "Did you mean 'sigma'"),
        ("y | trials(n) ~ x", "poisson", r"which needs family='binomial'\."),
        ("y | weights(n) ~ x", "poisson", "After the bar go"),
    ],
)
def test_a_refusal_names_the_families_that_would_do(formula, family, message):
    with pytest.raises(ff.InputError, match=message):
        ff.Model(formula, family=family)
