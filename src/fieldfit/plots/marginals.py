"""The coefficients and hyperparameters, one by one: their densities and their chains."""

import functools
import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.engines.base import Sample
from fieldfit.plots.intervals import MOST_LABELS, draw_named
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import COLOURS, GREY, Panel, percent
from fieldfit.posterior.density import marginal_density, prior_density, support
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import describe
from fieldfit.priors.choice import Parameter
from fieldfit.terms.linear import Bounded

MOST_DENSITIES = 12  # more coefficients than this are shown as intervals
MOST_TRACED = 1_000  # draws of a chain
FEW_VALUES = 30  # a quantity with fewer distinct ones is discrete


def coefficients(request: Request) -> list[Panel]:
    names = _free(request.result, _coefficient_names(request.result), "coefficients")
    names = wanted_names(request, names)
    if len(names) > MOST_DENSITIES and not request.priors:
        return interval_panels(request, names)
    return densities(request, names)


def hyperparameters(request: Request) -> list[Panel]:
    others = set(_coefficient_names(request.result))
    names = [name for name in request.result.marginals if name not in others]
    return densities(
        request, wanted_names(request, _free(request.result, names, "hyperparameters"))
    )


def traces(request: Request) -> list[Panel]:
    """The worst mixing first, so that a selection holds the chains that need a look."""
    result, sample = request.result, request.result.sample
    if not isinstance(sample, Sample) or sample.larger is not None:
        raise NotApplicable("only engine='mcmc' has chains")
    names = wanted_free_names(request)
    names.sort(key=lambda name: sample.diagnostics[name][0])
    return [functools.partial(_trace, result, name) for name in names]


def interval_panels(request: Request, names: list[str]) -> list[Panel]:
    parts = np.array_split(np.array(names, object), math.ceil(len(names) / MOST_LABELS) or 1)
    return [
        functools.partial(
            _intervals, request, list(part), f", {k} of {len(parts)}" * (len(parts) > 1)
        )
        for k, part in enumerate(parts, 1)
        if len(part)
    ]


def wanted_names(request: Request, names: list[str]) -> list[str]:
    """Those that `term=` names itself, or by their term."""
    own: set[str] = set()
    for placed in filter(request.wants_term, request.result.structure.placed()):
        term = placed.term
        own |= {*term.coefficient_names(), *(each.name for each in term.hyperparameters)}
        own |= {name for name in names if name.startswith(f"{term.label}.")}  # derived ones
    return [name for name in names if name in own or request.wants(name)]


def wanted_free_names(request: Request) -> list[str]:
    result = request.result
    return wanted_names(request, _free(result, list(result.marginals), "parameters"))


def _coefficient_names(result: Result) -> list[str]:
    """A spread without a formula, such as sigma, counts as a hyperparameter."""
    structure = result.structure
    spreads = [*structure.predictors[1 : len(structure.family.links)]]
    spreads += [latent.predictors[1] for latent in structure.latents]
    alone = {
        term.label for predictor in spreads for term in predictor.terms if isinstance(term, Bounded)
    }
    terms = [placed.term for placed in structure.placed() if placed.term.label not in alone]
    own = {name for term in terms for name in term.coefficient_names()}
    return [name for name in result.marginals if name in own]


def _free(result: Result, names: list[str], noun: str) -> list[str]:
    if free := [name for name in names if np.ptp(result.marginals[name])]:
        return free
    raise NotApplicable(
        f"the model's {noun} are all fixed" if names else f"the model has no {noun}"
    )


def _intervals(request: Request, names: list[str], part: str, ax: Axes) -> None:
    marginals = {name: request.result.marginals[name] for name in names}
    draw_named(ax, describe(marginals, request.level), request)
    ax.set_title(f"Coefficients{part}")


def densities(request: Request, names: list[str]) -> list[Panel]:
    parameters = {named.name: named.parameter for named in request.result.structure.named()}
    return [functools.partial(_marginal, request, name, parameters.get(name)) for name in names]


def _marginal(request: Request, name: str, parameter: Parameter | None, ax: Axes) -> None:
    values = request.result.marginals[name]
    is_discrete = len(np.unique(values)) < min(FEW_VALUES, values.size / 4)
    grid, height, prior = (_bars if is_discrete else _curve)(ax, values, parameter)
    if request.priors and prior is not None:
        ax.plot(grid, prior, "--", color=COLOURS[1], label="Prior", gid="prior")
    if request.intervals:
        ends = np.quantile(values, [(1 - request.level) / 2, (1 + request.level) / 2])
        label = f"{percent(request.level)} interval"
        ax.vlines(ends, 0, height, color=GREY, linewidth=1, label=label, gid="interval")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(title=name, xlabel="Value", ylim=(0, 1.2 * height))
    if request.priors and prior is None:
        ax.set_xlabel(
            "Value (its prior is improper)" if parameter else "Value (no prior of its own)"
        )
    ax.legend(loc="upper center", ncols=3, columnspacing=1, handlelength=1.4, borderaxespad=0)


def _curve(
    ax: Axes, values: Array, parameter: Parameter | None
) -> tuple[Array, float, Array | None]:
    """Returns the grid, the greatest height, and the prior on the grid."""
    grid, density = marginal_density(values, *support(parameter))
    ax.plot(grid, density, color=COLOURS[0], label="Posterior", gid="posterior")
    ax.set_ylabel("Density")
    return grid, density.max(), prior_density(parameter, grid)


def _bars(
    ax: Axes, values: Array, parameter: Parameter | None
) -> tuple[Array, float, Array | None]:
    """The same for a few equally spaced values."""
    grid, counts = np.unique(values, return_counts=True)
    step, shares, prior = np.diff(grid).min(), counts / values.size, prior_density(parameter, grid)
    ax.bar(grid, shares, 0.6 * step, color=COLOURS[0], label="Posterior", gid="posterior")
    ax.set_ylabel("Probability")
    return grid, shares.max(), None if prior is None else prior * step


def _trace(result: Result, name: str, ax: Axes) -> None:
    chains = result.reported[name]
    shown = np.arange(0, chains.shape[1], math.ceil(chains.shape[1] / MOST_TRACED))
    for number, (chain, colour) in enumerate(zip(chains, itertools.cycle(COLOURS)), 1):
        label = f"Chain {number}"
        ax.plot(shown + 1, chain[shown], color=colour, lw=0.5, alpha=0.7, label=label, gid="chain")
    size, rhat = result.sample.diagnostics[name]
    ax.set(
        title=name, ylabel="Value", xlabel=f"Draw (effective size {size:,.0f}, R-hat {rhat:.3f})"
    )
    ax.margins(x=0)
