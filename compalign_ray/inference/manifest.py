"""The names of an export's files, and their list with checksums, which its description holds."""

import hashlib
from pathlib import Path
from typing import Any

from compalign_ray.inputs.cache import files_in
from compalign_ray.store.files import Files
from compalign_ray.store.trial_files import encode

DESCRIPTION = "model.json"
CARD = "README.md"
SCRIPT = "predict.py"
WORDS = "words.json"
WEIGHTS = "weights.safetensors"
VECTORS = "vectors.safetensors"
GRAMMAR = "grammar.safetensors"
TEXT_VIEWS = "text-views"
PARSER = "parser"
MEMBERS = "members"

FILES = "files"
"""The description's key for the SHA-256 of each other file. Exports by release 0.1.0 lack it."""
STAGING = ".compalign-export-"
"""Starts the name of the folder that holds an export's files while they are being put in place."""
LOCK = f"{STAGING}lock"
"""The folder through which exports to one place take turns."""
STAGED_IN = "staged_in"
"""The description's key for the staging folder. Only an export that is under way, or was interrupted, has it."""
REPLACES = "replaces"
"""The description's key, at those times, for the earlier export's files."""
PLACEMENT = "placement"
"""The description's key for a random id, by which a reader notices even a model that was replaced and put back."""


def write_description(folder: Path, description: dict[str, Any]) -> None:
    """Make the files under `folder` a model, by listing them in its description."""
    checksums = {}
    for path in files_in(folder):
        with path.open("rb") as file:
            checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    checksums.pop(DESCRIPTION, None)
    (folder / DESCRIPTION).write_bytes(encode(description | {FILES: checksums}))


def listed_files(folder: Files, description: dict[str, Any]) -> set[str]:
    """Name the files that an export may have written beside its description. Release 0.1.0 kept no list of them."""
    if FILES in description:
        return set(description[FILES])
    parts = [f"{TEXT_VIEWS}/{name}" for name in description.get("text_views", {})]
    if description.get("own_parser"):
        parts.append(PARSER)
    return {key for part in (CARD, WORDS, VECTORS, WEIGHTS, GRAMMAR, *parts) for key in folder.walk(part)}
