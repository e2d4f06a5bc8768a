"""What a latent covariate's line assumes, where its true values clearly say otherwise.

The correction shrinks each unit towards that line, so a wrong line leaves some of the bias.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import listing
from fieldfit.formula.table import Table
from fieldfit.model.readings import units_of
from fieldfit.model.structure import Latent, Structure
from fieldfit.posterior.result import Result

FEWEST_UNITS, MOST_UNITS = 50, 3_000
UNCERTAIN = 0.02  # the true values' posterior variance, as a share of their variance
SKEWED = 0.8
EXPLAINED = 0.1  # of their variance
CHANCE = 1e-3  # of a false alarm
MOST_COLUMNS = 200


def line_notes(result: Result, ordered: Table) -> Iterator[str]:
    """`ordered` is the fit's table in its standard order, by which the units are numbered."""
    for latent, draws in zip(result.structure.latents, result.sample.truths, strict=True):
        some = slice(None, None, 1 + draws.shape[1] // MOST_UNITS)
        means, name = draws[:, some].mean(axis=0, dtype=float), latent.name
        if len(means) < FEWEST_UNITS or draws[:50].var(axis=0).mean() < UNCERTAIN * means.var():
            continue
        rows = ordered.take(units_of(latent.readings.unit, ordered).first_row[some])
        if found := [
            label
            for label, design in _absent_terms(result.structure, latent, ordered, rows)
            if _explains(design, means)
        ]:
            yield (
                f"The true '{name}' varies with {listing(found)}, which its line lacks, so some "
                f"bias remains. Add {' + '.join(found)} after measured()."
            )
        skewness = np.mean((means - means.mean()) ** 3) / means.std() ** 3
        if abs(skewness) > max(SKEWED, 4 * np.sqrt(6 / len(means))):
            yield (
                f"The true '{name}' has a skewness of {skewness:.1f}, but is taken to be Gaussian "
                "around its line, so some bias may remain. Try the readings' logarithms."
            )


def _absent_terms(
    structure: Structure, latent: Latent, table: Table, rows: Table
) -> Iterator[tuple[str, Array]]:
    """The mean's terms that could stand on the line too, each with its design on the rows."""
    units = units_of(latent.readings.unit, table).of_row
    known = {each.name for each in structure.latents}
    known |= set(latent.predictors[0].column_names())
    for term in structure.predictors[0].terms:
        names = set(term.covariates())
        is_new = names and not names & known and names <= set(table.frame)
        if (
            is_new
            and term.size <= min(MOST_COLUMNS, len(rows) // 4)
            and (table.frame[sorted(names)].groupby(units).nunique() <= 1).all(axis=None)
        ):
            yield term.label, term.basis(rows).matrix(term.size).toarray()


def _explains(design: Array, values: Array) -> bool:
    """By the adjusted R² and the F test."""
    design, values = design - design.mean(axis=0), values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-8)
    left, spare = np.var(values - design @ coefficients) / values.var(), len(values) - 1 - rank
    is_clear = rank > 0 and special.betainc(spare / 2, rank / 2, left) < CHANCE
    return bool(is_clear and 1 - left * (len(values) - 1) / spare > EXPLAINED)
