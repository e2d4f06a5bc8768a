"""Markov chain Monte Carlo: compiled Gibbs and Metropolis-Hastings steps."""

from fieldfit.engines.mcmc.engine import MCMC

__all__ = ["MCMC"]
