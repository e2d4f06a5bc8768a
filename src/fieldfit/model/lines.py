"""A model's formula lines, sorted by what they define. Nothing here looks at data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fieldfit.curves.curve import CURVES, parameter_names
from fieldfit.errors import InputError, choices, listing
from fieldfit.families import families_where
from fieldfit.families.base import Family
from fieldfit.formula.algebra import Product, expand, is_bar, products_of
from fieldfit.formula.parser import parse_line
from fieldfit.formula.syntax import Call, Name, Node, Operation
from fieldfit.formula.table import check_expression
from fieldfit.model.censoring import Censoring, read_censoring
from fieldfit.model.known_error import treatment_of
from fieldfit.residuals.autoregression import ar_options
from fieldfit.terms import TERMS

_WHOLE_TERMS = (*TERMS, "offset", "measured", "ar", "known_error", *CURVES)
_NORMAL = families_where(lambda family: family.quadratic)
LOG_MEAN = Call("log", (Name("mu"),))


@dataclass(frozen=True)
class Side:
    """A right-hand side."""

    linear: tuple[Product, ...] = ((),)
    special: tuple[Node, ...] = ()  # calls of `TERMS`, and random terms
    offsets: tuple[Node, ...] = ()
    measured: Call | None = None
    curve: Call | None = None
    ar: Call | None = None
    known: Call | None = None


@dataclass(frozen=True)
class Lines:
    response: Node
    modifiers: dict[str, Call]
    parameters: dict[str, Side | None]  # the family's and the curve's; None without a formula
    latents: dict[str, Side]
    power: bool  # the scale's line has log(mu), which is not among its terms
    censoring: Censoring | None

    def response_nodes(self) -> list[Node]:
        """What was observed. Their columns may have blanks."""
        return [self.response, *filter(None, [self.modifiers.get("censored")])]

    @property
    def mean(self) -> Side:
        return next(iter(self.parameters.values())) or Side()


def sort_lines(texts: Sequence[str], family: Family) -> Lines:
    (left, right), *others = map(parse_line, texts)
    response, modifiers = _response(left, family)
    parameters: dict[str, Side | None] = dict.fromkeys(family.links)
    first = _side(right)
    for name in parameter_names(first.curve) if first.curve else ():
        if name in parameters:
            raise InputError(f"'{name}' is a parameter of the family. Rename the curve's.")
        parameters[name] = None
    mean, *rest = parameters
    parameters[mean], power = first, False
    if first.measured:
        raise InputError(
            "The first line is the response's. Give measured() a line of its own, as in "
            "['y ~ s(x)', 'x ~ measured(w1, w2)']."
        )
    latents: dict[str, Side] = {}
    for target, right in others:
        side = _side(right)
        name = target.name if isinstance(target, Name) else ""
        if call := side.curve or side.ar or side.known:
            raise InputError(f"{call} belongs on the response's line.")
        if name in list(family.links)[1:2] and (LOG_MEAN,) in side.linear:
            side = replace(side, linear=tuple(p for p in side.linear if p != (LOG_MEAN,)))
            power = True
        if name in latents or parameters.get(name):
            raise InputError(f"'{name}' is defined by two formula lines. Join them into one.")
        if name in rest and not side.measured:
            parameters[name] = side
        elif name and side.measured and name not in parameters:
            latents[name] = side
        else:
            raise _unknown_target(target, side, rest)
    censoring = read_censoring(modifiers["censored"]) if "censored" in modifiers else None
    lines = Lines(response, modifiers, parameters, latents, power, censoring)
    if first.ar:
        _check_ar(first.ar, lines, family)
    if first.known:
        _check_known_error(first.known, lines, family)
    return lines


def _unknown_target(target: Node, side: Side, parameters: list[str]) -> InputError:
    owners = families_where(lambda family: str(target) in family.roles)
    if owners and not side.measured:
        own = f"Choose from: {listing(parameters)}" if parameters else "This one has only a mean"
        return InputError(f"The family has no '{target}', which needs {owners}. {own}.")
    return InputError(
        f"The line for '{target}' must define a covariate by measured(...), or else a "
        f"parameter of the family or curve. {choices(str(target), parameters)}"
    )


def _check_ar(call: Call, lines: Lines, family: Family) -> None:
    ar_options(call, {})
    instead = f"gp({call.arguments[0]}) for the correlation in time"
    if not family.quadratic:
        raise InputError(
            f"{call} correlates normal residuals, so it needs {_NORMAL}. Otherwise use {instead}."
        )
    if lines.latents:
        raise InputError(
            f"{call} cannot be combined with measured(), whose true values need independent "
            f"rows. Use {instead}."
        )
    if lines.censoring:
        raise InputError(
            f"{call} cannot be combined with censored(), which needs independent rows. "
            f"Use {instead}."
        )


def _check_known_error(call: Call, lines: Lines, family: Family) -> None:
    if not family.quadratic:
        raise InputError(f"{call} describes normal errors, so it needs {_NORMAL}.")
    if lines.mean.ar or lines.power:
        raise InputError(f"{call} cannot be combined with ar() or log(mu). Remove one of them.")
    treatment = treatment_of(call)
    if lines.parameters["sigma"] and not treatment.nugget:
        raise InputError(f"{call} replaces sigma. Add nugget=True, or remove sigma's line.")
    if treatment.leaves_no_noise and (lines.mean.curve or lines.latents or lines.censoring):
        raise InputError(
            "With a curve, measured() or censored(), rows need some noise of their own, and "
            f"{call} leaves none. Add nugget=True, or method='inflate'."
        )


def _response(left: Node, family: Family) -> tuple[Node, dict[str, Call]]:
    response, *after = left.children() if is_bar(left) else (left,)
    check_expression(response)
    modifiers = {}
    for call in (node for part in after for product in products_of(part) for node in product):
        if not isinstance(call, Call) or call.function not in (*family.modifiers, "censored"):
            raise _unknown_modifier(call)
        if call.function in modifiers:
            raise InputError(f"The response has {call.function}() twice. Join them into one.")
        _check_arguments(call)
        modifiers[call.function] = call
    return response, modifiers


def _unknown_modifier(node: Node) -> InputError:
    if owners := families_where(lambda family: _function(node) in family.modifiers):
        return InputError(f"This family does not take '| {node}', which needs {owners}.")
    return InputError(
        f"The response cannot take '| {node}'. After the bar go bounds(low, high), trials(n) "
        "and censored()."
    )


def _side(right: Node) -> Side:
    linear: list[Product] = []
    whole: list[Node] = []
    for product in expand(right):
        if len(product) == 1 and is_bar(product[0]):
            for part in product[0].children():
                _check_factors([node for inner in products_of(part) for node in inner])
            whole.append(product[0])
        elif len(product) == 1 and _function(product[0]) in _WHOLE_TERMS:
            _check_arguments(product[0])
            whole.append(product[0])
        else:
            _check_factors(product)
            linear.append(product)
    special = tuple(node for node in whole if _function(node) in TERMS or is_bar(node))
    calls = [node for node in whole if isinstance(node, Call)]
    offsets = [call for call in calls if call.function == "offset"]
    if any(len(call.arguments) != 1 or call.keywords for call in offsets):
        raise InputError(f"In '{right}', give offset() one argument.")

    def only(*functions: str) -> Call | None:
        found = [call for call in calls if call.function in functions]
        if len(found) > 1:
            raise InputError(
                f"In '{right}', give measured(), a curve, ar() or known_error() once at most."
            )
        return found[0] if found else None

    return Side(
        tuple(linear),
        special,
        offsets=tuple(call.arguments[0] for call in offsets),
        measured=only("measured"),
        curve=only(*CURVES),
        ar=only("ar"),
        known=only("known_error"),
    )


def _function(node: Node) -> str | None:
    return node.function if isinstance(node, Call) else None


def _check_arguments(call: Node) -> None:
    for argument in call.children():
        for part in argument.children() if _function(argument) == "C" else [argument]:
            check_expression(part, _WHOLE_TERMS)


def _check_factors(factors: Sequence[Node]) -> None:
    for factor in factors:
        if _function(factor) in _WHOLE_TERMS or isinstance(factor, Operation):
            raise InputError(
                f"'{factor}' cannot be part of an interaction or of a random term. For a curve "
                "per level write s(x, by=factor), or a line such as 'asymptote ~ factor'; for a "
                "random slope, (x || group)."
            )
        if _function(factor) == "C":
            _check_arguments(factor)
        else:
            check_expression(factor, (*_WHOLE_TERMS, "C"))
