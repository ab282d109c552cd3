"""Find a model by its name: in the catalogue, or as `package.module:entry` in a user's own code."""

from compalign_ray.models.catalogue import CATALOGUE, RETIRED
from compalign_ray.models.entry import Entry
from compalign_ray.models.own.importing import find_own, is_own, suggest_or_own
from compalign_ray.models.student import entry as student


def find_model(name: str) -> Entry:
    """Return the entry of that name, or raise ValueError."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    if name in RETIRED:
        return RETIRED[name].entry
    if name == student.NAME:
        return student.ENTRY
    if not is_own(name):
        raise ValueError(suggest_or_own(name, CATALOGUE))
    return find_own(name, Entry, "model", "own_model(YourModule)")


def check_trainable(name: str) -> None:
    """Raise ValueError if no model of that name can be trained."""
    if name in RETIRED:
        raise ValueError(
            f"{name} can no longer be trained. Write {RETIRED[name].successor} in its place in the space, "
            "or list the study's models anew with --set grid.model=[...]."
        )
    if name == student.NAME:
        raise ValueError("The student needs a teacher. Remove it here, and set `confirm: {student: true}`.")
    find_model(name)
