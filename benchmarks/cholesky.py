"""Time the sparse Cholesky on the patterns that the engines meet, with one BLAS thread.

    python benchmarks/cholesky.py [dense] [groups] [mesh] [large]

Figures are CPU times, the best of several runs. The kernels are called from a compiled loop, as
a sampler calls them. `large` is a mesh of 200,000 nodes, and runs only when named.
"""

import sys

import numba
import numpy as np
from scipy import sparse, spatial
from threadpoolctl import threadpool_limits
from timing import timed

from fieldfit import linalg
from fieldfit.linalg import backward, factorise, forward

COLUMNS = ["size", "nonzeros", "analyse", "factorise", "forward", "backward", "inverse", "solve 50"]


def dense_cases(rng):
    for size in (1, 3, 10, 23, 30, 110, 170, 500):
        yield f"dense {size}", np.ones((size, size)), None


def group_cases(rng):
    """Random intercepts beside 22 coefficients, of which each level touches 5 to 20."""
    for levels in (5_000, 50_000):
        touched = rng.random((levels, 22)).argsort(axis=1) < rng.integers(5, 21, (levels, 1))
        design = [sparse.eye_array(levels), sparse.csr_array(touched)]
        yield f"arrow {levels}", cross_product(design), None
        yield f"nested {levels}", cross_product([*design, dummies(np.arange(levels) // 10)]), None
        crossed = sum(dummies(rng.integers(200, size=levels)) for _ in range(4))
        yield f"crossed {levels}", cross_product([*design, crossed]), None


def mesh_cases(rng, sides=(32, 141)):
    """The precision of an SPDE field links nodes up to two edges apart."""
    for side in sides:
        points = np.indices((side, side)).reshape(2, -1).T + rng.uniform(-0.3, 0.3, (side**2, 2))
        triangles = spatial.Delaunay(points).simplices
        triangles = triangles[np.ptp(points[triangles], axis=1).max(axis=1) < 3]
        corners = sum(dummies(corner, side**2) for corner in triangles.T)
        pattern = cross_product([cross_product([corners])])
        yield f"mesh {side**2}", pattern, points
        yield "  no coordinates", pattern, None


def dummies(levels, count=None):
    return sparse.eye_array(count or levels.max() + 1, format="csr")[levels]


def cross_product(blocks):
    design = sparse.hstack(blocks, format="csr").astype(float)
    return design.T @ design


def dominant_entries(pattern):
    """The lower triangle of a positive definite matrix with this pattern."""
    triangle = sparse.tril(pattern, format="coo")
    rows, columns = triangle.row, triangle.col
    degrees = np.bincount(np.r_[rows, columns])
    return rows, columns, np.where(rows == columns, degrees[rows] - 1.9, -1.0)


@numba.njit
def repeat_factorise(count, factor, values):
    for _ in range(count):
        assert factorise(factor, values)


@numba.njit
def repeat_forward(count, factor, b, out):
    for _ in range(count):
        forward(factor, b, out)


@numba.njit
def repeat_backward(count, factor, z, out):
    for _ in range(count):
        backward(factor, z, out)


def seconds(function, *arguments, runs=3):
    return timed(function, *arguments, runs=runs)[1]


def measure(pattern, coordinates, rng):
    rows, columns, values = dominant_entries(pattern)
    size = pattern.shape[0]
    analysis = linalg.analyse(rows, columns, size, coordinates)
    factor = linalg.new_factor(analysis)
    b, out, many = rng.normal(size=size), np.empty(size), rng.normal(size=(size, 50))
    count = 1 + 2_000_000 // (analysis.nonzeros + 100)
    times = [
        seconds(lambda: linalg.analyse(rows, columns, size, coordinates).supernodes, runs=2),
        seconds(repeat_factorise, count, factor, values, runs=5) / count,
        seconds(repeat_forward, count, factor, b, out) / count,
        seconds(repeat_backward, count, factor, b, out) / count,
        seconds(linalg.selected_inverse, factor),
        seconds(linalg.solve, factor, many),
    ]
    return [size, analysis.nonzeros, *map(with_unit, times)]


def with_unit(duration):
    unit, scale = ("µs", 1e6) if duration < 1e-3 else ("ms", 1e3) if duration < 1 else ("s", 1)
    return f"{duration * scale:.3g} {unit}"


def print_row(label, cells):
    print(f"{label:<17}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


SUITES = {
    "dense": dense_cases,
    "groups": group_cases,
    "mesh": mesh_cases,
    "large": lambda rng: mesh_cases(rng, sides=(447,)),
}


def main(names):
    print_row("", COLUMNS)
    for name in names:
        rng = np.random.default_rng(1)
        for label, pattern, coordinates in SUITES[name](rng):
            print_row(label, measure(pattern, coordinates, rng))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:] or ["dense", "groups", "mesh"])
