"""Bring a study's description up to date."""

from typing import Any

from compalign_ray.store.migration.encoders import views_1_to_2, views_2_to_3


def migrate_study(description: dict[str, Any], version: int) -> None:
    """Turn the contents of a `study.json` of that format into what this release would have written."""
    if version < 2:
        _study_1_to_2(description)
        views_1_to_2(description)
    if version < 3:
        _study_2_to_3(description)
        views_2_to_3(description)


def _study_1_to_2(description: dict[str, Any]) -> None:
    space = description["space"]
    space["sampler"] = "random"
    if space["task"]["format"] == "table":
        space["task"]["target"] = "label"
    description.update(precision="float32", names_classes=False, own_models={})


def _study_2_to_3(description: dict[str, Any]) -> None:
    # A study of folds describes its classes and its models only in each fold's own record.
    names_classes = description.pop("names_classes", True)
    description["space"]["task"]["rules"] = {
        "splitting": "exact-copies",
        "rare_classes": "kept",
        "unicode": "as-given",
        "annotations": "first",
        "json_keys": "as-given",
        "label_vectors": "as-lists",
        "class_numbers": "named" if names_classes else "as-given",
        "defaults": "general",
    }
    description["own_code"] = {
        name: {"folder": model["folder"], "digest": model["latest"]}
        for name, model in description.pop("own_models", {}).items()
    }
