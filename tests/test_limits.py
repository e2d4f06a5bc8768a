"""Each stated limit is in the manual, and what passes it is refused at once."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.formula import algebra, parser
from fieldfit.geo import cells, mesh_checks
from fieldfit.io import container, geotiff
from fieldfit.terms import groups, linear, matern_call, smooth
from tests.support import quick

PAGE = (Path(__file__).parent.parent / "docs/limitations.md").read_text("utf-8")
STATED = PAGE.partition("## Stated limits")[2]
ROW = np.arange(6_000)
DATA = pd.DataFrame(np.random.default_rng(0).random((len(ROW), 3)), columns=["x", "y", "z"])
DATA = DATA.assign(each=ROW, most=ROW % 2_500, many=ROW % 1_000, some=ROW % 100)


def fit(terms, **context):
    return lambda _: ff.fit(f"z ~ {terms}", DATA, context=context)


def fine_mesh_for_each_level(_):
    fit("matern(x, y, mesh=m, by=C(many))", m=ff.Mesh.build(DATA[["x", "y"]], 0.025))(_)


def large_raster(folder):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": 32632, "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 5e6)}
    shape = {"width": 8_000, "height": 8_000, "count": 1, "dtype": "uint8"}
    rasterio.open(folder / "a.tif", "w", tiled=True, sparse_ok=True, **place, **shape).close()
    ff.read(folder / "a.tif")


LIMITS = {
    "length": (parser.MAX_LENGTH, fit("x + " * 20_000 + "y")),
    "brackets": (parser.MAX_NESTING, fit("(" * 5_000 + "x" + ")" * 5_000)),
    "operators": (parser.MAX_NESTING, fit("I(" + "1 + 2 * (" * 20 + "x" + ")" * 21)),
    "sum": (algebra.MAX_PRODUCTS, fit(" + ".join(f"band{n}" for n in range(2_100)))),
    "crossing": (algebra.MAX_PRODUCTS, fit(f"({' + '.join('abcdefghijklmnopqrstuvwxyz')})^8")),
    "interaction": (algebra.MAX_ORDER, fit(":".join("abcdefghi"))),
    "basis": (smooth.MAX_BASIS, fit("s(x, k=1e9)")),
    "surface": (smooth.MAX_BASIS, fit("te(x, y, k=100)")),
    "basis by level": (smooth.MAX_COEFFICIENTS, fit("s(x, k=600, by=C(some))")),
    "levels": (linear.MAX_COEFFICIENTS, fit("C(most)")),
    "crossed levels": (linear.MAX_COEFFICIENTS, fit("C(each):C(most):C(many)")),
    "levels of by": (linear.MAX_COEFFICIENTS, fit("gp(x, by=C(most))")),
    "random effects": (groups.MAX_EFFECTS, fit("(0 + C(many) | each)")),
    "nodes": (mesh_checks.MAX_NODES, lambda _: ff.Mesh.build(DATA[["x", "y"]], 1e-5)),
    "nodes by level": (matern_call.MAX_COEFFICIENTS, fine_mesh_for_each_level),
    "grid": (cells.MAX_CELLS, lambda _: quick("z ~ x + y", DATA[:50]).grid(1e-5)),
    "raster": (geotiff.MAX_VALUES, large_raster),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_stated_and_enforced_at_once(name, tmp_path):
    limit, attempt = LIMITS[name]
    assert f" {limit:,} " in STATED
    for _ in range(2):  # the first attempt may have to import and compile
        started = time.process_time()
        with pytest.raises(ff.InputError, match=rf" {limit:,}\b"):
            attempt(tmp_path)
        if (seconds := time.process_time() - started) < 1:
            break
    assert seconds < 1


def test_the_limits_of_a_saved_fit_are_stated():
    assert container._LIMITS in STATED
