"""The task of finding each word's head and relation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from compalign_ray.arrays import ranges
from compalign_ray.models.entry import ARCS
from compalign_ray.models.parsers.arc_standard import lifted, oracle
from compalign_ray.models.parsers.syntax import Sentences
from compalign_ray.models.trees.forest import Forest
from compalign_ray.tasks.kind import TaskKind, no_classes
from compalign_ray.tasks.parsing import Parsing, no_targets
from compalign_ray.tasks.task import Evaluation


class DependencyParsing(Parsing):
    scoring_tokens = 8000

    @cached_property
    def _oracle(self) -> np.ndarray:
        """Arc-standard moves make no crossing arcs, so training sees such trees lifted."""
        syntax = self.splits["train"].tagged
        lengths = self.splits["train"].lengths.ravel()
        forest = Forest.of(lengths, lengths, syntax.heads)
        heads = np.split(syntax.heads, np.cumsum(lengths)[:-1])
        gaps = forest.over_tokens(np.maximum, forest.places, 0) - forest.firsts >= forest.sizes
        for sentence in np.unique(forest.owners[gaps]):
            heads[sentence] = np.array(lifted(heads[sentence].tolist()))
        return oracle(lengths, np.concatenate(heads), syntax.relations)

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Sentences:
        batch = super()._batch(split, rows, phrases=phrases)
        if split != "train":
            return batch
        items = self.items[split]
        moves = self._oracle[ranges(2 * items.starts[rows, 0], 2 * items.lengths[rows, 0])]
        return replace(batch, moves=moves.astype(np.int64))

    def evaluate(self, split: str, outputs: Sequence[np.ndarray]) -> Evaluation:
        """Every word counts, punctuation too, and a relation is right only with its subtype."""
        heads, relations = np.concatenate(outputs).T
        examples = self.splits[split]
        attached = heads == examples.tagged.heads
        labelled = attached & (relations == examples.tagged.relations)
        right = np.add.reduceat(labelled, examples.starts.ravel(), dtype=np.int64)
        return self.evaluation(examples.lengths.ravel().astype(np.int64), right, {"uas": float(attached.mean())})


DEPENDENCIES = TaskKind(
    name="dependencies",
    metrics=("las",),
    task=DependencyParsing,
    output=ARCS,
    has_classes=False,
    targets=no_targets,
    classes_in=no_classes,
)
