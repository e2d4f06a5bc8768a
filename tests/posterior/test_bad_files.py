"""Whatever a file holds, loading it gives a fit or an InputError."""

import hashlib
import io
import json
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import fieldfit as ff
from fieldfit.io import archive, container
from tests.fixtures.saved_fits import FOLDER
from tests.support import cases

FILES = sorted(FOLDER.glob(f"format-{container.VERSION}/*.fit"))
SMALL = FILES[0].with_name("growth.fit")
ODD = [None, True, -1, 0, 10**30, 0.5, np.nan, "", "x", [], [[]], {}, {"array": 0}, {"array": 999}]


def members_of(file):
    with zipfile.ZipFile(file) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return buffer.getvalue()


def sealed(members):
    """With the checksum that the format's page describes."""
    content = b"".join(content for name, content in members.items() if name != "sha256")
    return zipped(members | {"sha256": hashlib.sha256(content).hexdigest()})


def edited(old, new):
    members = members_of(SMALL)
    assert old in members["fit.json"]
    return members | {"fit.json": members["fit.json"].replace(old, new, 1)}


def with_array(descr, shape, data):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return sealed(members_of(SMALL) | {"0.npy": buffer.getvalue() + data})


def claiming(size, content):
    """The zip's directory gives the first member this unpacked size."""
    at = struct.unpack("<I", content[-6:-2])[0] + 24
    return content[:at] + struct.pack("<I", size) + content[at + 4 :]


def swapped():
    members = members_of(SMALL)
    return zipped(members | {"1.npy": members["2.npy"], "2.npy": members["1.npy"]})


VERSION = b'"version": %d' % container.VERSION
BAD = {
    "empty": (lambda: b"", "not a saved fit"),
    "table": (lambda: b"a,b\n1,2\n", "not a saved fit"),
    "cut": (lambda: SMALL.read_bytes()[:-200], "cut short"),
    "workbook": (lambda: zipped({"xl/workbook.xml": "<x/>"}), "not a saved fit"),
    "foreign": (lambda: sealed(edited(b'"fieldfit"', b'"other"')), "not a saved fit"),
    "newer": (lambda: zipped(edited(VERSION, b'"version": 99')), "newer fieldfit, in format 99"),
    "edited": (lambda: zipped(edited(b'"seed": 1', b'"seed": 2')), "checksum"),
    "swapped": (swapped, "checksum"),
    "repacked": (lambda: zipped(members_of(SMALL), zipfile.ZIP_DEFLATED), "packed again"),
    "class": (lambda: sealed(edited(b'"SavedFit"', b'"os.system"')), "does not hold"),
    "field": (lambda: sealed(edited(b'"seed"', b'"later": 1, "seed"')), "Upgrade.*later"),
    "family": (lambda: sealed(edited(b'"gaussian"', b'"later"')), "Upgrade.*later"),
    "sizes": (lambda: sealed(edited(b'"size": ', b'"size": 1')), "differ in size"),
    "deep": (lambda: sealed(edited(b"[]", b"[" * 200 + b"]" * 200)), "levels deep"),
    "deeper": (lambda: sealed(edited(b"[]", b"[" * 10**6 + b"]" * 10**6)), "damaged"),
    "pickle": (lambda: with_array("|O", (1,), b"\x80\x04N.    "), "damaged"),
    "long array": (lambda: with_array("<f8", (10**9,), bytes(8)), "damaged"),
    "short array": (lambda: with_array("<f8", (1,), bytes(16)), "damaged"),
    "large": (lambda: claiming(3 * 10**8, SMALL.read_bytes()), "250 MB"),
    "understated": (
        lambda: claiming(9_000, zipped({"fit.json": bytes(3 * 10**7)}, zipfile.ZIP_DEFLATED)),
        "damaged",
    ),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "a.fit").write_bytes(content)
        return ff.load(tmp_path / "a.fit")

    assert load(sealed(members_of(SMALL))).seed == 1
    return load


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_in_little_memory(load, name):
    content, message = BAD[name][0](), BAD[name][1]
    tracemalloc.start()
    try:
        with pytest.raises(ff.InputError, match=message):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_what_is_not_a_fit_is_refused(tmp_path):
    archive.write(ff.MCMC(), tmp_path / "options")
    for name, message in [("absent", "Cannot open"), (".", "Cannot open"), ("options", "a MCMC")]:
        with pytest.raises(ff.InputError, match=message):
            ff.load(tmp_path / name)


def test_no_fit_is_saved_that_would_be_too_large_to_load(tmp_path, monkeypatch):
    fit = ff.load(SMALL)
    monkeypatch.setattr(container, "MAX_UNPACKED", 5_000)
    with pytest.raises(ff.InputError, match="would unpack to more"):
        ff.load(SMALL)
    with pytest.raises(ff.InputError, match="fewer draws"):
        fit.save(tmp_path / "a.fit")
    assert not list(tmp_path.iterdir())


def test_a_file_cut_anywhere_is_refused(load):
    rng, whole = random.Random(1), SMALL.read_bytes()
    for _ in range(cases(200)):
        with pytest.raises(ff.InputError):
            load(whole[: rng.randrange(len(whole))])


def test_a_flipped_bit_is_refused_or_changes_nothing(load, tmp_path):
    rng, whole, refused = random.Random(2), SMALL.read_bytes(), 0
    load(whole).save(tmp_path / "whole.fit")
    for _ in range(cases(400)):
        content = bytearray(whole)
        content[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        try:
            fit = load(content)
        except ff.InputError:
            refused += 1
            continue
        fit.save(tmp_path / "again.fit")  # the bit was in a date, or in another unread zip field
        assert (tmp_path / "again.fit").read_bytes() == (tmp_path / "whole.fit").read_bytes()
    assert refused > cases(300)


def places(value):
    """Each list or dict in a document, with each of its keys."""
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, list | dict) else ():
        yield value, key
        yield from places(value[key])


def mutated(text, rng):
    document = json.loads(text)
    (holder, key), (other, other_key) = rng.sample(list(places(document)), 2)
    if (edit := rng.random()) < 0.25:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD) if edit < 0.7 else json.loads(json.dumps(other[other_key]))
    return json.dumps(document).encode()


def test_edited_json_is_refused_and_with_a_new_checksum_loads_or_is_refused(load):
    rng, files, loaded = random.Random(3), [members_of(file) for file in FILES], 0
    for _ in range(cases(150)):
        original = rng.choice(files)
        members = original | {"fit.json": mutated(original["fit.json"], rng)}
        if members != original:
            with pytest.raises(ff.InputError):
                load(zipped(members))
        try:
            loaded += isinstance(load(sealed(members)), ff.Fit)
        except ff.InputError as error:
            assert "checksum" not in str(error)
    assert 0 < loaded < cases(100)
