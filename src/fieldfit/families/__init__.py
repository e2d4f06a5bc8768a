"""Response distributions. A new family is one module and one entry here."""

import difflib
import re
from collections.abc import Callable

from fieldfit.errors import InputError, listing
from fieldfit.families.base import Family
from fieldfit.families.beta import Beta
from fieldfit.families.binomial import Binomial
from fieldfit.families.gamma import Gamma
from fieldfit.families.gaussian import Gaussian
from fieldfit.families.hurdle_gamma import HurdleGamma
from fieldfit.families.lognormal import Lognormal
from fieldfit.families.negative_binomial import NegativeBinomial
from fieldfit.families.poisson import Poisson
from fieldfit.families.student_t import StudentT
from fieldfit.families.zero_inflated_poisson import ZeroInflatedPoisson
from fieldfit.families.zero_one_inflated_beta import ZeroOneInflatedBeta

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "beta": Beta(),
    "poisson": Poisson(),
    "binomial": Binomial(),
    "student_t": StudentT(),
    "gamma": Gamma(),
    "lognormal": Lognormal(),
    "negative_binomial": NegativeBinomial(),
    "zero_inflated_poisson": ZeroInflatedPoisson(),
    "zero_one_inflated_beta": ZeroOneInflatedBeta(),
    "hurdle_gamma": HurdleGamma(),
}


def families_where(test: Callable[[Family], bool]) -> str:
    """For a message, such as "family='gaussian' or 'lognormal'". It is empty if there are none."""
    names = [f"'{name}'" for name, family in FAMILIES.items() if test(family)]
    either = " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return either and f"family={either}"


def family_named(name: str) -> Family:
    if isinstance(name, str) and name.lower() in FAMILIES:
        return FAMILIES[name.lower()]
    # A near spelling may be another model, as binomial is to negbinomial.
    word = re.sub(r"\(.*|[^a-z]", "", str(name).lower())
    meant = {
        other: own
        for own, family in FAMILIES.items()
        for other in (own.replace("_", ""), *family.other_names)
    }
    near = difflib.get_close_matches(word, meant, n=1, cutoff=0.85)
    guess = f"Did you mean '{meant[near[0]]}'? " if near else ""
    raise InputError(f"There is no family '{name}'. {guess}Choose from: {listing(FAMILIES, 40)}.")
