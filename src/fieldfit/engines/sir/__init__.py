"""Sampling-importance resampling (Rubin 1987; Smith and Gelfand 1992). See `docs/engines.md`."""

from fieldfit.engines.sir.engine import SIR

__all__ = ["SIR"]
