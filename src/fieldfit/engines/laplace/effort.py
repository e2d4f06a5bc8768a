"""How much work each stage gets. It depends on the model's size alone, never on the clock."""

from typing import NamedTuple

from fieldfit.linalg import Analysis

# The cost of one evaluation, in arithmetic operations or their worth in memory traffic.
TINY, SMALL, LARGE = 3e6, 2e7, 2e8
BUDGET = 5e11  # for the points that refine the interpolant
WIDE_BUDGET, WIDE_POINTS, WIDE_SUPPORT = 4e9, 70, 56


class Effort(NamedTuple):
    restarts: bool  # whether to look for other modes
    thorough: bool  # whether to follow the profiles far into their tails
    least_points: int
    most_points: int
    support: int
    pairs: int  # of draws, for the correction of the evidence
    cost: float

    def widened(self, dimensions: int) -> "Effort":
        """For a posterior so wide that the model changes its character within it."""
        affordable = int(WIDE_BUDGET / self.cost)
        least = max(self.least_points, min(WIDE_POINTS * dimensions, affordable))
        return self._replace(
            least_points=least,
            most_points=max(self.most_points, 2 * least),
            support=max(self.support, min(WIDE_SUPPORT, affordable // 3)),
        )


def effort_for(analysis: Analysis, rows: int, dimensions: int) -> Effort:
    cost = analysis.cost + 300 * rows
    axes, quadratic = 2 * dimensions + 1, (dimensions + 1) * (dimensions + 2) // 2
    most = int(min(60 * dimensions, max(BUDGET / cost, 3 * axes)))
    if cost < TINY:
        return Effort(True, True, 16 * dimensions, most, max(quadratic + axes, 35), 256, cost)
    if cost < SMALL:
        return Effort(False, True, 3 * axes, most, quadratic + 2 * dimensions, 96, cost)
    if cost < LARGE:
        return Effort(False, True, 0, most, min(quadratic, 2 * axes), 32, cost)
    return Effort(False, False, 0, most, axes, 16, cost)
