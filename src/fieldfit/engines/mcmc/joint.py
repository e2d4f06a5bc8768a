"""Proposals for all of a predictor's field hyperparameters at once, shaped by a pilot fit.

A field's range and sd lie on a narrow ridge, and a Gaussian's own sd trades off against both. So
that sd moves with them, by a shift of its predictor's intercept.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Matrix, Vector, floats, zeros
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.engines.base import Guess
from fieldfit.model.coefficient_prior import correction, gaussian_log_density
from fieldfit.model.component import Component, coefficients_of, predict
from fieldfit.model.structure import Predictor
from fieldfit.priors.density import Unknown, place, unconstrain

DEGREES = 4.0  # of freedom of the independent proposal, a Student's t
WIDTH = 1.15
TRIES = 2  # per sweep


class Joint(Record):
    """The position holds the unknowns on the real line, and then the scale's mean predictor."""

    values: Vector
    unknowns: tuple[Unknown, ...]
    scale: tuple[Component, ...]  # none or one
    root: Matrix  # of the covariance
    centre: Vector
    position: Vector
    proposal: Vector
    noise: Vector
    scratch: Vector
    tries: int
    leaps: bool  # whether to make independent proposals too
    stride: float = 1.0


def field_places(predictor: Predictor) -> list[int]:
    fields = [each for each in predictor.placed() if each.term.positions() is not None]
    return [
        index
        for term, _, hyperparameters in fields
        for index, parameter in enumerate(term.hyperparameters, hyperparameters.start)
        if not parameter.prior.is_fixed
    ]


def new_joint(
    predictor: Predictor,
    component: Component,
    scale: tuple[Predictor, Component] | None,
    guess: Guess,
) -> Joint:
    places = field_places(predictor)
    unknowns = [u for term in component.prior.terms for u in term.unknowns if u.index in places]
    names = [named.name for named in predictor.named() if named.position in places]
    exact, scales = component.quadratic and not component.prior.corrected, []
    if names and exact and scale and (intercept := _free_intercept(scale[0])):
        names, scales = [*names, intercept], [scale[1]]
    joint = Joint(
        values=component.values,
        unknowns=tuple(unknowns),
        scale=tuple(scales),
        root=floats(np.linalg.cholesky(np.linalg.inv(_curvature(names, guess)))),
        scratch=np.zeros(scales[0].size if scales else 0),
        tries=TRIES if names else 0,
        leaps=exact,
        **zeros(len(names), "centre position proposal noise"),
    )
    for each in scales:
        predict(each, each.values[each.start :], each.likelihood.current)
    read_position(joint)
    joint.centre[:] = joint.position
    return joint


def _free_intercept(predictor: Predictor) -> str | None:
    first = predictor.terms[0] if predictor.terms else None
    if first is None or first.margins or first.parameters()[0].prior.is_fixed:
        return None
    return first.parameters()[0].name


def _curvature(names: list[str], guess: Guess) -> Array:
    """Given all else. What the pilot did not cover gets a cautious value."""
    curvature = 25 * np.eye(len(names))
    for known, matrix in guess.items():
        if names and names[0] in known:
            own = [j for j, name in enumerate(names) if name in known]
            theirs = [known.index(names[j]) for j in own]
            curvature[np.ix_(own, own)] = matrix[np.ix_(theirs, theirs)]
    return curvature


@kernel
def read_position(joint: Joint) -> None:
    for j in range(len(joint.unknowns)):
        unknown = joint.unknowns[j]
        joint.position[j] = unconstrain(unknown.density, joint.values[unknown.index], 0.5)
    for scale in joint.scale:
        eta = scale.likelihood.current.eta[scale.line]
        joint.position[-1] = vectors.total(eta) / len(eta)


@helper
def move_to(joint: Joint, position: Vector) -> float:
    """Set the values, and return their log prior."""
    total = 0.0
    for j in range(len(joint.unknowns)):
        total += place(joint.unknowns[j], joint.values, position[j])
    for scale in joint.scale:
        rows, coefficients = scale.likelihood.current, coefficients_of(scale)
        coefficients[0] += position[-1] - vectors.total(rows.eta[scale.line]) / len(rows.y)
        predict(scale, coefficients, rows)
        total += gaussian_log_density(scale.prior, coefficients, joint.scratch)
        total += correction(scale.prior, coefficients, joint.scratch)
    return total


@helper
def propose(joint: Joint, leap: bool, rng: np.random.Generator) -> float:
    """Fill `proposal`, and return log q(position | proposal) − log q(proposal | position)."""
    noise, length = joint.noise, joint.stride
    if leap:
        length = WIDTH / math.sqrt(-2 * math.log((1 - rng.random()) * (1 - rng.random())) / DEGREES)
    vectors.copy(joint.proposal, joint.centre if leap else joint.position)
    for j in range(len(noise)):
        noise[j] = length * rng.standard_normal()
        joint.proposal[j] += vectors.dot(joint.root[j, : j + 1], noise)
    return (
        _log_student(joint, joint.position) - _log_student(joint, joint.proposal) if leap else 0.0
    )


@helper
def _log_student(joint: Joint, position: Vector) -> float:
    z = joint.noise
    for j in range(len(z)):
        z[j] = (position[j] - joint.centre[j] - vectors.dot(joint.root[j, :j], z)) / joint.root[
            j, j
        ]
    return -0.5 * (DEGREES + len(z)) * math.log1p(vectors.dot(z, z) / (WIDTH * WIDTH * DEGREES))
