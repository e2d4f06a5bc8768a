"""Several curves fitted to each treatment, and ranked."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from fieldfit import fitting
from fieldfit.curves.shapes import SHAPES
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, alike, label
from fieldfit.io.tables import as_frame
from fieldfit.model.specification import specify
from fieldfit.posterior.criteria import criteria_and_doubt
from fieldfit.posterior.growth import independent_growth
from fieldfit.posterior.result import Result
from fieldfit.priors.choice import name_key
from fieldfit.progress import reporting

CURVES = ("logistic", "brody", "von_bertalanffy", "richards")
# For each criterion, whether lower is better.
CRITERIA = {"dic": True, "lpml": False, "waic": True, "elpd_loo": False, "log_evidence": False}
MAX_TREATMENTS = 1_000


class Design(NamedTuple):
    response: str
    time: str
    by: list[str]
    group: str | None
    order: int | str


class Ranked(NamedTuple):
    table: pd.DataFrame
    results: dict[tuple[Any, ...], Result]  # by the table's index


def rank_curves(
    data: Any,
    design: Design,
    curves: Sequence[str],
    criterion: str,
    priors: Mapping[str, Any] | None,
    settings: fitting.Settings,
) -> Ranked:
    for name in curves or [""]:
        if name not in list(SHAPES):
            raise InputError(f"There is no named curve {name!r}. {choices(str(name), SHAPES)}")
    if criterion not in list(CRITERIA):
        raise InputError(
            f"There is no criterion {criterion!r}. {choices(str(criterion), CRITERIA)}"
        )
    models = _models(design, list(dict.fromkeys(curves)), priors or {})
    frame = as_frame(
        data, [design.response, design.time, *design.by, *filter(None, [design.group])]
    )
    parts, rows, results = _treatments(frame, design.by, settings.missing), {}, {}
    if design.order and not design.group:
        _refuse_repeated_times(parts, design)
    each_fit = replace(settings, seed=fitting.chosen_seed(settings.seed), progress=False)
    with reporting(settings.progress) as report:
        for done, ((key, part), curve) in enumerate(itertools.product(parts, models)):
            report("Fitting curves", done, len(parts) * len(models))
            try:
                result = results[*key, curve] = fitting.fit(models[curve], part, {}, each_fit)
                rows[*key, curve] = _row(result, criterion)
            except InputError as error:
                rows[*key, curve] = {"problems": str(error)}
    if not results:
        raise InputError(next(iter(rows.values()))["problems"])
    index = pd.DataFrame(list(rows), columns=[*design.by, "curve"]).set_index([*design.by, "curve"])
    table = pd.DataFrame(list(rows.values()), index.index, ["order", *CRITERIA, "problems"])
    return Ranked(_ranked(table, design.by, criterion), results)


def _models(design: Design, curves: list[str], priors: Mapping[str, Any]) -> dict[str, Any]:
    """Each curve gets the priors but for those on parameters that only other curves have."""
    if not isinstance(priors, Mapping):
        raise InputError("priors= takes a dict, such as {'asymptote': 'gamma(10, 0.04)'}.")
    response, time = Name(design.response), Name(design.time)
    group = f", group={Name(design.group)}" if design.group else ""
    every = {name for curve in curves for name in SHAPES[curve].parameters.split()}
    models = {}
    for curve in curves:
        own = SHAPES[curve].parameters.split()
        errors = f" + ar({time}, order={design.order!r}{group})" if design.order else ""
        lines = [f"{response} ~ {curve}({time}){errors}"]
        if design.group:
            height = "asymptote" if "asymptote" in own else "plateau"
            lines.append(f"{height} ~ (1 | {Name(design.group)})")
        foreign = every - set(own)
        kept = {name: prior for name, prior in priors.items() if name_key(name) not in foreign}
        models[curve] = specify(lines, "gaussian", kept)
    return models


def _treatments(
    frame: pd.DataFrame, by: list[str], missing: str
) -> list[tuple[tuple[Any, ...], pd.DataFrame]]:
    if not by:
        return [((), frame)]
    table = Table(frame)
    blank = table.blank([table.column(name).name for name in by])
    if blank.any() and missing != "drop":
        raise InputError(
            f"{listing(by)} is missing in {table.where(blank)}. Fill it in, or drop them."
        )
    for name in by:
        if found := alike(table.take(~blank).labels(Name(name))[1]):
            raise InputError(
                f"'{name}' has levels that differ only in letter case or spaces: "
                f"{listing(map(repr, found))}. Use one spelling, or names that differ more."
            )
    parts = frame[~blank].groupby(by, observed=True)
    if parts.ngroups > MAX_TREATMENTS:
        raise InputError(
            f"by= gives {parts.ngroups:,} treatments, and the most is {MAX_TREATMENTS:,}."
        )
    return list(parts)


def _refuse_repeated_times(parts: list[tuple[Any, pd.DataFrame]], design: Design) -> None:
    for _, part in parts:
        table = Table(part)
        times = table.column(design.time)[table.column(design.response).notna()]
        if not times.dropna().is_unique:
            raise InputError(
                f"'{design.time}' repeats within a treatment. Name the column of plants as group=. "
                "If each row is another plant, as in destructive harvests, give order=0."
            )


def _row(result: Result, criterion: str) -> dict[str, Any]:
    criteria, doubt = criteria_and_doubt(result)
    problems = [problem.message for problem in result.problems]
    problems += [doubt] if doubt and criterion in doubt else []
    order = result.structure.errors.order if result.structure.errors else 0
    return {"order": order, **criteria, "problems": " ".join(problems)}


def _ranked(table: pd.DataFrame, by: list[str], criterion: str) -> pd.DataFrame:
    if table["log_evidence"][table["order"].notna()].isna().any():
        if criterion == "log_evidence":
            raise InputError("Some of these fits needed MCMC, which gives no evidence. Use 'dic'.")
        table = table.drop(columns="log_evidence")
    scores = table[criterion].groupby(by or (lambda _: 0), observed=True)
    table.insert(0, "rank", scores.rank("first", ascending=CRITERIA[criterion]))
    table = table.astype({"rank": "Int64", "order": "Int64"}).sort_values([*by, "rank"])
    table.attrs["criterion"] = criterion
    return table


def by_treatment(ranked: Ranked) -> dict[str, list[Result]]:
    """The fits of each treatment, the best first."""
    found: dict[str, list[Result]] = {}
    for key in ranked.table.index:
        *treatment, _ = key = key if isinstance(key, tuple) else (key,)
        if key in ranked.results:
            found.setdefault(", ".join(map(label, treatment)), []).append(ranked.results[key])
    return found


def best_growth(ranked: Ranked, share: float, level: float) -> pd.DataFrame:
    best = {name: results[0] for name, results in by_treatment(ranked).items()}
    return independent_growth(best, list(ranked.table.index.names[:-1]), share, level)
