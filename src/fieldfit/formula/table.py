"""The values of expressions on the rows of a frame, as numbers or as labels."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import BadRows, InputError, choices, counted, listing
from fieldfit.formula import strays
from fieldfit.formula.syntax import Call, Literal, Name, Negative, Node, Operation, as_written

FUNCTIONS: dict[str, np.ufunc] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "floor", "ceil")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "arcsin", "arctan")},
    **{name: getattr(np, name) for name in ("minimum", "maximum")},
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_INSTEAD = {
    "factor": "Write C(x).",
    "as.factor": "Write C(x).",
    "poly": "Write x + I(x^2), or s(x).",
    "cbind": "Write 'successes | trials(n) ~ ...'.",
    "c": "Write a list in square brackets.",
}


def check_expression(node: Node, terms: tuple[str, ...] = ()) -> None:
    """Refuse any call but the mathematical functions. `terms` only improves the suggestion."""
    for part in node.walk():
        if isinstance(part, Call) and part.function not in FUNCTIONS:
            if part.function in terms:
                raise InputError(f"{part} must be a term of its own, not part of '{node}'.")
            if part.function == "C":
                raise InputError(
                    f"{part} cannot be part of '{node}'. Make a column of that instead."
                )
            remedy = _INSTEAD.get(part.function) or (
                choices(part.function, [*terms, *FUNCTIONS])
                + " If it is a column whose name has brackets, put `backticks` around the name."
            )
            raise InputError(f"A formula cannot call '{part.function}'. {remedy}")


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


def as_dates(days: Array) -> Array:
    """The inverse of counting a date's days."""
    return np.round(days * 86_400).astype("datetime64[s]")


def compares_text(node: Node) -> bool:
    return any(isinstance(part, Literal) and isinstance(part.value, str) for part in node.walk())


def ordered_codes(column: Any) -> tuple[Array, Any]:
    """Number a column's values in their natural order, or by their labels if they have none."""
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError:
        codes, levels = pd.factorize(column.map(label, na_action="ignore"), sort=True)
    return codes, levels


