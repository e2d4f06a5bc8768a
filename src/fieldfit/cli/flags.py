"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fieldfit as ff

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]


def read_priors(flags: list[str]) -> dict[str, str] | str:
    if flags in (["classic"], ["default"]):
        return flags[0]
    priors = {}
    for flag in flags:
        # Both the name and the prior may hold an = of their own, inside brackets.
        splits = [
            i
            for i, c in enumerate(flag)
            if c == "=" and flag.count("(", 0, i) == flag.count(")", 0, i)
        ]
        if not splits:
            raise ff.InputError(
                f"Cannot read --priors '{flag}'. Give 'classic' alone, or NAME=PRIOR."
            )
        priors[flag[: splits[-1]].strip()] = flag[splits[-1] + 1 :]
    return priors
