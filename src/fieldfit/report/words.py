"""A model in plain sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from fieldfit.curves.curve import Curve
from fieldfit.errors import counted, listing
from fieldfit.formula.syntax import as_written
from fieldfit.model.structure import Latent, Predictor
from fieldfit.posterior.description import data_sizes, scale_name
from fieldfit.posterior.result import Result
from fieldfit.residuals.autoregression import SerialErrors
from fieldfit.terms.base import Term
from fieldfit.terms.field import Field
from fieldfit.terms.gp import GaussianProcess
from fieldfit.terms.groups import Groups
from fieldfit.terms.icar import Regions
from fieldfit.terms.known_error import ErrorTerm
from fieldfit.terms.linear import Linear
from fieldfit.terms.margins import Levels, Margin, Value
from fieldfit.terms.matern import Matern
from fieldfit.terms.ridge import Ridge
from fieldfit.terms.smooth import Smooth
from fieldfit.terms.spline import Spline

CONSTANT = "A constant."

Entry = tuple[str, str]  # a name, and what it means


class Part(NamedTuple):
    heading: str
    entries: list[Entry]


def facts(result: Result) -> list[Entry]:
    return [
        ("Response", _response(result)),
        ("Family", _family(result)),
        ("Data", f"Fitted to {', and '.join(data_sizes(result))}."),
        ("Priors", _priors(result)),
        ("Engine", f"{result.sample.description}; seed {result.seed}."),
    ]


def parts(result: Result) -> list[Part]:
    structure = result.structure
    found, constants = [], list[Entry]()
    for predictor in structure.predictors[: len(structure.links)]:
        if structure.known and predictor.offsets == (structure.known.noise,):
            continue
        entries = _entries(result, predictor)
        if entries == [(predictor.name, CONSTANT)]:
            constants.append((predictor.name, "The same in all rows."))
        else:
            found.append(Part(f"Terms of {scale_name(result, predictor)}", entries))
    if constants:
        found.append(Part("Parameters without a formula", constants))
    if structure.errors:
        found.append(Part("Residuals", [_series(structure.errors)]))
    if structure.known:
        found.append(Part("Residuals", [("known_error", structure.known.description)]))
    for latent in structure.latents:
        entries = [entry for each in latent.predictors for entry in _entries(result, each)]
        found.append(Part(f"True values of {latent.name}", [_readings(latent), *entries]))
    return found


def _response(result: Result) -> str:
    response = result.structure.response
    text = response.name
    if response.transform:
        text += f", modelled as {response.label}"
    if response.bounded:
        text += f", as a share of the way from {response.origin:g} to "
        text += f"{response.origin + response.width:g}"
    if response.trials:
        text += f", the successes out of {as_written(response.trials)} trials"
    if response.censoring:
        text += ", known in some rows only to lie beyond a limit"
    return f"{text}."


def _family(result: Result) -> str:
    links = [
        f"{meaning.capitalize()}, {name}, has the {link.name} link."
        for name, (link, meaning) in result.structure.family.roles.items()
    ]
    return " ".join([f"{result.structure.family_name.replace('_', ' ').capitalize()}.", *links])


def _priors(result: Result) -> str:
    given = result.specification.priors
    rest = (
        "the classic ones" if result.specification.classic else "weak defaults, scaled to the data"
    )
    start = f"Chosen for {listing(given)}. Any others are" if given else "All are"
    return f"{start} {rest}. The table of parameters lists each one."


def _entries(result: Result, predictor: Predictor) -> list[Entry]:
    structure, entries = result.structure, dict[str, list[str]]()
    if structure.curve and predictor is structure.predictors[0]:
        entries[structure.curve.label] = [_curve(structure.curve)]
    for term in predictor.terms:  # a field's scales, and an interaction's pieces, share a label
        entries.setdefault(term.label, []).append(_term(term))
    for offset in predictor.offsets:
        entries[f"offset({offset})"] = ["A known part, with no coefficient."]
    if structure.power and predictor is structure.predictors[len(structure.family.links) - 1]:
        entries["log(mu)"] = ["The spread follows a power of the mean."]
    return [(label, " Also: ".join(dict.fromkeys(texts))) for label, texts in entries.items()]


def _term(term: Term) -> str:
    last = term.margins[-1] if term.margins else None
    match term:
        case Linear():
            return _linear(term)
        case Smooth():
            return _smooth(term) + _by(term.margins[0])
        case Field():
            return _field(term) + _by(term.margins[0])
        case Groups(margins=(grouping, *slopes)):
            effect = f"effect of {_names(slopes)}" if slopes else "intercept"
            return f"A random {effect} for each of the {_levels(grouping)}."
        case ErrorTerm():
            return "The response's known error, which predictions of the mean leave out."
        case Ridge():
            return f"{counted(term.size, 'linear effect')}, shrunk towards zero by one shared sd."
        case _ if isinstance(last, Regions):
            regions = f"{counted(len(last.regions), 'region')} of {_names([last])}"
            return f"An effect for each of the {regions}, pulled towards those of its neighbours."
    return f"A term with {counted(term.size, 'coefficient')}."


def _linear(term: Linear) -> str:
    match term.margins:
        case ():
            return CONSTANT
        case (Levels(reduced=True) as factor,):
            return f"The {_levels(factor)}, as differences from {factor.levels[0]}."
        case (Levels() as factor,):
            return f"A value for each of the {_levels(factor)}."
        case (_,):
            return f"A linear effect of {_names(term.margins)}."
    return f"The interaction of {_names(term.margins)}, with {counted(term.size, 'coefficient')}."


def _smooth(term: Smooth) -> str:
    splines = [margin for margin in term.margins if isinstance(margin, Spline)]
    kind = "cyclic " * any(each.cyclic for each in splines)
    kind += "curve" if len(splines) == 1 else "surface"
    sizes = " × ".join(str(each.size) for each in splines)
    return f"A smooth {kind} in {_names(splines)}: a penalised spline of {sizes} basis functions."


def _field(term: Field) -> str:
    where = " and ".join(term.places.coordinates)
    if isinstance(term, GaussianProcess):
        places = counted(term.places.size, "place")
        return f"A Gaussian process in {where}, of smoothness {term.nu:g}, at {places}."
    kind = "An anisotropic" if isinstance(term, Matern) and len(term.hyperparameters) > 2 else "A"
    return f"{kind} Matérn field in {where}, on a mesh of {counted(term.places.size, 'node')}."


def _by(margin: Margin) -> str:
    if isinstance(margin, Levels):
        return f" There is one for each of the {_levels(margin)}."
    return f" It multiplies {_names([margin])}." if isinstance(margin, Value) else ""


def _names(margins: Sequence[Margin]) -> str:
    return " and ".join(as_written(margin.expression) for margin in margins)


def _levels(margin: Margin) -> str:
    assert isinstance(margin, Levels)
    return f"{counted(len(margin.levels), 'level')} of {_names([margin])}"


def _curve(curve: Curve) -> str:
    time = _names(curve.covariates)
    where = f", where {curve.symbol} is {time}" if curve.symbol not in (None, time) else ""
    return f"The curve {curve.expression}{where}."


def _series(errors: SerialErrors) -> Entry:
    within = f", within each {as_written(errors.group)}" if errors.group else ""
    kind = f"An autoregression of order {errors.order}" if errors.order else "Independent"
    return "ar", f"{kind} along {as_written(errors.time)}{within}."


def _readings(latent: Latent) -> Entry:
    readings = latent.readings
    unit = as_written(readings.unit) if readings.unit else "row"
    spread = "estimated" if readings.error_sds else "given"
    return latent.name, (
        f"Measured with error by {listing(map(as_written, readings.columns))}. Each {unit} has one "
        f"true value, from a normal distribution with the terms below. The error sd is {spread}."
    )
