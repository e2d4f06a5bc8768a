"""Which rows each subset gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldfit import sample
from fieldfit.alignment.columns import CELL
from fieldfit.arguments import check_count
from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.formula.syntax import Call, Literal, Name, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.geo.cells import usual_names
from fieldfit.geo.projection import projection_for
from fieldfit.io.frames import frame_crs
from fieldfit.model.specification import Specification
from fieldfit.subsets.sources import Source
from fieldfit.validation.cohort import linked
from fieldfit.validation.folds import members

SAMPLINGS = ("partition", "balanced", "random")
USUAL_PARTS, USUAL_SIZE = 10, 100_000
MAX_PARTS = 2_000
FEWEST_ROWS = 20


@dataclass(frozen=True)
class Design:
    description: str
    rows: list[Array]  # of each subset, sorted
    overlap: float  # the share of one subset's rows that another has too
    coordinates: list[str]
    columns: set[str]  # those, and any that hold rows together


def design(
    specification: Specification,
    source: Source,
    parts: int | None,
    sampling: str,
    size: int | None,
    coords: Sequence[str] | None,
    crs: object,
    rng: np.random.Generator,
) -> Design:
    parts, size = _checked(source.rows, parts, sampling, size)
    names = _coordinates(specification, source, coords)
    if sampling == "balanced" and not names:
        raise InputError("Balanced subsets need coordinates. Name them, as in coords=['x', 'y'].")
    nodes = _together(specification, source)
    together = {name for node in nodes for name in node.names()}
    kept, units = " and ".join(map(as_written, nodes)), None
    if nodes:
        table = Table(source.columns([name for name in source.names if name in together]))
        units = linked(*(table.labels(node)[0] for node in nodes))
    count = source.rows if units is None else int(units.max()) + 1
    if count < 2 * parts:
        raise InputError(f"There are only {count:,} levels of {kept}, too few for {parts} subsets.")
    points = _points(source, names, crs, units) if names and sampling != "random" else None
    if sampling == "partition":
        labels = (
            rng.permutation(count) % parts
            if points is None
            else sample.partition(points, parts, rng)
        )
        rows = members(labels if units is None else labels[units])
    else:
        each = max(round(size * count / source.rows), 1)
        rows = [
            sample.random(count, each, rng)
            if points is None
            else sample.balanced(points, each, seed=rng)
            for _ in range(parts)
        ]
        rows = [
            np.sort(own) if units is None else np.flatnonzero(np.isin(units, own)) for own in rows
        ]
    kind = "disjoint" if sampling == "partition" else "overlapping"
    kind += ", random" if points is None else ", spatially balanced"
    text = f"{parts:,} {kind} subsets of about {size:,} of {source.rows:,} rows"
    overlap = 0.0 if sampling == "partition" else size / source.rows
    return Design(
        text + f", with each {kept} whole" * bool(kept), rows, overlap, names, {*names, *together}
    )


def _checked(rows: int, parts: int | None, sampling: str, size: int | None) -> tuple[int, int]:
    if sampling not in SAMPLINGS:
        raise InputError(f"There is no sampling {sampling!r}. {choices(str(sampling), SAMPLINGS)}")
    if size is not None:
        check_count("size", size, 1)
        if size >= rows:
            raise InputError(f"size= must be below the data's {rows:,} rows, not {size:,}.")
        if sampling == "partition" and parts is not None:
            raise InputError(
                "A partition takes parts= or size=. For both, use sampling='balanced'."
            )
    if parts is None and sampling == "partition":
        parts = math.ceil(rows / size) if size else max(math.ceil(rows / USUAL_SIZE), USUAL_PARTS)
    check_count("parts", parts := USUAL_PARTS if parts is None else parts, 2)
    if parts > MAX_PARTS:
        raise InputError(f"That makes {parts:,} subsets, and the most is {MAX_PARTS:,}.")
    size = rows // parts if sampling == "partition" else size or min(rows // parts, USUAL_SIZE)
    if size < FEWEST_ROWS:
        raise InputError(
            f"Subsets of {size} rows are too small; they need {FEWEST_ROWS}. Use fewer parts=, or "
            "fit all the rows at once."
        )
    return parts, size


def _coordinates(
    specification: Specification, source: Source, coords: Sequence[str] | None
) -> list[str]:
    """Those that are given, else a field's, and else columns with the usual names."""
    if coords is not None:
        names = [coords] if isinstance(coords, str) else list(coords)
        for name in (name for name in names if name not in source.names):
            raise InputError(
                f"The data have no column '{name}'. {choices(str(name), source.names)}"
            )
        return names
    for call in (node for node in specification.nodes() if isinstance(node, Call)):
        names = list(dict.fromkeys(name for node in call.arguments for name in node.names()))
        is_field = call.function in ("matern", "gp") and len(names) == len(call.arguments)
        if is_field and set(names) <= set(source.names):
            return names
    response = specification.lines().response.names()
    return usual_names(name for name in source.names if name not in response)


def _together(specification: Specification, source: Source) -> list[Node]:
    """Rows that share a true value or a series must stay together.

    An aligned table's cells always do. Only its readings tell if a cell is a unit, and those of a
    large file are not read here.
    """
    lines, found = specification.lines(), list[Node | None]()
    for options in (
        dict(side.measured.keywords) for side in lines.latents.values() if side.measured
    ):
        is_aligned = options.get("cov") == Literal("aligned") and CELL in source.names
        found.append(options.get("unit", Name(CELL) if is_aligned else None))
    if lines.mean.ar:
        if (group := dict(lines.mean.ar.keywords).get("group")) is None:
            raise InputError(
                f"Subsets would thin the one series of {lines.mean.ar}, and change what its "
                "coefficients mean. Give it group=, such as a column that numbers the weeks."
            )
        found.append(group)
    return list(dict.fromkeys(filter(None, found)))


def _points(source: Source, names: list[str], crs: object, units: Array | None) -> Array:
    """Of each unit's first row. A row without a place still goes to some subset."""
    table = Table(source.columns(names))
    points = np.column_stack([table.numbers(Name(name), missing=True) for name in names])
    crs = frame_crs(table.frame) if crs is None else crs
    points = points if units is None else points[np.unique(units, return_index=True)[1]]
    if (blank := np.isnan(points).any(axis=1)).all():
        raise InputError(f"The coordinates ({', '.join(names)}) are blank in all rows.")
    points[blank] = points[blank.argmin()]
    projection = projection_for(points, names, crs)
    return projection.to_plane(points) if projection else points
