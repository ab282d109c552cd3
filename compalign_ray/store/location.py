"""From what a user typed to a folder or a bucket."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from compalign_ray.errors import InputError
from compalign_ray.store.disk import DiskFiles
from compalign_ray.store.files import Files

BRIEF = 5.0
"""Seconds to wait for S3 when a person is waiting too."""
PATIENT = 600.0
"""Seconds to wait for S3 in the middle of a search."""


def is_s3(location: str) -> bool:
    """Say whether the location is on S3. One that is neither S3 nor a path is refused, with no secret repeated."""
    scheme, separator, rest = location.partition("://")
    if location.startswith("s3:/") and not location.startswith("s3://"):
        raise InputError("An S3 address starts with s3://. In Python, give it as a string, since a Path drops a slash.")
    if not separator:
        if location.lower().startswith("s3:"):
            raise InputError("An address on S3 starts with s3://. For a local path that starts with s3:, put ./ first.")
        return False
    if scheme != "s3":
        raise InputError(f"{scheme}:// addresses are not supported. Give a local path or s3://bucket/prefix.")
    if any(mark in rest.partition("/")[0] for mark in ":@") or re.search(r"(secret|access)_key=|\?.*=", rest):
        raise InputError(
            "An s3:// address holds only a bucket and a prefix. Put keys in the environment or in ~/.aws, "
            "and a server's address in AWS_ENDPOINT_URL."
        )
    return True


def open_files(location: str, patience: float = BRIEF) -> Files:
    if not is_s3(location):
        return DiskFiles(location)
    from compalign_ray.store.s3 import S3Files

    return S3Files(location, patience)


@contextmanager
def no_empty_folder_left(location: str) -> Iterator[None]:
    """If the block fails, remove the folders that were made on the way to `location`, as far as they are empty."""
    root = None if is_s3(location) else DiskFiles(location).root
    new = [folder for folder in (root, *root.parents) if not os.path.lexists(folder)] if root else []
    try:
        yield
    except BaseException:
        for folder in new:
            with suppress(OSError):
                folder.rmdir()
        raise
