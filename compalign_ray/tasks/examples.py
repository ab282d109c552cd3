"""A split's tokens and labels, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from compalign_ray.models.parsers.candidates import Candidates
from compalign_ray.models.parsers.syntax import Syntax
from compalign_ray.models.pieces import Pieces
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.shards import Shards
from compalign_ray.models.taggers.frames import Frames
from compalign_ray.models.trees.forest import Forest
from compalign_ray.tasks.tokens import BLANK, Tokens

UNLABELLED = "unlabelled"
"""The split that only the consensus steps read. Its examples are single texts."""
LABEL_NAMES = "label names"
"""The split in which each label has one example, its own name."""


class Structure(NamedTuple):
    """One kind of tree."""

    source: str
    branching: bool = False
    """Whether a dependency tree stays as it is, and is not made binary."""
    categorised: bool = False

    def __str__(self) -> str:
        branching = " branching" if self.branching else ""
        categorised = " categorised" if self.categorised else ""
        return f"trees {self.source}{branching}{categorised}"


@dataclass(frozen=True)
class RawTexts:
    """Texts as they were written, in UTF-8 and end to end, so that workers can share them."""

    data: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        encoded = [text.encode() for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))

    def take(self, numbers: np.ndarray) -> list[str]:
        return [self.data[self.bounds[number] : self.bounds[number + 1]].tobytes().decode() for number in numbers]


@dataclass(frozen=True)
class Examples(Tokens):
    labels: np.ndarray
    """(examples,) classes or scores; or (examples, classes), a mask of each example's labels."""
    roles: np.ndarray | None = None
    """(tokens,) where each stands among the two entities, in a task that has them."""
    forests: dict[Structure, Forest] = field(default_factory=dict)
    text_views: dict[str, np.ndarray] = field(default_factory=dict)
    """Each is (texts, width)."""
    syntax: Syntax | None = None
    candidates: Candidates | None = None
    token_views: dict[str, Shards] = field(default_factory=dict)
    """Each has a row for each token."""
    pieces: dict[str, Pieces] = field(default_factory=dict)
    """The examples as the encoder of each view that is fine-tuned cuts them."""
    raw: RawTexts | None = None
    folds: np.ndarray | None = None
    """In a small table's train split, each example's fold for cross-validation, or -1 if every fit has to have it."""
    features: np.ndarray | None = None
    """(examples, width) the code of a table's numeric and categorical columns, in float16."""
    frames: Frames | None = None
    """What there is to tag, in a task of tagging."""

    @classmethod
    def of_raw(cls, texts: Sequence[str], sides: int) -> Self:
        """Return new texts for a model that reads no tokens. Each has one blank word in their place."""
        lengths = np.ones((len(texts) // sides, sides), np.int64)
        labels = np.zeros(len(lengths), np.int64)
        return cls(np.full(len(texts), BLANK, np.int32), lengths, labels, raw=RawTexts.of(texts))

    @property
    def tagged(self) -> Syntax:
        if self.syntax is None:
            raise ValueError("A parser needs the sentences of a treebank.")
        return self.syntax

    @property
    def framed(self) -> Frames:
        if self.frames is None:
            raise ValueError("A tagger needs the frames of its sentences.")
        return self.frames

    @property
    def forest(self) -> Forest:
        (forest,) = self.forests.values()
        return forest

    @property
    def nbytes(self) -> int:
        """The size of all but the token views, which are shared shard by shard."""
        trees = (array for forest in self.forests.values() for array in forest.arrays())
        parts = (self.syntax, self.candidates, self.raw, self.frames, *self.pieces.values())
        others = (array for part in parts if part for array in vars(part).values())
        arrays = (self.tokens, self.lengths, self.labels, self.roles, *trees, *others, *self.text_views.values())
        return sum(array.nbytes for array in (*arrays, self.features) if array is not None)

    def only(self, recipe: Recipe, structure: Structure | None) -> Self:
        """Leave out what a trial does not read."""
        views = recipe.frozen_views
        return replace(
            self,
            forests={key: forest for key, forest in self.forests.items() if key == structure},
            text_views={name: self.text_views[name] for name in views if name in self.text_views},
            token_views={name: self.token_views[name] for name in views if name in self.token_views},
            pieces={name: self.pieces[name] for name in recipe.tuned_encoders if name in self.pieces},
            raw=self.raw if recipe.entry.inputs.raw_text else None,
        )
