"""Which models the engine fits, and which of their numbers it integrates as hyperparameters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fieldfit.errors import listing
from fieldfit.model.structure import Named, Predictor, Structure
from fieldfit.priors.links import IDENTITY

MAX_HYPERPARAMETERS = 16


def obstacle(structure: Structure) -> str | None:
    """Why the engine cannot fit a model, if it cannot."""
    mean, *others = structure.predictors
    if structure.latents:
        return "a covariate that is measured with error"
    if structure.composed:
        return "a curve, ar() or log(mu)"
    if mean.size == 0:
        return "a mean without coefficients"
    # The joint mode of a flexible mean and a flexible scale shrinks the scale.
    if flexible := [term.label for each in others for term in each.terms if term.hyperparameters]:
        return f"{listing(flexible)} outside the mean"
    unusual = [
        parameter.name
        for each in structure.predictors
        for term in each.terms
        for parameter in term.parameters()
        if term.link is IDENTITY and parameter.prior.kind not in ("normal", "flat", "fixed")
    ]
    if unusual:
        return f"a prior that is not normal on {listing(unusual)}"
    if (count := len(hyperparameters(mean, others))) > MAX_HYPERPARAMETERS:
        return f"{count} hyperparameters and scale coefficients (at most {MAX_HYPERPARAMETERS})"
    return None


def hyperparameters(own: Predictor, others: Sequence[Predictor]) -> list[Named]:
    """A predictor's own, and the others' linear coefficients, but for those that are fixed."""
    found = _free(named for named in own.named() if named.position >= own.start + own.size)
    return found + free_coefficients(others)


def free_coefficients(predictors: Sequence[Predictor]) -> list[Named]:
    return _free(
        named
        for each in predictors
        for named in each.named()
        if named.position < each.start + each.size
    )


def _free(quantities: Iterable[Named]) -> list[Named]:
    return [
        named._replace(parameter=replace(named.parameter, prior=named.parameter.prior.continuous()))
        for named in quantities
        if named.parameter and not named.parameter.prior.is_fixed
    ]
