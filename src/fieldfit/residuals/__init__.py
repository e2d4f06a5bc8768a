"""Residuals that are correlated in time."""
