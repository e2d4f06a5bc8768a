"""Time meshing 100,000 points into about 20,000 nodes, beside fmesher.

    python benchmarks/mesh.py [path of an Rscript that has fmesher]

Figures are CPU times, the best of three runs. fmesher gets the same points and offsets, and edges
that give it about as many nodes. It runs once.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import timed

from fieldfit.geo.mesh import Mesh

FMESHER = """
points <- as.matrix(read.table(commandArgs(TRUE)[1]))
invisible(loadNamespace("fmesher"))
used <- system.time(mesh <- fmesher::fm_mesh_2d_inla(
    points, max.edge = c(0.013, 0.05), offset = c(0.01, 0.2), cutoff = 0.005))
cat(used[[1]] + used[[2]], mesh$n)
"""


def report(label, seconds):
    print(f"{label:<44}{1000 * seconds:>8.0f} ms", flush=True)


def time_fmesher(rscript, points):
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "mesh.R"), Path(folder, "points.txt")
        script.write_text(FMESHER)
        np.savetxt(table, points)
        seconds, nodes = subprocess.check_output([rscript, script, table], text=True).split()
    report(f"fmesher, {int(nodes):,} nodes", float(seconds))


def main(rscript=None):
    points = np.random.default_rng(1).random((100_000, 2))
    mesh, seconds = timed(Mesh.build, points, max_edge=(0.008, 0.05), offset=(0.01, 0.2), runs=3)
    report(f"Mesh.build, {len(mesh.vertices):,} nodes", seconds)
    if rscript:
        time_fmesher(rscript, points)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
