"""Describing a model, and fitting it."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from fieldfit import fitting
from fieldfit.api.results import Fit
from fieldfit.engines.base import Engine
from fieldfit.errors import FitWarning, InputError
from fieldfit.model.specification import Specification, specify
from fieldfit.priors import Prior

Priors = Mapping[str, Prior | str] | str | None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Model:
    """Formula lines, a family and priors, without data. See `fit` for the arguments."""

    _specification: Specification
    _context: dict[str, Any]

    def __init__(
        self,
        formula: str | Sequence[str],
        *,
        family: str = "gaussian",
        priors: Priors = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(context, Mapping | None):
            raise InputError("context= must be a dict from the names in the formula to objects.")
        object.__setattr__(self, "_specification", specify(formula, family, priors))
        object.__setattr__(self, "_context", dict(context or {}))

    @property
    def formula(self) -> tuple[str, ...]:
        return self._specification.formula

    @property
    def family(self) -> str:
        return self._specification.family_name

    @property
    def context(self) -> Mapping[str, Any]:
        return MappingProxyType(self._context)

    def __repr__(self) -> str:
        return f"Model({list(self.formula)!r}, family={self.family!r})"

    def fit(
        self,
        data: Any,
        *,
        missing: str = "raise",
        crs: Any = None,
        engine: str | Engine = "auto",
        seed: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Fit the model to data. See `fit` for the arguments."""
        return self._fit(data, fitting.Settings(missing, crs, engine, seed, executor, progress))

    def _fit(self, data: Any, settings: fitting.Settings) -> Fit:
        result = fitting.fit(self._specification, data, self._context, settings)
        for problem in result.problems:
            warnings.warn(str(problem), FitWarning, stacklevel=3)
        return Fit(result)


def fit(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: str = "gaussian",
    priors: Priors = None,
    context: Mapping[str, Any] | None = None,
    missing: str = "raise",
    crs: Any = None,
    engine: str | Engine = "auto",
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a Bayesian regression.

    Args:
        formula: The response's line, such as ``"y ~ s(x)"``, or a list of that and further lines
            for other parameters (``"sigma ~ date"``) or latent covariates
            (``"x ~ measured(w1, w2)"``).
        data: A pandas or polars frame, a dict of columns, or the path of a CSV file.
        family: ``"gaussian"``, ``"student_t"``, ``"lognormal"``, ``"gamma"``, ``"hurdle_gamma"``,
            ``"beta"``, ``"zero_one_inflated_beta"``, ``"poisson"``, ``"negative_binomial"``,
            ``"zero_inflated_poisson"`` or ``"binomial"``.
        priors: Priors by the names in the summary, or ``"classic"``. The rest keep their defaults.
        context: Numbers, arrays, meshes and graphs that the formula refers to by name.
        missing: ``"raise"`` refuses rows with a missing covariate; ``"drop"`` leaves them out.
        crs: The coordinates' reference system, such as 4326. Degrees are projected to metres.
        engine: ``"auto"``, ``"laplace"``, ``"sir"`` or ``"mcmc"``, or a `Laplace`, `SIR` or `MCMC`
            with options. ``"auto"`` takes the quickest that is accurate.
        seed: Fixes every output. Without it one is drawn, and printed with the fit.
        executor: Runs the chains. The default is a thread for each core.
        progress: Whether to show a progress bar. By default only terminals and notebooks get one.

    Raises:
        InputError: If the data, the formula or an option cannot be used.

    Warns:
        FitWarning: For each problem in the fit's `check()`.
    """
    model = Model(formula, family=family, priors=priors, context=context)
    return model._fit(data, fitting.Settings(missing, crs, engine, seed, executor, progress))
