"""Surveys that sampled different points, joined on one lattice."""
