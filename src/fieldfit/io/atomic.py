"""Write a file completely or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fieldfit.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file that becomes `path` if the block succeeds.

    It lies in the same folder and has the same extension. A file that is replaced keeps its
    permissions, and a symbolic link keeps pointing to it.
    """
    target = _target(path)
    temporary = _create_beside(target)
    try:
        yield temporary
        _move_into_place(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `replacing` would refuse after the work is done."""
    _create_beside(_target(path)).unlink()


def _target(path: str | os.PathLike[str]) -> Path:
    try:
        named = Path(path).expanduser()
        if named.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"Cannot write '{path}': it is a folder. Give a file name.")
        # Renaming over a device or a pipe would destroy it.
        if named.exists() and not named.is_file():
            raise InputError(f"Cannot write '{path}': it is not an ordinary file. Name another.")
        if named.exists() and not os.access(named, os.W_OK):
            raise InputError(f"Cannot write '{path}': it is read-only. Choose another name.")
        return named.resolve()
    except (OSError, RuntimeError) as error:
        raise _refusal(path, error) from error


def _create_beside(target: Path) -> Path:
    if not target.parent.is_dir():
        raise InputError(
            f"Cannot write '{target.name}': there is no folder '{target.parent}'. Create it first."
        )
    # `tempfile` would make a file that only its owner can read.
    temporary = target.with_name(f".fieldfit-{os.urandom(8).hex()}{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _refusal(target, error) from error
    return temporary


def _move_into_place(temporary: Path, target: Path) -> None:
    try:
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        # The target may be new, or on a memory card that has no permissions.
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise _refusal(target, error) from error


def _refusal(path: str | os.PathLike[str], error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or error
    return InputError(
        f"Cannot write '{path}': {reason}. Close it in other programs, or choose another place."
    )
