"""Response distributions. A new family is one module and one entry here."""

from fieldfit.errors import InputError, choices
from fieldfit.families.base import Family
from fieldfit.families.beta import Beta
from fieldfit.families.binomial import Binomial
from fieldfit.families.gaussian import Gaussian
from fieldfit.families.poisson import Poisson

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "beta": Beta(),
    "poisson": Poisson(),
    "binomial": Binomial(),
}


def family_named(name: str) -> Family:
    if not isinstance(name, str) or name.lower() not in FAMILIES:
        raise InputError(f"There is no family '{name}'. {choices(str(name), FAMILIES)}")
    return FAMILIES[name.lower()]
