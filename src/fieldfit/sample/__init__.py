"""Samples and partitions of rows that spread evenly over the map."""

from fieldfit.sample.designs import balanced, partition, random
from fieldfit.sample.probabilities import inclusion_probabilities
from fieldfit.sample.voronoi import balance

__all__ = ["balance", "balanced", "inclusion_probabilities", "partition", "random"]
