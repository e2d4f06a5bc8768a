"""A column as the file spells it, before it has a type."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN"])
# These are missing only among numbers, dates or booleans: "Na", "null" and "-" can be levels.
_PLACEHOLDERS = frozenset(
    ["na", "n/a", "n.a.", "nan", "nat", "null", "missing", ".", "-", "--", "–", "—", "?"]
) | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#spill!", "#calc!"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Cells:
    """Row i holds `spellings[codes[i]]`, so that each spelling is interpreted only once."""

    spellings: list[str]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, raw: Sequence[str]) -> "Cells":
        codes, distinct = pd.factorize(np.asarray(raw, dtype=object))
        return cls(distinct.tolist(), codes).tidied()

    def tidied(self) -> "Cells":
        return Cells([tidy(cell) for cell in self.spellings], self.codes)


def tidy(cell: str) -> str:
    """Remove differences that nobody can see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.replace("\ufeff", "").replace("\u200b", ""))
    return cell if cell[:1] == "'" and _FORMULA.match(cell) else cell.strip()


def spelling(cell: object) -> str:
    """A sheet's typed cell as text."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def plain_spaces(name: str) -> str:
    """With one space for each line break or other white space, so that it can be typed."""
    return " ".join(name.split())


def is_absent(cell: str) -> bool:
    return cell in MISSING or cell.lower() in _PLACEHOLDERS


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
