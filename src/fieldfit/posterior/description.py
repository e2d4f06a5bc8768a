"""A fit in words and a table, as plain text and as HTML."""

import html
import math

import pandas as pd

from fieldfit.errors import counted
from fieldfit.model.structure import Placed, Predictor
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import summary
from fieldfit.priors.choice import Parameter
from fieldfit.priors.links import IDENTITY


def as_text(result: Result, level: float = 0.95, interval: str = "equal") -> str:
    table = summary_cells(result, level, interval)
    width = max(map(len, table["prior"]), default=0)
    lines = table.to_string(formatters={"prior": lambda text: text.ljust(width)}).splitlines()
    lines[0] = lines[0].removesuffix("prior").rstrip() + " prior"
    parts = [_heading(result), [line.rstrip() for line in lines], _remarks(result, level, interval)]
    return "\n\n".join("\n".join(part) for part in parts)


def as_html(result: Result) -> str:
    heading, remarks = (
        "\n".join(lines) for lines in (_heading(result), _remarks(result, 0.95, "equal"))
    )
    table = summary_cells(result, 0.95, "equal").to_html(escape=True)
    return f"<pre>{html.escape(heading)}</pre>{table}<pre>{html.escape(remarks)}</pre>"


def _heading(result: Result) -> list[str]:
    structure = result.structure
    links = ", ".join(f"{name}: {link.name}" for name, link in structure.links.items())
    first, *others = result.specification.formula
    return [
        f"Model   {first}",
        *(f"        {line}" for line in others),
        f"Family  {structure.family_name} ({links})",
        f"Data    {', '.join(data_sizes(result))}",
        f"Engine  {result.sample.description}; seed {result.seed}",
    ]


def data_sizes(result: Result) -> list[str]:
    sizes = [counted(result.fitted_count, "row")]
    for latent, truths in zip(result.structure.latents, result.sample.truths, strict=True):
        sizes.append(f"{counted(truths.shape[1], 'true value')} of {latent.name}")
    return sizes


def _remarks(result: Result, level: float, interval: str) -> list[str]:
    kind = "equal-tailed" if interval == "equal" else "highest-density"
    return [
        f"lower and upper bound {100 * level:g}% {kind} intervals.",
        *(f"Note: {note}" for note in result.notes),
        *([f"Problem: {problem}" for problem in result.problems] or ["All checks passed."]),
    ]


def scale_name(result: Result, predictor: Predictor) -> str:
    """What a predictor adds up to, such as log(zinc), logit(mu) or log(sigma)."""
    structure = result.structure
    for latent in structure.latents:
        if any(predictor is own for own in latent.predictors):
            return latent.name if predictor is latent.predictors[0] else f"log(sd of {latent.name})"
    link = structure.links.get(predictor.name, IDENTITY)
    if link is not IDENTITY:
        return f"{link.name}({predictor.name})"
    is_mean = predictor is structure.predictors[0]
    return structure.response.label if is_mean else predictor.name


def scale_of_term(result: Result, placed: Placed) -> str:
    predictors = result.structure.all_predictors()
    return scale_name(result, next(p for p in predictors if any(placed.term is t for t in p.terms)))


def summary_cells(result: Result, level: float, interval: str) -> pd.DataFrame:
    """The summary as rounded text, with each quantity's prior."""
    numbers = summary(result, level, interval)
    rows = []
    priors = {named.name: _prior(named.parameter) for named in result.structure.named()}
    for label, row in numbers.iterrows():
        cells = {name: rounded(row[name], row["sd"]) for name in ("mean", "sd", "lower", "upper")}
        if "ess" in row:
            cells["ess"] = f"{row['ess']:.0f}" * (not math.isnan(row["ess"]))
        if "rhat" in row:
            cells["rhat"] = f"{row['rhat']:.3f}" * (not math.isnan(row["rhat"]))
        rows.append({**cells, "prior": priors.get(label, "derived")})
    return pd.DataFrame(rows, list(numbers.index), None if rows else ["prior"])


def _prior(parameter: Parameter | None) -> str:
    if parameter is None:
        return "shrunk"
    prior, lower = parameter.prior, parameter.lower
    if prior.is_fixed or lower <= prior.density().lower:
        return str(prior)
    is_half = lower == 0 and prior.parameters[-2:-1] in ((), (0,)) and prior.kind != "uniform"
    return f"half-{prior}" if is_half else f"{prior} above {lower:g}"


def rounded(value: float, sd: float) -> str:
    """A number with as many decimals as give its sd three digits."""
    if not 1e-6 < sd < 1e9:
        return f"{value:.4g}"
    return f"{value:z.{max(2 - math.floor(math.log10(sd)), 0)}f}"
