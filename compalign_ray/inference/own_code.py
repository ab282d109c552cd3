"""What an export records of a user's own model, whose code it does not hold, and how it finds that code again."""

from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.models.finding import allow_own_models, is_own, own_code
from compalign_ray.models.recipe import Recipe


def describe_code(name: str) -> dict[str, str]:
    if not is_own(name):
        return {}
    code = own_code(name)
    return {"code_folder": str(code.folder), "code_digest": code.digest()}


def recipe_of(description: dict[str, Any], export: Path) -> Recipe:
    """Import an own model from where its study found it, unless that is inside `export`, or from the current folder."""
    name = description["params"]["model"]
    folders = []
    if recorded := description.get("code_folder"):
        module = Path(recorded, *name.partition(":")[0].split("."))
        if not module.resolve().is_relative_to(export.resolve()):
            folders.append(Path(recorded))
    allow_own_models([name], *folders)
    try:
        return Recipe(description["params"])
    except ValueError as error:
        places = "".join(f"in {folder}, " for folder in folders)
        cause = str(error).removesuffix(" Put it beside the space, or install it.")
        raise InputError(
            f"This model needs the code of {name}, {places}in the current folder or installed. {cause}"
        ) from None


def edited_code(description: dict[str, Any]) -> list[str]:
    """Return a warning for each own model in a loaded export whose code has changed since it was exported."""
    networks = description.get("members", [description])
    digests = {network["params"]["model"]: network["code_digest"] for network in networks if "code_digest" in network}
    return [
        f"The code of {name} has changed since this model was exported, so its predictions may be wrong. "
        "Put the old code back, or run the study and export again."
        for name, digest in digests.items()
        if own_code(name).digest() != digest
    ]
