"""Standard output and standard error, whose reader may leave early, as `head` does."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import TextIO

CLOSED = (errno.EPIPE, errno.EINVAL)  # Windows reports a closed pipe as the second


@contextlib.contextmanager
def writing(stream: TextIO) -> Iterator[None]:
    """End the block quietly if nobody reads the stream any more."""
    try:
        yield
        stream.flush()
    except OSError as error:
        discard(stream)
        if error.errno not in CLOSED:
            raise


def discard(stream: TextIO) -> None:
    """Otherwise Python would flush the stream again on exit, and complain."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def tell(message: str) -> None:
    with writing(sys.stderr):
        print(message, file=sys.stderr)
