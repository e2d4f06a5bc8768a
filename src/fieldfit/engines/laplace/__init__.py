"""The nested Laplace approximation (Rue, Martino and Chopin 2009). See `docs/engines.md`."""

from fieldfit.engines.laplace.engine import Laplace

__all__ = ["Laplace"]
