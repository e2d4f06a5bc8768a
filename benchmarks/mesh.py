"""Time meshing 100,000 points into about 20,000 nodes, and then using that mesh.

    python benchmarks/mesh.py [path of an Rscript that has fmesher]

Figures are CPU times, the best of three runs. fmesher gets the same points and offsets, and edges
that give it about as many nodes. It runs once.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fieldfit.geo.elements import elements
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


def timed(function):
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def time_fmesher(rscript, points):
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "mesh.R"), Path(folder, "points.txt")
        script.write_text(FMESHER)
        np.savetxt(table, points)
        seconds, nodes = subprocess.check_output([rscript, script, table], text=True).split()
    report(f"fmesher, {int(nodes):,} nodes", float(seconds))


def main(rscript=None):
    rng = np.random.default_rng(1)
    points, queries = rng.random((100_000, 2)), rng.random((1_000_000, 2))

    def build():
        return Mesh.build(points, max_edge=(0.008, 0.05), offset=(0.01, 0.2))

    mesh = build()
    report(f"Mesh.build, {len(mesh.vertices):,} nodes", timed(build))
    report("check and index it", timed(lambda: Mesh(mesh.vertices, mesh.triangles)))
    report("finite elements", timed(lambda: elements(mesh)))
    report("locate 1,000,000 scattered points", timed(lambda: mesh.locate(queries)))
    if rscript:
        time_fmesher(rscript, points)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
