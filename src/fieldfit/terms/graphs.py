"""Which regions are neighbours, from the forms in which users keep that."""

import os
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.formula.table import is_number, label
from fieldfit.io import tables
from fieldfit.io.frames import from_memory

TOUCHING = 1e-9  # the widest gap between neighbouring polygons, as a share of the map's extent
FORMS = (
    "Give a dict from each region to its neighbours, a list or two-column frame of pairs, a square "
    "frame of 0 and 1 labelled by region, polygons by region, or the quoted path of a CSV of pairs."
)

# A region paired with itself, or with a blank, is only declared to exist.
Pairs = list[tuple[Any, Any]]


class Neighbourhood(NamedTuple):
    regions: tuple[str, ...]  # sorted, so that the order in which they were given has no effect
    adjacency: sparse.csr_array  # symmetric, of 0 and 1, with an empty diagonal


def read_graph(graph: Any, column: str, in_data: list[str]) -> Neighbourhood:
    """`in_data` lists the regions that occur in the data's `column`."""
    ends = [end for pair in _pairs(graph, column, in_data) for end in pair]
    if not all(map(pd.api.types.is_scalar, ends)):
        raise InputError(f"Its regions must be names or numbers. {FORMS}")
    codes, values = pd.factorize(np.array(ends, object))
    labels = [label(value) for value in values]
    regions = sorted(set(labels), key=_natural)
    _refuse_misspelt(regions, in_data)
    numbers = np.r_[pd.Index(regions).get_indexer(labels), -1][codes].reshape(-1, 2)
    first, second = numbers[(numbers >= 0).all(axis=1) & (numbers[:, 0] != numbers[:, 1])].T
    links = sparse.csr_array((np.ones(len(first)), (first, second)), (len(regions),) * 2)
    return Neighbourhood(tuple(regions), (links + links.T).sign())


def _natural(region: str) -> tuple[str, str]:
    """Puts 'plot 9' before 'plot 10'."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), region), region


def _refuse_misspelt(regions: list[str], in_data: list[str]) -> None:
    """A second spelling would pass for a region without data, and cut the true one's links."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().strip(" .")

    known = {plain(name): name for name in in_data}
    for name in sorted(set(regions) - set(in_data)):
        if plain(name) in known:
            raise InputError(
                f"It has '{name}' where the data have '{known[plain(name)]}'. Use one spelling."
            )


def _pairs(graph: Any, column: str, in_data: list[str]) -> Pairs:
    if isinstance(graph, str | os.PathLike):
        return _from_file(graph, in_data)
    if hasattr(graph, "geometry") and isinstance(graph, pd.DataFrame):
        graph = (graph.set_index(column) if column in graph else graph).geometry
    if isinstance(graph, Mapping | pd.Series):
        items = list(graph.items())
        shapes = any(hasattr(value, "geom_type") for _, value in items)
        return _from_polygons(items) if shapes else _from_lists(items)
    if sparse.issparse(graph):
        return _from_matrix(graph, _numbering(graph.shape[0], column, in_data))
    frame = _as_frame(graph)
    if _is_matrix(frame):
        return _from_square_frame(frame, column, in_data)
    return _from_two_columns(frame)


def _as_frame(graph: Any) -> pd.DataFrame:
    if isinstance(graph, pd.DataFrame):
        return graph
    if hasattr(graph, "columns"):
        return from_memory(graph)
    if isinstance(graph, np.ndarray) and graph.ndim == 2:
        return pd.DataFrame(graph)
    rows = list(graph) if pd.api.types.is_list_like(graph) else []
    if not rows or not all(map(pd.api.types.is_list_like, rows)):
        raise InputError(FORMS)
    rows = [list(row) for row in rows]
    if len(set(map(len, rows))) > 1:
        raise InputError(f"Its entries differ in length, and do not say whose they are. {FORMS}")
    return pd.DataFrame(rows, dtype=object)


def _is_matrix(frame: pd.DataFrame) -> bool:
    if frame.shape == (2, 2):
        return bool(frame.isin([0, 1]).all(axis=None))
    return bool(frame.shape[0] == frame.shape[1])


