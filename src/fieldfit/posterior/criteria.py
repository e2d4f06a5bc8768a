"""Information criteria, as sums over the items that can be held out."""

import math
import warnings

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.weights import MAX_PARETO_K, smoothed_weights
from fieldfit.errors import FitWarning
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.items import Densities, Items
from fieldfit.posterior.marginal_rows import row_criteria
from fieldfit.posterior.result import Result

CRITERIA = ["dic", "p_dic", "waic", "p_waic", "lpml", "elpd_loo"]
MOST_DRAWS = 4_000
MOST_DRAWS_WITH_LATENTS = 1_000
EVEN_WEIGHTS = 3.0  # the largest importance weight over their mean


def criteria(result: Result) -> pd.Series:
    found, doubt = criteria_and_doubt(result)
    if doubt:
        warnings.warn(doubt, FitWarning, stacklevel=3)
    return pd.Series(found)


def criteria_and_doubt(result: Result) -> tuple[dict[str, float], str]:
    items = pointwise(result)
    high = np.mean(items["pareto_k"] > MAX_PARETO_K)
    doubt = (
        f"{high:.0%} of the observations influence the fit too much for lpml, elpd_loo and "
        "waic to be reliable. Compare such models on held-out data, with cross_validate."
    )
    return totals(result, items), doubt if high > 0.1 else ""


def totals(result: Result, items: pd.DataFrame) -> dict[str, float]:
    found = {name: float(items[name].sum(skipna=False)) for name in CRITERIA}
    if math.isnan(evidence := result.sample.log_evidence):
        return found
    response, family = result.structure.response, result.structure.family
    observed = response.observed(result.table)
    jacobian = response.log_jacobian(family, observed.take(~np.isnan(observed.z))).sum()
    return found | {"log_evidence": evidence + jacobian}


def pointwise(result: Result, groups: Array | None = None) -> pd.DataFrame:
    """Each item's share of the `CRITERIA`, by its number.

    `pareto_k` is that of its importance weights, or 0 if none were needed. It is `rough` if its
    leave-one-out density is not to be trusted, for that or another reason.
    """
    structure, items = result.structure, Items(result, groups=groups)
    plugged_in = items.log_densities(Draws.at(result, result.mean_values[None]))
    if result.gaussians and groups is None and not structure.correlated:
        found = row_criteria(result)
    else:
        draws = usual_draws(result)
        parts = items.log_densities(draws, on_later_rows=True)
        found = pd.concat(_item_criteria(part).set_axis(numbers) for numbers, part in parts)
        if structure.has_dependent_rows:  # the deviance is that of whole series
            found["mean"] = _means(items.log_densities(draws))
        # A curve at its parameters' means can lie far from all of its draws.
        if structure.curve and not structure.latents:
            plugged_in = items.at_mean_predictors(draws)
    p_dic = 2 * (_means(plugged_in) - found["mean"])
    columns = {
        "dic": p_dic - 2 * found["mean"],
        "p_dic": p_dic,
        "waic": 2 * (found["variance"] - found["fitted"]),
        "p_waic": found["variance"],
        "lpml": found["cpo"],
        "elpd_loo": found["loo"],
    }
    return pd.DataFrame(columns).join(found[["pareto_k", "rough"]]).sort_index()


def usual_draws(result: Result) -> Draws:
    most = MOST_DRAWS_WITH_LATENTS if result.structure.latents else MOST_DRAWS
    return Draws.of(result, serial.affordable_draws(result, most)).at_their_points()


def _means(densities: Densities) -> pd.Series:
    return pd.concat(pd.Series(part.mean(axis=0), numbers) for numbers, part in densities)


def _item_criteria(log_density: Array) -> pd.DataFrame:
    by_item = np.ascontiguousarray(log_density.T)
    highest, lowest = by_item.max(axis=1), by_item.min(axis=1)
    mean_weight = np.exp(lowest[:, None] - by_item).mean(axis=1)  # as a share of the largest
    cpo = lowest - np.log(mean_weight)
    loo, pareto_k = cpo.copy(), np.zeros(len(cpo))
    # Smoothing costs far more than all the rest, and changes nothing where no weight stands out.
    uneven = (mean_weight < 1 / EVEN_WEIGHTS) & (len(log_density) >= 25)
    if uneven.any():
        log_weights, pareto_k[uneven] = smoothed_weights(by_item[uneven])
        loo[uneven] = special.logsumexp(by_item[uneven] + log_weights, axis=1)
    return pd.DataFrame(
        {
            "mean": by_item.mean(axis=1),
            "variance": by_item.var(axis=1, ddof=1),
            "fitted": highest + np.log(np.exp(by_item - highest[:, None]).mean(axis=1)),
            "cpo": cpo,
            "loo": loo,
            "pareto_k": pareto_k,
            "rough": pareto_k > MAX_PARETO_K,
        }
    )
