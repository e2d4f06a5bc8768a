"""Bayesian regression for field data."""

import importlib
from typing import TYPE_CHECKING, Any

from fieldfit.errors import FitWarning, InputError

if TYPE_CHECKING:
    from fieldfit import datasets, priors, sample
    from fieldfit.api.alignment import Aligned, align
    from fieldfit.api.model import Model, fit
    from fieldfit.api.ranking import Ranking, rank_curves
    from fieldfit.api.results import Check, Fit, load
    from fieldfit.api.subsemble import Subsemble, subsemble
    from fieldfit.api.validation import Comparison, CrossValidation, compare, cross_validate
    from fieldfit.api.zones import Zones
    from fieldfit.engines.laplace import Laplace
    from fieldfit.engines.mcmc import MCMC
    from fieldfit.engines.sir import SIR
    from fieldfit.geo.inflation import Inflation, inflation
    from fieldfit.geo.matern import Matern
    from fieldfit.geo.mesh import Mesh
    from fieldfit.geo.upscaling import Upscaled, upscale
    from fieldfit.geo.writing import write
    from fieldfit.io.tables import read
    from fieldfit.validation.schemes import Groups, KFold
    from fieldfit.validation.spatial_schemes import Blocks, BufferedLOO

__version__ = "0.1.0"
__all__ = [
    "MCMC",
    "SIR",
    "Aligned",
    "Blocks",
    "BufferedLOO",
    "Check",
    "Comparison",
    "CrossValidation",
    "Fit",
    "FitWarning",
    "Groups",
    "Inflation",
    "InputError",
    "KFold",
    "Laplace",
    "Matern",
    "Mesh",
    "Model",
    "Ranking",
    "Subsemble",
    "Upscaled",
    "Zones",
    "align",
    "compare",
    "cross_validate",
    "datasets",
    "fit",
    "inflation",
    "load",
    "priors",
    "rank_curves",
    "read",
    "sample",
    "subsemble",
    "upscale",
    "write",
]

# Imported on first use, so that the command line's help does not wait for NumPy and Numba.
_HOMES = {
    **dict.fromkeys(["Aligned", "align"], "api.alignment"),
    **dict.fromkeys(["Model", "fit"], "api.model"),
    **dict.fromkeys(["Check", "Fit", "load"], "api.results"),
    **dict.fromkeys(["Ranking", "rank_curves"], "api.ranking"),
    "read": "io.tables",
    "write": "geo.writing",
    **dict.fromkeys(
        ["Comparison", "CrossValidation", "compare", "cross_validate"], "api.validation"
    ),
    **dict.fromkeys(["Groups", "KFold"], "validation.schemes"),
    **dict.fromkeys(["Blocks", "BufferedLOO"], "validation.spatial_schemes"),
    "Laplace": "engines.laplace",
    "MCMC": "engines.mcmc",
    "SIR": "engines.sir",
    "Mesh": "geo.mesh",
    "Matern": "geo.matern",
    "Zones": "api.zones",
    **dict.fromkeys(["Subsemble", "subsemble"], "api.subsemble"),
    **dict.fromkeys(["Inflation", "inflation"], "geo.inflation"),
    **dict.fromkeys(["Upscaled", "upscale"], "geo.upscaling"),
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"fieldfit.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"fieldfit.{name}")
    raise AttributeError(f"module 'fieldfit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
