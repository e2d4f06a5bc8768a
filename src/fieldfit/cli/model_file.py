"""A model in a TOML file: its formula lines, family and priors."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fieldfit.errors import InputError, choices
from fieldfit.families import family_named
from fieldfit.formula.parser import parse_line
from fieldfit.io.text import read_text, reading
from fieldfit.priors.choice import name_key
from fieldfit.priors.distributions import as_prior

Priors = dict[str, str] | str


class Stated(NamedTuple):
    formula: tuple[str, ...]
    family: str = "gaussian"
    priors: Priors = "default"


def read_model(path: Path) -> Stated:
    with reading(path) as file:
        given = _parse(read_text(file))
        for key in given:
            if key not in Stated._fields:
                raise InputError(f"There is no key '{key}'. {choices(key, Stated._fields)}")
        priors = _priors(given.get("priors", "default"))
        if "formula" not in given:
            raise InputError("The key 'formula' is missing. Add: formula = [\"y ~ x\"]")
        return Stated(_formula(given["formula"]), _family(given.get("family", "gaussian")), priors)


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("Its brackets are nested too deeply for a model file.") from None
    except ValueError as error:
        raise InputError(_syntax_message(str(error), text)) from None


def _syntax_message(reason: str, text: str) -> str:
    place = re.search(r"\(at line (\d+),", reason)
    line = f" The line is: {text.split(chr(10))[int(place[1]) - 1].strip()[:200]}" if place else ""
    return (
        f"It is not valid TOML: {reason}. Text needs quotes, and so does a name with brackets, as "
        f'in "s(x).sd" = "pc_sd(1, 0.05)".{line}'
    )


@contextlib.contextmanager
def _key(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In '{name}': {error}") from None


def _formula(given: object) -> tuple[str, ...]:
    # In one long string, a line without a ~ continues the line above it.
    lines = re.split(r"\n(?=.*~)", given.strip()) if isinstance(given, str) else given
    with _key("formula"):
        if not (isinstance(lines, list) and lines and all(isinstance(x, str) for x in lines)):
            raise InputError('Give a line in quotes, or a list such as ["y ~ x", "sigma ~ x"].')
        joined = tuple(re.sub(r"\s*\n\s*", " ", line.strip()) for line in lines)
        for line in joined:
            parse_line(line)
    return joined


def _family(given: object) -> str:
    with _key("family"):
        if not isinstance(given, str):
            raise InputError('Give one name in quotes, such as "poisson".')
        family_named(given)
    return given


def _priors(given: object) -> Priors:
    if given in ("classic", "default"):
        return str(given)
    if not isinstance(given, dict):
        raise InputError("In 'priors': Give \"classic\", or a table that starts with [priors].")
    priors: dict[str, str] = {}
    for name, prior in _flattened(given):
        with _key(f"priors.{name}"):
            if name_key(name) in map(name_key, priors):
                raise InputError("It is given twice. Keep one.")
            priors[name] = _prior(name, prior)
    return priors


def _flattened(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads the name field.range, unless it is in quotes, as a table within the table."""
    pending = list(table.items())
    while pending:
        name, value = pending.pop(0)
        if isinstance(value, dict) and value:
            pending[:0] = [(f"{name}.{inner}", each) for inner, each in value.items()]
        else:
            yield name, value


def _prior(name: str, given: object) -> str:
    try:
        if not isinstance(given, str):
            raise InputError('Give a prior in quotes, such as "normal(0, 10)" or "fixed(2)".')
        as_prior(given)
    except InputError:
        if name in Stated._fields:
            raise InputError("All that follows [priors] is a prior. Move this above it.") from None
        raise
    return given
