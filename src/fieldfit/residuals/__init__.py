"""Residuals that are correlated in time, or whose error is known."""