def _from_two_columns(frame: pd.DataFrame) -> Pairs:
    if frame.shape[1] != 2:
        raise InputError(f"It has {len(frame):,} rows and {frame.shape[1]:,} columns. {FORMS}")
    return list(frame.itertuples(index=False, name=None))


def _from_file(path: str | os.PathLike[str], in_data: list[str]) -> Pairs:
    frame = tables.read(path)
    pairs = _from_two_columns(frame)
    known = {*in_data, *(label(end) for pair in pairs for end in pair)}
    if known.intersection(frame.columns):  # the first pair was taken for a header
        raise InputError(
            f"'{path}' starts with regions ({listing(frame.columns)}) where the column names "
            "should be. Start it with a line such as 'region,neighbour'."
        )
    return pairs


def _from_lists(items: Pairs) -> Pairs:
    pairs = []
    for region, others in items:
        if isinstance(others, Mapping):
            _check_weights([weight for weight in others.values() if is_number(weight)])
            others = [other for other, weight in others.items() if weight != 0]
        listed = others if pd.api.types.is_list_like(others) else [others]
        pairs += [(region, other) for other in (region, *listed)]
    return pairs


def _from_polygons(items: Pairs) -> Pairs:
    import shapely

    kinds = ("Polygon", "MultiPolygon")
    if bad := [r for r, s in items if getattr(s, "geom_type", None) not in kinds or s.is_empty]:
        raise InputError(f"It has no polygon for {listing(bad)}. Give every region one.")
    shapes = [shape for _, shape in items]
    west, south, east, north = shapely.total_bounds(shapes)
    gap = TOUCHING * max(east - west, north - south)
    found = shapely.STRtree(shapes).query(shapes, "dwithin", gap)
    return [(items[a][0], items[b][0]) for a, b in found.T.tolist()]


def _from_square_frame(frame: pd.DataFrame, column: str, in_data: list[str]) -> Pairs:
    try:
        matrix = frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"It is square, but does not hold only 0 and 1. {FORMS}") from None
    rows, columns = ([label(name) for name in axis] for axis in frame.axes)
    named = [axis for axis in (rows, columns) if axis != [*map(str, range(len(frame)))]]
    if len(named) < 2 and set(rows) != set(columns):
        rows = columns = named[0]  # the other axis has only pandas' own numbering
    if not named:
        return _from_matrix(matrix, _numbering(len(frame), column, in_data))
    if set(rows) != set(columns) or len(set(rows)) < len(rows):
        raise InputError("Its rows and its columns must name the same regions, once each.")
    return _from_matrix(matrix[:, pd.Index(columns).get_indexer(rows)], rows)


def _from_matrix(matrix: Any, regions: list[str]) -> Pairs:
    if matrix.shape != (len(regions),) * 2:
        raise InputError(f"It has the shape {matrix.shape}, and should be square. {FORMS}")
    entries = sparse.coo_array(sparse.csr_array(matrix))  # which adds up repeated entries
    _check_weights(entries.data)
    links = zip(*entries.nonzero(), strict=True)
    return [(region, region) for region in regions] + [(regions[a], regions[b]) for a, b in links]


def _numbering(count: int, column: str, in_data: list[str]) -> list[str]:
    """The regions of an unlabelled matrix, if the data count them from either 0 or 1."""
    candidates = [[str(first + row) for row in range(count)] for first in (0, 1)]
    fitting = [regions for regions in candidates if set(regions).issuperset(in_data)]
    if len(fitting) != 1:
        raise InputError(
            f"It is a matrix without labels, and '{column}' does not show which of its {count:,} "
            "rows is which region. Give pandas.DataFrame(matrix, index=regions, columns=regions), "
            "or a list of pairs."
        )
    return fitting[0]


def _check_weights(weights: list[Any] | Array) -> None:
    values = np.unique(np.asarray(weights, float))
    if len(others := values[(values != 0) & (values != 1)]):
        raise InputError(
            f"It has weights other than 0 and 1 ({listing((f'{w:.3g}' for w in others), 3)}). "
            "Mark each pair of neighbours with 1, as in (weights > 0)."
        )
