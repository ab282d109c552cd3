"""The names of an export's files, and their list with checksums, which its description holds."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs.cache import files_in
from compalign_ray.store.files import Files
from compalign_ray.store.migration.models import migrate_model
from compalign_ray.store.trial_files import decode, encode

EXPORT_FORMATS = ("torch", "onnx", "onnx-int8")
"""Each later one holds the first too."""

DESCRIPTION = "model.json"
CARD = "README.md"
SCRIPT = "predict.py"
WORDS = "words.json"
WEIGHTS = "weights.safetensors"
VECTORS = "vectors.safetensors"
GRAMMAR = "grammar.safetensors"
TEXT_VIEWS = "text-views"
SUBWORDS = "subwords"
PARSER = "parser"
MEMBERS = "members"
SEEN_ROWS = "seen-rows.bin"
CUTTING = "cutting.json"

LABEL_KEYS = "label_keys"
"""The description's key for the keys of the study's task that say how a table's labels are read."""
READING_KEYS = "reading_keys"
"""A tagger's description has those that say how its files are read under this key, where they are not the defaults."""

FILES = "files"
"""The description's key for the SHA-256 of each other file, or None where that is not known."""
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


def check_format(format: str) -> None:
    if format not in EXPORT_FORMATS:
        raise InputError(f"There is no format {format!r}. {suggest(format, EXPORT_FORMATS)}")


def decode_description(data: bytes, folder: Files) -> dict[str, Any]:
    """Return the description of the export in `folder`, given its bytes. Raise ValueError if they are not one."""
    return decode(data, folder.place(DESCRIPTION), partial(migrate_model, folder=folder))


def write_description(folder: Path, description: dict[str, Any]) -> None:
    """Make the files under `folder` a model, by listing them in its description."""
    checksums = {}
    for path in files_in(folder):
        with path.open("rb") as file:
            checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    checksums.pop(DESCRIPTION, None)
    (folder / DESCRIPTION).write_bytes(encode(description | {FILES: checksums}))
