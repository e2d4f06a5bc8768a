"""Wall time and peak memory of `fieldfit subsemble` on a large Parquet file.

Usage: python benchmarks/subsemble.py [rows] [gaussian or poisson]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy import ndimage
from timing import command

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
        formula = "z ~ x1 + x2 + matern(x, y)"
        table, cost = command("subsemble", path, formula, "--family", family, "--seed", 1)
    print(f"{table}\n{cost.wall:.0f} s, {cost.cpu:.0f} CPU s, {cost.megabytes:,.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
