"""Block means of points, and the covariance of their errors."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, spatial

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning, InputError, choices, listing
from fieldfit.geo.arguments import finite_points, refuse_other_order
from fieldfit.geo.cells import Cells, plane_for
from fieldfit.geo.evidence import recovered_attrs
from fieldfit.geo.inflation import covariance_matrix
from fieldfit.geo.matern import Matern
from fieldfit.geo.pair_sums import EXACTLY_NEGLIGIBLE, MOST_EXACT, NEGLIGIBLE, pair_sums, reach_of
from fieldfit.geo.positions import checked_pair, coordinate_pairs, east_first
from fieldfit.geo.projection import crs_of, refuse_restating
from fieldfit.io.frames import frame_crs, map_attrs
from fieldfit.io.tables import as_frame

MOST_DENSE = 5_000  # cells
MAX_PAIRS = 30_000_000  # of correlated cells


@dataclass(frozen=True)
class Upscaled:
    """What `upscale` gives.

    Attributes:
        cells: For each occupied ``cell``: its centre, each numeric column's mean, the ``count`` of
            points, and the ``error_var`` of such a mean.
        covariance: Of the errors, in the order of `cells`. Beyond 5,000 cells it is sparse.
    """

    cells: pd.DataFrame
    covariance: Any = field(repr=False)


def upscale(
    data: Any,
    *,
    coords: Sequence[str] | None = None,
    cell: float,
    error: Any,
    crs: object = None,
) -> Upscaled:
    """Average points into square cells, and carry their known error along.

    Args:
        data: A table of points.
        coords: Its two coordinates. By default, columns with names such as ``x`` and ``y``.
        cell: A cell's side, in the coordinates' units, or in metres for degrees.
        error: That of the points: a `Matern`, a covariance matrix, or for independent errors
            their variance or the name of its column.
        crs: The coordinates' reference system.
    """
    frame = as_frame(data)
    refuse_other_order(error, data, "error")
    if crs is None:
        frame.attrs = recovered_attrs(frame)
    names = coordinate_names(frame, coords)
    refuse_restating(crs_of(names, frame_crs(frame)), crs)
    given = finite_points(frame[names], "The coordinates")
    plane = plane_for(given, names, frame_crs(frame) if crs is None else crs)
    lattice = Cells.covering(points := plane.from_given(given), cell)
    numbers, groups = np.unique(lattice.numbers(points), return_inverse=True)
    counts, centres = np.bincount(groups), lattice.centres(numbers)
    averaging = sparse.csr_array((1 / counts[groups], (groups, np.arange(len(groups)))))
    if isinstance(error, Matern):
        covariance = _of_matern(error, points, groups, centres, lattice.size)
    else:
        covariance = averaging @ _as_matrix(error, frame) @ averaging.T
    if sparse.issparse(covariance) and len(numbers) <= MOST_DENSE:
        covariance = covariance.toarray()
        covariance = _definite(covariance) if len(points) > MOST_EXACT else covariance
    axes = ["x", "y"] if plane.degrees else names
    own = {"cell": numbers, **dict(zip(names, plane.to_given(centres).T, strict=True))}
    own |= dict(zip(axes, centres.T, strict=True))
    last = {"count": counts, "error_var": covariance.diagonal()}
    means = _means(frame.drop(columns=names), averaging)
    means = {f"mean_{name}" if name in own | last else name: each for name, each in means.items()}
    cells = pd.DataFrame(own | means | last)
    cells.attrs = map_attrs(plane.crs, axes, lattice.size)
    return Upscaled(cells, covariance)


def coordinate_names(frame: pd.DataFrame, coords: Sequence[str] | None) -> list[str]:
    """East is first."""
    if coords is None and not (coords := next(iter(coordinate_pairs(frame)), [])):
        raise InputError("Name the two coordinates' columns, as in coords=['east', 'north'].")
    return east_first(checked_pair(coords, frame), frame_crs(frame))


def _means(frame: pd.DataFrame, averaging: sparse.csr_array) -> dict[str, Array]:
    values = frame.select_dtypes("number", exclude=["timedelta", "complex"])
    if blank := [name for name in values if values[name].isna().any()]:
        message = (
            f"There are blanks in {listing(blank)}. A mean of the other points would have another "
            "error, so those cells are left blank. Drop such rows first to keep the cells."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    return {name: averaging @ values[name].to_numpy(float, na_value=np.nan) for name in values}


def _as_matrix(error: Any, frame: pd.DataFrame) -> Any:
    if isinstance(error, str):
        if error not in frame:
            raise InputError(f"The data have no column '{error}'. {choices(error, frame)}")
        error = pd.to_numeric(frame[error], errors="coerce").to_numpy(float, na_value=np.nan)
    if isinstance(error, Real) or np.shape(error) == (len(frame),):
        error = sparse.diags_array(np.asarray(error) * np.ones(len(frame)))
    matrix = covariance_matrix(error, "Unless it is a Matern or a variance, error=")
    if matrix.shape[0] != len(frame):
        raise InputError(f"error= has {matrix.shape[0]:,} rows, but the data have {len(frame):,}.")
    return matrix


def _of_matern(
    error: Matern, points: Array, groups: Array, centres: Array, side: float
) -> sparse.csr_array:
    negligible = EXACTLY_NEGLIGIBLE if len(points) <= MOST_EXACT else NEGLIGIBLE
    reach = error.range * reach_of(error.nu, negligible) + np.sqrt(2) * side
    tree, count = spatial.KDTree(centres), len(centres)
    some = centres[:: 1 + count // 200]
    if tree.query_ball_point(some, reach, return_length=True).mean() * count / 2 > MAX_PAIRS:
        raise InputError(
            f"The {count:,} cells are correlated in over {MAX_PAIRS:,} pairs. Use a larger cell=."
        )
    pairs = np.r_[
        np.c_[np.arange(count), np.arange(count)], tree.query_pairs(reach, output_type="ndarray")
    ]
    weights = error.sd / np.bincount(groups)[groups]
    sums = pair_sums(points, weights, groups, pairs, error.range, error.nu)
    sums[:count] /= 2
    half = sparse.csr_array((sums, tuple(pairs.T)), (count, count))
    return half + half.T


def _definite(covariance: Array) -> Array:
    """Approximate sums can leave a smooth error's matrix with small negative eigenvalues."""
    if not linalg.lapack.dpotrf(covariance)[1]:
        return covariance
    lowest = linalg.eigvalsh(covariance, subset_by_index=[0, 0])[0]
    return np.asarray(covariance + 2 * abs(lowest) * np.eye(len(covariance)))