def label(value: Any) -> str:
    """A level's name, the same whether a file held 7, 7.0 or '7'."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)


def alike(levels: Sequence[str]) -> list[str]:
    """Those that differ from another only in letter case or surrounding spaces."""
    names = pd.Series(levels, dtype=str)
    return list(names[names.str.strip().str.casefold().duplicated(keep=False)])


def with_dates(column: pd.Series) -> pd.Series:
    """As dates, if it holds Python's dates or text such as 2026-05-31."""
    if (
        column.dtype.kind in "biufcmM"
        or not column.dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all()
    ):
        return column
    dates = pd.to_datetime(column.astype(str), errors="coerce", format="ISO8601", utc=True)
    return dates if dates.isna().equals(column.isna()) else column


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    context: Mapping[str, Any] = field(default_factory=dict)
    # Room for what is slow to derive from the rows, such as projected coordinates.
    derived: dict[object, Array] = field(default_factory=dict, init=False, compare=False)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Any) -> "Table":
        return Table(self.frame.iloc[rows], self.context)

    def assign(self, columns: Mapping[str, Any]) -> "Table":
        frame = self.frame.copy(deep=False)
        for name, values in columns.items():
            frame[name] = values
        return Table(frame, self.context)

    def column(self, name: str) -> pd.Series:
        if name not in self.frame.columns:
            raise InputError(f"The data have no column '{name}'. {choices(name, self.frame)}")
        return self.frame[name]

    def where(self, mask: Array) -> str:
        """Name some rows for a message, by the frame's index."""
        index = self.frame.index[mask]
        if not self.frame.index.is_unique:  # its labels would not tell the rows apart
            index = pd.Index(np.flatnonzero(mask))
        rows = index.sort_values() if index.dtype.kind in "iu" else index
        origin = " (the first row is 0)" if index.dtype.kind in "iu" else ""
        return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows, 6)}{origin}"

    def numbers(self, node: Node, *, missing: bool = False) -> Array:
        """Finite floats, one per row. Dates count days. With `missing`, blanks become NaN."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._evaluate(node), len(self)).astype(float)
        bad = ~np.isfinite(values)
        if bad.any():
            blank = self.blank(node.names())
            if (bad := bad & ~blank).any():
                raise BadRows(
                    f"'{as_written(node)}' is infinite or undefined in {self.where(bad)}. "
                    "Correct or remove those values."
                )
            if not missing:
                raise InputError(f"'{as_written(node)}' is missing in {self.where(blank)}.")
        return values

    def total(self, nodes: tuple[Node, ...]) -> Array:
        return sum((self.numbers(node) for node in nodes), np.zeros(len(self)))

    def blank(self, names: list[str]) -> Array:
        """The rows in which any of these columns is missing."""
        mask = np.zeros(len(self), bool)
        for name in names:
            if name in self.frame.columns:
                mask |= self.frame[name].isna().to_numpy()
        return mask

    def labels(self, node: Node) -> tuple[Array, list[str]]:
        """Each row's level number, and the levels that occur, in their natural order."""
        if isinstance(node, Operation) and node.operators[0] == ":":
            parts = [self.labels(operand) for operand in node.operands]
            combined, codes = np.unique([c for c, _ in parts], axis=1, return_inverse=True)
            named = [
                [names[c] for c in row] for row, (_, names) in zip(combined, parts, strict=True)
            ]
            return codes.ravel(), [":".join(names) for names in zip(*named, strict=True)]
        values = self.column(node.name) if isinstance(node, Name) else self.numbers(node)
        codes, levels = ordered_codes(values)
        if (codes < 0).any():
            raise InputError(f"'{as_written(node)}' is missing in {self.where(codes < 0)}.")
        merged, names = pd.factorize(np.array([label(level) for level in levels], object))
        return merged[codes], list(names)

    def is_factor(self, node: Node) -> bool:
        """Text, categories and dates are factors. Numbers with a stray word are an error."""
        if not isinstance(node, Name) or self.constant(node.name) is not None:
            return False
        column = self.column(node.name)
        if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "M":
            return True
        if column.dtype.kind in "biufm":
            return False
        if strays.are_levels(column):
            return True
        if strays.text_cells(column).any():
            raise self._text_error(node.name, f", or write C({node}) if it is a factor")
        if not strays.are_codes(column):
            return False
        if (padded := strays.lone_padded(column)).any():
            raise BadRows(
                f"Column '{node.name}' has {column[padded].iloc[0]!r} in {self.where(padded)}, "
                f"among plain numbers. Remove the zero, or write C({node}) if it is a factor."
            )
        return True

    def is_date(self, node: Node) -> bool:
        known = isinstance(node, Name) and node.name in self.frame.columns
        return known and with_dates(self.frame[node.names()[0]]).dtype.kind == "M"

    def constant(self, name: str) -> float | None:
        """The number that a name stands for, unless it is a column."""
        value = None if name in self.frame.columns else {"pi": np.pi, **self.context}.get(name)
        return float(value) if value is not None and is_number(value) else None

    def _evaluate(self, node: Node) -> Any:
        match node:
            case Literal(float() | bool() as value):
                return float(value)
            case Name(name):
                return self._numeric(name) if self.constant(name) is None else self.constant(name)
            case Literal(str() as text) if (day := with_dates(pd.Series([text]))).dtype.kind == "M":
                return Table(day.to_frame("day"))._numeric("day")[0]
            case Negative(operand):
                return -self._evaluate(operand)
            case Call(function, arguments, ()) if (
                function in FUNCTIONS and len(arguments) == FUNCTIONS[function].nin
            ):
                return FUNCTIONS[function](*map(self._evaluate, arguments))
            case Operation(("==" | "!=" as test,), (Name(name), Literal(str() as level))):
                return self._matches(name, level, test == "==")
            case Operation(operators, operands) if set(operators) <= OPERATORS.keys():
                left = self._evaluate(operands[0])
                for operator, operand in node.steps():
                    right = self._evaluate(operand)
                    unknown = np.isnan(left) | np.isnan(right)  # a test must not hide a blank
                    left = np.where(unknown, np.nan, OPERATORS[operator](left, right))
                return left
        raise InputError(f"Cannot compute a number from {node}. Check its arguments.")

    def _matches(self, name: str, level: str, equal: bool) -> Array:
        codes, levels = pd.factorize(self.column(name))
        return np.take(
            [*((label(value) == level) == equal for value in levels), np.nan], np.asarray(codes)
        )

    def _numeric(self, name: str) -> Array:
        column = self.column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object).infer_objects()
        column = with_dates(column)
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        if column.dtype.kind not in "biuf":
            parsed = pd.to_numeric(column, errors="coerce")
            if (parsed.isna() & column.notna()).any() or parsed.dtype.kind == "c":
                raise self._text_error(
                    name, f", or test for a level as in I({Name(name)} == '...')"
                )
            column = parsed
        return np.asarray(column.to_numpy(float, na_value=np.nan))

    def _text_error(self, name: str, other_remedy: str) -> InputError:
        column = self.column(name)
        kind, text = "be numeric", strays.text_cells(column)
        if (undated := strays.among_dates(column)).any():
            kind, text = "hold dates", undated
        examples = listing((repr(str(value)[:30]) for value in column[text].unique()), 3)
        return BadRows(
            f"Column '{name}' should {kind} but has {counted(text.sum(), 'text value')} "
            f"({examples}) in {self.where(text)}. "
            + (strays.censoring_advice(name, column[text]) or "Correct or blank them")
            + f"{other_remedy}."
        )
