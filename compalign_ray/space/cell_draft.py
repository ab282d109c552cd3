"""A cell as its space gives it, before its trials have ids."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from compalign_ray.space.sampling import Distribution
from compalign_ray.store.records import views_of

Params = dict[str, Any]


@dataclass(frozen=True)
class CellDraft:
    name: str
    values: Params
    """Its value of each grid key that any of its trials has."""
    trials: list[Params]
    """Each has just the parameters that apply to it."""
    ranges: dict[str, Distribution] = field(default_factory=dict)
    """The distributions that its trials are drawn from."""
    draw: Callable[[int, Params], Params | None] = field(default=lambda place, chosen: None, compare=False)
    """Gives the trial at any place of the cell's endless sequence, with those chosen values that the space allows."""
    preview: list[Params] = field(default_factory=list)
    """In a study that grows, some of the trials that may follow. Their inputs are prepared too."""
    combinations: int = 1
    """The number of places in its sequence that each draw takes, one for each combination of `search`'s lists."""

    @property
    def views(self) -> str:
        return views_of(self.trials)
