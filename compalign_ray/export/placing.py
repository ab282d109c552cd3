"""Put a finished export in a folder or on S3, in place of an earlier one and beside the user's own files.

Neither a disk nor S3 can replace several files at once, but both can replace one, so `model.json` decides:

1. The new files go into a staging folder. The old model is untouched.
2. `model.json` is replaced by one that points there. From here on the new model is the one that loads.
3. The new files are copied over the old ones, `model.json` stops pointing, and the staging folder is deleted.

Whenever this stops, one model is whole, and the next export clears up what was left.
"""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

from compalign_ray.errors import CompalignError, InputError, StoreError
from compalign_ray.export.ownership import earlier_export, owned_files
from compalign_ray.inference.manifest import DESCRIPTION, FILES, REPLACES, STAGED_IN, STAGING, checksums
from compalign_ray.progress import Reporter
from compalign_ray.store.files import Files
from compalign_ray.store.location import is_s3, open_files
from compalign_ray.store.trial_files import encode


def open_destination(location: str) -> Files:
    """Open the place for an export. It must be missing, empty or an earlier export."""
    if is_s3(location) and "/" not in location.removeprefix("s3://").strip("/"):
        raise InputError(f"{location} is a whole bucket. Name a folder in it.")
    if not is_s3(location) and Path(location).expanduser().is_file():
        raise InputError(f"{location} is a file, not a model. Give a new or empty folder.")
    target = open_files(location)
    earlier_export(target)
    return target


def place(source: Path, description: dict[str, Any], target: Files, reporter: Reporter) -> None:
    """Make the files under `source` the model in `target`. If this raises, the earlier model is still whole."""
    files = checksums(source)
    files.pop(DESCRIPTION, None)  # which `source` holds if it is a finished export
    description = description | {FILES: files}
    replaced = owned_files(target)
    _check_way_is_free(target, set(files), replaced)
    staging = f"{STAGING}{uuid4().hex}"
    try:
        with reporter.stage(f"Writing {target.location}", len(files)) as done:
            for count, name in enumerate(files, start=1):
                target.write(f"{staging}/{name}", (source / name).read_bytes())
                done(count)
        target.write(DESCRIPTION, encode(description | {STAGED_IN: staging, REPLACES: sorted(replaced)}))
    except BaseException:
        with suppress(CompalignError):
            _clear_staging(target)
        raise
    try:
        _delete(target, replaced - set(files))
        for name in files:
            target.copy(f"{staging}/{name}", name)
        target.write(DESCRIPTION, encode(description))
        _clear_staging(target)
    except StoreError as error:
        reporter.note(f"The new model is whole and loads, but spare files remain until the next export. {error}")


def _check_way_is_free(target: Files, new: set[str], replaced: set[str]) -> None:
    """Refuse if a file of the user's lies where the export needs a file or a folder."""
    present = {key for top in _top_names(new) for key in target.walk(top)}
    for key in sorted(present - replaced):
        if any(PurePosixPath(key).is_relative_to(name) or PurePosixPath(name).is_relative_to(key) for name in new):
            raise InputError(
                f"{target.place(key)} is in the new model's way, and is not what an export wrote. "
                "Move it, or give a new or empty folder."
            )


def _clear_staging(target: Files) -> None:
    """Delete every staging folder but the one that `model.json` points to."""
    in_use = (earlier_export(target) or {}).get(STAGED_IN)
    for name in target.names(""):
        if name.startswith(STAGING) and name != in_use:
            _delete(target, set(target.walk(name)))
            target.prune(name)


def _delete(target: Files, keys: set[str]) -> None:
    for key in keys:
        target.delete(key)
    for top in _top_names(keys):
        target.prune(top)


def _top_names(keys: set[str]) -> set[str]:
    return {key.partition("/")[0] for key in keys}
