"""Bayesian regression for field data."""
