"""How an export finds the code of a user's own model or fusion, which it does not hold."""

from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.models.own.importing import allow_own_code, import_own
from compalign_ray.models.own.parts import needed_to_predict
from compalign_ray.models.own.records import edited, records_in, records_of
from compalign_ray.models.recipe import Recipe


def recipe_of(description: dict[str, Any], export: Path) -> Recipe:
    """Import own code from where its study found it, unless that is inside `export`, or from the current folder."""
    names = needed_to_predict(description["params"])
    recorded = dict.fromkeys(Path(code["folder"]) for code in records_in(description).values())
    folders = [folder for folder in recorded if not any(_is_inside(name, folder, export) for name in names)]
    allow_own_code(names, *folders)
    needed = description["params"]["model"]
    try:
        recipe = Recipe(description["params"])
        for needed in names:
            import_own(needed)
    except ValueError as error:
        places = "".join(f"in {folder}, " for folder in folders)
        cause = str(error).removesuffix(" Put it beside the space, or install it.")
        raise InputError(
            f"This model needs the code of {needed}, {places}in the current folder or installed. {cause}"
        ) from None
    return recipe


def _is_inside(name: str, folder: Path, export: Path) -> bool:
    """Say whether importing the name from `folder` would run code that came with the export."""
    return Path(folder, *name.partition(":")[0].split(".")).resolve().is_relative_to(export.resolve())


def edited_code(description: dict[str, Any]) -> list[str]:
    """Return a warning for each piece of own code in a loaded export that has changed since it was exported."""
    networks = description.get("members", [description])
    before = {name: code for network in networks for name, code in records_in(network).items()}
    now = records_of(name for network in networks for name in needed_to_predict(network["params"]))
    return [
        f"The code of {name} has changed since this model was exported, so its predictions may be wrong. "
        "Put the old code back, or run the study and export again."
        for name in edited(before, now)
    ]
