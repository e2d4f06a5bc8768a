"""The command for spatially balanced samples and partitions."""

from pathlib import Path
from typing import Any, Literal

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.outcome import Outcome
from fieldfit.errors import choices, counted


def sample(
    data: Path,
    /,
    *,
    size: int | None = None,
    parts: int | None = None,
    method: Literal["nearest", "mutual"] | None = None,
    probabilities: str | None = None,
    weights: str | None = None,
    coords: flags.Coords = None,
    crs: flags.Crs = None,
    seed: flags.Seed = None,
    output: flags.Output = None,
    plot: Path | None = None,
) -> Outcome:
    """Choose rows that spread evenly over the map, or divide all rows so.

    Args:
        data: A table or map of points.
        size: Choose this many rows.
        parts: Keep all rows, and add the column "part", whose labels run from 0 as in Python.
        method: The neighbours that compete for a place in the sample. By default, nearest.
        probabilities: The column of each row's chance. They sum to --size, which may be left out.
        weights: A column to which the chances are proportional, up to a cap of 1.
        output: Write the rows to this table or map, and not to standard output.
        plot: Draw the map in this PNG, PDF or SVG file.
    """
    from fieldfit.fitting import chosen_seed

    _check_request(size, parts, method, probabilities, weights)
    written = files.check_outputs([data], (output, files.table_or_map), (plot, files.picture))
    frame, seed = ff.read(data), chosen_seed(seed)
    places = _places(frame, coords, crs)
    if parts is None:
        chances = _chances(frame, size, probabilities, weights)
        chosen = ff.sample.balanced(places, size, chances, seed, method=method or "nearest")
        rows, samples = frame.iloc[chosen], [chosen]
        what = f"{len(chosen):,} of {counted(len(frame), 'row')}"
    else:
        if "part" in frame:
            raise ff.InputError("The data already have a column 'part'. Rename it or remove it.")
        chosen = ff.sample.partition(places, parts, seed)
        rows, chances = frame.assign(part=chosen), None
        samples = [(chosen == part).nonzero()[0] for part in (0, parts - 1)]
        what = f"{counted(len(frame), 'row')} in {counted(parts, 'part')}, labelled from 0"
    if output:
        ff.write(rows, output, crs, coords=coords)
    if plot:
        files.save_figure(ff.sample.plot(places, chosen), plot)
    own = [ff.sample.balance(places, each, chances) for each in samples]
    chance = ff.sample.balance(places, ff.sample.random(len(places), len(samples[0]), seed))
    shown = None if output else rows
    values = {"seed": seed, "balance": own, "random_balance": chance}
    text = f"{what}, with seed {seed}.\n{_balance_text(own, chance)}"
    values |= {"count": len(rows), "rows": shown}
    return Outcome(text, values, written, csv=shown).after_reading(frame)


def _check_request(
    size: int | None,
    parts: int | None,
    method: str | None,
    probabilities: str | None,
    weights: str | None,
) -> None:
    if parts is None and size is None and probabilities is None:
        raise ff.InputError("Give --size for one sample, or --parts to divide all the rows.")
    if parts is not None and (size, method, probabilities, weights) != (None,) * 4:
        raise ff.InputError(
            "--parts treats all rows alike. Leave out --size, --method, --probabilities and "
            "--weights, which are for one sample."
        )
    if probabilities is not None and weights is not None:
        raise ff.InputError("Give --probabilities or --weights, not both.")


def _places(frame: Any, coords: tuple[str, str] | None, crs: str | None) -> Any:
    import pandas as pd

    from fieldfit.geo.arguments import finite_points
    from fieldfit.geo.positions import positions

    if (where := positions(frame, coords, crs)) is None:
        raise ff.InputError("Name the two coordinates' columns, as in --coords east north.")
    points = finite_points(where.points, " or ".join(where.names))
    places = pd.DataFrame(points, columns=where.names)
    places.attrs["crs"] = where.crs
    return places


def _chances(frame: Any, size: Any, probabilities: str | None, weights: str | None) -> Any:
    name = weights if probabilities is None else probabilities
    if name is None:
        return None
    if name not in frame:
        raise ff.InputError(f"The data have no column '{name}'. {choices(name, frame)}")
    return frame[name] if weights is None else ff.sample.inclusion_probabilities(frame[name], size)


def _balance_text(own: list[float], chance: float) -> str:
    last = f" for the first part, {own[1]:.3f} for the last" if own[1:] else ""
    return (
        f"Voronoi balance (lower is more even): {own[0]:.3f}{last}, against {chance:.3f} for a "
        "random sample."
    )
