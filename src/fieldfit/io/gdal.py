"""What the GIS formats share: their extensions, and the optional libraries that wrap GDAL."""

import importlib
import os
from pathlib import Path
from typing import Any

from fieldfit.errors import InputError
from fieldfit.io.atomic import replacing

RASTERS = (".tif", ".tiff")
VECTORS = (".gpkg", ".geojson", ".json", ".shp", ".zip")
WRITTEN = (*RASTERS, ".gpkg", ".geojson")


def extension(path: str | os.PathLike[str]) -> str:
    return Path(path).suffix.lower()


def library_for(path: str | os.PathLike[str]) -> Any:
    """rasterio for a raster, and otherwise pyogrio."""
    name = "rasterio" if extension(path) in RASTERS else "pyogrio"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{extension(path)} files need {name}. Install it with: pip install {name}"
        ) from error


def store(content: bytes | memoryview, path: str | os.PathLike[str]) -> None:
    """GDAL writes to memory, as on a disk it leaves sidecar files and can miss a failed write."""
    with replacing(path) as temporary:
        try:
            temporary.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write '{path}': {error.strerror}. Make room.") from error
