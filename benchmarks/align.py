"""Check by simulation which covariance of `ff.align` gives right inference.

    python benchmarks/align.py [errors | slopes]

`slopes` takes a few minutes.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import signal

import fieldfit as ff

LATENT = 'soil ~ measured(a, b, cov="aligned", unit=cell)'
FIELDS = 40


def field(seed, columns, sd, smoothing):
    """A log with 48 readings to each cell of 10 m, and each cell's true value, which is N(0, 1).

    Two channels have errors of this sd and correlation 0.5, and an AR(1) along the passes.
    """
    rng = np.random.default_rng(seed)
    y, x = np.indices((4 * columns, 12 * columns)).reshape(2, -1) + rng.uniform(
        0.4, 0.6, (2, 48 * columns**2)
    )
    x, y, truth = x * 10 / 12, y * 10 / 4, rng.standard_normal(columns**2)
    shocks = sd * rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], len(x))
    errors = signal.lfilter([np.sqrt(1 - smoothing**2)], [1, -smoothing], shocks, axis=0)
    a, b = truth[(y // 10 * columns + x // 10).astype(int)] + errors.T
    return pd.DataFrame({"x": x, "y": y, "a": a, "b": b}), truth


def errors():
    print("The stated variance of a cell's mean over the real one, and its 95% interval's coverage")
    for smoothing in (0, 0.5, 0.8):
        log, truth = field(0, 60, 3, smoothing)
        for covariance in ("mean", "readings"):
            cells = ff.align(log, cell=10, covariance=covariance)
            squares = (cells["a"] - truth[cells["cell"]]) ** 2
            ratio, inside = cells["var_a"].mean() / squares.mean(), squares < 3.84 * cells["var_a"]
            print(f"AR {smoothing:<4}{covariance:<10}{ratio:>7.2f}{inside.mean():>8.1%}")
    print("The same ratio in 900 cells of 10 m, with passes 3 m and 10 m apart")
    cases = [{"rho": rho} for rho in (0, 0.5, 0.8, 0.9, 0.95)]
    cases += [{"rho": 0.9, "white": 0.5}, {"rho": 0.8, "jitter": 1}, {"rho": 0.8, "step": 2}]
    for case in [*cases, {"rho": 0, "slope": 0.2}]:
        ratios = [[passes(seed, gap, **case) for seed in range(5)] for gap in (3, 10)]
        print(
            f"{case!s:<30}", *(f"{np.mean(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in ratios)
        )


def passes(seed, gap, rho, *, step=0.5, white=0, jitter=0, slope=0):
    """Stated over real variance, for errors of sd 1 with an AR(1) along straight passes."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(-100, 300, step), np.arange(0.37 * gap, 300, gap))
    slow = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=x.shape))
    errors = np.sqrt(1 - white) * slow + np.sqrt(white) * rng.normal(size=x.shape)
    x, y = rng.normal([x + step * rng.random((len(x), 1)), y], jitter)
    log = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "a": (errors + slope * x).ravel()})
    cells = ff.align(log[log["x"] > 0], cell=10).dropna()
    return cells["var_a"].mean() / np.mean((cells["a"] - slope * cells["x"]) ** 2)


def slopes():
    print(f"A slope of 1 in {FIELDS} fields of 400 cells: mean estimate, intervals that hold it")
    for sd, smoothing in [(0.7, 0), (3, 0), (3, 0.5)]:
        found = {"mean": [], "readings": [], "uncorrected": []}
        for seed in range(FIELDS):
            log, truth = field(seed, 20, sd, smoothing)
            response = truth + np.random.default_rng([seed, 1]).normal(0, 0.7, len(truth))
            for name, rows in found.items():
                cells = ff.align(log, cell=10, covariance=name.replace("uncorrected", "mean"))
                cells = cells.assign(crop=response[cells["cell"]], soil=cells.eval("(a + b) / 2"))
                rows.append(slope(cells, ["crop ~ soil", *[LATENT] * (name != "uncorrected")]))
        for name, rows in found.items():
            fits = pd.DataFrame([row for row in rows if row is not None], columns=list("mlu"))
            held = ((fits["l"] < 1) & (fits["u"] > 1)).sum()
            case, refused = f"sd {sd:<4}AR {smoothing:<4}{name:<12}", FIELDS - len(fits)
            print(f"{case}{fits['m'].mean():>6.2f}{held:>4}, {refused} refused")


def slope(cells, formula):
    try:
        with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
            fit = ff.fit(formula, cells, seed=1, progress=False)
    except ff.InputError:
        return None
    return fit.summary().loc["soil", ["mean", "lower", "upper"]].to_numpy()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["errors", "slopes"]:
        {"errors": errors, "slopes": slopes}[part]()
