"""The words with which people label a row of totals, means or other statistics."""

import re
from typing import Any

import numpy as np
import pandas as pd

_TOTAL = (
    r"(?:sub-?)?totals?|sums?|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|(?:gesamt)?ergebnis"
    r"|totaal|totale|totalt|somme|somma|suma|soma|summa"
)
_MEAN = r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|gemiddelde?|promedio|média"
# "Mittel" and "media" also name products and substrates, so they count only by themselves.
_SUMMARY = rf"(?i)\b(?:{_TOTAL}|{_MEAN})\b|^(?:mittel|media|mw|ø|σ):?$"
_BARE_TOTAL = re.compile(rf"(?i)(?:grand )?(?:{_TOTAL}):?")
_NO_LEVEL = re.compile(r"(?i)(?:l\.?s\.?d\b|hsd\b|c\.?v\.? ?\(?%|grand (?:total|mean)).*")
_STATISTIC = re.compile(
    r"(?i)(?:s\.?[de]\.?[dm]?|st\.?d?\.? ?(?:dev|err)\w*|std|standard ?\w+|stabw|[ée]cart.type"
    r"|c\.?v|gd|var(?:iance)?|min(?:imum)?|max(?:imum)?|median|range|count|n|[pf][- ]?(?:value|pr))"
    r"(?:[ .:(±%].*)?"
)


def summary_labels(column: Any) -> dict[int, str]:
    """The cells that speak of a total or a mean, by row."""
    if column.dtype.kind != "O":
        return {}
    cells = pd.Series(column, copy=False)
    distinct = pd.Series(cells.unique()).dropna().astype(str)
    labels = distinct[distinct.str.contains(_SUMMARY)]
    rows = np.flatnonzero(cells.isin(labels)) if len(labels) else np.zeros(0, int)
    return dict(zip(rows.tolist(), cells.iloc[rows].tolist(), strict=True))


def is_bare_total(label: str) -> bool:
    return bool(_BARE_TOTAL.fullmatch(label))


def is_no_level(label: str) -> bool:
    """Whether no treatment or site is called this, unlike 'Average' or 'SE'."""
    return bool(_NO_LEVEL.fullmatch(label))


def is_statistic(label: str) -> bool:
    return bool(_STATISTIC.fullmatch(label) or is_no_level(label) or re.search(_SUMMARY, label))
