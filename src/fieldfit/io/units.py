"""Cells that state a column's unit."""

import re

_SYMBOL = (
    r"(?:[kMcdmµμun]?(?:g|m|l|L|S|s|mol|eq|Pa|W|J|V|N|Ω)|[dk]?t|ha|ac|bu|lbs?|ft|in|hPa|m?bar|ohm"
    r"|min|h|d|days?|yr|years?|pp[mb]|deg|°[CF]?|K|%|‰)\^?(?:[-−]?[123]|⁻?[¹²³])?"
)
_PRODUCT = rf"{_SYMBOL}(?:[ .·*]{_SYMBOL})*"
_UNIT = re.compile(
    r"(?!(?i:n[./]d)$)"  # "not detected"
    rf"{_PRODUCT}(?: ?/ ?(?:{_PRODUCT}|[^\W\d_]{{3,}}))*"  # kg N/ha, mg kg-1, g/plant
    rf"|[^\W\d_]{{3,}} ?/ ?{_PRODUCT}"  # plants/m2
    r"|[(\[](?:-|(?:[^\W\d]|[%‰°]).*)[)\]]"  # (score), but not (3.5)
)
_RATIO = re.compile(r"(?!./.$)[^\W\d]+ ?/ ?[^\W\d].*")  # but not n/d
_RULE = re.compile(r":?[-–—]+:?")


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def may_be_unit(cell: str) -> bool:
    return is_unit(cell) or bool(_RATIO.fullmatch(cell))


def is_rule(cell: str) -> bool:
    """Dashes stand for no unit, or underline a name as in Markdown."""
    return bool(_RULE.fullmatch(cell))
