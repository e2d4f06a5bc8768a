"""What a path names: a format, and perhaps a sheet or layer, as in trial.xlsx#Yield."""

import os
import re
from pathlib import Path

from fieldfit.io.gdal import VECTORS

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENDINGS = "|".join(map(re.escape, (*WORKBOOKS, *VECTORS)))
_WITH_PART = re.compile(rf"(.+?(?:{_ENDINGS}))#([^/\\]+)", re.IGNORECASE)


def split_part(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The file's own path, and the sheet or layer after '#'. A file of the whole name wins."""
    whole = os.fspath(path)
    match = _WITH_PART.fullmatch(whole)
    # Unlike pathlib's, these two never raise.
    if match is None or os.path.exists(os.path.expanduser(whole)):  # noqa: PTH110, PTH111
        return whole, None
    return match[1], match[2]


def file_of(path: str | os.PathLike[str]) -> Path:
    """The file that reading this path opens."""
    return Path(split_part(path)[0])
