"""The step that updates the readings' shifts, gains and error sds, given the true values."""

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel
from fieldfit.engines.mcmc.slices import Slice, slice_update
from fieldfit.engines.mcmc.step import Clock, Step
from fieldfit.model.built import TrueValues
from fieldfit.model.gauge import Gauge, log_likelihood, reduce, summarise
from fieldfit.priors.density import Unknown, log_density


class Calibration(Slice):
    gauge: Gauge
    partners: tuple[Unknown, ...]  # for a shift, the one that moves the other way
    total: float = 0.0  # of the two


class GaugeStep(Step):
    latent: TrueValues
    values: Vector
    slices: tuple[Calibration, ...]


def gauge_step(latent: TrueValues, values: Vector, clock: Clock, period: int) -> GaugeStep:
    def calibration(unknown: Unknown, width: float, *partners: Unknown) -> Calibration:
        return Calibration(
            log_likelihood=_log_likelihood,
            values=values,
            unknown=unknown,
            width=1.0 if unknown.density.lower > -np.inf else width,
            gauge=latent.gauge,
            partners=partners,
        )

    # The first widths are in the data's units; warm-up tunes them.
    spread = float(latent.gauge.deviations.std(axis=1).min()) / np.sqrt(len(latent.truth))
    shifts = [
        calibration(a, spread, b) for a, b in zip(latent.shifts, latent.shifts[1:], strict=False)
    ]
    others = [calibration(each, 0.1 * abs(values[each.index])) for each in latent.others]
    return GaugeStep(
        update=update,
        clock=clock,
        period=period,
        latent=latent,
        values=values,
        slices=(*shifts, *others),
    )


@kernel
def _log_likelihood(each: Calibration) -> float:
    values, log_prior = each.values, 0.0
    for partner in each.partners:
        values[partner.index] = each.total - values[each.unknown.index]
        log_prior += log_density(partner.density, values[partner.index])[0]
    return log_prior + log_likelihood(each.gauge, values)


@kernel
def update(step: GaugeStep, rng: np.random.Generator) -> None:
    values = step.values
    summarise(step.latent.gauge, step.latent.truth)
    for each in step.slices:
        for partner in each.partners:
            each.total = values[each.unknown.index] + values[partner.index]
        slice_update(each, step.clock, rng)
    reduce(step.latent.gauge, values)
