"""Linear terms: the intercept, numbers, factors and their interactions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.algebra import Product
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Literal, Name, Node, Operation, as_written
from fieldfit.formula.table import label
from fieldfit.io.archive import storable
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import normal
from fieldfit.priors.links import LOG, LOGIT, Link
from fieldfit.terms.base import Site, Term
from fieldfit.terms.margins import Levels, Margin, Value

MAX_COEFFICIENTS = 2_000
# A column that the others explain to within this share of its size is collinear with them.
COLLINEAR = 1e-6


@storable
class Linear(Term):
    coefficients: tuple[Parameter, ...] = ()

    def parameters(self) -> tuple[Parameter, ...]:
        return self.coefficients

    def column_names(self) -> list[str]:
        combinations = itertools.product(*(margin.names() for margin in self.margins))
        return [":".join(names) or "Intercept" for names in combinations]


@storable
class Bounded(Linear):
    """A positive parameter or a probability without a formula: an intercept on its link scale."""

    @property
    def link(self) -> Link:
        return LOGIT if self.parameters()[0].upper == 1 else LOG


def margin_of(node: Node, site: Site) -> Margin:
    """A factor with all its levels, or a number."""
    if isinstance(node, Call) and node.function == "C":
        return _declared_factor(node, site)
    if site.table.is_factor(node):
        return Levels(node, as_written(node), tuple(site.table.labels(node)[1]))
    values, latent = site.table.numbers(node), site.latent_in(node)
    power = _latent_power(node, site) if latent else 1
    return Value(node, float(values.min()), float(values.max()), latent, False, power)


def _declared_factor(call: Call, site: Site) -> Levels:
    options = Options(call, site.table.context, "reference", range(1, 2))
    site.refuse_latent(call)
    levels = site.table.labels(call.arguments[0])[1]
    reference = label(options.value("reference", levels[0]))
    if reference not in levels:
        raise InputError(f"{call} has no level '{reference}'. {choices(reference, levels)}")
    ordered = sorted(levels, key=lambda level: level != reference)
    return Levels(call.arguments[0], f"C({call.arguments[0]})", tuple(ordered))


def _latent_power(node: Node, site: Site) -> int:
    match node:
        case Call("I", (Operation(("**",), (Name(), Literal(float() as power))),)) if (
            power in range(1, 9)
        ):
            return int(power)
        case Name():
            pass
        case _:
            site.refuse_latent(node)
    return 1


def coded(products: Sequence[Product], site: Site) -> Iterator[tuple[Product, tuple[Margin, ...]]]:
    """Each product's margins, with reference levels left out just where earlier ones span them.

    With a factor's reference left out written a⁻, the product a:b spans 1, a⁻, b⁻ and a⁻:b⁻.
    Those that are new are kept, and any x beside x:a⁻ merges into x:a with all levels.
    """
    margins = {node: margin_of(node, site) for node in dict.fromkeys(itertools.chain(*products))}
    for product in products:
        factors = [node for node in product if isinstance(margins[node], Levels)]
        numbers = frozenset(product) - set(factors)
        pieces = []  # each maps its factors to whether their reference is left out
        for count in range(len(factors) + 1):
            for subset in itertools.combinations(factors, count):
                if numbers.union(subset) not in site.claimed:
                    site.claimed.add(numbers.union(subset))
                    pieces.append(dict.fromkeys(subset, True))
        for piece in _merged(pieces):
            kept = [node for node in product if node in numbers or node in piece]
            yield product, tuple(_reduced(margins[node], piece.get(node, False)) for node in kept)


def _merged(pieces: list[dict[Node, bool]]) -> list[dict[Node, bool]]:
    for short, long in itertools.combinations(pieces, 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            long[next(node for node in long if node not in short)] = False
            return _merged([piece for piece in pieces if piece is not short])
    return pieces


def _reduced(margin: Margin, reduced: bool) -> Margin:
    if not (reduced and isinstance(margin, Levels)):
        return margin
    if len(margin.levels) < 2:
        raise InputError(
            f"'{margin.name}' has only the level '{margin.levels[0]}', so it has no effect to "
            "estimate. Remove it from the formula."
        )
    return replace(margin, reduced=True)


def linear_terms(products: Sequence[Product], site: Site) -> list[Linear]:
    """The terms without their priors, which `with_priors` adds once the predictor is complete."""
    terms = [
        Linear(site.prefix + (":".join(map(as_written, product)) or "Intercept"), margins, ())
        for product, margins in coded(products, site)
    ]
    size = sum(term.size for term in terms)
    if size > min(MAX_COEFFICIENTS, len(site.table)):
        widest = max(terms, key=lambda term: term.size)
        raise InputError(
            f"There are {size:,} linear coefficients ({widest.size:,} for '{widest.label}'), but "
            f"{len(site.table):,} rows, and at most {MAX_COEFFICIENTS:,} are allowed. Make a "
            "factor with many levels a random term (1 | factor), or shrink many numbers with "
            "ridge()."
        )
    return terms


def with_priors(terms: list[Linear], site: Site, shift: float) -> list[Linear]:
    """Give each coefficient a normal prior that no choice of units or origin can make tight.

    Its sd is WIDTH times the predictor's scale, over the size of what is unique to its column:
    the root mean square of the column's residual on the others. The means put the predictor at
    its centre. `shift` is the sum of the other terms' `intercept_shift`.
    """
    if not terms:
        return []
    design = sparse.hstack([term.basis(site.table).matrix(term.size) for term in terms], "csr")
    names = [site.prefix + name for term in terms for name in term.column_names()]
    inverse = _inverse_gram((design.T @ design).toarray() / design.shape[0], names)
    constant = inverse @ design.mean(axis=0)  # the coefficients that come closest to 1
    unexplained = np.mean((design @ constant - 1) ** 2)
    scale = math.hypot(site.scale, site.centre if unexplained > 1e-6 else 0)
    sds = WIDTH * scale * np.sqrt(np.diag(inverse) + shift * constant**2)
    means = site.centre * constant
    means[np.abs(means) < 1e-6 * sds] = 0  # rounding, which would clutter the printed priors
    parameters = (
        site.priors.parameter(Parameter(name, normal(mean, sd), mean, sd), site.classic_coefficient)
        for name, mean, sd in zip(names, means.tolist(), sds.tolist(), strict=True)
    )
    return [replace(t, coefficients=tuple(itertools.islice(parameters, t.size))) for t in terms]


def _inverse_gram(gram: Array, names: list[str]) -> Array:
    size = np.sqrt(np.diag(gram))
    if empty := [name for name, s in zip(names, size, strict=True) if not 0 < s < math.inf]:
        raise InputError(
            f"No rows inform {listing(empty)}: those columns are zero throughout, or overflow. "
            "Remove the term, or merge levels so that every combination occurs."
        )
    correlation = gram / size / size[:, None]
    factor, failed = linalg.lapack.dpotrf(correlation, lower=True)
    tiny = np.flatnonzero(np.diag(factor)[: failed - 1 if failed else None] < COLLINEAR)
    if failed or len(tiny):
        at = tiny[0] if len(tiny) else failed - 1
        shares = np.abs(linalg.cho_solve((factor[:at, :at], True), correlation[:at, at]))
        others = [name for name, share in zip(names, shares, strict=False) if share > 1e-4]
        raise InputError(
            f"'{names[at]}' is collinear with {listing(others)}, so their effects cannot be told "
            "apart. Remove one of them. Factors do this when a combination of levels never occurs; "
            "large numbers that vary little do it until you subtract their mean."
        )
    return np.asarray(linalg.cho_solve((factor, True), np.eye(len(size))) / size / size[:, None])
