"""What the tags of a task are, and how a corpus's labels become frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from compalign_ray import bio
from compalign_ray.models.taggers.frames import Frames

_PREDICATE_TAGS = ("B-V", "I-V")


@dataclass(frozen=True, kw_only=True)
class Tagging:
    """A sentence's label is a tag for each word or, with predicates, a `predicate` and its `tags` for each of those."""

    spans: bool = False
    """Whether the tags are valid BIO sequences."""
    predicates: bool = False

    def tags_in(self, labels: Sequence[Any]) -> Iterator[str]:
        """Yield the tag of each row. A predicate is given, so its own V is no span to find."""
        if not self.predicates:
            return (tag for label in labels for tag in label)
        tags = (tag for label in labels for frame in label for tag in frame["tags"])
        return (bio.OUTSIDE_TAG if tag in _PREDICATE_TAGS else tag for tag in tags)

    def classes(self, labels: Sequence[Any]) -> list[str]:
        """Return the classes that some labels call for, in the order of their numbers."""
        tags = self.tags_in(labels)
        return bio.span_classes(tags) if self.spans else sorted(set(tags))

    def frames(self, labels: Sequence[Any], sentences: Sequence[Sequence[str]], classes: Sequence[str]) -> Frames:
        """Return the frames of some sentences. A tag that is not among the classes gets a number after theirs."""
        predicates = [[frame["predicate"] for frame in label] for label in labels] if self.predicates else None
        numbers = {name: number for number, name in enumerate(classes)}

        def number(tag: str) -> int:
            return numbers[tag] if tag in numbers else len(classes) + (self.spans and tag.startswith("I-"))

        return replace(Frames.of(sentences, predicates), tags=np.fromiter(map(number, self.tags_in(labels)), np.int32))

    def moves(self, classes: int) -> np.ndarray:
        """Say which class may follow which, as `bio.allowed_moves` does."""
        return bio.allowed_moves(classes) if self.spans else np.ones((classes + 1, classes + 1), bool)
