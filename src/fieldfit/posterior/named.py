"""The draws by name, and summaries of the user's functions of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import describe
from fieldfit.priors.choice import name_key


class NamedDraws(Mapping[str, Array]):
    """Hands out copies, so that arithmetic in place cannot change the fit."""

    def __init__(self, draws: Mapping[str, Array]) -> None:
        self._draws = draws
        self._names = {name_key(name): name for name in draws}

    def __getitem__(self, name: str) -> Array:
        if name_key(str(name)) not in self._names:
            raise KeyError(
                f"The fit has nothing called '{name}'. {choices(str(name), self._draws)}"
            )
        return self._draws[self._names[name_key(name)]].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._draws)

    def __len__(self) -> int:
        return len(self._draws)

    def __repr__(self) -> str:
        return f"Draws of {listing(self._draws, 20)}"


def derive(
    result: Result, function: Callable[[Mapping[str, Array]], Any], level: float
) -> pd.DataFrame:
    returned, shape = function(NamedDraws(result.reported)), result.shape
    found = {}
    for name, value in (
        returned.items() if isinstance(returned, Mapping) else [("derived", returned)]
    ):
        array = np.asarray(value, float)
        if array.shape[:2] != shape:
            raise InputError(
                f"derive() needs an array that starts with the shape {shape}, not {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InputError(
                f"'{name}' is infinite or undefined in {np.sum(~np.isfinite(array)):,} draws."
            )
        for index in np.ndindex(array.shape[2:]):
            found[f"{name}{list(index) if index else ''}"] = array[(..., *index)]
    return describe(found, level)
