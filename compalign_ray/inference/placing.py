"""Put a finished export in a folder or on S3, in place of an earlier one and beside the user's own files.

Neither a disk nor S3 can replace several files at once, but both can replace one, so `model.json` decides:

1. The new files go into a staging folder. The old model is untouched.
2. `predict.py` is put in place, if the new model has one. It runs whichever model `model.json` describes.
3. `model.json` is replaced by one that points to the staging folder. From here on the new model is the one that loads.
4. The new files are copied over the old ones, `model.json` stops pointing, and the staging folder is deleted.

Whenever this stops, one model is whole, and the next export clears up what was left. Exports to one place take turns.
Readers wait for nothing: they start again if `model.json` changes under them (`rereading`).
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from uuid import uuid4

from compalign_ray.errors import CompalignError, InputError, StoreError
from compalign_ray.inference.held_files import HeldFiles
from compalign_ray.inference.manifest import DESCRIPTION, FILES, LOCK, PLACEMENT, REPLACES, SCRIPT, STAGED_IN, STAGING
from compalign_ray.inference.ownership import earlier_export, owned_files, script_is_staged, staging_folders
from compalign_ray.progress import Reporter
from compalign_ray.store.disk import DRAFT
from compalign_ray.store.files import Files, InUse
from compalign_ray.store.location import is_s3, open_files
from compalign_ray.store.trial_files import encode

_POLL_SECONDS = 0.1


def open_destination(location: str) -> Files:
    """Open the place for an export. It must be missing, empty or an earlier export."""
    if is_s3(location) and "/" not in location.removeprefix("s3://").strip("/"):
        raise InputError(f"{location} is a whole bucket. Name a folder in it.")
    if not is_s3(location) and Path(location).expanduser().is_file():
        raise InputError(f"{location} is a file, not a model. Give a new or empty folder.")
    target = open_files(location)
    try:
        earlier_export(target)
    except InputError:
        earlier_export(target)  # the first look may have met another export in the middle of a step
    return target


def place(model: HeldFiles, target: Files, reporter: Reporter) -> None:
    """Make `model` the one in `target`. If this raises, the earlier model is still whole."""
    with _turn(target, reporter) as check_turn:
        _clear_leftovers(target)
        replaced = owned_files(target)
        _check_way_is_free(target, set(model.names), replaced)
        placement = uuid4().hex
        description = model.description | {PLACEMENT: placement}
        staging = f"{STAGING}{placement}"
        try:
            with reporter.stage(f"Writing {target.location}", len(model.names)) as done:
                for count, name in enumerate(model.names, start=1):
                    target.write(f"{staging}/{name}", model.read(name))
                    done(count)
            check_turn()
            if SCRIPT in model.names:
                target.copy(f"{staging}/{SCRIPT}", SCRIPT)
            target.write(DESCRIPTION, encode(description | {STAGED_IN: staging, REPLACES: sorted(replaced)}))
        except BaseException:
            with suppress(CompalignError):
                check_turn()
                _clear_leftovers(target)
            raise
        try:
            _delete(target, replaced - set(model.names))
            for name in model.names:
                check_turn()
                target.copy(f"{staging}/{name}", name)
            check_turn()
            target.write(DESCRIPTION, encode(description))
            _clear_leftovers(target)
        except StoreError as error:
            reporter.note(f"The new model is whole and loads, but spare files remain until the next export. {error}")


@contextmanager
def _turn(target: Files, reporter: Reporter) -> Iterator[Callable[[], None]]:
    """Wait until no other export is writing to `target`. Yields a function that raises if one has taken over."""
    lock = open_files(target.place(LOCK))
    with ExitStack() as held:
        with reporter.stage(f"Waiting for any other export to {target.location}"):
            while True:
                try:
                    check_turn = held.enter_context(lock.exclusive(reporter))
                    break
                except InUse:
                    time.sleep(_POLL_SECONDS)
        yield check_turn


def _check_way_is_free(target: Files, new: set[str], replaced: set[str]) -> None:
    """Refuse if a file of the user's lies where the export needs a file or a folder."""
    present = {key for top in _top_names(new) for key in target.walk(top)}
    for key in sorted(present - replaced):
        if any(PurePosixPath(key).is_relative_to(name) or PurePosixPath(name).is_relative_to(key) for name in new):
            raise InputError(
                f"{target.place(key)} is in the new model's way, and is not what an export wrote. "
                "Move it, or give a new or empty folder."
            )


def _clear_leftovers(target: Files) -> None:
    """Delete all that exports have left and that the model in `target` does not use."""
    description = earlier_export(target) or {}
    if script_is_staged(target) and SCRIPT not in owned_files(target):
        target.delete(SCRIPT)
    names = target.names("")
    beside_owned = [key for top in _top_names(set(description.get(FILES, ()))) & set(names) for key in target.walk(top)]
    _delete(target, {key for key in (*names, *beside_owned) if PurePosixPath(key).name.startswith(DRAFT)})
    for name in staging_folders(target):
        if name != description.get(STAGED_IN):
            _delete(target, set(target.walk(name)))
            target.prune(name)


def _delete(target: Files, keys: set[str]) -> None:
    for key in keys:
        target.delete(key)
    for top in _top_names(keys):
        target.prune(top)


def _top_names(keys: set[str]) -> set[str]:
    return {key.partition("/")[0] for key in keys}
