"""CPU seconds to lay a million cells, predict them, and write and read them as maps."""

import tempfile
import time
import warnings
from pathlib import Path

import shapely

import fieldfit as ff


def timed(name, function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    print(f"{name:32}{time.process_time() - start:7.2f}", flush=True)
    return result


def main(folder):
    soil = ff.datasets.simulate_soil()
    fit = ff.fit("log(carbon) ~ clay + matern(east, north)", soil, crs=32631, seed=1)
    field, cell = shapely.box(0, 0, 800, 500), 0.632
    clay = fit.grid(cell, field, {"clay": 25})
    ff.write(clay.assign(clay=20 + clay.east / 80), folder / "clay.tif")
    timed("grid over the footprint", fit.grid, cell, at={"clay": 25})
    grid = timed("grid with a raster", fit.grid, cell, field, {"clay": folder / "clay.tif"})
    predicted = timed(f"predict {len(grid):,} cells", fit.predict, grid, above=2.5)
    for name in ("map.tif", "map.gpkg", "map.geojson"):
        timed(f"write {name}", ff.write, predicted, folder / name)
        timed(f"read {name}", ff.read, folder / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        main(Path(name))
