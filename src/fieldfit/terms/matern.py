"""matern(x, y): a Matérn field with ν = 1, linear within each triangle of a mesh."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.formula.syntax import Node
from fieldfit.formula.table import Table
from fieldfit.geo.elements import elements
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.waves import prior_draws
from fieldfit.io.archive import storable
from fieldfit.problem import Problem
from fieldfit.terms.automatic_mesh import MeshSize
from fieldfit.terms.base import Fitted, Marginal, Term
from fieldfit.terms.field import Field, Places
from fieldfit.terms.margins import Basis, Levels, Margin, copy_of_row, product
from fieldfit.terms.misfit import leftover_correlation, leftover_scale
from fieldfit.terms.spde import Spde, spde

COARSE = 0.75  # an edge longer than this share of the range cannot follow the field


@storable
class Nodes(Places):
    """Places on a mesh, which lies in the plane. A point outside it has a row of zeros."""

    mesh: Mesh
    occupied: Array  # the nodes next to fitted rows
    edge: float  # the typical one there
    automatic: MeshSize | None

    @property
    def size(self) -> int:
        return len(self.mesh.vertices)

    def basis(self, covariate: Array) -> Basis:
        triangle, weights = self.mesh.locate(covariate)
        return Basis(np.maximum(triangle, 0), self.mesh.triangles, weights)

    def outside(self, table: Table) -> Array:
        return np.asarray(self.mesh.locate(self.read(table))[0] < 0)

    def extrapolated(self, table: Table) -> Array:
        """Outside the mesh, or in the outer half of an automatic one's margin."""
        points = self.read(table)
        far = self.mesh.locate(points)[0] < 0
        if self.automatic:
            near, slack = self.mesh.vertices[self.occupied], self.automatic.outer_offset / 2
            far |= ((points < near.min(axis=0) - slack) | (points > near.max(axis=0) + slack)).any(
                axis=1
            )
        return np.asarray(far)


@dataclass(frozen=True)
class EachRow(Margin):
    """A coefficient for each row of one table."""

    expression: Node
    rows: int

    @property
    def size(self) -> int:
        return self.rows

    def read(self, table: Table) -> Array:
        return np.arange(self.rows)

    def basis(self, covariate: Array) -> Basis:
        return Basis.indicators(covariate, self.rows)

    def grid(self, points: int) -> tuple[Array, Any]:
        return np.arange(self.rows), np.arange(self.rows)


@storable
class Matern(Field):
    """An anisotropic field has two further hyperparameters, the stretch of `spde`."""

    scales: int  # of the whole matern() call, which makes one term for each
    settled: bool  # its mesh is final

    @property
    def adaptive(self) -> bool:
        return not self.settled

    @functools.cached_property
    def _spde(self) -> Spde:
        mesh = self.places.mesh
        return spde(elements(mesh), mesh.vertices, self.copy_count, len(self.hyperparameters) > 2)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spde"}

    def penalty(self) -> Spde:
        return self._spde.clone()

    def positions(self) -> Array:
        return np.tile(self.places.mesh.vertices, (self.copy_count, 1))

    def derived(self, hyperparameters: list[Array]) -> dict[str, Array]:
        """The ratio of the longest range to the shortest, and the longest one's direction."""
        if len(hyperparameters) == 2:
            return {}
        stretch = hyperparameters[2] + 1j * hyperparameters[3]
        centre = np.angle(stretch.mean()) % (2 * math.pi)  # cut the circle opposite the draws
        doubled = centre + np.angle(stretch * np.exp(-1j * centre))
        return {
            f"{self.label}.ratio": np.exp(np.abs(stretch)),
            f"{self.label}.angle": np.degrees(doubled / 2),
        }

    @property
    def periods(self) -> dict[str, float]:
        return {f"{self.label}.angle": 180.0}

    def marginal_basis(self, table: Table) -> Marginal:
        covariates = [margin.read(table) for margin in self.margins]
        outside = self.places.mesh.locate(covariates[-1])[0] < 0
        by = product(self.margins[:-1], covariates[:-1], len(table)).values[:, 0]
        basis = product(self.margins, covariates, len(table))
        return Marginal(basis, outside * by if outside.any() else None, 1)

    def extended(
        self, table: Table, draws: Array, hyperparameters: Array, noise: Callable[[str], Array]
    ) -> tuple[Term, Array]:
        """Outside the mesh the field is drawn from its prior."""
        places = self.places
        if not (outside := places.outside(table)).any():
            return self, draws
        by_level = isinstance(self.margins[0], Levels)
        values = replace(self, margins=self.margins if by_level else (places,)).basis(table)
        values = values.matrix(self.size) @ draws
        copy = copy_of_row(self.margins, table)
        corner, far = places.mesh.vertices.min(axis=0), places.mesh.vertices.max(axis=0)
        points, name = places.read(table) - corner, self.hyperparameters[0].name
        for each in np.unique(copy[outside]):
            rows = outside & (copy == each)
            values[rows] = hyperparameters[1] * prior_draws(
                points[rows],
                hyperparameters[0],
                1.0,
                places.edge,
                4 * math.dist(corner, far),
                lambda key, each=each: noise(f"{name} {each} {key}"),  # type: ignore[misc]
            )
        margins = *(() if by_level else self.margins[:-1]), EachRow(places.expression, len(table))
        return Term(self.label, margins, self.hyperparameters), values

    def problems(self, fitted: Fitted) -> Iterator[Problem]:
        automatic = self.places.automatic
        if sign := self._sign_of_coarseness(fitted):
            yield Problem(
                f"The mesh is too coarse for {self.hyperparameters[0].name}: its edges are about "
                f"{self.places.edge:.3g} long, and {sign}. The field's range and sd are then "
                "unreliable.",
                "Give a finer one from Mesh.build as mesh=, use gp(), or fit parts of the area."
                if automatic
                else "Leave out mesh=, or give a finer one.",
            )
        elif self.scales == 1:
            yield from self._second_scale(fitted)

    def _sign_of_coarseness(self, fitted: Fitted) -> str | None:
        places, (shortest, _) = self.places, ranges(fitted.hyperparameters)
        # An automatic mesh is left coarser than a range that is below the data's spacing.
        capped = bool(places.automatic and places.automatic.capped)
        if places.edge > COARSE * shortest and (capped or not places.automatic):
            return f"the range is {shortest:.3g}"
        if fitted.residuals and not capped:  # the field may have vanished altogether
            table, residuals = fitted.residuals()
            if found := leftover_correlation(places.read(table), residuals, places.edge):
                return f"the residuals of closer neighbours have a correlation of {found:.2f}"
        return None

    def _second_scale(self, fitted: Fitted) -> Iterator[Problem]:
        places, fields = self.places, fitted.coefficients.reshape(self.copy_count, -1)
        found = leftover_scale(
            self.penalty(), places.mesh, places.occupied, fields, fitted.hyperparameters
        )
        if found:
            yield Problem(
                f"{self.label} varies {found[1]:.1f} times as much over distances of "
                f"{found[0]:.3g} as its range of {fitted.hyperparameters[0]:.3g} allows, so "
                "predictions across gaps are overconfident.",
                "Add scales=2, or a covariate that explains the broad pattern.",
            )


def ranges(hyperparameters: Array) -> tuple[float, float]:
    """In the shortest and the longest direction."""
    factor = math.exp(math.hypot(*hyperparameters[2:]) / 2)
    return float(hyperparameters[0] / factor), float(hyperparameters[0] * factor)
