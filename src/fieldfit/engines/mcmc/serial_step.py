"""The step that updates an autoregression's coefficients, one at a time by slice sampling."""

import numpy as np

from fieldfit.compiled import kernel
from fieldfit.engines.mcmc.slices import Slice, slice_update
from fieldfit.engines.mcmc.step import Clock, Step
from fieldfit.families.base import DENSITY, STALE
from fieldfit.model.built import Built
from fieldfit.model.coefficient_prior import unknowns
from fieldfit.model.likelihood import Likelihood, require
from fieldfit.residuals.autoregression import SerialErrors


class Lag(Slice):
    likelihood: Likelihood


class SerialStep(Step):
    lags: tuple[Lag, ...]


def serial_step(errors: SerialErrors, built: Built, clock: Clock) -> SerialStep:
    lags = (
        Lag(log_likelihood=_height, values=built.values, unknown=each, likelihood=built.response)
        for each in unknowns(errors.parameters, errors.start)
    )
    return SerialStep(update=update, clock=clock, lags=tuple(lags))


@kernel
def _height(lag: Lag) -> float:
    lag.likelihood.current.order = STALE
    return require(lag.likelihood, lag.likelihood.current, DENSITY)


@kernel
def update(step: SerialStep, rng: np.random.Generator) -> None:
    for lag in step.lags:
        slice_update(lag, step.clock, rng)
