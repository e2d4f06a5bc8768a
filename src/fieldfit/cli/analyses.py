"""The commands that answer a question about a saved fit with a small table."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome, from_fit

By = Annotated[
    list[str] | None,
    Parameter(help="A factor, whose levels each get their own answer. Repeat the flag for more."),
]
What = Annotated[
    str,
    Parameter(
        help="mean, median (if the response is transformed), link, or a parameter such as sigma."
    ),
]


def means(
    fit: flags.SavedFit,
    /,
    by: By = None,
    *,
    what: What = "mean",
    level: flags.Level = 0.95,
    output: flags.TableOutput = None,
) -> Outcome:
    """Print each treatment's mean, averaged over the other covariates."""
    return answer(fit, lambda fitted: fitted.means(by, what, level), level, output)


def contrast(
    fit: flags.SavedFit,
    /,
    factor: str,
    *,
    by: By = None,
    what: What = "mean",
    level: flags.Level = 0.95,
    output: flags.TableOutput = None,
) -> Outcome:
    """Print the differences between treatments' means.

    p_positive is the probability that the first of a pair has the higher mean.

    Args:
        factor: The column whose levels are compared.
    """
    return answer(fit, lambda fitted: fitted.contrast(factor, by, what, level), level, output)


def optimum(
    fit: flags.SavedFit,
    /,
    covariate: str,
    *,
    price_ratio: float = 0,
    by: By = None,
    level: flags.Level = 0.95,
    output: flags.TableOutput = None,
) -> Outcome:
    """Print the rate that gives the best yield or profit.

    The response_ columns describe the mean at that rate. p_edge is the probability that the best
    rate is at an end of those in the data, and so perhaps beyond.

    Args:
        covariate: The column of rates.
        price_ratio: The price of a unit of the covariate over that of a unit of the response.
    """
    return answer(
        fit, lambda fitted: fitted.optimum(covariate, price_ratio, by, level), level, output
    )


def autocorrelation(
    fit: flags.SavedFit, /, *, whitened: bool = False, output: flags.TableOutput = None
) -> Outcome:
    """Print the autocorrelations of the residuals in time.

    Args:
        whitened: Use what the ar term leaves of the residuals.
    """
    return answer(fit, lambda fitted: fitted.autocorrelation(whitened), None, output)


def answer(
    fit: Path, question: Callable[["ff.Fit"], Any], level: float | None, output: Path | None
) -> Outcome:
    written = files.check_outputs([fit], (output, files.table))
    fitted = ff.load(fit)
    table = question(fitted)
    if output:
        ff.write(tables.flat(table), output)
    return from_fit(fitted, tables.as_text(table, level), {"table": tables.flat(table)}, written)
