"""What steps leave behind for each other, and for later sweeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldfit.engines.mcmc.block import Block
from fieldfit.families.base import DENSITY
from fieldfit.model.likelihood import require
from tests.engines.geweke import adopt
from tests.engines.test_geweke import CASES, prepared

each_case = pytest.mark.parametrize("case", CASES)


def derived(built):
    """All that is cached about the state. The rows are taken at the order that they claim."""
    for latent in built.latents:
        yield from (latent.gauge.information, latent.gauge.pull)
    for component in built.components:
        rows = component.likelihood.current
        yield from (rows.eta, require(component.likelihood, rows, DENSITY), rows.log_density)
        yield from (design.values for design in component.designs)
        for term in component.prior.terms:
            yield from (term.penalty.values, term.log_determinant)


def tuning(chain):
    found = []
    for step in chain.sweep.steps:
        parts = [step, *getattr(step, "slices", ())]
        if isinstance(step, Block):
            parts += [
                step.surrogate,
                step.joint,
                *step.hyperparameters,
                *step.component.prior.corrected,
            ]
            found += [each.precision for each in step.component.prior.corrected]
            if not step.surrogate.live:
                found += [step.surrogate.target, step.component.cross_products.weight]
        names = ("angle", "stride", "width", "walk_success", "live")
        found += [getattr(part, name, 0) for part in parts for name in names]
    return np.hstack(found)


@each_case
def test_no_step_leaves_a_stale_cache(case):
    chain = prepared(case).chain
    for step in 5 * chain.sweep.steps:
        step.update(step, chain.rng)
        left, fresh = chain.sweep.built.clone(), chain.sweep.built.clone()
        adopt(fresh)
        for cached, recomputed in zip(derived(left), derived(fresh), strict=True):
            assert_allclose(cached, recomputed, rtol=1e-9, atol=1e-10)


@each_case
def test_tuning_ends_with_warm_up(case):
    experiment = prepared(case)
    tuned = tuning(experiment.chain)
    experiment.chain.draw(1, 100, 1)
    assert_array_equal(tuning(experiment.chain), tuned)
    experiment.warm_up(50)
    assert not np.array_equal(tuning(experiment.chain), tuned)
