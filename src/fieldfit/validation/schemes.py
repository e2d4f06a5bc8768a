"""Folds at random, and by a column."""

from dataclasses import dataclass

from fieldfit.arguments import check_count
from fieldfit.errors import InputError, counted
from fieldfit.formula.syntax import Name
from fieldfit.validation.cohort import linked
from fieldfit.validation.folds import Deck, Plan, Scheme, members, numbers


@dataclass(frozen=True)
class KFold(Scheme):
    """Rows dealt at random into `k` folds. Those of a latent covariate's unit stay together."""

    k: int = 10

    def __post_init__(self) -> None:
        check_count("k", self.k, 2)

    def plan(self, deck: Deck) -> Plan:
        units = deck.cohort.units()
        if (count := units.max() + 1) < self.k:
            kind = "row" if count == len(units) else "unit"
            raise InputError(
                f"There are more folds ({self.k:,}) than {kind}s ({count:,}). Lower k=."
            )
        tests = members(deck.dealt(units, self.k))
        return Plan(f"{self.k:,} random folds", numbers(self.k), tests, units)


@dataclass(frozen=True)
class Groups(Scheme):
    """Each level of a `column` is held out in turn, or the levels are dealt into `k` folds."""

    column: str
    k: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise InputError(f"Groups takes the name of one column, not {self.column!r}.")
        if self.k is not None:
            check_count("k", self.k, 2)

    def plan(self, deck: Deck) -> Plan:
        table = deck.cohort.table
        if (blank := table.blank([self.column])).any():
            raise InputError(
                f"'{self.column}' is blank in {table.where(blank)}. Fill it in, or fit without "
                "those rows."
            )
        groups, levels = table.labels(Name(self.column))
        if len(levels) < (self.k or 2):
            raise InputError(
                f"There are more folds ({self.k or 'at least 2'}) than groups: '{self.column}' has "
                f"{counted(len(levels), 'level')}. Use {'a lower k=' if self.k else 'another'}."
            )
        if linked(groups, deck.cohort.units()).max() + 1 < len(levels):
            raise InputError(
                f"Some units of a latent covariate span several levels of '{self.column}', but a "
                "unit's rows share a true value and must stay together. Group by a column that is "
                "constant within each unit."
            )
        if self.k is None:
            names = [f"{self.column} {level}" for level in levels]
            return Plan(f"Each {self.column} left out in turn", names, members(groups), groups)
        description = f"{len(levels):,} levels of {self.column} in {self.k:,} folds"
        return Plan(description, numbers(self.k), members(deck.dealt(groups, self.k)), groups)
