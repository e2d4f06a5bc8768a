"""The mesh that a field needs, given its range and how much the data say about it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.meshing import MeshPlan
from fieldfit.io.archive import storable
from fieldfit.terms.field import Survey

# `studies/mesh_resolution.py` compares these with meshes twice as fine.
EDGES_PER_RANGE = 6.0
OUTER_EDGES_PER_RANGE = 2.0
CELLS_PER_COEFFICIENT = 4.0  # squares with data in them, per effective coefficient
MOST_CELLS_PER_PLACE = 0.8
REACH = 1.2  # beyond the data, in ranges. The rim doubles the variance, and this keeps it away.
BRIDGE = 5.0  # gaps up to twice this many ranges wide are meshed
TOLERANCE = 1.3  # an edge this much longer than wanted is good enough
PRECISE = 0.2  # effective coefficients per place
CHEAP_SHARE = 0.2  # of the limit on nodes
STEPS_PER_DOUBLING = 8
NODES_PER_PLACE, FEWEST_CAPPED = 30, 5_000  # few places never need many nodes


@storable
class MeshSize:
    inner_edge: float
    outer_edge: float
    inner_offset: float
    outer_offset: float
    capped: bool = False  # it would be finer, but for the limit on nodes

    def serves(self, wanted: "MeshSize") -> bool:
        return (
            self.inner_edge <= TOLERANCE * wanted.inner_edge
            and self.outer_edge <= TOLERANCE**2 * wanted.outer_edge
            and self.outer_offset * TOLERANCE**2 >= wanted.outer_offset
        )


@dataclass(frozen=True)
class Designer:
    survey: Survey
    covered: Array  # the points that must be inside
    boundary: Any
    most_nodes: int

    def size(self, shortest: float, longest: float, informed: float) -> MeshSize:
        """For the range in its shortest and longest directions, and the effective coefficients."""
        survey = self.survey
        cells = min(CELLS_PER_COEFFICIENT * informed, MOST_CELLS_PER_PLACE * len(survey.points))
        # A range below the data's spacing looks like noise on any mesh.
        resolved = min(max(shortest, survey.spacing), survey.extent)
        inner = min(resolved / EDGES_PER_RANGE, self._side_for(cells))
        outer = max(resolved / OUTER_EDGES_PER_RANGE, inner)
        offset = REACH * min(max(longest, resolved), 1.5 * survey.extent)
        inner_offset = min(max(resolved / 3, 1.5 * inner), survey.extent / 10)
        lengths = inner, max(outer, offset / 6), inner_offset, max(offset, 3 * inner)
        inner, outer, inner_offset, offset = map(self._on_ladder, lengths)
        size = MeshSize(inner, outer, inner_offset, offset)
        return self._with_spare_nodes(size) if informed > PRECISE * len(survey.points) else size

    def _with_spare_nodes(self, size: MeshSize) -> MeshSize:
        """Where single places are measured well, even slight roughness moves the coefficients.

        So a mesh that is cheap anyway gets edges down to half as long.
        """
        share = self._plan(size).nodes / (CHEAP_SHARE * self.most_nodes)
        factor = min(max(share**0.25, 0.5), 1.0)
        return replace(size, inner_edge=self._on_ladder(factor * size.inner_edge))

    def plan(self, size: MeshSize) -> tuple[MeshPlan, MeshSize]:
        """Coarsened, if need be, to stay within the limit on nodes."""
        most = min(self.most_nodes, max(NODES_PER_PLACE * len(self.covered), FEWEST_CAPPED))
        while (plan := self._plan(size)).nodes > most:
            inner = self._on_ladder(
                size.inner_edge * max(0.95 * math.sqrt(plan.nodes / most), 1.09)
            )
            size = replace(
                size,
                inner_edge=inner,
                outer_edge=max(size.outer_edge, 2 * inner),
                inner_offset=min(size.inner_offset, 1.5 * inner),
                outer_offset=max(size.outer_offset, 3 * inner),
                capped=True,
            )
        return plan, size

    def _plan(self, size: MeshSize) -> MeshPlan:
        return MeshPlan(
            self.covered,
            size.inner_edge,
            size.outer_edge,
            size.inner_offset,
            size.outer_offset,
            bridge=BRIDGE * size.outer_offset / REACH,
            boundary=self.boundary,
        )

    def _on_ladder(self, length: float) -> float:
        """Rounded, so that the rounding errors of a change of units cannot change the mesh."""
        rung = round(STEPS_PER_DOUBLING * math.log2(length / self.survey.extent))
        return float(self.survey.extent * 2 ** (rung / STEPS_PER_DOUBLING))

    def _side_for(self, cells: float) -> float:
        """The side of the largest squares of which so many hold data."""
        survey = self.survey
        shares = (survey.points - survey.points.min(axis=0)) / survey.extent
        low, high = 0, 24 * STEPS_PER_DOUBLING
        while high - low > 1:
            middle = (low + high) // 2
            x, y = (shares * 2 ** (middle / STEPS_PER_DOUBLING) + 1 / math.pi).astype(np.int64).T
            occupied = 1 + np.count_nonzero(np.diff(np.sort(x << 32 | y)))
            low, high = (low, middle) if occupied >= cells else (middle, high)
        return float(survey.extent * 2 ** (-high / STEPS_PER_DOUBLING))
