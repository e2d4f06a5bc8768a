"""Cross-validation, scores and the comparison of fits."""
