"""GeoTIFF files: as a table of cells, sampled at points, and written from bands."""

import glob
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, listing
from fieldfit.io.frames import check_distinct, map_attrs
from fieldfit.io.gdal import library_for, store

MAX_VALUES = 50_000_000  # held at once: in a table of cells, or in one of the file's blocks
MAX_SAMPLED = 2_000_000_000  # pixels in all the windows that are read for one covariate
WINDOW = 1024


class Layout(NamedTuple):
    """A north-up raster. The steps are a pixel's sides."""

    west: float
    north: float
    x_step: float
    y_step: float
    columns: int
    rows: int

    def pixels(self, points: Array) -> Array:
        """Each point's pixel, numbered along the rows from the north-west, or −1 outside."""
        column = (points[:, 0] - self.west) / self.x_step
        row = (self.north - points[:, 1]) / self.y_step
        return _numbered(column, row, self.columns, self.rows)


def read(file: Path) -> pd.DataFrame:
    """The centres `x` and `y` of the pixels that have any data, and a column for each band."""
    with _opened(file) as raster:
        if (count := raster.width * raster.height * raster.count) > MAX_VALUES:
            raise InputError(
                f"It has {count:,} values, and the most for a table is {MAX_VALUES:,}. Crop it, or "
                "sample it with fit.grid(cell, at={name: path})."
            )
        names = _band_names(raster, file)
        check_distinct(["x", "y", *names])
        bands = np.array([_values(raster, band) for band in range(raster.count)])
        row, column = np.nonzero(~np.isnan(bands).all(axis=0))
        if not len(row):
            raise InputError("None of its pixels has data. Check its nodata value.")
        x, y = _mapped(raster.transform, column + 0.5, row + 0.5)
        values = dict(zip(names, bands[:, row, column], strict=True))
        frame = pd.DataFrame({"x": x, "y": y, **values})
        frame.attrs = map_attrs(_crs(raster), ["x", "y"], raster.res)
        return frame


def sample(file: Path, name: str, points_in: Callable[[str | None], Array]) -> Array:
    """The pixel under each point, of the only band or the one called `name`. NaN is no data.

    `points_in` gives the points in the raster's CRS.
    """
    with _opened(file) as raster:
        names = _band_names(raster, file)
        if len(names) > 1 and name not in names:
            raise InputError(
                f"None of its bands ({listing(names)}) is called '{name}'. Save that band alone, "
                "or give ff.read(path) with its column renamed."
            )
        with np.errstate(invalid="ignore"):  # a point with no place in this CRS is infinite
            column, row = _mapped(~raster.transform, *points_in(_crs(raster)).T)
            pixels = _numbered(column, row, raster.width, raster.height)
        values, inside = np.full(len(pixels), np.nan), np.flatnonzero(pixels >= 0)
        band = names.index(name) if name in names else 0
        values[inside] = _by_window(raster, band, *np.divmod(pixels[inside], raster.width))
        return values


def write(
    path: str | os.PathLike[str],
    layout: Layout,
    crs: str,
    names: Sequence[str],
    bands: Iterable[Array],
    dtype: type,
) -> None:
    """Each band is (row, column), with NaN for no data."""
    rasterio = library_for(path)
    profile = {
        "driver": "GTiff",
        "width": layout.columns,
        "height": layout.rows,
        "count": len(names),
        "dtype": dtype,
        "crs": crs,
        "transform": rasterio.Affine(
            layout.x_step, 0, layout.west, 0, -layout.y_step, layout.north
        ),
        "nodata": np.nan,
    }
    packing = {"compress": "deflate", "predictor": 3, "tiled": True, "interleave": "band"}
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        with memory.open(**profile, **packing, bigtiff="if_safer") as raster:
            for number, band in enumerate(bands, 1):
                raster.write(band, number)
            raster.descriptions = tuple(names)
        with memory.open() as raster:
            if not raster.crs:
                raise InputError("A GeoTIFF cannot hold this CRS. Write a .gpkg file instead.")
        store(memory.getbuffer(), path)
    # A GIS would show the statistics and overviews that it kept of the file that was replaced.
    for ending in (".aux.xml", ".ovr"):
        Path(f"{Path(path).expanduser()}{ending}").unlink(missing_ok=True)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    """The driver is named, as others follow a file's references to other files and to servers."""
    rasterio = library_for(file)
    unplaced = rasterio.errors.NotGeoreferencedWarning
    try:
        with warnings.catch_warnings(action="ignore", category=unplaced):
            # GDAL would open masks and overviews with any driver.
            for beside in file.parent.glob(f"{glob.escape(file.stem)}.*"):
                if beside.suffix.lower() in (".msk", ".ovr"):
                    rasterio.open(beside, driver="GTiff").close()
            raster = rasterio.open(file, driver="GTiff")
        with raster:
            _check(raster)
            yield raster
    except rasterio.errors.RasterioError as error:
        raise InputError(
            "GDAL's GTiff driver cannot read it, or a .msk or .ovr file beside it: it is damaged, "
            "or in another format. Export it again as a GeoTIFF."
        ) from error


def _check(raster: Any) -> None:
    if raster.tags(ns="OVERVIEWS"):
        raise InputError("It refers to another file for its overviews. Export it without them.")
    if raster.transform.is_identity or raster.transform.is_degenerate:
        raise InputError("It does not say where its pixels lie. Georeference it in a GIS.")
    if raster.dtypes[0].startswith("complex"):
        raise InputError("Its values are complex numbers. Export their real part or modulus.")
    if (count := math.prod(raster.block_shapes[0])) > MAX_VALUES:
        raise InputError(
            f"It is stored in blocks of {count:,} pixels, and the most is {MAX_VALUES:,}. Export "
            "it with tiles."
        )


def _by_window(raster: Any, band: int, row: Array, column: Array) -> Array:
    windows = pd.Series(row).groupby(row // WINDOW * raster.width + column // WINDOW).indices
    if len(windows) * WINDOW**2 > MAX_SAMPLED:
        raise InputError(
            f"The cells span over {MAX_SAMPLED:,} of its pixels. Resample it to larger pixels."
        )
    values = np.empty(len(row))
    for own in windows.values():
        down, across = row[own], column[own]
        window = (down.min(), down.max() + 1), (across.min(), across.max() + 1)
        values[own] = _values(raster, band, window)[down - down.min(), across - across.min()]
    return values


def _values(raster: Any, band: int, window: Any = None) -> Array:
    stored = raster.read(band + 1, window=window, masked=True).astype(float).filled(np.nan)
    stored[np.isinf(stored)] = np.nan
    return np.asarray(stored * raster.scales[band] + raster.offsets[band])


def _band_names(raster: Any, file: Path) -> list[str]:
    return [
        name or (file.stem if raster.count == 1 else f"band{number}")
        for number, name in enumerate(raster.descriptions, 1)
    ]


def _crs(raster: Any) -> str | None:
    return str(raster.crs.to_string()) if raster.crs else None


def _mapped(affine: Any, x: Array, y: Array) -> tuple[Array, Array]:
    return affine.a * x + affine.b * y + affine.c, affine.d * x + affine.e * y + affine.f


def _numbered(column: Array, row: Array, columns: int, rows: int) -> Array:
    # Rounding must not scatter points on a pixel's edge to both its sides.
    column, row = np.floor(column + 1e-6), np.floor(row + 1e-6)
    inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    return np.where(inside, row * columns + column, -1).astype(np.int64)
