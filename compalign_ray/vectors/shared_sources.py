"""Read each file of vectors once for all the tasks and folds of a run."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from compalign_ray.space.view_spec import ViewSpec

Read = Callable[[list[str]], np.ndarray]
"""Goes through a view's source, and returns a row for each of the words."""


class SharedSources:
    def __init__(self, all_words: Callable[[], Iterable[str]]) -> None:
        """`all_words` gives every word that will be looked up. It is called only if a source has to be read."""
        self.all_words = all_words
        self.matrices: dict[tuple[object, ...], np.ndarray] = {}

    @cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(dict.fromkeys(self.all_words()))}

    def lookup(self, spec: ViewSpec, words: list[str], read: Read) -> np.ndarray:
        """Return what `read(words)` would."""
        if spec.train or not all(word in self.rows for word in words):  # trained vectors are each task's own
            return read(words)
        source = spec.path, spec.catalogue, spec.spacy, spec.pickle, spec.strip_prefix
        if source not in self.matrices:
            self.matrices[source] = read(list(self.rows))
        return self.matrices[source][[self.rows[word] for word in words]]


UNSHARED = SharedSources(list)
"""This knows no word, so each lookup reads its source."""
