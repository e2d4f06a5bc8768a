"""Samples and partitions of rows that spread evenly over the map."""

from typing import TYPE_CHECKING, Any

from fieldfit.sample.designs import balanced, partition, random
from fieldfit.sample.probabilities import inclusion_probabilities
from fieldfit.sample.voronoi import balance

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["balance", "balanced", "inclusion_probabilities", "partition", "plot", "random"]


def plot(coords: Any, chosen: Any, ax: "Axes | None" = None) -> "Figure":
    """A map of a sample or of a partition. `chosen` is the sample's rows, or each row's label."""
    from fieldfit.sample.drawing import sample_figure  # Matplotlib is slow to import

    return sample_figure(coords, chosen, ax)
