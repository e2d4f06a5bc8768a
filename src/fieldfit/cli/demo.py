"""The demo: from the raw logs of a simulated field to a management map and a report."""

from pathlib import Path

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.geo.writing import is_map

READINGS = 200_000
LINES = [
    "ndvi ~ date + s(er) + te(x, y, k=6)",
    "sigma ~ date",
    "er ~ measured(er50, er100, er200, cov='aligned', unit=cell)",
]
LEAST_AREA = 500  # m²


def run(folder: Path, seed: int) -> None:
    if seed < 0:
        raise ff.InputError("The seed must be at least 0.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ff.InputError(f"Cannot make the folder '{folder}': {error.strerror}.") from None
    logs = ff.datasets.simulate_logs(seed, READINGS)
    for name, log in logs.items():
        ff.write(log, folder / f"{name}.csv")
    print(
        f"1. Simulated {READINGS:,} readings of a 7 ha field: NDVI on four dates (ndvi.csv), and "
        "soil resistivity at three depths (er.csv)."
    )
    cells = ff.align(logs, cell=logs.cell, by="date")
    ff.write(cells, folder / "cells.csv")
    print(f"\n2. Aligned them (cells.csv).\n{cells.summary()}")

    fit = ff.fit(LINES, cells, seed=seed)
    fit.save(folder / "ndvi.fit")
    print(f"\n3. Fitted NDVI to the true resistivity (ndvi.fit).\n{fit}")

    zones = fit.zones("er", min_area=LEAST_AREA)
    files.save_figure(zones.plot(), folder / "zones.png")
    print(f"\n4. Divided the field (zones.png).\n{zones}")
    print(f"The simulation's true peak is at {logs.turning_point:g}.")

    print(f"\n5. {_write_maps(fit, zones, logs.cell, folder)}")
    fit.report(folder / "report.html")
    print(f"\n6. Open {folder / 'report.html'} for the model's checks and plots.")


def _write_maps(fit: ff.Fit, zones: ff.Zones, cell: float, folder: Path) -> str:
    try:
        is_map(folder / "ndvi.tif"), is_map(folder / "zones.gpkg")
    except ff.InputError as error:
        return f"No maps for a GIS were written. {error}"
    zones.write(folder / "zones.gpkg")
    ff.write(fit.predict(fit.grid(cell), above=0.6), folder / "ndvi.tif")
    return "Wrote the zones (zones.gpkg) and each date's predicted NDVI (ndvi.tif) for a GIS."
