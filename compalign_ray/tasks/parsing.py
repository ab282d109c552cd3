"""What the two parsing tasks have in common."""

from collections.abc import Sequence

import numpy as np

from compalign_ray.metrics import METRICS
from compalign_ray.models.parsers.syntax import Sentences
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.needs import candidates_wanted
from compalign_ray.tasks.task import Evaluation


class Parsing(Batcher):
    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Sentences:
        examples = self.splits[split]
        sentences = self.items[split].owners[rows]
        places, _ = self.items[split].take(rows)
        count = max(candidates_wanted(self.recipe), 1)
        return Sentences(
            **vars(super()._batch(split, rows, phrases=False)),
            syntax=examples.tagged.take(sentences, places),
            candidates=examples.candidates.take(sentences, count) if examples.candidates else None,
        )

    def evaluation(self, true: np.ndarray, counts: np.ndarray, beside: dict[str, float]) -> Evaluation:
        """A parser's choices have no probability, so the loss on a split is one minus its score."""
        score = METRICS[self.shape.metric](true, counts)
        return Evaluation(score, 1 - score, examples={"label": true, "prediction": counts}, beside=beside)


def no_targets(values: Sequence[str], _classes: Sequence[str]) -> np.ndarray:
    """A sentence of a treebank has no label of its own."""
    return np.zeros(len(values), np.int64)
