"""GeoPackage, GeoJSON and shapefiles, as frames.

GDAL picks a driver by a file's content, and some drivers follow references to other files and to
servers. So each format is opened in a way that only its own driver accepts.
"""

import io
import json
import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import shapely

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.io.frames import check_distinct, with_shapes
from fieldfit.io.gdal import extension, library_for, store
from fieldfit.io.labels import padded_name

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".json": "GeoJSON"}
SHAPEFILE = "ESRI Shapefile"
SHAPEFILE_MARK = b"\0\0\x27\x0a"
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
MAX_UNZIPPED = 4_000_000_000  # bytes
LINK = object()


def read(file: Path, layer: str | None) -> pd.DataFrame:
    """Points supply `x` and `y`. Other shapes are in the column `geometry`."""
    pyogrio, driver = library_for(file), DRIVERS.get(extension(file), SHAPEFILE)
    failures = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError
    count = _feature_count(file) if driver == "GeoJSON" else 0
    try:
        with _source(file, driver, layer) as source:
            layers = [name for name, kind in pyogrio.list_layers(source) if kind]
            chosen = None if driver == SHAPEFILE else _chosen(layers, layer)
            about, _, geometry, columns = pyogrio.raw.read(
                source, layer=chosen, force_2d=True, datetime_as_string=True
            )
        shapes = _of_one_kind(shapely.from_wkb(geometry, on_invalid="fix"))
    except (*failures, shapely.errors.ShapelyError, UnicodeError) as error:
        raise _unreadable(driver) from error
    if len(shapes) < count:
        raise InputError(
            f'Only {len(shapes):,} of its {count:,} features have "type": "Feature". Mend them.'
        )
    names = [*about["fields"], "geometry"]
    check_distinct(names)
    values = [*map(_with_dates, columns, about["dtypes"]), shapes]
    frame = pd.DataFrame(dict(zip(names, values, strict=True)))
    return with_shapes(frame, "geometry", _named(about["crs"]))


def write(frame: pd.DataFrame, shapes: Array, crs: str, path: str | os.PathLike[str]) -> None:
    """One layer, named after the file. For GeoJSON, the shapes must be in WGS 84."""
    pyogrio, driver, buffer = library_for(path), DRIVERS[extension(path)], io.BytesIO()
    kinds = np.unique(shapely.get_type_id(shapes), return_index=True)[1]
    kind, multi = _geometry_type({shape.geom_type for shape in shapes[kinds] if shape is not None})
    taken = [name.lower() for name in frame]
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    if driver == "GPKG":
        check_distinct(taken)  # SQLite ignores the letter case
        options = {"FID": padded_name("fid", taken), "GEOMETRY_NAME": padded_name("geom", taken)}
    try:
        pyogrio.raw.write(
            buffer,
            shapely.to_wkb(shapes, output_dimension=2),
            [_field(frame[name]) for name in frame],
            list(frame),
            field_mask=[frame[name].isna().to_numpy() for name in frame],
            layer=Path(path).stem,
            driver=driver,
            geometry_type=kind,
            crs=crs,
            promote_to_multi=multi,
            layer_options=options,
            # Older GIS releases warn about later versions.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"Cannot write '{path}'. GDAL says: {error}") from error
    store(buffer.getbuffer(), path)


@contextmanager
def _source(file: Path, driver: str, layer: str | None) -> Iterator[str]:
    if driver == "GeoJSON":
        yield f"GeoJSON:{file}"
    elif driver == "GPKG":
        yield 'GPKG:"{}"'.format(file.as_posix().replace('"', r"\""))
    else:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "layer.shp")
            if extension(file) == ".zip":
                _unzip(file, layer, copy)
            else:
                _copy_parts(file, copy)
            yield str(copy)


