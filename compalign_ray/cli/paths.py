"""The files that a command's arguments name: on disk, on S3, or `-` for stdin and stdout."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compalign_ray.cli.display import terminal
from compalign_ray.cli.stdout import print_as_file
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inputs.fetch import fetch
from compalign_ray.store.location import is_s3, open_files

STDOUT = ("-", "/dev/stdout", "/dev/fd/1")
"""The names of stdout. A command that writes its file there keeps its remarks out of it."""
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def local_copy(location: str) -> Iterator[Path]:
    """Yield the path of an input on this machine. Errors about a copy from S3 name the address instead."""
    with terminal() as reporter:
        path = fetch(location, reporter)
    try:
        yield path
    except InputError as error:
        if not is_s3(location):
            raise
        raise InputError(str(error).replace(str(path), location)) from None


@contextmanager
def local_copy_or_stdin(location: str) -> Iterator[Path | None]:
    """Act as `local_copy`, but yield None for `-`."""
    if location == "-":
        yield None
        return
    with local_copy(location) as path:
        yield path


def check_destination(location: str, option: str) -> None:
    """Refuse, before any work is done, a place that cannot be a file."""
    if is_s3(location):
        is_folder = "/" not in location.removeprefix("s3://")
    else:
        is_folder = location not in STDOUT and os.path.isdir(os.path.expanduser(location))
    if is_folder or location.endswith("/"):
        raise InputError(f"{option}: {location} is a folder or a bucket. Name a file in it.")


def write_file(location: str, text: str) -> None:
    """Write a file as the shell's `>` would, so that a link, a pipe or a device stays what it is."""
    if location in STDOUT:
        print_as_file()
        sys.stdout.write(text)
    elif is_s3(location):
        folder, _, name = location.rpartition("/")
        open_files(folder).write(name, text.encode(errors="replace"))
    else:
        _write_local(Path(os.path.expanduser(location)), text.encode(errors="replace"))


def _write_local(path: Path, data: bytes) -> None:
    is_new = not os.path.exists(path)
    try:
        if not os.path.exists(path.parent):
            path.parent.mkdir(parents=True)
        path.write_bytes(data)
    except OSError as error:
        if is_new and os.path.isfile(path):
            path.resolve().unlink()  # half a file would pass for a whole one
        cause = f"Cannot write {path}: {error.strerror}."
        if error.errno in _FULL:
            raise CompalignError(f"{cause} Free some space, or name a file on another disk.") from None
        raise InputError(f"{cause} Check the path and its permissions.") from None
