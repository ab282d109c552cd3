"""Tell the files that an export wrote, which the next one may replace, from the user's own."""

import hashlib
from contextlib import suppress
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.inference.folder import GRAMMAR, PARSER, TEXT_VIEWS, VECTORS, WEIGHTS, WORDS
from compalign_ray.inference.manifest import CARD, DESCRIPTION, FILES, REPLACES, STAGING
from compalign_ray.store.disk import DRAFT
from compalign_ray.store.files import Files
from compalign_ray.store.trial_files import decode

_SIGNATURE = {"exported_by", "trial", "params"}
"""Every export's description has these keys, which tell it from another program's `model.json`."""


def earlier_export(target: Files) -> dict[str, Any] | None:
    """Return the description of the export in `target`, or None if it is empty. Anything else is refused."""
    names = [name for name in target.names("") if not name.startswith((STAGING, DRAFT))]
    if not names:
        return None
    with suppress(ValueError):
        description = decode(target.read(DESCRIPTION) or b"", target.place(DESCRIPTION))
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
    named = set(description[FILES]) if FILES in description else _unlisted_files(target, description)
    if not _card_is_as_written(target, description):
        named.discard(CARD)
    named.update(description.get(REPLACES, ()))
    # Only what a walk of the folder finds is returned, so that no name leads out of it.
    tops = {name.partition("/")[0] for name in named}.intersection(target.names(""))
    return named & {key for top in tops for key in target.walk(top)}


def _unlisted_files(target: Files, description: dict[str, Any]) -> set[str]:
    """Name the files of an export by release 0.1.0, which kept no list of them."""
    folders = [f"{TEXT_VIEWS}/{name}" for name in description.get("text_views", {})]
    if description.get("own_parser"):
        folders.append(PARSER)
    return {CARD, WORDS, VECTORS, WEIGHTS, GRAMMAR, *(key for folder in folders for key in target.walk(folder))}


def _card_is_as_written(target: Files, description: dict[str, Any]) -> bool:
    """Say whether the model card is still the export's. Once edited, it is the user's."""
    card = target.read(CARD) or b""
    if FILES in description:
        return hashlib.sha256(card).hexdigest() == description[FILES].get(CARD)
    return b", exported by compalign-ray " in card
