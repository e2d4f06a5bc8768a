"""A fit in ArviZ's layout."""

import importlib
import importlib.metadata
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.linalg import one_thread
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.items import Items
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result

MOST_NUMBERS = 50_000_000  # draws × rows, in each of the large groups
FEWEST_DRAWS = 100


@one_thread()
def to_arviz(result: Result, posterior_predictive: bool, log_likelihood: bool) -> Any:
    from_dict, response = _library().from_dict, result.structure.response
    draws = Draws.of(result, _affordable(result, posterior_predictive, log_likelihood))
    by_chain, rows = _by_chain(draws), np.flatnonzero(response.present(result.table))
    name = _variable(response.name, ("chain", "draw", "row", "unit"))
    y = response.in_own_units(response.read(result.table)[rows])
    groups = {**_named(draws, by_chain), "observed_data": {name: _typed(result, y)}}
    if posterior_predictive:
        groups["posterior_predictive"] = {name: _typed(result, _simulated(draws, rows, by_chain))}
    coords, attrs = {"row": _row_labels(result, rows)}, {"/": _attributes(draws)}
    tree = from_dict(groups, coords=coords, dims={name: ["row"]}, attrs=attrs)
    if log_likelihood:
        densities, coords = _log_likelihood(draws, rows, by_chain)
        own = {"log_likelihood": {name: densities}}
        tree["log_likelihood"] = from_dict(
            own, coords=coords, dims={name: [*coords]}
        ).log_likelihood
    return _for_installed_arviz(tree)


def _library() -> Any:
    try:
        return importlib.import_module("arviz_base")
    except ImportError as error:
        raise InputError(
            "to_arviz() needs arviz-base. Install it with: pip install arviz-base"
        ) from error


def _for_installed_arviz(tree: Any) -> Any:
    """Before version 1, ArviZ's functions refuse a DataTree."""
    with suppress(importlib.metadata.PackageNotFoundError):
        if importlib.metadata.version("arviz").startswith("0."):
            return importlib.import_module("arviz").InferenceData.from_datatree(tree)
    return tree


def _affordable(result: Result, posterior_predictive: bool, log_likelihood: bool) -> int:
    if not (posterior_predictive or log_likelihood):
        return result.draw_count
    most = max(MOST_NUMBERS // result.fitted_count, FEWEST_DRAWS, result.shape[0])
    return serial.affordable_draws(result, most) if log_likelihood else most


def _by_chain(draws: Draws) -> Array:
    """Positions in `draws` as (chain, draw). Thinning can leave some chains one to spare."""
    chains, length = draws.result.shape
    chain = np.arange(chains * length)[draws.chosen] // length
    starts, counts = np.unique(chain, return_index=True, return_counts=True)[1:]
    return np.asarray(starts[:, None] + np.arange(counts.min()))


def _named(draws: Draws, by_chain: Array) -> dict[str, dict[str, Array]]:
    """What is fixed is kept apart, as it has neither a density nor diagnostics."""
    varying, fixed = dict[str, Array](), dict[str, Array]()
    for name, values in draws.result.reported.items():
        if np.ptp(values):
            chosen = values.ravel()[draws.chosen]
            varying[_variable(name, {"chain", "draw", *varying})] = chosen[by_chain]
        else:
            fixed[_variable(name, fixed)] = np.asarray(values.flat[0])
    return {"posterior": varying} | ({"constant_data": fixed} if fixed else {})


def _variable(name: str, taken: Collection[str]) -> str:
    """In a DataTree or a netCDF file, a slash would start another group."""
    name = name.replace("/", "_")
    while name in taken:
        name += "_"
    return name


def _typed(result: Result, values: Array) -> Array:
    """ArviZ tells counts from measurements by their type."""
    return values.astype(np.int64) if result.structure.family.discrete else values


def _gathered(parts: Iterable[tuple[Array, Array]], numbers: Array, by_chain: Array) -> Array:
    """(chain, draw, number), from parts that are some of the sorted numbers and their draws."""
    out = np.empty((*by_chain.shape, len(numbers)))
    for own, values in parts:
        out[..., np.searchsorted(numbers, own)] = values[by_chain]
    return out


def _simulated(draws: Draws, rows: Array, by_chain: Array) -> Array:
    """A row without a response may hold its unit's readings, and is otherwise not needed."""
    result = draws.result
    used = np.arange(len(result.table)) if result.structure.latents else rows
    prediction = Prediction(result, result.table.take(used), "response", draws=draws)
    out = _gathered(prediction.batches(), np.arange(len(used)), by_chain)
    return out if len(used) == len(rows) else out[..., rows]


def _log_likelihood(draws: Draws, rows: Array, by_chain: Array) -> tuple[Array, dict[str, Array]]:
    """That of each item that the criteria hold out, and the items' labels."""
    result, items = draws.result, Items(draws.result)
    numbers, first = np.unique(items.of_row[rows], return_index=True)
    parts = items.log_densities(draws.at_their_points(), on_later_rows=True)
    densities = _gathered(parts, numbers, by_chain)
    latents = result.structure.latents
    if not latents or (unit := latents[0].readings.unit) is None:
        return densities, {"row": _row_labels(result, rows)}
    codes, labels = result.table.labels(unit)
    return densities, {"unit": np.array(labels)[codes[rows[first]]]}


def _row_labels(result: Result, rows: Array) -> Array:
    """The data's index, if it is one that names each row and that netCDF can hold."""
    index = result.table.frame.index
    if not index.is_unique or isinstance(index, pd.MultiIndex):
        return rows
    return np.asarray(index[rows].to_numpy(int if index.dtype.kind in "iu" else str))


def _attributes(draws: Draws) -> dict[str, Any]:
    return {
        "inference_library": "fieldfit",
        "formula": "\n".join(draws.result.specification.formula),
        "engine": draws.result.sample.description,
        "thin": draws.chosen.step,
    }
