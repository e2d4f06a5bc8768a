"""A fit saved by an older release opens, with the same predictions."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.io import archive, container
from tests.fixtures.saved_fits import FOLDER, answers

FILES = sorted(FOLDER.glob("format-*/*.fit"))
CURRENT = [file for file in FILES if file.parent.name == f"format-{container.VERSION}"]
TOLERANCE = 1e-4  # in sds: another processor rounds differently, but draws the same noise


def test_every_version_has_files():
    versions = {f"format-{version + 1}" for version in range(container.VERSION)}
    assert {file.parent.name for file in FILES} == versions


@pytest.mark.filterwarnings("ignore::fieldfit.FitWarning")
@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_an_old_file_gives_the_answers_that_it_gave(file):
    expected = json.loads((file.parent / "expected.json").read_text())
    found = answers(ff.load(file), expected["new"])
    for name, stored in expected[file.stem].items():
        then = pd.DataFrame(**stored)
        now = found[name].loc[then.index, then.columns]
        allowed = TOLERANCE * then[["sd"]].to_numpy() + 1e-9 * then.abs()
        assert ((now - then).abs() <= allowed).all(axis=None), f"{name}:\n{now - then}"


def objects(value):
    """The classes in a file's JSON, each with its fields."""
    if isinstance(value, dict) and "mapping" in value:
        if "class" in value:
            yield value["class"], value["mapping"]
        value = list(value["mapping"].values())
    for item in value if isinstance(value, list) else ():
        yield from objects(item)


@pytest.fixture(scope="module")
def stored():
    ff.load(CURRENT[0])  # which imports every storable class
    return [each for file in CURRENT for each in objects(container.unpack(file)[0])]


def test_no_class_has_changed_without_a_new_version(stored):
    for name, fields in stored:
        now = {field.name for field in dataclasses.fields(archive._CLASSES[name])}
        assert now == set(fields), f"{name} has changed. See docs/file-format.md."


def is_set(field, value):
    blank = value in (None, [], {"mapping": {}}) or (isinstance(value, float) and np.isnan(value))
    return not blank and value != field.default


def test_the_files_use_every_field_of_every_class(stored):
    """A field counts for the class that declares it. Each class without subclasses must occur."""
    used = {
        (base.__name__, field.name)
        for name, values in stored
        for base in archive._CLASSES[name].__mro__
        if dataclasses.is_dataclass(base)
        for field in dataclasses.fields(base)
        if is_set(field, values.get(field.name))
    }
    declared = {
        (name, field.name)
        for name, cls in archive._CLASSES.items()
        for field in dataclasses.fields(cls)
        if field.name in cls.__annotations__
    }
    leaves = {name for name, cls in archive._CLASSES.items() if not cls.__subclasses__()}
    used.add(("Call", "keywords"))  # options are frozen into the terms, and never stored as given
    missing = (declared - used) | (leaves - {name for name, _ in stored})
    assert not missing, f"Add a model with {missing} to tests/fixtures/saved_fits.py, and run it."
