"""The command for management zones."""

from pathlib import Path
from typing import Annotated, Literal

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome, from_fit


def zones(
    fit: flags.SavedFit,
    /,
    covariate: str,
    *,
    cuts: Annotated[list[float] | None, flags.SEVERAL] = None,
    min_area: float | None = None,
    level: flags.Level = 0.95,
    grid: Path | None = None,
    crs: str | None = None,
    coords: flags.Coords = None,
    output: flags.Output = None,
    plot: Path | None = None,
    which: Annotated[list[Literal["curve", "map", "probability"]] | None, flags.SEVERAL] = None,
    outline: flags.Outline = None,
) -> Outcome:
    """Divide the field where a covariate's curve turns or bends.

    Args:
        covariate: A number in the model, which may be latent.
        cuts: Your own cut-offs, separated by spaces.
        min_area: Smaller patches join a neighbouring zone. In square metres for degrees.
        crs: The coordinates' reference system, for a map from a fit that has none.
        grid: Cells to divide in place of the fitted ones, with the covariate's values.
        output: Write the polygons to a .gpkg or .geojson file, or the cells to a .tif or table.
        plot: Draw the curve and the maps in this PNG, PDF or SVG file.
        which: The parts of that picture. By default all.
    """
    written = files.check_outputs(
        [fit, grid, outline], (output, files.table_or_map), (plot, files.picture)
    )
    flags.check_plot_flags(plot, which=which, outline=outline)
    fitted = ff.load(fit)
    found = fitted.zones(covariate, cuts, min_area, level=level, grid=grid, coords=coords)
    if output:
        found.write(output, crs)
    if plot:
        files.save_figure(found.plot(which, outline=outline), plot)
    values = {"cuts": tables.flat(found.cuts), "zones": tables.flat(found.summary())}
    return from_fit(fitted, str(found), values, written)
