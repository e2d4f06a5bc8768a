"""Cross-validation from end to end: the folds, each model's predictions, and the scores."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.engines.base import Report
from fieldfit.errors import InputError, counted, listing
from fieldfit.linalg import one_thread
from fieldfit.posterior.residuals import step_shares
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.validation import intervals
from fieldfit.validation.cohort import Cohort, cohort_of
from fieldfit.validation.folds import Fold, Plan, Scheme, new_deck
from fieldfit.validation.refits import Outcome
from fieldfit.validation.running import outcomes
from fieldfit.validation.scores import joined
from fieldfit.validation.training import Needs

MOST_PROBLEMS = 5  # of one kind
WILD = 10  # an error this many times the observations' range


class Validation(NamedTuple):
    cohort: Cohort
    plan: Plan
    predictions: dict[str, pd.DataFrame]  # by the observations' places in the cohort
    scores: dict[str, pd.DataFrame]
    differences: pd.DataFrame
    folds: pd.DataFrame
    problems: list[Problem]
    scored: int  # rows
    level: float
    seed: int


@one_thread()
def cross_validate(
    results: Mapping[str, Result],
    scheme: Scheme,
    level: float,
    seed: int,
    executor: Executor | None,
    report: Report,
) -> Validation:
    cohort, rng = cohort_of(results), np.random.default_rng(seed)
    deck = new_deck(cohort, rng)
    plan = scheme.plan(deck)
    folds, problems = _usable_folds(cohort, plan)
    predictions, methods = {}, {}
    for count, (name, result) in enumerate(results.items()):
        found: dict[int, Outcome | Exception] = {}

        def progress(before: int = count * len(folds), found: Mapping[int, object] = found) -> None:
            report("Cross-validating", before + len(found), len(results) * len(folds))

        own = [fold.within(cohort.rows[name]) for fold in folds]
        for fold, outcome in outcomes(result, own, level, seed, executor, progress):
            found[fold.number] = outcome
            progress()
        subject = f" of '{name}'" if len(results) > 1 else ""
        problems += _fold_problems(dict(sorted(found.items())), plan, subject)
        done = {number: each for number, each in sorted(found.items()) if isinstance(each, Outcome)}
        if not done:
            raise InputError(f"Every fold{subject} failed. The first said: {found[min(found)]}")
        predictions[name] = _predictions(done, result, cohort.rows[name])
        methods[name] = [done[n].method if n in done else "failed" for n in range(len(plan.tests))]
    common = np.flatnonzero(
        np.bincount(np.concatenate([p.index for p in predictions.values()])) == len(results)
    )
    if not len(common):
        raise InputError(f"No row was predicted by all the models. {problems[-1].message}")
    common = common[np.argsort(deck.rank[common])]
    paired = {name: each.loc[common] for name, each in predictions.items()}
    side = intervals.sides(next(iter(paired.values())))
    bootstrap = intervals.bootstraps(deck.numbered(plan.clusters)[common], side, level, rng)
    return Validation(
        cohort,
        plan,
        predictions,
        {name: intervals.average_scores(each, bootstrap) for name, each in paired.items()},
        intervals.differences(paired, bootstrap),
        _fold_table(plan, len(cohort.table), methods),
        [*plan.problems, *problems, *_wild(cohort, paired), *cohort.mixed_kinds()],
        len(common),
        level,
        seed,
    )


def _usable_folds(cohort: Cohort, plan: Plan) -> tuple[list[Fold], list[Problem]]:
    needs, folds, starved, lacking = Needs(cohort), [], [], []
    for number, (name, tests) in enumerate(zip(plan.names, plan.tests, strict=True)):
        hidden = plan.hidden(number)
        if needs.observations - len(hidden) < needs.rows:
            starved.append(name)
            continue
        unknown, levels = needs.lacking(tests, hidden)
        if unknown.any():
            message = (
                f"The training rows of fold {name} lack {levels}, so "
                f"{counted(unknown.sum(), 'row')} cannot be predicted or scored."
            )
            remedy = "Merge rare levels, or make the factor a random term such as (1 | factor)."
            lacking.append(Problem(message, remedy))
        if not unknown.all():
            folds.append(Fold(number, tests[~unknown], hidden))
    problems = _some(lacking)
    if starved:
        cause = "The buffer leaves" if plan.buffer else "That leaves"
        message = (
            f"{cause} no training data, or too little for the model, in "
            f"{len(starved):,} of {counted(len(plan.tests), 'fold')} ({listing(starved, 5)})."
        )
        problems.insert(
            0, Problem(message, "Use a smaller radius=." if plan.buffer else "Use more folds.")
        )
    if not folds and not starved:
        raise InputError(
            f"No fold can be predicted. {problems[0].message} A fixed factor has no effect for a "
            "new level: make it a random term such as (1 | factor), or use other folds."
        )
    if not folds:
        raise InputError(str(problems[0]))
    return folds, problems


def _wild(cohort: Cohort, predictions: Mapping[str, pd.DataFrame]) -> Iterator[Problem]:
    for name, each in predictions.items():
        result = cohort.results[name]
        response = result.structure.response
        span = np.ptp(response.in_own_units(response.read(result.table)[cohort.rows[name]]))
        wild = each.index[~((each["mean"] - each["observed"]).abs() < WILD * span)]
        if len(wild):
            rows = cohort.table.where(np.isin(np.arange(len(cohort.table)), wild))
            yield Problem(
                f"Under '{name}', the predictions for {rows} are so uncertain that their means lie "
                "far beyond all the data. They decide rmse and mae, and perhaps crps.",
                "Go by the log score, or leave those folds more training data.",
            )


def _some(problems: list[Problem]) -> list[Problem]:
    if len(problems) <= MOST_PROBLEMS + 1:
        return problems
    rest = Problem(
        f"The same goes for {len(problems) - MOST_PROBLEMS:,} more folds.", "See .folds."
    )
    return [*problems[:MOST_PROBLEMS], rest]


def _fold_problems(
    found: Mapping[int, Outcome | Exception], plan: Plan, subject: str
) -> list[Problem]:
    failed = [
        Problem(
            f"Fold {plan.names[number]}{subject} failed: {str(each) or type(each).__name__}",
            "Its rows are left out of the scores.",
        )
        for number, each in found.items()
        if isinstance(each, Exception)
    ]
    doubts = {
        n: each.problems[0]
        for n, each in found.items()
        if isinstance(each, Outcome) and each.problems
    }
    if not doubts:
        return _some(failed)
    names, first = listing((plan.names[n] for n in doubts), 5), next(iter(doubts.values()))
    message = f"The refit{subject} is doubtful in {counted(len(doubts), 'fold')} ({names})."
    return [*_some(failed), Problem(f"{message} {first.message}", first.remedy)]


def _predictions(done: Mapping[int, Outcome], result: Result, rows: Array) -> pd.DataFrame:
    """`rows` are the observations' places in the fit's table."""
    frame = pd.DataFrame(joined([each.columns for each in done.values()]))
    own = frame.pop("row").to_numpy()
    frame.insert(
        0, "fold", np.repeat([n + 1 for n in done], [len(e.columns["row"]) for e in done.values()])
    )
    step = (1 - step_shares(result)[own]) * np.exp(np.fmin(frame["log"], 0))
    frame["pit"] = np.maximum(frame["pit"] - step, 0)
    observation = np.zeros(len(result.table), int)
    observation[rows] = np.arange(len(rows))
    return frame.set_axis(observation[own]).sort_index()


def _fold_table(plan: Plan, observations: int, methods: Mapping[str, list[str]]) -> pd.DataFrame:
    sizes = {
        "name": plan.names,
        "held_out": [len(tests) for tests in plan.tests],
        "training": [observations - len(plan.hidden(n)) for n in range(len(plan.tests))],
    }
    index = pd.RangeIndex(1, len(plan.tests) + 1, name="fold")
    parts = {name: pd.DataFrame({**sizes, "method": own}, index) for name, own in methods.items()}
    return pd.concat(parts, names=["model"])
