import numpy as np
from numpy.testing import assert_allclose
from scipy import special as reference

from fieldfit.compiled import kernel, special


@kernel
def tabulate(x, out):
    for i in range(len(x)):
        stirling, product, out[3, i], out[4, i] = special.gamma_functions(x[i])
        out[0, i], out[1, i] = special.exp(x[i]), special.log(x[i])
        out[2, i] = stirling - special.log(product)


def table(x):
    out = np.empty((5, len(x)))
    tabulate(x, out)
    return out


def test_exp():
    x = np.linspace(-690, 690, 20001)
    assert_allclose(table(x)[0], np.exp(x), rtol=2e-13)
    assert np.isnan(table(np.array([np.nan]))[0, 0])


def test_log():
    x = np.r_[np.geomspace(1e-300, 1e300, 20001), np.linspace(0.5, 2, 1001)]
    assert_allclose(table(x)[1], np.log(x), rtol=2e-15, atol=1e-18)


def test_gamma_functions():
    x = np.geomspace(1e-90, 1e29, 20001)
    _, _, log_gamma, digamma, trigamma = table(x)
    assert_allclose(log_gamma, reference.gammaln(x), rtol=1e-13, atol=1e-12)
    assert_allclose(digamma, reference.digamma(x), rtol=1e-13, atol=1e-12)
    assert_allclose(trigamma, reference.polygamma(1, x), rtol=1e-11)
