"""Tables that are already in memory, as pandas frames with text for column names."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit.errors import InputError, listing

ROUNDED = 0.02  # how far a column may stray from the geometry, as a share of the geometry's span
EXACT_IN_FLOAT = 2**53  # beyond it, floats skip whole numbers


class FrameCRS(NamedTuple):
    """The CRS of a frame's geometry, and the columns that hold that geometry's x and y."""

    crs: str
    x: Sequence[str]
    y: Sequence[str]

    def axes(self, names: Sequence[str]) -> list[str | None] | None:
        """Which of two columns is 'x' and which 'y', or None if the CRS is not theirs."""
        if names[0] in self.x and names[-1] in self.y:
            return ["x", "y"]
        return ["y", "x"] if names[0] in self.y and names[-1] in self.x else None


def frame_crs(frame: pd.DataFrame) -> object:
    """The CRS that came with a frame, if any, to use where the user gives none."""
    crs, columns = frame.attrs.get("crs") or None, frame.attrs.get("crs_columns")
    return FrameCRS(crs, *columns) if crs is not None and columns else crs


def map_attrs(crs: str | None, names: Sequence[str], cell: object = None) -> dict[str, Any]:
    """The attrs of a frame with these east and north columns, which may be the centres of cells."""
    attrs = {"crs": crs, "crs_columns": [[name] for name in names], "cell": cell}
    return {key: value for key, value in attrs.items() if value is not None}


def from_memory(data: Any) -> pd.DataFrame:
    if (geopandas := sys.modules.get("geopandas")) and isinstance(data, geopandas.GeoDataFrame):
        return _from_geopandas(data)
    if isinstance(data, pd.DataFrame):
        return data.set_axis(_names(data.columns), axis="columns")
    if isinstance(data, Mapping):
        return _from_mapping(data)
    # Whoever has a polars frame has imported polars.
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return pd.DataFrame({column.name: _from_polars(column, polars) for column in data})
    raise InputError(
        f"The data cannot be of type {type(data).__name__}. Give a pandas or polars DataFrame, "
        "a dict of columns, or the path of a file."
    )


def check_distinct(names: list[str]) -> None:
    if repeated := [f"'{name}'" for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"More than one column is named {listing(repeated)}. Give each column its own name."
        )


def whole_numbers(values: Any) -> Any:
    """Nullable integers as a NumPy array, unless floats for the blanks would merge identifiers."""
    if not values.isna().any():
        return values.to_numpy(values.dtype.numpy_dtype)
    floats = values.to_numpy(float, na_value=np.nan)
    return values if (np.abs(floats) >= EXACT_IN_FLOAT).any() else floats


def _names(labels: Iterable[object]) -> list[str]:
    names = [str(label) for label in labels]
    check_distinct(names)
    return names


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = dict(zip(_names(data), map(_column, data, data.values()), strict=True))
    lengths = {name: len(each) for name, each in columns.items() if isinstance(each, pd.Series)}
    if len(set(lengths.values())) > 1:
        # One example per length, so that the odd column is never cut from the list.
        examples = {length: name for name, length in reversed(lengths.items())}
        found = listing(f"'{name}' has {length:,}" for length, name in sorted(examples.items()))
        raise InputError(f"The columns differ in length: {found}. Give each one value per row.")
    return pd.DataFrame(
        columns, index=pd.RangeIndex(max(lengths.values(), default=min(len(data), 1)))
    )


def _column(name: object, values: Any) -> Any:
    """A scalar, or a series whose values pair up with the others by position."""
    if isinstance(values, np.ndarray) and values.ndim == 0:
        return values[()]
    if not pd.api.types.is_list_like(values):
        return values
    if not isinstance(values, Mapping | Set) and getattr(values, "ndim", 1) == 1:
        series = pd.Series(values).reset_index(drop=True)
        if series.dtype != object or not any(map(pd.api.types.is_list_like, series)):
            return series
    raise InputError(f"Column '{name}' must be a flat list or array, with one value per row.")


def _from_geopandas(data: Any) -> pd.DataFrame:
    frame = from_memory(pd.DataFrame(data))
    frame = frame.astype({name: object for name in frame if frame[name].dtype.name == "geometry"})
    if data.active_geometry_name not in data:
        return frame
    return with_shapes(frame, str(data.active_geometry_name), data.crs and data.crs.to_string())


def with_shapes(frame: pd.DataFrame, name: str, crs: str | None) -> pd.DataFrame:
    """Points in the column `name` supply x and y. Other shapes stay, as plain objects."""
    import shapely

    shapes = frame[name].to_numpy(object, na_value=None)
    boxes = shapely.bounds(shapes)
    if (shapely.get_type_id(shapes) <= 0).all() and not {"x", "y"} & set(frame):
        frame = frame.drop(columns=name).assign(x=boxes[:, 0], y=boxes[:, 1])
    if crs is not None:
        columns = [_following(frame, boxes[:, axis], boxes[:, axis + 2]) for axis in (0, 1)]
        frame.attrs = {**frame.attrs, "crs": crs, "crs_columns": columns}
    return frame


def _following(frame: pd.DataFrame, low: Any, high: Any) -> list[str]:
    """The numeric columns that stay within each row's shape along one axis."""
    known = np.isfinite(low)
    slack = ROUNDED * (high[known].max() - low[known].min()) if known.any() else 0
    names = []
    for name, column in frame.select_dtypes("number", exclude=["timedelta", "complex"]).items():
        values = column.to_numpy(float, na_value=np.nan)
        close = (values >= low - slack) & (values <= high + slack)
        if close.any() and close[known & ~np.isnan(values)].all():
            names.append(name)
    return names


def _from_polars(column: Any, polars: Any) -> Any:
    """Go through numpy, as `to_pandas` needs pyarrow."""
    if column.dtype == polars.Enum:
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    if column.dtype == polars.Boolean and column.null_count():
        return pd.array(column.to_list(), dtype="boolean")
    if column.dtype in (polars.Int64, polars.UInt64) and column.null_count():
        blank = column.is_null().to_numpy()
        return whole_numbers(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), blank))
    if column.dtype.is_decimal():
        return column.cast(polars.Float64).to_numpy()
    return column.to_list() if column.dtype.is_nested() else column.to_numpy()
