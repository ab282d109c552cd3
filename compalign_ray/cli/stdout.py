"""A stdout whose failures are messages, whichever library writes to it."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, BinaryIO

from compalign_ray.errors import CompalignError


class _Checked(io.RawIOBase):
    """This stream passes bytes on to the real stdout, and explains why that fails."""

    name = "<stdout>"

    def __init__(self, target: BinaryIO) -> None:
        self.target = target
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self.target.isatty()

    def fileno(self) -> int:
        return self.target.fileno()

    def write(self, data: Any) -> int:
        try:
            rest = memoryview(data)
            while rest:  # an unbuffered stdout may take only a part
                rest = rest[self.target.write(rest) :]
            self.target.flush()
        except OSError as error:
            self.failure = error
            raise _explain(error) from None
        return len(data)


def _explain(error: OSError) -> CompalignError:
    if error.errno == errno.EPIPE:
        return CompalignError(
            "The output is cut short, since the program that reads it closed the pipe. To keep all of it, send it "
            "to a file."
        )
    return CompalignError(f"Cannot write to stdout: {error.strerror}. Send the output to a file on a disk with room.")


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Within this context, a full disk or a closed pipe on stdout raises CompalignError."""
    original = sys.stdout
    if not isinstance(original, io.TextIOWrapper):
        yield
        return
    checked = _Checked(original.buffer)
    # With "replace", a result is not lost to a terminal that lacks "±".
    text = io.TextIOWrapper(checked, original.encoding, "replace", line_buffering=original.line_buffering)
    try:
        with redirect_stdout(text):
            try:
                yield
            finally:
                text.flush()
    finally:
        if checked.failure:
            # Python would otherwise try once more at exit to write what is left, and print that error too.
            with suppress(OSError):
                original.close()


def print_as_file() -> None:
    """Make stdout UTF-8 with untranslated line ends, for output that is a file's content."""
    if sys.stdout is None:
        raise CompalignError("Cannot write to stdout, which is closed. Send the output to a file.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
