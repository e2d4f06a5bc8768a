import pickle
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pytest

from fieldfit.arrays import Matrix, Vector
from fieldfit.compiled import Record, kernel


class Shape(Record):
    area: Callable[["Shape", np.random.Generator], float]
    calls: int = 0


class Square(Shape):
    side: float


class Tiles(Shape):
    sizes: Matrix


class Floor(Record):
    shapes: tuple[Shape, ...]
    first: Shape
    second: Shape
    areas: Vector
    measured: bool = False


@kernel
def square_area(square: Square, rng: np.random.Generator) -> float:
    return square.side**2 + rng.standard_normal()


@kernel
def tiles_area(tiles: Tiles, rng: np.random.Generator) -> float:
    return tiles.sizes[1, 2] * tiles.sizes.shape[0]


@kernel
def measure(floor, rng):
    for i, shape in enumerate(floor.shapes):
        floor.areas[i] = shape.area(shape, rng)
        shape.calls += 1
    floor.first, floor.second = floor.second, floor.first
    floor.measured = True


def new_floor():
    square = Square(area=square_area, side=3.0)
    tiles = Tiles(area=tiles_area, sizes=np.arange(6.0).reshape(2, 3))
    return Floor(shapes=(square, tiles), first=square, second=tiles, areas=np.zeros(2))


def test_a_kernel_dispatches_on_the_record_and_python_sees_its_writes():
    floor = new_floor()
    measure(floor, np.random.default_rng(1))
    assert floor.areas.tolist() == [9 + np.random.default_rng(1).standard_normal(), 10]
    assert floor.measured is True
    assert [shape.calls for shape in floor.shapes] == [1, 1]
    assert floor.first is floor.shapes[1]


def test_a_pickled_record_keeps_its_state_and_owns_its_memory():
    floor = new_floor()
    measure(floor, np.random.default_rng(1))
    copy = pickle.loads(pickle.dumps(floor))
    measure(copy, np.random.default_rng(2))
    assert (floor.first.calls, copy.first.calls) == (1, 2)
    assert copy.first is copy.shapes[0]
    assert copy.areas[0] != floor.areas[0]


@pytest.mark.parametrize("sizes", [np.zeros(3), np.zeros((2, 3), int), np.zeros((3, 2)).T])
def test_an_array_of_the_wrong_layout_is_refused(sizes):
    with pytest.raises(TypeError, match="sizes"):
        Tiles(area=tiles_area, sizes=sizes)


@pytest.fixture
def package(tmp_path):
    """A copy of the package that has only what compiles."""
    from fieldfit import compiled

    package = tmp_path / "fieldfit"
    source = compiled.kernels._PACKAGE
    (package / "compiled").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "arrays.py").write_bytes((source / "arrays.py").read_bytes())
    for file in (source / "compiled").glob("*.py"):
        (package / "compiled" / file.name).write_bytes(file.read_bytes())
    return package


def test_the_cache_survives_a_renamed_record(package):
    (package / "reader.py").write_text(
        "from fieldfit.compiled import kernel\n@kernel\ndef read(record):\n    return record.size\n"
    )
    for name in ("Before", "After"):
        (package / "records.py").write_text(
            f"from fieldfit.compiled import Record\nclass {name}(Record):\n    size: int = 7\n"
        )
        script = f"from fieldfit import reader, records; print(reader.read(records.{name}()))"
        assert (
            int(subprocess.check_output([sys.executable, "-Bc", script], cwd=package.parent)) == 7
        )


def test_the_cache_is_used_and_notices_an_edited_callee(package, tmp_path):
    (package / "caller.py").write_text(
        "from fieldfit.callee import inner\nfrom fieldfit.compiled import kernel\n"
        "@kernel\ndef outer():\n    return inner()\n"
    )

    def run(value):
        (package / "callee.py").write_text(
            f"from fieldfit.compiled import helper\n@helper\ndef inner():\n    return {value}\n"
        )
        script = (
            "from fieldfit.caller import outer; from fieldfit.compiled import compile_listener\n"
            "seen = set()\nwith compile_listener(lambda: seen.add('compiled')): value = outer()\n"
            "print(*seen, value)"
        )
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path).split()

    assert [run(1), run(1), run(2)] == [[b"compiled", b"1"], [b"1"], [b"compiled", b"2"]]


def test_a_kernel_exports_no_helper_for_another_kernel_to_pick_up(package, tmp_path):
    """The helper is long and called twice, so that it is not inlined away."""
    body = "    n = n * n % 1009\n" * 100
    (package / "series.py").write_text(
        "from fieldfit.compiled import helper, kernel\n"
        f"@helper\ndef squaring(n):\n{body}    return n\n"
        "@kernel\ndef term(n):\n    return squaring(n) + squaring(n + 1)\n"
    )
    script = (
        "from fieldfit.series import term; from fieldfit.compiled.kernels import _DISPATCHERS\n"
        "assert term(0) == 1; [result] = _DISPATCHERS[term].overloads.values()\n"
        "print(*{f.linkage.name for f in result.library.get_defined_functions()"
        " if 'squaring' in f.name})"
    )
    linkages = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path)
    assert linkages.split() == [b"internal"]
