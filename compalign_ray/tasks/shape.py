"""The sizes of a study's prepared data."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from compalign_ray.models.parsers.inventory import Inventory


@dataclass(frozen=True)
class Shape:
    """All that a model needs to know of prepared data, but for the arrays."""

    classes: int
    metric: str
    train_words: int
    median_norms: dict[str, float]
    """The median norm of each frozen view of words."""
    learned_widths: dict[str, int]
    folded: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """See `Context.folded`."""
    text_widths: dict[str, int] = field(default_factory=dict)
    """The width of each text-level view."""
    paired: bool = False
    inventory: Inventory = field(default_factory=Inventory)
    token_widths: dict[str, int] = field(default_factory=dict)
    """The width of each view of tokens in context."""
    kind: str = "label"
    """The name of the kind of task."""
    feature_width: int = 0
    text_parts: int = 1
    """See `Context` for these two."""

    @classmethod
    def load(cls, stored: dict[str, Any], folded: np.ndarray) -> Self:
        fields: dict[str, Any] = stored | {"inventory": Inventory(**stored["inventory"])}
        return cls(**fields, folded=folded)

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "folded"}
