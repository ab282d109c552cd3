"""From an input's location to a path on this machine."""

import os
from collections.abc import Collection
from pathlib import Path

from compalign_ray.errors import InputError, StoreError
from compalign_ray.identity import digest
from compalign_ray.inputs import demo
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.progress import Reporter
from compalign_ray.store.location import BRIEF, is_s3


def fetch(location: str, reporter: Reporter, only: Collection[str] | None = None) -> Path:
    """Return the path of a local input, or of a copy of one that is generated or on S3.

    If `only` is given, it names the files of a folder that the copy needs.
    """
    if location.startswith(demo.PREFIX):
        return demo.generate(location.removeprefix(demo.PREFIX), reporter)
    if not is_s3(location):
        return Path(os.path.expanduser(location))
    try:
        return _copy_from_s3(location.rstrip("/"), reporter, only)
    except StoreError as error:
        raise InputError(str(error)) from None


def _copy_from_s3(location: str, reporter: Reporter, only: Collection[str] | None) -> Path:
    from compalign_ray.store.s3 import S3Files

    parent, _, name = location.rpartition("/")
    if parent == "s3:/":
        raise InputError(f"{location} is a whole bucket. Name a file or a folder in it.")
    files = S3Files(parent, BRIEF)
    versions = files.versions(name)
    if only is not None:
        versions = {key: tag for key, tag in versions.items() if key.removeprefix(f"{name}/") in only}
    if not versions:
        raise InputError(f"There is no file or folder {location}. Check the address.")
    for key in versions:
        if ".." in key.split("/"):
            raise InputError(f"{files.place(key)} has `..` in its key. Rename it.")

    def make(path: Path) -> None:
        missing = [key for key in versions if not (path.parent / key).exists()]
        with reporter.stage(f"Fetching {location}", len(missing)) as done:
            for count, key in enumerate(missing, start=1):
                target = path.parent / key
                target.parent.mkdir(parents=True, exist_ok=True)
                files.download(key, target)
                done(count)

    return cached_copy(f"s3/{digest(location, versions)[:32]}/{name}", make, reporter)