def _unzip(file: Path, layer: str | None, copy: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED:
                raise InputError(f"It unpacks to over {MAX_UNZIPPED:,} bytes. Unzip it first.")
            found = [n for n in archive.namelist() if extension(n) == ".shp" and "/._" not in n]
            if not found:
                raise InputError("It holds no shapefile. Unzip it, and name a file inside.")
            stems = [PurePosixPath(name).stem for name in found]
            _copy_parts(zipfile.Path(archive, found[stems.index(_chosen(stems, layer))]), copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            "It is not a complete zip file, or has a password. Zip it anew."
        ) from error


def _copy_parts(main: Any, copy: Path) -> None:
    """From a folder or an archive, away from other files that GDAL might take an interest in."""
    for part in main.parent.iterdir():
        if part.stem == main.stem and part.suffix.lower() in SHAPEFILE_PARTS:
            with part.open("rb") as source, copy.with_suffix(part.suffix.lower()).open("wb") as out:
                shutil.copyfileobj(source, out)
    if not _is_whole(copy):
        raise _unreadable(SHAPEFILE)
    if absent := [end for end in (".shx", ".dbf") if not copy.with_suffix(end).exists()]:
        raise InputError(f"The shapefile lacks its {listing(absent)}. Keep all its files together.")
    if not (_is_whole(copy.with_suffix(".shx")) and _is_whole(copy.with_suffix(".dbf"))):
        raise _unreadable(SHAPEFILE)


def _is_whole(part: Path) -> bool:
    """As long as its header says. GDAL passes over what is missing without a word."""
    with part.open("rb") as file:
        header, size = file.read(32), part.stat().st_size
    if len(header) < 32:
        return False
    if part.suffix == ".dbf":
        records, start, width = struct.unpack_from("<IHH", header, 4)
        return bool(size >= start + records * width)
    return header[:4] == SHAPEFILE_MARK and size >= 2 * int.from_bytes(header[24:28], "big")


def _feature_count(file: Path) -> int:
    """GDAL skips malformed features without a word, and would fetch a CRS that is a link."""
    try:
        found = json.loads(file.read_bytes(), object_pairs_hook=_outline, strict=False)
    except json.JSONDecodeError as error:
        raise _unreadable("GeoJSON", f" at line {error.lineno}") from error
    except (UnicodeError, RecursionError) as error:
        raise _unreadable("GeoJSON") from error
    return found if isinstance(found, int) else 0


def _outline(members: list[tuple[str, Any]]) -> object:
    """Of a JSON object: `LINK` if it is one, or its number of features. Inner ones come first."""
    found: object = None
    for key, value in members:
        if value is LINK and key.lower().startswith("crs"):
            raise InputError("Its CRS is a link, which is not followed. Export it in WGS 84.")
        if key.lower().startswith("type") and str(value).lower().startswith(("link", "url")):
            found = LINK
        elif key == "features" and isinstance(value, list) and found is None:
            found = len(value)
    return found


def _unreadable(driver: str, place: str = "") -> InputError:
    return InputError(
        f"GDAL's {driver} driver cannot read it: it is damaged{place}, or in another format. "
        "Export it again from your GIS."
    )


def _chosen(layers: list[str], layer: str | None) -> str:
    if not layers:
        raise InputError("It has no layer of points, lines or polygons. Export one from your GIS.")
    if layer is None and len(layers) > 1:
        raise InputError(
            f"It has several layers: {listing(layers)}. Choose one by ending the path in "
            f"'#{layers[0]}', or with ff.read(path, layer={layers[0]!r})."
        )
    if layer is not None and layer not in layers:
        raise InputError(f"It has no layer '{layer}'. {choices(str(layer), layers)}")
    return layer or layers[0]


def _of_one_kind(shapes: Array) -> Array:
    """Empty shapes become None, and a MultiPoint of one point becomes that point."""
    shapes[shapely.is_empty(shapes)] = None
    dimensions = shapely.get_dimensions(shapes)
    kinds, first = np.unique(dimensions[dimensions >= 0], return_index=True)
    if not len(kinds):
        raise InputError("It has no features with a geometry. Check the export from your GIS.")
    if len(kinds) > 1:
        rows = np.flatnonzero(dimensions >= 0)[first]
        found = listing(f"row {row} is a {shapes[row].geom_type}" for row in rows)
        raise InputError(f"It mixes kinds of geometry: {found}. Export each kind on its own.")
    single = (dimensions == 0) & (shapely.get_num_geometries(shapes) == 1)
    shapes[single] = shapely.get_geometry(shapes[single], 0)
    return shapes


def _with_dates(column: Array, dtype: str) -> Any:
    """Times with an offset become UTC, as in a CSV file."""
    if not dtype.startswith("datetime"):
        return column
    return pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce").tz_localize(None)


def _named(crs: str | None) -> str | None:
    """A GeoPackage without a CRS has a stand-in for one."""
    return None if not crs or "undefined" in crs[:40].lower() else crs


def _geometry_type(kinds: set[str]) -> tuple[str, bool]:
    """The layer's type, and whether single shapes must become multiple ones to have it."""
    bases = {kind.removeprefix("Multi") for kind in kinds}
    if len(bases) != 1:
        return "Unknown", False
    return (f"Multi{bases.pop()}", True) if len(kinds) > 1 else (kinds.pop(), False)


def _field(column: pd.Series) -> Array:
    """In a type that GDAL has. Blanks get a stand-in, which the mask hides."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = column.infer_objects()
    if column.dtype.kind == "M":
        times = column.dt.tz_convert(None) if column.dt.tz else column
        whole_days = times.dt.normalize().equals(times)
        return np.asarray(times.to_numpy().astype(f"datetime64[{'D' if whole_days else 'ms'}]"))
    if kind := {"b": bool, "i": np.int64, "u": np.int64, "f": float}.get(column.dtype.kind):
        values = column.to_numpy(kind, na_value=kind(0))
        return np.asarray(np.where(np.isinf(values), np.nan, values) if kind is float else values)
    return np.asarray(column.astype(str).to_numpy(object))
