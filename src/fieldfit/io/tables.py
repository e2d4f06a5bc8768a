"""Tables in and out: from a file or another library's frame to pandas, and back to a file."""

import os
from pathlib import Path

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io.atomic import replacing


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    if not Path(path).is_file():
        raise InputError(f"There is no file '{path}'.")
    return pd.read_csv(Path(path), float_precision="round_trip")


def as_frame(data: object) -> pd.DataFrame:
    if isinstance(data, str | os.PathLike):
        return read(data)
    return pd.DataFrame(data).rename(columns=str)


def write(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        frame.to_csv(temporary, index=False)
