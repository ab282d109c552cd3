"""What a parser has to know of its treebank before it is built."""

from dataclasses import dataclass, field

import numpy as np

from compalign_ray.models.trees.forest import NONE


@dataclass(frozen=True)
class Inventory:
    tag_names: list[str] = field(default_factory=list)
    """The first is that of a tag which training never saw."""
    chains: list[list[int]] = field(default_factory=list)
    """The runs of categories that stand around one span of a training tree: the empty one, then the commonest first."""
    pairs: int = 0
    """How many pairs of categories the grammar tells apart."""

    @property
    def tags(self) -> int:
        return len(self.tag_names)

    def chain_table(self) -> np.ndarray:
        """(chains, longest), padded with NONE."""
        longest = max(map(len, self.chains))
        return np.array([[*chain, *[NONE] * (longest - len(chain))] for chain in self.chains])
