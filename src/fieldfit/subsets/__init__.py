"""Fits to subsets of a large survey, and their combination."""
