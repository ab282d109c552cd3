"""Bring the records of earlier releases up to date as they are read, so that no other code knows of their formats."""

from typing import Any

_RULES_UNTIL_FORMAT_2 = {
    "splitting": "exact-copies",
    "unicode": "as-given",
    "annotations": "first",
    "label_vectors": "as-lists",
}


def current_description(description: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of `study.json` as this release would have written them."""
    if task := description.get("space", {}).get("task"):
        task.setdefault("rules", dict(_RULES_UNTIL_FORMAT_2))
    description.setdefault("precision", "float32")  # format 1 had no other
    return description
