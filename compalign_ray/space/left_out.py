"""What one of several tasks does without, because it does not suit that task. A space of one task is refused for it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from compalign_ray.section import SpaceFault
from compalign_ray.space.schema import Space


@dataclass(frozen=True)
class Misfit:
    model: str
    fault: SpaceFault


class LeftOut:
    def __init__(self, space: Space) -> None:
        self.is_allowed = space.task_name is not None
        self.misfits: dict[str, Misfit] = {}
        """By the name that the grid's values give each, whatever the task."""

    def suits(self, name: str, model: str, check: Callable[[], None]) -> bool:
        """Say whether the check passes. If it does not, keep its fault, or raise it."""
        try:
            check()
        except SpaceFault as fault:
            if not self.is_allowed:
                raise
            self.misfits.setdefault(name, Misfit(model, fault))
            return False
        return True

    def suiting(self, grid: dict[str, list[Any]], cells: list[dict[str, Any]]) -> dict[str, list[Any]]:
        """Return the grid without the values that no cell is left with."""
        if not self.misfits:
            return grid
        return {
            name: [value for value in values if any(name in cell and cell[name] == value for cell in cells)] or values
            for name, values in grid.items()
        }

    def notes(self, running: Collection[str]) -> list[str]:
        """Return a note for each cause. A model that is not among those `running` is named for all its cells."""
        names: dict[str, dict[str, None]] = {}
        for name, misfit in self.misfits.items():
            cause = str(misfit.fault).partition(". ")[0].rstrip(".")  # the rest is advice for a space of one task
            names.setdefault(cause, {})[name if misfit.model in running else misfit.model] = None
        return [_note("; ".join(found), cause) for cause, found in names.items()]


def _note(names: str, cause: str) -> str:
    if cause.startswith(f"{names} "):
        return f"This task runs without {names}, which{cause.removeprefix(names)}."
    return f"This task runs without {names}. {cause}."
