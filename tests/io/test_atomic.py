import os

import pytest

from fieldfit.errors import InputError
from fieldfit.io.atomic import check_writable, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")
    return path


def test_replaces_only_at_the_end(old):
    with replacing(old) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix) == (old.parent, ".csv")
        assert old.read_text() == "old"
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_failure_leaves_the_old_file_alone(old, error):
    with pytest.raises(error), replacing(old) as temporary:
        temporary.write_text("half")
        raise error
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_new_file_has_ordinary_permissions(old):
    with replacing(old.with_name("new")):
        pass
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


@posix
def test_links_and_permissions_survive(old):
    old.chmod(0o600)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(("name", "message"), [("", "is a folder"), ("absent/a", "no folder")])
def test_refusals(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name)
    with pytest.raises(InputError, match=message), replacing(tmp_path / name):
        pass


def test_unwritable_folder(tmp_path, monkeypatch):
    def deny(*args, **kwargs):
        raise PermissionError(13, "Permission denied")

    # Real permissions would not stop a test that runs as root.
    monkeypatch.setattr(type(tmp_path), "touch", deny)
    with pytest.raises(InputError, match="Permission denied"):
        check_writable(tmp_path / "a.csv")


def test_checking_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())
