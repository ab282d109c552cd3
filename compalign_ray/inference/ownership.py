"""Tell the files that an export wrote, which the next one may replace, from the user's own."""

import hashlib
from contextlib import suppress
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.inference.manifest import (
    CARD,
    DESCRIPTION,
    FILES,
    LOCK,
    REPLACES,
    SCRIPT,
    STAGING,
    decode_description,
)
from compalign_ray.store.disk import DRAFT
from compalign_ray.store.files import Files

_SIGNATURE = {"exported_by", "trial", "params", FILES}
"""Every export's description has these keys, which tell it from another program's `model.json`."""


def earlier_export(target: Files) -> dict[str, Any] | None:
    """Return the description of the export in `target`, or None if it is empty. Anything else is refused."""
    names = [name for name in target.names("") if not name.startswith((STAGING, DRAFT))]
    if not names or (names == [SCRIPT] and script_is_staged(target)):
        return None
    with suppress(ValueError):
        description = decode_description(target.read(DESCRIPTION) or b"", target)
        if description.keys() >= _SIGNATURE:
            return description
    raise InputError(
        f"{target.location} holds something that is not a model, such as {min(names)}. Give a new or empty folder."
    )


def owned_files(target: Files) -> set[str]:
    """List the files in `target` that an export wrote, other than its description."""
    description = earlier_export(target)
    if description is None:
        return set()
    named = set(description[FILES])
    if not _card_is_as_written(target, description):
        named.discard(CARD)
    named.update(description.get(REPLACES, ()))
    # Only what a walk of the folder finds is returned, so that no name leads out of it.
    tops = {name.partition("/")[0] for name in named}.intersection(target.names(""))
    return named & {key for top in tops for key in target.walk(top)}


def staging_folders(target: Files) -> list[str]:
    """List the folders in which exports are staging their files, or were when they stopped."""
    return [name for name in target.names("") if name.startswith(STAGING) and name != LOCK]


def script_is_staged(target: Files) -> bool:
    """Say whether the script in `target` is one that an export has copied there from its staging folder."""
    script = target.read(SCRIPT)
    return script is not None and any(target.read(f"{name}/{SCRIPT}") == script for name in staging_folders(target))


def _card_is_as_written(target: Files, description: dict[str, Any]) -> bool:
    """Say whether the model card is still the export's. Once edited, it is the user's."""
    return hashlib.sha256(target.read(CARD) or b"").hexdigest() == description[FILES].get(CARD)
