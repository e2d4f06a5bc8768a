"""Problems that show once there are draws, whichever engine made them."""

import functools
from collections.abc import Iterator

from fieldfit.errors import listing
from fieldfit.formula.table import Table
from fieldfit.model.separation import separating
from fieldfit.posterior.curve_checks import curve_problems
from fieldfit.posterior.family_checks import family_problems, pearson_residuals
from fieldfit.posterior.latent_checks import zigzags
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.terms.base import Fitted
from fieldfit.terms.known_error import MaternError
from fieldfit.terms.matern import Matern

# Separation is looked for once a coefficient keeps this share of its default prior's sd.
SUSPICIOUSLY_WIDE = 0.1


def problems(result: Result, ordered: Table) -> Iterator[Problem]:
    """`ordered` is the fit's table in its standard order."""
    yield from curve_problems(result)
    yield from zigzags(result)
    if result.structure.separable:
        yield from _separation(result)
    yield from _mesh_beside_smooth_error(result)
    yield from family_problems(result, ordered)
    means, of_mean = result.mean_values, result.structure.predictors[0]
    residuals = functools.cache(functools.partial(pearson_residuals, result, ordered))
    known = result.structure.known
    is_plain = not result.structure.composed and (known is None or known.independent)
    for term, coefficients, hyperparameters in result.structure.placed():
        own = residuals if coefficients.stop <= of_mean.end and is_plain else None
        yield from term.problems(Fitted(means[coefficients], means[hyperparameters], own))


def _mesh_beside_smooth_error(result: Result) -> Iterator[Problem]:
    known, terms = result.structure.correlated, result.structure.predictors[0].terms
    is_smooth = known and isinstance(known.term, MaternError) and known.term.nu > 1
    if is_smooth and (field := next((term for term in terms if isinstance(term, Matern)), None)):
        yield Problem(
            f"So smooth a known error cannot take up the roughness that the mesh of {field.label} "
            "lacks, so the field's range and sd come out too small.",
            "Use gp() with nu=1 for the field, or add nugget=True.",
        )


def _separation(result: Result) -> Iterator[Problem]:
    wide = any(
        parameter.lower < 0 and result.marginals[name].std() > SUSPICIOUSLY_WIDE * parameter.spread
        for name, _, parameter, _ in result.structure.predictors[0].named()
        if parameter
    )
    if wide and (found := separating(result.structure, result.table)):
        parameters, rows = found
        yield Problem(
            f"Separation: {listing(p.name for p in parameters)} can predict the outcomes of "
            f"{rows} perfectly, so only the prior limits how large they are, and their intervals "
            "are wide.",
            "Trust their signs rather than their sizes; merge levels, or give priors that say "
            "which sizes are plausible.",
        )
