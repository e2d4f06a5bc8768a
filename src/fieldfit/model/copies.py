"""Rows that were entered twice, which a field takes for proof that there is no noise."""

from fieldfit.errors import InputError, counted
from fieldfit.formula.table import Table
from fieldfit.model.structure import Structure
from fieldfit.terms.field import Field

HARMLESS = 0.02  # as a share of the rows


def refuse_copies(structure: Structure, table: Table) -> None:
    """Replicates that differ keep the noise from vanishing, so ties among those are no fault."""
    mean, *scales = structure.predictors
    fields = [term for term in mean.terms if isinstance(term, Field)]
    priors = [p.prior for scale in scales for term in scale.terms for p in term.parameters()]
    if not fields or structure.latents or all(prior.is_fixed for prior in priors):
        return
    table = table.take(structure.response.present(table))
    table = table.take(~structure.response.observed(table).has_mass(structure.family))
    rows = table.frame[[name for name in dict.fromkeys(mean.column_names()) if name in table.frame]]
    if (repeated := rows.duplicated().to_numpy()).sum() <= HARMLESS * len(rows):
        return
    copies = rows.assign(**{" ": structure.response.read(table)}).duplicated().to_numpy()
    if (copies == repeated).all():
        raise InputError(
            f"The data repeat {counted(copies.sum(), 'row')} exactly, at the same place: "
            f"{table.where(copies)}. To {fields[0].label} that means that there is no noise, which "
            "leaves no posterior. Keep one row for each measurement."
        )
