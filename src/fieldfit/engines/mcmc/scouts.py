"""Looking for other modes, by sending copies of a chain to where they tend to lie.

Chains that all set out from the naive fit can agree with each other and still miss a mode. So
midway through warm-up, scouts start from

- the mirror image of the true values, where an effect has the opposite sign;
- a wiggly curve, to which the true values can adapt;
- either side of a conflict between a heavy-tailed prior and the data.

A scout that ends up somewhere not negligible becomes a chain, and if that is another mode, R-hat
shows it. Chains whose own mode proves negligible are moved to the better one.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.mcmc.censored_step import CensoredStep
from fieldfit.engines.mcmc.chain import Chain
from fieldfit.engines.mcmc.runner import Runner
from fieldfit.engines.mcmc.start import climb
from fieldfit.engines.mcmc.truth_step import TruthStep, begin_moves, log_ratios
from fieldfit.families.base import DENSITY
from fieldfit.model.built import log_joint, settle
from fieldfit.model.design import follows
from fieldfit.model.likelihood import require
from fieldfit.model.structure import Structure
from fieldfit.priors.links import IDENTITY

LOOKS = 3  # states over which a chain's weight is averaged
NEGLIGIBLE = 5.0  # in log posterior mass
REACH = 6.0  # of the quadrature, in sds of a true value given its readings
NODES = 24


def explore(runner: Runner, structure: Structure, sweeps: int) -> None:
    """Replace some of the runner's chains by scouts, or by copies of a chain in a better mode."""
    chains, errands = runner.chains, list(_errands(structure))
    if not errands:
        return
    scouts = [chains[-1 - number % len(chains)].copy() for number in range(len(errands))]
    for scout, (send, _) in zip(scouts, errands, strict=True):
        send(scout)
    party = replace(runner, chains=scouts)
    party.warm_up(sweeps)
    party.chains = [*chains, *party.chains]
    looks = []
    for _ in range(LOOKS):
        party.warm_up(5)
        looks.append([_log_mass(chain) for chain in party.chains])
    masses = np.nan_to_num(np.mean(looks, axis=0), nan=-np.inf)
    # One look has the variance of half a χ², with a degree of freedom for each value.
    margin = NEGLIGIBLE + 2 * math.sqrt((structure.size + len(_imputed(chains[0]))) / LOOKS)
    trusted = [True] * len(chains) + [may_lead for _, may_lead in errands]
    best = int(np.argmax(np.where(trusted, masses, -np.inf)))
    worthy = [
        c for c, mass in zip(party.chains, masses, strict=True) if mass >= masses[best] - margin
    ]
    # Scouts have the first claim, after the best. Most have simply come back.
    kept = [party.chains[best], *(c for c in reversed(worthy) if c is not party.chains[best])]
    kept = kept[: len(chains)]
    runner.chains = kept + [party.chains[best].copy() for _ in range(len(chains) - len(kept))]


def _errands(structure: Structure) -> Iterator[tuple[Callable[[Chain], None], bool]]:
    """Each way to displace a chain, and whether all others may follow it if it does far better."""
    names = {latent.name: latent for latent in structure.latents}
    for number in range(len(names)):
        yield functools.partial(_mirror, number), True
    if any(term.curve(2) and follows(term, names) for term, _, _ in structure.placed()):
        # Such a curve may only be imitating skewed residuals, which the user should hear about.
        yield functools.partial(_roughen, structure), False
    heavy = [
        (index, parameter)
        for predictor in structure.all_predictors()
        for _, index, parameter, link in predictor.named()
        if parameter and parameter.prior.heavy_tailed and link is IDENTITY
        if index < predictor.start + predictor.size
    ]
    if heavy:
        yield functools.partial(_displace, {i: p.prior.quantile(0.5) for i, p in heavy}), True
        yield functools.partial(_displace, {i: abs(p.typical) + p.spread for i, p in heavy}), True


def _mirror(number: int, chain: Chain) -> None:
    truth = chain.sweep.built.latents[number].truth
    truth[:] = 2 * truth.mean() - truth
    _displace({}, chain)


def _displace(values: dict[int, float], chain: Chain) -> None:
    built = chain.sweep.built
    before, built.values[list(values)] = built.values.copy(), list(values.values())
    settle(built)
    if not math.isfinite(require(built.response, built.response.current, DENSITY)):
        built.values[:] = before  # as where a curve would give negative counts
        settle(built)
    climb(chain)


def _roughen(structure: Structure, chain: Chain) -> None:
    built, names = chain.sweep.built, {latent.name: latent for latent in structure.latents}
    for term, coefficients, hyperparameters in structure.placed():
        if term.curve(2) and follows(term, names) and (anchors := term.anchors()):
            sd = term.hyperparameters[0]
            wiggles = sd.spread * chain.rng.standard_normal(term.size)
            for columns in np.unique(anchors.columns, axis=0):  # leave the constraints as they are
                held = anchors.values[(anchors.columns == columns).all(axis=1)]
                wiggles[columns] -= np.linalg.lstsq(held, held @ wiggles[columns])[0]
            built.values[coefficients] += wiggles
            built.values[hyperparameters.start] = sd.allowed(10 * sd.spread)
    settle(built)
    for step in 10 * _truth_steps(chain):
        step.update(step, chain.rng)


def _truth_steps(chain: Chain) -> list[TruthStep]:
    return [step for step in chain.sweep.steps if isinstance(step, TruthStep)]


def _imputed(chain: Chain) -> Array:
    """The rows whose responses the chain draws."""
    steps = (step for step in chain.sweep.steps if isinstance(step, CensoredStep))
    return next((step.rows.places for step in steps), np.zeros(0, int))


def _log_mass(chain: Chain) -> float:
    """Roughly the log posterior mass of the chain's mode.

    The coefficients are integrated by Laplace's method. Each latent covariate is integrated by
    quadrature, with any others held where they are.
    """
    built = chain.sweep.built
    mass = log_joint(built, np.zeros(len(built.values)))
    mass -= 0.5 * sum(block.surrogate.factor.log_determinant for block in chain.blocks)
    if len(rows := _imputed(chain)):  # each is spread over about its own sd
        mass += built.response.current.eta[1, rows].sum()
    for step in _truth_steps(chain):
        truth, ratio = step.latent.truth, step.chance
        begin_moves(step)
        kept, total = truth.copy(), np.ones(len(truth))
        here = (kept - step.mean) / step.sd
        # An even grid through the current value, which therefore never misses the peak.
        for node in range(1, NODES):
            z = (here + REACH * (1 + 2 * node / NODES)) % (2 * REACH) - REACH
            truth[:] = step.mean + step.sd * z
            log_ratios(step, ratio)
            total += np.exp(np.minimum(ratio - 0.5 * (z**2 - here**2), 600))
        truth[:] = kept
        settle(built)
        mass += np.sum(np.log(total * step.sd))
    return float(mass)
