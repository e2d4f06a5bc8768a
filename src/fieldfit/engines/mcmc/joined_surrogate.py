"""The surrogate for joined predictors: their log likelihood becomes target′β − β′Hβ/2."""

from fieldfit.arrays import Vector, zeros
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.engines.mcmc.step import Clock
from fieldfit.engines.mcmc.surrogate import Surrogate, common_fields, is_due, observation_rate
from fieldfit.linalg import Analysis
from fieldfit.model.component import Component, coefficients_of, write_score


class JoinedSurrogate(Surrogate):
    information: Vector  # H, on the pattern
    target: Vector
    mean_information: Vector
    mean_target: Vector
    scratch: Vector


def joined_surrogate(component: Component, analysis: Analysis) -> JoinedSurrogate:
    return JoinedSurrogate(
        follow=_follow,
        pull=_pull,
        rise=_rise,
        **zeros(len(component.rows), "information mean_information"),
        **zeros(component.size, "target mean_target scratch"),
        **common_fields(component, analysis),
    )


@helper
def _add_product(
    component: Component, entries: Vector, factor: float, x: Vector, out: Vector
) -> None:
    rows, columns = component.rows, component.columns
    for k in range(len(entries)):
        out[rows[k]] += factor * entries[k] * x[columns[k]]
        if k >= len(out):  # a pattern starts with the diagonal
            out[columns[k]] += factor * entries[k] * x[rows[k]]


@helper
def _observe(surrogate: JoinedSurrogate, rate: float) -> None:
    component, here, target = surrogate.component, surrogate.precision, surrogate.scratch
    component.information(component, here)
    write_score(component, component.likelihood.current, target)
    _add_product(component, here, 1.0, coefficients_of(component), target)
    for means, found in ((surrogate.mean_information, here), (surrogate.mean_target, target)):
        for k in range(len(means)):
            means[k] = (1 - rate) * means[k] + rate * found[k] if rate < 1 else found[k]


@kernel
def _follow(surrogate: JoinedSurrogate, clock: Clock, current: bool) -> None:
    warming = clock.sweep < clock.warmup
    rate = 1.0 if current else observation_rate(clock.sweep) if warming else 0.0
    if rate:
        _observe(surrogate, rate)
    if current or (warming and is_due(clock.sweep)):
        vectors.copy(surrogate.information, surrogate.mean_information)
        vectors.copy(surrogate.target, surrogate.mean_target)
        vectors.copy(surrogate.unpenalised, surrogate.information)
        vectors.add(surrogate.unpenalised, 1.0, surrogate.component.anchor_precision)


@kernel
def _pull(surrogate: JoinedSurrogate, out: Vector) -> None:
    component = surrogate.component
    vectors.copy(out, surrogate.target)
    _add_product(component, surrogate.information, -1.0, coefficients_of(component), out)


@kernel
def _rise(surrogate: JoinedSurrogate, pull: Vector, proposal: Vector) -> float:
    """A quadratic rises by the step times the mean of its gradients at both ends."""
    component, gradient = surrogate.component, surrogate.scratch
    vectors.copy(gradient, surrogate.target)
    _add_product(component, surrogate.information, -1.0, proposal, gradient)
    coefficients, total = coefficients_of(component), 0.0
    for k in range(len(proposal)):
        total += 0.5 * (proposal[k] - coefficients[k]) * (pull[k] + gradient[k])
    return total
