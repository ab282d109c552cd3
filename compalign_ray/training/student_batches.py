"""The batches that a student trains on: real texts with some pieces dropped, and its teacher's altered copies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from compalign_ray.arrays import ranges
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.training.lesson import Lesson

BATCH_PIECES = 1800
BATCH_EXAMPLES = (16, 128)
"""A batch has about that many pieces, within these numbers of examples."""
FURTHER_SHARE = 0.35
"""The most of a batch that comes from the lesson's further texts."""
TEMPERATURE = 1.5
TEACHER_SHARE = 0.5
"""In the target of a training example. The rest is its label."""
DROPPED_SHARE = 0.1
Cut = Callable[[Sequence[str]], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class StudentBatch:
    rows: np.ndarray
    """The table's row for each piece of the texts, end to end."""
    lengths: np.ndarray
    targets: Tensor
    features: Tensor | None
    with_vectors: Tensor
    """The numbers of the texts that the lesson has a vector for."""
    vectors: Tensor


class StudentBatches:
    """Its examples are the lesson's rows, and then those that a refit has added to train, which have only a label."""

    def __init__(self, lesson: Lesson, task: Batcher, cut: Cut, seed: int) -> None:
        train = task.splits["train"]
        self.lesson = lesson
        self.rng = np.random.default_rng(seed)
        self.sides = train.lengths.shape[1]
        self.features = train.features
        added = np.arange(lesson.examples, len(train.labels))
        self.sources = np.append(lesson.sources, added)
        self.labelled = np.append(np.arange(lesson.examples), len(lesson.sources) + np.arange(len(added)))
        self.further = np.arange(lesson.examples, len(lesson.sources))

        texts = lesson.texts.take(np.arange(len(lesson.sources) * self.sides))
        self.rows, self.lengths = cut([*texts, *(train.raw.take(train.texts_of(added)) if train.raw else ())])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.read_pieces = np.setdiff1d(self.rows, [0])
        """The table's rows that some text has."""
        self.size = int(np.clip(BATCH_PIECES * len(self.sources) / len(self.rows), *BATCH_EXAMPLES))

        self.targets = _targets(lesson, task)

    def __iter__(self) -> Iterator[StudentBatch]:
        share = min(len(self.further) / len(self.sources), FURTHER_SHARE)
        further = round(share * self.size)
        draws = zip(self._draws(self.labelled, self.size - further), self._draws(self.further, further), strict=False)
        return (self._batch(labelled, further) for labelled, further in draws)

    def _draws(self, examples: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """Yield so many of the examples at a time, and all of them before any comes again."""
        queue = examples[:0]
        while True:
            while len(queue) < count:
                queue = np.append(queue, self.rng.permutation(examples))
            yield queue[:count]
            queue = queue[count:]

    def _batch(self, labelled: np.ndarray, further: np.ndarray) -> StudentBatch:
        examples = np.append(labelled, further)
        texts = (self.sides * examples[:, None] + np.arange(self.sides)).ravel()
        lengths = self.lengths[texts]
        owners = np.repeat(np.arange(len(texts)), lengths)
        # The teacher has read a further text just as it is, so that keeps all its pieces.
        kept = (self.rng.random(len(owners)) >= DROPPED_SHARE) | (owners >= self.sides * len(labelled))
        kept[np.cumsum(lengths) - lengths] |= np.bincount(owners, kept) == 0
        with_vectors = np.flatnonzero(texts < len(self.lesson.vectors))
        return StudentBatch(
            self.rows[ranges(self.starts[texts], lengths)][kept],
            np.bincount(owners[kept]),
            torch.from_numpy(self.targets[examples]),
            None if self.features is None else torch.from_numpy(self.features[self.sources[examples]]).float(),
            torch.from_numpy(with_vectors),
            torch.from_numpy(self.lesson.vectors[texts[with_vectors]]).float(),
        )


def _targets(lesson: Lesson, task: Batcher) -> np.ndarray:
    """Return the teacher's answers, with a share of the label where there is one, and then the added rows' labels."""
    kind = KINDS[task.shape.kind]
    answers = lesson.answers
    labels = task.targets(task.splits["train"].labels)
    if kind.has_classes and kind.mixing:
        answers = kind.mixing.scaled(answers, TEMPERATURE)
        labels = np.eye(task.shape.classes, dtype=np.float32)[labels]
    targets = np.concatenate([task.soft_targets(answers), labels[lesson.examples :]])
    targets[: lesson.examples] += (1 - TEACHER_SHARE) * (labels[: lesson.examples] - targets[: lesson.examples])
    return targets
