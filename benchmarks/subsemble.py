"""Wall time and peak memory of `fieldfit subsemble` on a large Parquet file.

Usage: python benchmarks/subsemble.py [rows] [gaussian or poisson]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy import ndimage

import fieldfit as ff

PIECE = 250_000


def write_survey(path, rows, family):
    """The field has a range of 0.2 and an sd of 1, and the slopes are 0.25 and 0.5."""
    rng, nodes = np.random.default_rng(1), np.indices((200, 200)).reshape(2, -1).T / 199
    field = ff.Matern(1, 0.2).simulate(nodes, rng).reshape(200, 200)
    schema = pa.schema(dict.fromkeys(["x", "y", "x1", "x2", "z"], pa.float64()))
    with parquet.ParquetWriter(path, schema) as writer:
        for _ in range(rows // PIECE):
            (x, y, x1), x2 = rng.random((3, PIECE)), rng.integers(2, size=PIECE)
            eta = 0.5 + 0.25 * x1 + 0.5 * x2 + ndimage.map_coordinates(field, [199 * x, 199 * y])
            z = rng.normal(eta, 0.5) if family == "gaussian" else rng.poisson(np.exp(eta))
            writer.write_table(pa.table([x, y, x1, x2, z], schema=schema))


def main(rows=1_000_000, family="gaussian"):
    with tempfile.TemporaryDirectory() as folder:
        write_survey(path := Path(folder) / "survey.parquet", int(rows), family)
        command = [
            "subsemble",
            path,
            "z ~ x1 + x2 + matern(x, y)",
            "--family",
            family,
            "--seed",
            "1",
        ]
        start = time.perf_counter()
        usage = os.wait4(subprocess.Popen([sys.executable, "-m", "fieldfit", *command]).pid, 0)[2]
        seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{seconds:.0f} s, {cpu:.0f} CPU s, {usage.ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
