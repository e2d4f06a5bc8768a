"""The search for the hyperparameters' mode, which meshes and samplers also use as a pilot fit."""

import math
from collections.abc import Sequence

import numpy as np

from fieldfit.engines.base import Guess, Report
from fieldfit.engines.laplace import scope
from fieldfit.engines.laplace.marginal import NO_MODE, Marginal
from fieldfit.engines.laplace.peak import Peak, climb, sharpen
from fieldfit.errors import InputError
from fieldfit.linalg import Analysis, selected_inverse
from fieldfit.model.approximation import follow_values
from fieldfit.model.built import Built, settle
from fieldfit.model.component import refuse_exact_fit
from fieldfit.model.ordering import analysis_of
from fieldfit.model.structure import Named, Predictor, Structure
from fieldfit.terms.base import Pilot

HELD = 1e30  # a precision


def marginal_of(
    predictors: Sequence[Predictor],
    line: int,
    built: Built,
    report: Report,
    analysis: Analysis | None = None,
    held: Sequence[Named] = (),
) -> Marginal:
    """For one of a likelihood's predictors. Only the mean's takes in the others' coefficients.

    Newton's steps leave the `held` coefficients alone. The first of them becomes a hyperparameter.
    """
    own, others = predictors[line], predictors[1:] if line == 0 else ()
    by_start = {(each.start, each.size): each for each in built.components}
    component, *siblings = (by_start[each.start, each.size] for each in (own, *others))
    free = scope.hyperparameters(own, others)
    if len(free) > scope.MAX_HYPERPARAMETERS:
        free = scope.hyperparameters(own, ())
    if held:
        stiff = component.anchor_precision.copy()
        stiff[[each.position - own.start for each in held]] = HELD  # the diagonal comes first
        component.anchor_precision, free = stiff, [*free, held[0]]
    analysis = analysis or analysis_of(own, component.rows, component.columns)
    for each in built.components:
        follow_values(each)
    return Marginal(component, siblings, analysis, free, report)


def first_peak(marginal: Marginal, guess: Guess) -> Peak:
    """Climb from the model's typical values, with the curvature that a pilot found, if any."""
    names = tuple(named.name for named in marginal.free)
    start = np.zeros(len(names))
    peak = climb(marginal, start, guess.get(names))
    if peak.height == -math.inf:
        raise InputError(
            "The data and priors do not determine all coefficients. Give the ones with flat "
            "priors a proper prior, or remove terms that repeat each other."
        )
    if marginal(peak.position) == -math.inf:
        raise InputError(NO_MODE)
    refuse_exact_fit(marginal.component)
    return peak


def pilot(
    structure: Structure, built: Built, guess: Guess, report: Report, sharp: bool
) -> tuple[Pilot, Guess]:
    """Take each predictor in turn to its peak, with true values at the means of their readings.

    If `sharp`, the curvature there is measured, and not only estimated on the way.
    """
    built, found = built.clone(), Pilot({}, {}, {})
    settle(built)
    for latent in built.latents:
        gauge = latent.gauge
        latent.truth[:] = gauge.centre + gauge.pull / np.maximum(gauge.information, 1e-300)
    settle(built)
    own = [structure.joined] if structure.composed else structure.predictors
    for predictors in (own, *(latent.predictors for latent in structure.latents)):
        for line, predictor in enumerate(predictors):
            if not any(term.hyperparameters for term in predictor.terms) and (
                line or not predictor.size
            ):
                continue
            held = (
                _scale_coefficients(structure) if structure.composed and predictors is own else []
            )
            marginal = marginal_of(predictors, line, built, report, held=held)
            peak = first_peak(marginal, guess)
            if sharp and marginal.free:
                marginal((peak := sharpen(marginal, peak)).position)
            guess = {**guess, tuple(named.name for named in marginal.free): peak.curvature}
            for name, position, _, link in marginal.free:
                found.values[name] = float(link.inverse(built.values[position]))
            found.informed.update(_informed(predictor, marginal))
    found.terms.update(
        (term.hyperparameters[0].name, term)
        for term, _, _ in structure.placed()
        if term.hyperparameters
    )
    return found, guess


def _scale_coefficients(structure: Structure) -> list[Named]:
    """The linear ones beside a composed mean. At a joint mode, a field would fit rows exactly."""
    scales = structure.predictors[1 : len(structure.family.links)]
    return scope.free_coefficients([*scales, *structure.predictors[len(structure.links) :]])


def _informed(predictor: Predictor, marginal: Marginal) -> dict[str, float]:
    """Each term's effective number of coefficients, size − trace(Q⁻¹ × its penalty)."""
    inverse, found = selected_inverse(marginal.approximation.factor), {}
    terms = [term for term in predictor.terms if term.hyperparameters]
    for term, penalised in zip(terms, marginal.component.prior.terms, strict=True):
        penalty = penalised.penalty
        products = penalty.values * inverse[penalised.positions]
        trace = 2 * products.sum() - products[penalty.rows == penalty.columns].sum()
        found[term.hyperparameters[0].name] = float(term.size - trace)
    return found
