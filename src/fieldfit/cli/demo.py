"""The demo: from the raw logs of a simulated field to a management map and a report."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import files, flags, streams
from fieldfit.cli.outcome import Outcome, from_fit

READINGS = 200_000
LINES = [
    "ndvi ~ date + s(er) + te(x, y, k=6)",
    "sigma ~ date",
    "er ~ measured(er50, er100, er200, cov='aligned', unit=cell)",
]
LEAST_AREA = 500  # m²
MODEL_FILE = """\
formula = ["yield ~ N + I(N^2) + (1 | block)"]
family = "gaussian"

[priors]
sigma = "pc_sd(1, 0.05)"
"""


def demo(
    *,
    output: Annotated[Path, flags.OUTPUT] = Path("fieldfit-demo"),
    seed: int = 1,
    tables_only: Annotated[bool, Parameter(negative=())] = False,
) -> Outcome:
    """Take a simulated field from sensor logs to zones and a report.

    It also writes the small simulated tables that the other commands' examples use.

    Args:
        output: The folder for the logs, the fit, the maps and the report.
        seed: Another seed gives another field.
        tables_only: Write just those small tables.
    """
    if seed < 0:
        raise ff.InputError("The seed must be at least 0.")
    folder = _Folder(output)
    tables = _write_tables(folder, seed)
    if tables_only:
        return Outcome(tables, files=folder.written)
    fit, steps = _tour(folder, seed)
    text = "\n\n".join([tables, *(f"{n}. {step}" for n, step in enumerate(steps, 1))])
    return from_fit(fit, text, {}, folder.written)


class _Folder:
    """Remembers the files that it has named."""

    def __init__(self, path: Path) -> None:
        self.path, self.written = path.expanduser(), list[Path]()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ff.InputError(f"Cannot make the folder '{path}': {error.strerror}.") from None

    def file(self, name: str) -> Path:
        self.written.append(self.path / name)
        return self.written[-1]


def _write_tables(folder: _Folder, seed: int) -> str:
    from fieldfit.io.atomic import replacing

    ff.write(ff.datasets.simulate_trial(seed=seed), folder.file("trial.csv"))
    with replacing(folder.file("trial.toml")) as temporary:
        temporary.write_text(MODEL_FILE, "utf-8")
    soil = ff.datasets.simulate_soil(100, seed).drop(columns=["east", "north"])
    ff.write(soil, folder.file("soil.csv"))
    ff.write(ff.datasets.simulate_growth(seed=seed), folder.file("trees.csv"))
    return (
        f"Simulated tables to practise on are in {folder.path}: a nitrogen trial (trial.csv, with "
        "the model trial.toml), soil samples (soil.csv) and tree heights (trees.csv)."
    )


def _tour(folder: _Folder, seed: int) -> tuple["ff.Fit", list[str]]:
    streams.tell("Simulating and aligning the logs...")
    logs = ff.datasets.simulate_logs(seed, READINGS)
    for name, log in logs.items():
        ff.write(log, folder.file(f"{name}.csv"))
    cells = ff.align(logs, cell=logs.cell, by="date")
    ff.write(cells, folder.file("cells.csv"))

    streams.tell("Fitting...")
    fit = ff.fit(LINES, cells, seed=seed)
    fit.save(folder.file("ndvi.fit"))

    streams.tell("Making the zones, the maps and the report...")
    zones = fit.zones("er", min_area=LEAST_AREA)
    files.save_figure(zones.plot(), folder.file("zones.png"))
    maps = _write_maps(fit, zones, logs.cell, folder)
    fit.report(page := folder.file("report.html"))
    return fit, [
        f"Simulated {READINGS:,} readings of a 7 ha field: NDVI on four dates (ndvi.csv), and "
        "soil resistivity at three depths (er.csv).",
        f"Aligned them (cells.csv).\n{cells.summary()}",
        f"Fitted NDVI to the true resistivity (ndvi.fit).\n{fit}",
        f"Divided the field (zones.png).\n{zones}\n"
        f"The simulation's true peak is at {logs.turning_point:g}.",
        maps,
        f"Open {page} for the model's checks and plots.",
    ]


def _write_maps(fit: "ff.Fit", zones: Any, cell: float, folder: _Folder) -> str:
    try:
        for name in ("ndvi.tif", "zones.gpkg"):
            files.table_or_map(folder.path / name)
    except ff.InputError as error:
        return f"No maps for a GIS were written. {error}"
    zones.write(folder.file("zones.gpkg"))
    ff.write(fit.predict(fit.grid(cell), above=0.6), folder.file("ndvi.tif"))
    return "Wrote the zones (zones.gpkg) and each date's predicted NDVI (ndvi.tif) for a GIS."
