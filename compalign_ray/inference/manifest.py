"""The list of an export's files, with their checksums, which its description holds."""

import hashlib
from pathlib import Path
from typing import Any

from compalign_ray.inputs.cache import files_in

DESCRIPTION = "model.json"
CARD = "README.md"
FILES = "files"
"""The description's key for the SHA-256 of each other file. Exports by release 0.1.0 lack it."""
STAGING = ".compalign-export-"
"""Starts the name of the folder that holds an export's files while they are being put in place."""
STAGED_IN = "staged_in"
"""The description's key for that folder. Only an export that is under way, or was interrupted, has it."""
REPLACES = "replaces"
"""The description's key, at those times, for the earlier export's files."""


def checksums(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of every file under a folder, by its relative name."""
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in files_in(folder)}


def verified_content(folder: Path, description: dict[str, Any]) -> Path:
    """Return the folder that holds the model's files. Raises ValueError if one is not what was exported."""
    content = folder / description.get(STAGED_IN, "")
    for name, checksum in description.get(FILES, {}).items():
        if name == CARD:  # the user may edit or delete it
            continue
        if not (content / name).is_file():
            raise ValueError(f"{name} is missing")
        if _sha256(content / name) != checksum:
            raise ValueError(f"{name} does not match its checksum")
    return content


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
