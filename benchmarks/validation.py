"""CPU seconds for buffered cross-validation on Meuse, the case with a recorded R-INLA time."""

import warnings

import pandas as pd
from cases import REFERENCE
from timing import timed

import fieldfit as ff

FORMULAS = ["log(zinc) ~ dist + matern(x, y)", "cadmium ~ elev + dist + om + matern(x, y)"]
SCHEMES = {"20 folds": ff.BufferedLOO(n=20), "all folds": ff.BufferedLOO()}


def main():
    warnings.simplefilter("ignore", ff.FitWarning)
    meuse = pd.read_csv(REFERENCE.parent / "data" / "meuse.csv").dropna(subset="om")
    for formula in FORMULAS:
        fit, alone = timed(ff.fit, formula, meuse, seed=1, runs=3)
        for label, scheme in SCHEMES.items():
            found, seconds = timed(ff.cross_validate, fit, scheme, runs=3)
            methods = found.folds["method"].value_counts().to_dict()
            print(f"{formula}, {label}: {seconds:.2f} s, {seconds / alone:.1f} fits; {methods}")


if __name__ == "__main__":
    main()
