"""Curves: means that are nonlinear in parameters, each of which has a predictor."""
