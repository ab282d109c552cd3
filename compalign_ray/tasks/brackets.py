"""The task of finding each sentence's phrases."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from compalign_ray.metrics import METRICS
from compalign_ray.models.entry import SPANS
from compalign_ray.models.trees.forest import NONE
from compalign_ray.tasks.kind import TaskKind, no_classes
from compalign_ray.tasks.parsing import Parsing, no_targets
from compalign_ray.tasks.task import Evaluation

_WITH_CATEGORY = 4
_WITHOUT_CATEGORY = 3
"""How many columns of a bracket have to match."""


class Bracketing(Parsing):
    scoring_tokens = 1000

    def brackets(self, split: str, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """Turn a model's spans and chains into the form of `Syntax.brackets`."""
        firsts = [run.start for run in self.scoring_runs(split)]
        spans = np.concatenate([np.add(rows, [first, 0, 0, 0]) for rows, first in zip(outputs, firsts, strict=True)])
        spans = spans[np.lexsort((-spans[:, 2], spans[:, 1], spans[:, 0]))]
        categories = self.shape.inventory.chain_table()[spans[:, 3]]
        rows, places = np.nonzero(categories != NONE)
        return np.column_stack([spans[rows, :3], categories[rows, places]])

    def evaluate(self, split: str, outputs: Sequence[np.ndarray]) -> Evaluation:
        """Count as evalb does: the root's bracket but not the tags', with the treebank's punctuation left out."""
        syntax = self.splits[split].tagged
        starts = self.splits[split].starts.ravel()
        places = np.append(0, np.cumsum(syntax.counted))

        def counted(brackets: np.ndarray, columns: int) -> Counter[tuple[int, ...]]:
            moved = brackets.copy()
            moved[:, 1:3] = places[brackets[:, 1:3] + starts[brackets[:, :1]]]
            return Counter(map(tuple, moved[moved[:, 1] < moved[:, 2], :columns].tolist()))

        def by_sentence(brackets: Counter[tuple[int, ...]]) -> np.ndarray:
            return np.bincount(
                np.array([bracket[0] for bracket in brackets.elements()], np.int64), minlength=len(starts)
            )

        def counts(columns: int) -> tuple[np.ndarray, np.ndarray]:
            true = counted(syntax.brackets, columns)
            found = counted(self.brackets(split, outputs), columns)
            return by_sentence(true), np.stack([by_sentence(true & found), by_sentence(found)], axis=1)

        beside = {}
        if len(self.shape.inventory.chains) > 2:  # the brackets have categories
            beside["unlabelled-f1"] = METRICS["bracket-f1"](*counts(_WITHOUT_CATEGORY))
        return self.evaluation(*counts(_WITH_CATEGORY), beside)


BRACKETS = TaskKind(
    name="brackets",
    metrics=("bracket-f1",),
    task=Bracketing,
    output=SPANS,
    has_classes=False,
    targets=no_targets,
    classes_in=no_classes,
)
