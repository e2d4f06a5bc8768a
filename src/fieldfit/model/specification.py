"""A model as the user described it, before any data."""

from collections.abc import Sequence

from fieldfit.errors import InputError
from fieldfit.families import family_named
from fieldfit.families.base import Family
from fieldfit.formula.parser import parse_line
from fieldfit.formula.syntax import Name, Node
from fieldfit.io.archive import storable
from fieldfit.model.lines import Lines, sort_lines
from fieldfit.priors.choice import read_priors
from fieldfit.priors.distributions import Prior


@storable
class Specification:
    formula: tuple[str, ...]
    family_name: str
    priors: dict[str, Prior]
    classic: bool

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    def nodes(self) -> list[Node]:
        return [node for text in self.formula for side in parse_line(text) for node in side.walk()]

    def column_names(self) -> set[str]:
        """The names in the formula that the formula does not itself define."""
        names = {node.name for node in self.nodes() if isinstance(node, Name)}
        return names - set(self.lines().latents) - set(self.family.links)

    def lines(self) -> Lines:
        return sort_lines(self.formula, self.family)


def specify(formula: str | Sequence[str], family: str, priors: object) -> Specification:
    """Check all that can be checked without data."""
    texts = [formula] if isinstance(formula, str) else formula
    if not isinstance(texts, Sequence) or not texts or not all(isinstance(t, str) for t in texts):
        raise InputError("The formula must be a line such as 'y ~ s(x)', or a list of lines.")
    sort_lines(texts, family_named(family))
    return Specification(tuple(texts), family.lower(), *read_priors(priors))
