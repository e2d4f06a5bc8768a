"""Folds that keep held-out rows apart from the training rows in space."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import shapely
from scipy import spatial

from fieldfit.arguments import check_count, check_length
from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.errors import InputError, counted
from fieldfit.formula.syntax import Name
from fieldfit.geo.cells import ON_THE_LINE
from fieldfit.posterior.locations import Locations, fields_of, locate
from fieldfit.problem import Problem
from fieldfit.validation.cohort import Cohort, linked
from fieldfit.validation.folds import (
    MAX_FOLDS,
    Deck,
    Plan,
    Scheme,
    members,
    numbers,
    too_many,
)

BLOCK_FOLDS = 10


@dataclass(frozen=True)
class Blocks(Scheme):
    """Blocks of neighbouring rows.

    Args:
        size: The side of square blocks, in the coordinates' units, or in metres for degrees.
            Without it, the area is cut into `k` rectangles with equally many places.
        k: The number of folds. By default 10, or one for each square if there are fewer.
        coords: The coordinates' columns. By default, those of the model's field.
    """

    size: float | None = None
    k: int | None = None
    _: KW_ONLY
    coords: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            check_length("size", self.size)
        if self.k is not None:
            check_count("k", self.k, 2)

    def plan(self, deck: Deck) -> Plan:
        locations = _locations(deck.cohort, self.coords)
        places = deck.numbered(linked(_places(locations.planar), deck.cohort.units()))
        centres = _centres(locations.planar, places)
        if self.size is None:
            count = self._folds(len(centres), "place")
            folds = blocks = _rectangles(centres, count)[places]
            description = f"{count:,} spatial blocks"
        else:
            blocks = _squares(centres, self.size)[places]
            count = self._folds(blocks.max() + 1, "block")
            folds = deck.dealt(blocks, count)
            side = _length(self.size, locations)
            description = f"{blocks.max() + 1:,} blocks with a side of {side}, in {count:,} folds"
        is_idle = self.size is not None and blocks.max() == places.max()
        problems = _idle("block", "size=", locations) * bool(is_idle)
        return Plan(
            description, numbers(count), members(folds), blocks, locations, problems=problems
        )

    def _folds(self, available: int, kind: str) -> int:
        if available < (self.k or 2):
            remedy = ["Lower k=."] * bool(self.k) + ["Use a smaller size=."] * bool(self.size)
            raise InputError(
                f"There are more folds ({self.k or 'at least 2'}) than {kind}s: the data fill "
                f"{counted(available, kind)}. {' '.join(remedy)}".strip()
            )
        return self.k or min(BLOCK_FOLDS, available)


@dataclass(frozen=True)
class BufferedLOO(Scheme):
    """Each place is predicted without any row near it (Le Rest et al. 2014).

    Args:
        radius: Of the buffer, in the coordinates' units, or in metres for degrees. By default the
            fitted range, but at most a quarter of the largest distance.
        n: Hold out a random sample of this many places, and not all.
        time: A column of times or dates. Each time at a place is then held out by itself, and
            rows near it in space are left out only if they are also near in time.
        time_radius: How near that is, in the time's units, or in days for dates.
        coords: The coordinates' columns. By default, those of the model's field.
    """

    radius: float | None = None
    n: int | None = None
    _: KW_ONLY
    time: str | None = None
    time_radius: float | None = None
    coords: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("radius", "time_radius"):
            if getattr(self, name) is not None:
                check_length(name, getattr(self, name), zero=True)
        if self.n is not None:
            check_count("n", self.n, 1)
        if (self.time is None) != (self.time_radius is None):
            raise InputError("A time buffer needs both time= (a column) and time_radius=.")

    def plan(self, deck: Deck) -> Plan:
        cohort = deck.cohort
        locations, units = _locations(cohort, self.coords), cohort.units()
        time = cohort.table.numbers(Name(self.time)) if self.time else np.zeros(len(units))
        places = deck.numbered(linked(_places(np.c_[locations.planar, time]), units))
        radius, source = self._radius(cohort, locations)
        chosen = self._chosen(places.max() + 1, deck.rng)
        order = np.argsort(places, kind="stable")
        ends = np.searchsorted(places[order], [chosen, chosen + 1])
        description = (
            f"{counted(len(chosen), 'visit' if self.time else 'place')} left out in turn, with a "
            f"buffer of {_length(radius, locations)}{source}"
        )
        if self.time:
            is_date = cohort.table.is_date(Name(self.time))
            days = (" day" if self.time_radius == 1 else " days") if is_date else ""
            description += f" within {self.time_radius:g}{days} in {self.time}"
        # Neighbours lose the same training rows, so their errors are alike.
        clusters = _squares(locations.planar, radius) if radius else places
        buffer = _Buffer(locations.planar, radius, time, self.time_radius or 0.0, units)
        tests = [order[start:end] for start, end in ends.T]
        is_idle = radius > 0 and all(len(buffer(own)) == len(own) for own in tests)
        problems = _idle("buffer", "radius=", locations) * is_idle
        return Plan(
            description, numbers(len(tests)), tests, clusters, locations, radius, buffer, problems
        )

    def _chosen(self, count: int, rng: np.random.Generator) -> Array:
        if (self.n or 0) > count:
            raise InputError(
                f"There are more folds ({self.n:,}) than places ({count:,}). Lower n=."
            )
        if (self.n or count) > MAX_FOLDS:
            raise too_many(self.n or count, "Hold out a sample with n=, or use Blocks.")
        return np.sort(rng.permutation(count)[: self.n])

    def _radius(self, cohort: Cohort, locations: Locations) -> tuple[float, str]:
        if self.radius is not None:
            return float(self.radius), ""
        ranges = [
            float(np.median(result.marginals[field.hyperparameters[0].name]))
            for result in cohort.results.values()
            for field in fields_of(result)
            if set(field.places.coordinates) == set(locations.names)
        ]
        if not ranges:
            raise InputError(
                f"The model has no field in {' and '.join(locations.names)} whose range could be "
                "the buffer. Give radius= (or --radius), such as the range of the residuals' "
                "variogram."
            )
        cap = _largest_distance(locations.planar) / 4
        if max(ranges) > cap:
            return cap, " (a quarter of the largest distance)"
        return max(ranges), " (the fitted range)"


@dataclass(frozen=True)
class _Buffer:
    points: Array
    radius: float
    time: Array
    time_radius: float
    units: Array

    def __call__(self, tests: Array) -> Array:
        near, slack = np.zeros(len(self.time), bool), 1 + ON_THE_LINE
        for *point, time in np.unique(np.c_[self.points[tests], self.time[tests]], axis=0):
            offsets = self.points - point
            close = np.einsum("ij,ij->i", offsets, offsets) <= (slack * self.radius) ** 2
            near |= close & (np.abs(self.time - time) <= slack * self.time_radius)
        return np.flatnonzero(np.bincount(self.units, near)[self.units])


def _idle(kind: str, option: str, locations: Locations) -> list[Problem]:
    unit = "metres, not degrees" if locations.projection else "the coordinates' units"
    message = f"No {kind} holds a second place, so the held-out rows keep all their neighbours."
    return [Problem(message, f"Use a larger {option}. It is a length in {unit}.")]


def _locations(cohort: Cohort, coords: Sequence[str] | None) -> Locations:
    return locate(list(cohort.results.values()), coords, cohort.table)


def _length(value: float, locations: Locations) -> str:
    number = f"{value:,.0f}" if value >= 1e3 else f"{value:.4g}"
    return f"{number} m" if locations.projection else number


def _places(points: Array) -> Array:
    return distinct(row_keys(*points.T))[0]


def _centres(points: Array, groups: Array) -> Array:
    """The middle of each group's bounding box, which for one place is exact."""
    order, starts = np.argsort(groups), np.r_[0, np.cumsum(np.bincount(groups))[:-1]]
    low, high = (each.reduceat(points[order], starts) for each in (np.minimum, np.maximum))
    return np.asarray(low + (high - low) / 2)


def _squares(points: Array, size: float) -> Array:
    """Each point's square. Those on the far edges join the last, and make no sliver."""
    steps = (points - points.min(axis=0)) / size
    last = np.maximum(np.ceil(steps.max(axis=0) - ON_THE_LINE) - 1, 0)
    return _places(np.minimum(np.floor(steps + ON_THE_LINE), last))


def _rectangles(points: Array, count: int) -> Array:
    """Each point's part, by cutting the longer side again and again."""
    parts = np.zeros(len(points), int)
    if count > 1:
        order = np.lexsort(points.T[np.argsort(np.ptp(points, axis=0), kind="stable")])
        half = count // 2
        first, second = np.split(order, [round(len(points) * half / count)])
        parts[first] = _rectangles(points[first], half)
        parts[second] = half + _rectangles(points[second], count - half)
    return parts


def _largest_distance(points: Array) -> float:
    if points.shape[1] == 1:
        return float(np.ptp(points))
    corners = shapely.get_coordinates(shapely.convex_hull(shapely.linestrings(points)))
    return float(spatial.distance.pdist(corners[:: 1 + len(corners) // 2_000]).max())
