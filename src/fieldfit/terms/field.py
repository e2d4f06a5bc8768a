"""What the fields in space share: their coordinates, their copies and their priors."""

import math
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import spatial

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Items, Name, as_written
from fieldfit.formula.table import Table, as_dates
from fieldfit.geo.projection import Projection, crs_of, projection_for, refuse_other_crs
from fieldfit.io.archive import storable
from fieldfit.io.frames import FrameCRS, frame_crs
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import pc_range
from fieldfit.problem import Problem
from fieldfit.terms.base import Site, Term
from fieldfit.terms.by import By
from fieldfit.terms.margins import Basis, Levels, Margin, beyond

MOST_NEIGHBOUR_QUERIES = 2_000
VAST_GAPS = 8
STRAY_SHARE, STRAY_FACTOR = 0.02, 20.0


@storable
class Places(Margin):
    """A margin in one or two coordinates. `read` gives (row, axis), with degrees projected."""

    expression: Items
    projection: Projection | None
    crs: str | None
    low: Array  # the fitted rows' bounding box, in the data's own coordinates
    high: Array
    dated: bool

    @property
    def size(self) -> int:
        return 0

    @property
    def coordinates(self) -> list[str]:
        return [as_written(node) for node in self.expression.items]

    def basis(self, covariate: Array) -> Basis:
        raise NotImplementedError

    def as_given(self, table: Table) -> Array:
        if isinstance(crs := frame_crs(table.frame), FrameCRS):
            refuse_other_crs(self.crs, crs_of(self.coordinates, crs))
        return np.column_stack([table.numbers(node) for node in self.expression.items])

    def planar(self, coordinates: Array) -> Array:
        return self.projection.to_plane(coordinates) if self.projection else coordinates

    def read(self, table: Table) -> Array:
        if self.projection is None:
            return self.as_given(table)
        key = self.expression, astuple(self.projection)
        if key not in table.derived:
            table.derived[key] = self.planar(self.as_given(table))
        return table.derived[key]

    def grid(self, points: int) -> tuple[Array, Any]:
        """A lattice over the bounding box in the data's coordinates, the first varying slowest."""
        axes = np.linspace(self.low, self.high, points).T
        lattice = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        return lattice, dict(
            zip(self.coordinates, (as_dates(lattice) if self.dated else lattice).T, strict=True)
        )

    def extrapolated(self, table: Table) -> Array:
        return np.asarray(beyond(self.as_given(table), self.low, self.high).any(axis=1))


@storable
class Field(Term):
    """The margins are the `by` variable, if any, and then the places.

    The first two hyperparameters are the range and the sd.
    """

    @property
    def places(self) -> Any:
        return self.margins[-1]

    @property
    def pools_levels(self) -> bool:
        return True

    @property
    def copy_count(self) -> int:
        return self.size // self.margins[-1].size

    def copies(self, lattice: Array) -> Iterator[tuple[dict[str, str], "Field", Table]]:
        """For each level of `by`: its label, the field alone, and these places as its table."""
        names = [str(axis) for axis in range(lattice.shape[1])]
        alone = replace(
            self, margins=(replace(self.places, expression=Items((*map(Name, names),))),)
        )
        table, by = Table(pd.DataFrame(lattice, columns=names)), self.margins[0]
        levels = [{by.name: level} for level in by.levels] if isinstance(by, Levels) else [{}]
        for level in levels:
            yield level, alone, table


class Survey(NamedTuple):
    """The distinct places of the fitted rows, in the plane or on a line, in sorted order."""

    places: Places
    points: Array
    extent: float  # the diagonal of their bounding box
    spacing: float  # the median distance to the nearest other one
    span: float  # the extent, but for a few vast gaps such as those between distant sites

    def range_and_sd(self, by: By, site: Site) -> tuple[Parameter, Parameter]:
        """The range's prior median lies between the shortest and longest observed distances."""
        middle = math.sqrt(self.spacing * self.span)
        typical = math.sqrt(middle * self.span / 4)
        reach = Parameter(f"{by.label}.range", pc_range(middle / 2, 0.5), typical, typical, 0.0)
        return site.priors.parameter(reach), site.field_sd(f"{by.label}.sd", by.multiplier)


def survey(options: Options, site: Site) -> Survey:
    nodes = options.call.arguments
    for node in nodes:
        site.refuse_latent(node)
    if len(set(nodes)) < len(nodes):
        raise InputError(f"{options.call} needs two different coordinates.")
    given = np.column_stack([site.table.numbers(node) for node in nodes])
    names = [as_written(node) for node in nodes]
    if not np.ptp(given, axis=0).any():
        raise InputError(
            f"All rows have the same coordinates ({', '.join(names)}), so {options.call} has no "
            "distances to work with. Check those columns."
        )
    dated = [site.table.is_date(node) for node in nodes]
    if any(dated) and len(nodes) > 1:
        raise InputError(f"In {options.call}, a date cannot be one of two coordinates. Use by=.")
    projection = None if any(dated) else projection_for(given, names, site.space.crs)
    if projection:
        longitude, latitude = names[::-1] if projection.latitude_first else names
        site.note(
            f"{longitude} (longitude) and {latitude} (latitude) were projected, so ranges are in "
            "metres."
        )
    crs, low, high = crs_of(names, site.space.crs), given.min(axis=0), given.max(axis=0)
    places = Places(Items(nodes), projection, crs, low, high, any(dated))
    planar = places.read(site.table)
    if len(names) > 1 and (far := strays(planar)).any():
        site.problems.append(
            Problem(
                f"The coordinates ({', '.join(names)}) in {site.table.where(far)} lie over "
                f"{STRAY_FACTOR:g} times as far out as the rest.",
                "Correct or drop them if they are mistakes, such as a code for a missing value.",
            )
        )
    points = distinct_points(planar)
    spacing = median_spacing(points)
    extent = float(np.linalg.norm(np.ptp(points, axis=0)))
    gaps = np.sort(np.diff(np.sort(points, axis=0), axis=0), axis=0)
    filled = spacing * len(points) ** (1 / len(names))
    closed = max(float(np.linalg.norm(gaps[:-VAST_GAPS].sum(axis=0))), filled)
    return Survey(places, points, extent, spacing, min(extent, 3 * closed))


def median_spacing(points: Array) -> float:
    """The median distance from one of these distinct points to the nearest other."""
    asked = points[:: math.ceil(len(points) / MOST_NEIGHBOUR_QUERIES)]
    tree = spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
    return float(np.median(tree.query(asked, 2)[0][:, 1]))


def strays(points: Array) -> Array:
    """Marks the points, if they are few, that lie far further out than all the others reach."""
    distance = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    reach = np.quantile(distance, 1 - STRAY_SHARE, method="lower")
    return np.asarray((distance > STRAY_FACTOR * reach) & (reach > 0) & (len(points) >= 20))


def distinct_points(points: Array) -> Array:
    """Sorted by the first coordinate, and then by the second."""
    if points.shape[1] == 1:
        return np.unique(points)[:, None]
    return np.unique(np.ascontiguousarray(points).view(complex)).view(float).reshape(-1, 2)
