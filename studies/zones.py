"""The pipeline from 823,000 simulated readings to zones: its time, and the peak's coverage.

Usage: python studies/zones.py [gaussian or beta] [number of fields]
"""

import sys
import time

import fieldfit as ff

SCALES = {"gaussian": "sigma", "beta": "phi"}
READINGS = "er ~ measured(er50, er100, er200, cov='aligned', unit=cell)"


def main(family="gaussian", fields=20):
    lines = ["ndvi ~ date + s(er) + te(x, y)", f"{SCALES[family]} ~ date", READINGS]
    hits = 0
    for seed in range(int(fields)):
        logs, start = ff.datasets.simulate_logs(seed), time.perf_counter()
        fit = ff.fit(lines, ff.align(logs, cell=logs.cell, by="date"), family=family, seed=seed)
        cuts = fit.zones("er").cuts
        seconds, peaks = time.perf_counter() - start, cuts[cuts["kind"] == "peak"]
        hits += (
            (peaks["lower"] <= logs.turning_point) & (logs.turning_point <= peaks["upper"])
        ).any()
        found = "; ".join(
            "{3} {0:.2f} ({1:.2f} to {2:.2f})".format(*row) for row in cuts.to_numpy()
        )
        print(f"{seed}: {seconds:.0f} s, converged {fit.check().ok}; {found}", flush=True)
    print(f"The peak's 95% interval holds the truth in {hits} of {fields} fields.")


if __name__ == "__main__":
    main(*sys.argv[1:])
