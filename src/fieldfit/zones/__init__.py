"""Management zones from a fitted curve."""
