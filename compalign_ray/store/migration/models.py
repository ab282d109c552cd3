"""Bring an exported model's description up to date."""

import hashlib
from typing import Any

from compalign_ray.store.files import Files
from compalign_ray.store.migration.encoders import add_layouts


def migrate_model(description: dict[str, Any], version: int, folder: Files) -> None:
    """Turn the contents of the `model.json` in `folder` into what this release would have written."""
    if version < 2:
        _model_1_to_2(description, folder)
    if version < 3:
        add_layouts(description, folder)
        description.update(subword_views=[], features=[])
        for network in description.get("members", [description]):
            if "code_folder" in network:
                code = {"folder": network.pop("code_folder"), "digest": network.pop("code_digest")}
                network["own_code"] = {network["params"]["model"]: code}


def _model_1_to_2(description: dict[str, Any], folder: Files) -> None:
    for key, value in {"tags": "given", "own_parser": False, "text_views": {}}.items():
        description.setdefault(key, value)
    description.update(header=True, tokeniser=description["language"], encoder_views={}, tuned_views={})
    description["files"] = _files_of_model_1(description, folder)
    # No kind of task was stored, but each kind had metrics of its own.
    kinds = {"pearson": "score", "semeval-f1": "relation", "las": "dependencies", "bracket-f1": "brackets"}
    shape = description["shape"]
    shape["kind"] = kinds.get(shape["metric"], "label")
    shape.setdefault("inventory", {})
    shape.setdefault("paired", len(description["columns"]) == 2)
    shape.pop("entities", None)


def _files_of_model_1(description: dict[str, Any], folder: Files) -> dict[str, str | None]:
    """List the export's files, of which it kept neither a list nor checksums."""
    parts = ["words.json", "vectors.safetensors", "weights.safetensors", "grammar.safetensors"]
    parts += [f"text-views/{name}" for name in description["text_views"]]
    if description["own_parser"]:
        parts.append("parser")
    files: dict[str, str | None] = {key: None for part in parts for key in folder.walk(part)}
    # A card without this line is the user's own, which a later export must not replace.
    if b", exported by compalign-ray " in (card := folder.read("README.md") or b""):
        files["README.md"] = hashlib.sha256(card).hexdigest()
    return files
