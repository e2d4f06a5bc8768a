"""Everything that is computed from a fit's draws, whichever engine made them."""
