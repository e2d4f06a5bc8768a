"""The files that commands write."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fieldfit.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg")
_TABLES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet")

Kind = Callable[[Path], None]  # refuses a name that does not suit


def check_outputs(inputs: Iterable[Path | None], *outputs: tuple[Path | None, Kind]) -> list[Path]:
    """Refuse, before the work starts, a file that could not be written or would replace data.

    Returns the outputs that were asked for.
    """
    from fieldfit.io.atomic import check_writable
    from fieldfit.io.paths import file_of

    taken, wanted = [file_of(path) for path in inputs if path], list[Path]()
    for path, kind in outputs:
        if path is None:
            continue
        check_writable(path)
        if any(_is_same(path, other) for other in (*taken, *wanted)):
            raise InputError(f"'{path}' is already an input or output here. Choose another name.")
        kind(path)
        wanted.append(path)
    return wanted


def _is_same(one: Path, other: Path) -> bool:
    one, other = one.expanduser(), other.expanduser()
    try:
        return one.samefile(other)  # some disks ignore the letters' case
    except OSError:
        return one.resolve() == other.resolve()


def fit(path: Path) -> None:
    if path.suffix.lower() in _TABLES:
        raise InputError(f"A fit is not a table. Save it as '{path.with_suffix('.fit')}', say.")


def table(path: Path) -> None:
    from fieldfit.io.tables import check_extension

    check_extension(path)


def table_or_map(path: Path) -> None:
    from fieldfit.geo.writing import is_map

    is_map(path)


def picture(path: Path) -> None:
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"Cannot draw to '{path}'. End the name in .png, .pdf or .svg.")


def page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page. End '{path}' in .html.")


def save_figure(figure: Figure, path: Path) -> None:
    import matplotlib.pyplot as plt

    from fieldfit.io.atomic import replacing

    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight")
    plt.close(figure)
