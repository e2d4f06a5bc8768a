"""The commands that draw a saved fit."""

from pathlib import Path
from typing import Annotated

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.outcome import Outcome, from_fit


def plot(
    fit: flags.SavedFit,
    /,
    which: Annotated[list[str] | None, flags.SEVERAL] = None,
    *,
    term: str | None = None,
    by: str | None = None,
    priors: bool = False,
    intervals: bool = True,
    level: flags.Level = 0.95,
    mesh: bool = False,
    outline: flags.Outline = None,
    coords: flags.Coords = None,
    output: flags.Output = None,
) -> Outcome:
    """Draw an overview, or the plots that you name.

    Args:
        which: Any of coefficients, hyperparameters, smooths, surfaces, field, mesh, random, curves,
            predictor, fitted, observed, pit, qq, boxplots, variogram, autocorrelation and traces.
        term: Show only this term, covariate or name in the summary.
        by: The column that groups the boxplots, by default the model's first factor.
        priors: Add the priors to the densities.
        intervals: Show credible intervals and bands.
        mesh: Draw the mesh over a field's maps.
        output: A PNG, PDF or SVG file. By default a PNG beside the fit, with its name.
    """
    fitted, picture = ff.load(fit), output or _beside(fit, ".png")
    written = files.check_outputs([fit, outline], (picture, files.picture))
    figure = fitted.plot(
        which,
        term=term,
        by=by,
        priors=priors,
        intervals=intervals,
        level=level,
        mesh=mesh,
        outline=outline,
        coords=coords,
    )
    files.save_figure(figure, picture)
    return from_fit(fitted, f"Wrote {picture}", {}, written)


def report(
    fit: flags.SavedFit, /, *, output: flags.Output = None, progress: flags.Progress = None
) -> Outcome:
    """Write one web page with the model, its checks, tables and plots.

    Args:
        output: The HTML file. By default it lies beside the fit, and has its name.
    """
    fitted, page = ff.load(fit), output or _beside(fit, ".html")
    written = files.check_outputs([fit], (page, files.page))
    fitted.report(page, progress=progress)
    return from_fit(fitted, f"Wrote {page}", {}, written)


def _beside(fit: Path, extension: str) -> Path:
    return fit.parent / f"{fit.stem}{extension}"
