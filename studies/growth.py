"""On simulated series of 22 dates: does the ranking find the curve, and do intervals cover?

python studies/growth.py [--runs 200]
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

import fieldfit as ff

TRUTH = {
    "rain": ("logistic", {"asymptote": 180, "inflection": 730, "rate": 0.0025, "sigma": 4}),
    "irrigated": ("brody", {"asymptote": 222, "scale": 0.96, "rate": 0.001, "sigma": 4}),
}
LOWER_IS_BETTER = {"dic": True, "lpml": False, "log_evidence": False}


def one_run(phi, seed):
    trees = ff.datasets.simulate_growth(phi=phi, seed=seed + 1_000 * (phi > 0))
    ranking = ff.rank_curves(trees, "height", "day", by="water", seed=seed)
    for water, (curve, truth) in TRUTH.items():
        table, series = ranking.table.loc[water], trees[trees.water == water]
        key = {"curve": curve, "phi": phi}
        found = {
            name: table[name].sort_values(ascending=lower).index[0] == curve
            for name, lower in LOWER_IS_BETTER.items()
            if name in table
        }
        yield key | {"table": "ranked first"} | found | {"order > 0": table.order[curve] > 0}
        fixed = ff.fit(f"height ~ {curve}(day) + ar(day)", series, seed=seed)
        for name, fit in (("order 1", fixed), ("order 'auto'", ranking.fits[water, curve])):
            summary = fit.summary()
            known = truth | ({"ar.phi1": phi} if fit is fixed else {})
            covered = {n: summary.lower[n] < x < summary.upper[n] for n, x in known.items()}
            yield key | {"table": f"coverage, {name}"} | covered


def rows_of(run):
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return list(one_run(*run))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor() as pool:
        found = pool.map(rows_of, itertools.product((0, 0.5), range(runs)))
        rows = pd.DataFrame(itertools.chain.from_iterable(found))
    for title, part in rows.groupby("table", sort=False):
        part = part.drop(columns="table").dropna(axis=1, how="all")
        shares = part.set_index(["curve", "phi"]).astype(float).groupby(level=[0, 1]).mean()
        print(f"\n{title}\n{shares.round(3).to_string(na_rep='')}")


if __name__ == "__main__":
    main()
