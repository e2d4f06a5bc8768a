"""The flags that `fit` and `subsemble` share: the model, the engine and the workers."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import flags
from fieldfit.cli.workers import cluster, quietly

if TYPE_CHECKING:
    from fieldfit.cli.model_file import Stated


@Parameter(name="*", help="How to fit.")
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    """A command that takes these gets each field as a flag.

    Args:
        model: A TOML file with the formula lines, the family and the priors.
        family: gaussian (the default), student_t, lognormal, gamma, hurdle_gamma, beta,
            zero_one_inflated_beta, binomial, poisson, negative_binomial or zero_inflated_poisson.
        priors: "classic", or "NAME=PRIOR" such as "x=normal(0, 1)". Repeat it for more.
        engine: auto, laplace, sir or mcmc. An option of one engine selects that engine.
        integration: For the Laplace engine: auto, or eb to hold hyperparameters at their mode.
        candidate: For the SIR engine: adaptive, or prior to draw the candidates from the priors.
        chains: The number of MCMC chains, by default 4.
        draws: Draws to keep, under MCMC per chain. By default the chains run until they converge.
        warmup: Sweeps for tuning, before the first draw.
        thin: Sweeps per draw.
    """

    model: Path | None = None
    family: str | None = None
    priors: list[str] | None = None
    missing: flags.Missing = "raise"
    crs: flags.Crs = None
    engine: str = "auto"
    integration: str | None = None
    candidate: str | None = None
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    thin: int | None = None
    seed: flags.Seed = None
    scheduler: flags.Scheduler = None
    progress: flags.Progress = None

    def described(self, formula: Sequence[str]) -> tuple["Stated", list[Path]]:
        """The model, and the files that it reads."""
        from fieldfit.cli.models import described

        return described(formula, self.model, self.family, self.priors)

    @contextlib.contextmanager
    def fitting(self, stated: "Stated") -> Iterator[dict[str, Any]]:
        """Yields the keywords of `ff.fit` but the data, while any cluster is connected."""
        engine = self._engine()
        with cluster(self.scheduler) as executor, quietly():
            yield stated._asdict() | {
                "missing": self.missing,
                "crs": self.crs,
                "engine": engine,
                "seed": self.seed,
                "executor": executor,
                "progress": self.progress,
            }

    def _engine(self) -> Any:
        """The engine's name, or with some of its flags the engine itself."""
        own_flags = {
            "laplace": (ff.Laplace, ["integration"]),
            "sir": (ff.SIR, ["candidate"]),
            "mcmc": (ff.MCMC, ["chains", "warmup", "thin"]),
        }
        is_sir = self.engine == "sir" or self.candidate is not None
        own_flags["sir" if is_sir else "mcmc"][1].append("draws")
        chosen: Any = self.engine
        for owner, (make, names) in own_flags.items():
            if given := {n: getattr(self, n) for n in names if getattr(self, n) is not None}:
                if chosen not in ("auto", owner):
                    raise ff.InputError(f"--{next(iter(given))} applies only to --engine {owner}.")
                chosen = make(**given)
        return chosen


DEFAULTS = FitFlags()
