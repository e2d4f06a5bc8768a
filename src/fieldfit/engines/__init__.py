"""Engines turn a built model into draws from its posterior."""
