"""Whether the chains have converged, and what to tell the user if they have not."""

from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array
from fieldfit.engines.mcmc.diagnostics import diagnose
from fieldfit.errors import listing
from fieldfit.model.structure import Structure
from fieldfit.problem import Problem

MAX_RHAT = 1.01
MIN_SIZE = 400
CURVE_POINTS = 12


@dataclass(frozen=True)
class Convergence:
    """The worst effective size and R-hat of each reported quantity and curve."""

    by_name: dict[str, tuple[float, float]]
    apart: bool  # each chain has settled, but not where the others have

    def failing(self) -> list[str]:
        worst_first = sorted(self.by_name.items(), key=lambda item: np.nan_to_num(item[1][0]))
        return [name for name, (size, rhat) in worst_first if size < MIN_SIZE or rhat > MAX_RHAT]

    def worst(self) -> tuple[float, float]:
        sizes, rhats = np.array([(np.inf, 1.0), *self.by_name.values()]).T
        return float(np.nanmin(sizes)), float(np.nanmax(rhats))

    def shortfall(self) -> float:
        """Roughly how many times longer the run must be. R-hat − 1 falls as one over its length."""
        size, rhat = self.worst()
        return max(MIN_SIZE / size, (rhat - 1) / (MAX_RHAT - 1))

    def problems(self, fixed_length: bool) -> list[Problem]:
        if not (names := self.failing()):
            return []
        size, rhat = self.worst()
        found = f"{listing(names, 5)} (R-hat up to {rhat:.3f}, effective size down to {size:.0f})."
        if self.apart:
            return [
                Problem(
                    f"The chains settled in different modes for {found}",
                    "The summary mixes them in arbitrary shares. Use a smaller k, a simpler model, "
                    "or a prior that rules out the implausible mode.",
                )
            ]
        remedy = (
            "Leave out draws= to run until they do."
            if fixed_length
            else "Use a smaller k or tighter priors, or run longer with MCMC(draws=, thin=)."
        )
        return [Problem(f"The chains have not converged for {found}", remedy)]


def assess(structure: Structure, values: Array) -> Convergence:
    """`values` is (chain, draw, value)."""
    reported = structure.reported(lambda index: values[..., index, None])
    curves = structure.curves(values, CURVE_POINTS)
    quantities = {**{f"the curve {name}": draws for name, draws in curves.items()}, **reported}
    if not quantities:
        return Convergence({}, apart=False)
    stacked = np.concatenate([np.moveaxis(draws, -1, 0) for draws in quantities.values()])
    sizes, rhats = diagnose(stacked)
    starts = np.cumsum([0, *(draws.shape[-1] for draws in quantities.values())])[:-1]
    worst = zip(
        np.fmin.reduceat(sizes, starts).tolist(),
        np.fmax.reduceat(rhats, starts).tolist(),
        strict=True,
    )
    return Convergence(dict(zip(quantities, worst, strict=True)), _apart(stacked, rhats))


def _apart(stacked: Array, rhats: Array) -> bool:
    if not (rhats > 1.3).any():
        return False
    alone, _ = diagnose(stacked[np.nanargmax(rhats)][:, None, :])
    return bool((alone > 50).all())
