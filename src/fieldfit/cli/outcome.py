"""What a command returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldfit.io.labels import with_labels

if TYPE_CHECKING:
    import pandas as pd

    from fieldfit import Fit
    from fieldfit.problem import Problem


@dataclass(frozen=True)
class Outcome:
    """A finished command's result. Its files are written, and nothing has been printed."""

    text: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)  # the command's own keys in JSON
    files: Sequence[Path] = ()
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    csv: pd.DataFrame | None = None  # takes standard output, and moves the text to standard error

    def after_reading(self, frame: pd.DataFrame) -> Outcome:
        """With a note on the rows that the frame's reader skipped."""
        notes = frame.attrs.get("notes", ())
        lines = [self.text, *(f"Note: {note}" for note in notes)]
        return replace(self, text="\n".join(filter(None, lines)), notes=[*notes, *self.notes])


def from_fit(
    fitted: Fit,
    text: str,
    values: Mapping[str, Any],
    files: Sequence[Path],
    csv: pd.DataFrame | None = None,
) -> Outcome:
    """Whatever is computed from a fit inherits its problems and notes."""
    return Outcome(text, values, files, fitted.check().problems, fitted.notes, csv)


def from_rows(fitted: Fit, rows: pd.DataFrame, files: Sequence[Path]) -> Outcome:
    """Rows can be millions, so they are printed only if no file has them."""
    shown = None if files else with_labels(rows)
    return from_fit(fitted, "", {"count": len(rows), "rows": shown}, files, shown)
