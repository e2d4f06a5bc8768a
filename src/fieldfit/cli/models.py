"""The model that a command line describes, in its arguments or in a file."""

from collections.abc import Sequence
from pathlib import Path

from fieldfit.cli.model_file import Priors, Stated, read_model
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Literal
from fieldfit.model.specification import specify
from fieldfit.priors.choice import name_key


def described(
    arguments: Sequence[str], file: Path | None, family: str | None, priors: list[str] | None
) -> tuple[Stated, list[Path]]:
    """The model, in which flags override the file, and the files that it reads."""
    lines = tuple(each for each in arguments if not _is_file(each))
    files = [Path(each) for each in arguments if _is_file(each)] + ([file] if file else [])
    if len(files) > 1:
        raise InputError(f"Give one model file, not both '{files[0]}' and '{files[1]}'.")
    if files and lines:
        raise InputError(f"'{files[0]}' has the formula. Leave out '{lines[0]}', or move it there.")
    if not (files or lines):
        raise InputError('Give the formula, as in "yield ~ s(N)", or a model file such as m.toml.')
    if bare := [line for line in lines if "~" not in line]:
        raise InputError(
            f"'{bare[0]}' is no formula line and no .toml file. Put each whole line in quotes, as "
            'in "yield ~ N + ph".'
        )
    base = read_model(files[0]) if files else Stated(lines)
    chosen = _overridden(base, read_priors(priors), files) if priors else base.priors
    stated = Stated(base.formula, base.family if family is None else family, chosen)
    return stated, [*files, *_quoted_files(stated)]


def _is_file(argument: str) -> bool:
    """A path may have a ~ too, but no space beside it."""
    return argument.lower().endswith(".toml") and " ~" not in argument


def _overridden(base: Stated, flags: Priors, files: list[Path]) -> Priors:
    own = base.priors
    if isinstance(flags, str) or own == "default":
        return flags
    if isinstance(own, str):
        raise InputError(
            f"'{files[0]}' has the classic priors, which cannot be mixed with --priors "
            "NAME=PRIOR. Leave out one of them."
        )
    replaced = set(map(name_key, flags))
    return {name: prior for name, prior in own.items() if name_key(name) not in replaced} | flags


def _quoted_files(stated: Stated) -> list[Path]:
    """Any text in a formula may name one, as in boundary="field.csv"."""
    values = (node.value for node in specify(*stated).nodes() if isinstance(node, Literal))
    return [Path(value) for value in values if isinstance(value, str) and "." in value]


def read_priors(flags: list[str] | None) -> Priors:
    if flags in (["classic"], ["default"]):
        return flags[0]
    return dict(map(_named_prior, flags or []))


def _named_prior(flag: str) -> tuple[str, str]:
    # Both the name and the prior may hold an = of their own, inside brackets.
    splits = [
        i for i, c in enumerate(flag) if c == "=" and flag.count("(", 0, i) == flag.count(")", 0, i)
    ]
    if not splits:
        raise InputError(f"Cannot read --priors '{flag}'. Give 'classic' alone, or NAME=PRIOR.")
    return flag[: splits[-1]].strip(), flag[splits[-1] + 1 :]
