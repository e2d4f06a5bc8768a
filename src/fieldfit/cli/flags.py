"""Flags that several commands share. Each has the name of the Python keyword that it sets."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fieldfit.errors import InputError

SEVERAL = Parameter(consume_multiple=True)
OUTPUT = Parameter(name=["--output", "-o"])

Output = Annotated[Path | None, OUTPUT]
TableOutput = Annotated[
    Output, Parameter(help="Write the table to this .csv, .xlsx or .parquet file.")
]
RowsOutput = Annotated[
    Output, Parameter(help="A .csv, .xlsx or .parquet file. By default, CSV on standard output.")
]
MapOutput = Annotated[
    Output,
    Parameter(
        help="A table (.csv, .xlsx, .parquet) or a map (.tif, .gpkg, .geojson). By default, CSV "
        "on standard output."
    ),
]
SavedFit = Annotated[Path, Parameter(help='A file from "fieldfit fit -o".')]
Level = Annotated[float, Parameter(help="The probability inside the intervals.")]
Seed = Annotated[int | None, Parameter(help="Makes the result repeatable.")]
Progress = Annotated[
    bool | None, Parameter(help="Show progress on standard error. By default only in a terminal.")
]
Scheduler = Annotated[
    str | None,
    Parameter(help="The address of a Dask scheduler, whose workers then do the fitting."),
]
Coords = Annotated[
    tuple[str, str] | None,
    Parameter(help="The columns of east and north, if their names are unusual."),
]
Crs = Annotated[
    str | None,
    Parameter(help="The coordinates' reference system, such as 4326, if the data do not have it."),
]
Outline = Annotated[
    Path | None, Parameter(help="A GIS file or a table of points, to draw over the maps.")
]
Missing = Annotated[
    str, Parameter(help='"drop" leaves out rows with a missing covariate; "raise" refuses them.')
]


def check_plot_flags(plot: Path | None, **flags: object) -> None:
    for name, value in flags.items():
        if value and not plot:
            raise InputError(f"--{name} chooses what --plot draws. Add --plot picture.png, say.")
