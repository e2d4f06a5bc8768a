"""log(y) ~ N(mu, sigma²). A curve describes the median exp(mu), in y's own units."""

from typing import ClassVar

from fieldfit.families.base import Role
from fieldfit.families.gaussian import Gaussian
from fieldfit.priors.links import IDENTITY, LOG, Link


class Lognormal(Gaussian):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(IDENTITY, "the mean of the logarithm"),
        "sigma": Role(LOG, "the standard deviation of the logarithm"),
    }
    other_names = ("lnorm",)
    transform = "log"

    @property
    def curve_link(self) -> Link:
        return LOG
