"""Put a fit's words, tables and figures on one page."""

import os
from importlib import metadata

import jinja2

from fieldfit.io.atomic import check_writable, replacing
from fieldfit.posterior.result import Result
from fieldfit.progress import reporting
from fieldfit.report import words
from fieldfit.report.figures import sections
from fieldfit.report.tables import tables


def write_report(
    result: Result, path: str | os.PathLike[str], progress: bool | None = None
) -> None:
    check_writable(path)
    with reporting(progress) as report:
        report("Making tables", 0, 1)
        found = {"tables": tables(result), "sections": sections(result, report)}
    page = _template().render(
        version=metadata.version("fieldfit"),
        response=result.structure.response.name,
        formula=result.specification.formula,
        facts=words.facts(result),
        parts=words.parts(result),
        notes=result.notes,
        problems=result.problems,
        **found,
    )
    with replacing(path) as temporary:
        temporary.write_bytes(page.encode(errors="replace"))  # a name may hold half a character


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fieldfit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")
