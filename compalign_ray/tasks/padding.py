"""The few static shapes of a trial's training batches, and the padding of each batch to one of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.padded_batch import PaddedBatch, PaddedPieces, PaddedTargets, PaddedTexts
from compalign_ray.models.pieces import Pieces

SAMPLED_BATCHES = 16
SLACK = 1.25
"""Where a count differs from batch to batch, a shape holds this many times the largest that was sampled."""
TIME_RATIO = 1.5
MOST_SHAPES = 6
TOO_LONG_SHARE = 0.01
"""About this share of the batches may be longer than every shape, so that a few long texts do not set the memory."""
MOST_TIME = 4096
MOST_PLACES = 2**18
"""No shape is longer than the one, or has more texts · time than the other."""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Capacity:
    """The most that any shape holds of one of a batch's inputs."""

    texts: int
    words: int
    time: int


def _inputs(batch: Batch) -> Sequence[Texts | Pieces]:
    """Return the sequences that a model reads."""
    return batch.pieces or [texts for texts in (batch.texts, batch.with_unlabelled) if texts]


def _word_count(sequences: Texts | Pieces) -> int:
    return len(sequences.words) if isinstance(sequences, Texts) else 0


def _round_up(count: float) -> int:
    """Round up to a multiple of 8, which tensor cores want."""
    return 8 * math.ceil(count / 8)


class Padder:
    """The shapes differ only in their time, which runs down a geometric series. They follow from the data alone.

    A batch with too few texts repeats its own, which then weigh nothing.

    Args:
        samples: Training batches that are still on the host. The first is a full one.
        lengths: For each of a batch's inputs, the length of every text that it can hold.
        texts_vary: Whether full batches differ in their number of texts, as they do when each phrase is one.
    """

    def __init__(self, samples: Sequence[Batch], lengths: Sequence[np.ndarray], *, texts_vary: bool) -> None:
        self.template = samples[0]
        slack = SLACK if texts_vary else 1
        self.examples = math.ceil(slack * max(len(batch.labels) for batch in samples))
        sampled = zip(*map(_inputs, samples), strict=True)
        self.capacities = [_capacity(*pair, slack) for pair in zip(sampled, lengths, strict=True)]
        self.samples = sorted(filter(self._fits, samples), key=_longest)
        """Those of the samples that fit a shape, the shortest first."""
        self.times = [max(capacity.time for capacity in self.capacities)]
        """The time of each shape, the longest first."""
        shortest = min(map(_longest, samples))
        while len(self.times) < MOST_SHAPES and shortest <= _round_up(self.times[-1] / TIME_RATIO) < self.times[-1]:
            self.times.append(_round_up(self.times[-1] / TIME_RATIO))

    def _fits(self, batch: Batch) -> bool:
        return all(
            len(given.lengths) <= most.texts and _word_count(given) <= most.words and given.lengths.max() <= most.time
            for given, most in zip(_inputs(batch), self.capacities, strict=True)
        )

    def time_for(self, batch: Batch) -> int | None:
        """Return the time of the smallest shape that holds a batch, or None if there is none."""
        if not self._fits(batch):
            return None
        longest = _longest(batch)
        return min(time for time in self.times if time >= longest)

    def arrays(self, batch: Batch, time: int) -> Arrays:
        """Pad a batch on the host. The names, shapes and types of the arrays depend only on `time`."""
        count = len(batch.labels)
        arrays = {
            "labels": _repeated(batch.labels.numpy(), self.examples),
            "scales": _with_zeros(np.full(count, 1 / batch.weight, np.float32), self.examples),
        }
        if batch.class_weights is not None:
            arrays["class_weights"] = batch.class_weights.numpy()
        if batch.text_vectors is not None:
            rows = len(batch.text_vectors) // count * self.examples
            arrays["text_vectors"] = _repeated(batch.text_vectors.numpy(), rows)
        if batch.features is not None:
            arrays["features"] = _repeated(batch.features.numpy(), self.examples)
        for number, (given, most) in enumerate(zip(_inputs(batch), self.capacities, strict=True)):
            shape = (most.texts, min(time, most.time))
            padded = _pad_texts(given, shape, most.words) if isinstance(given, Texts) else _pad_pieces(given, shape)
            arrays |= {f"{number}/{name}": array for name, array in padded.items()}
        return arrays

    def batch(self, tensors: Mapping[str, Tensor]) -> PaddedBatch:
        """Make the batch that a model reads of `arrays` that have reached the device."""
        sequences, pieces = [], []
        for number, given in enumerate(_inputs(self.template)):
            prefix = f"{number}/"
            fields = {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
            if isinstance(given, Texts):
                vectors = {name: view.vectors(fields.pop(f"view/{name}")) for name, view in given.token_views.items()}
                sequences.append(PaddedTexts(**fields, token_vectors=vectors))
            else:
                pieces.append(PaddedPieces(**fields))
        criterion = self.template.criterion
        targets = PaddedTargets(tensors["labels"], tensors["scales"], tensors.get("class_weights"), criterion)
        return PaddedBatch(sequences, tensors.get("text_vectors"), pieces, targets, tensors.get("features"))


def _longest(batch: Batch) -> int:
    return max(int(given.lengths.max()) for given in _inputs(batch))


def _capacity(sampled: Sequence[Texts | Pieces], lengths: np.ndarray, slack: float) -> _Capacity:
    texts = math.ceil(slack * max(len(given.lengths) for given in sampled))
    usual = np.quantile(lengths, 1 - TOO_LONG_SHARE / texts, method="higher")
    # It is some text's own length, since a model may have no position for a longer one.
    time = int(lengths[lengths <= min(usual, MOST_TIME, MOST_PLACES // texts)].max(initial=0))
    return _Capacity(texts, _round_up(min(SLACK * max(map(_word_count, sampled)), texts * time)), time)


def _pad_texts(texts: Texts, shape: tuple[int, int], words: int) -> Arrays:
    count = len(texts.lengths)
    # Were all padding one word, a GPU would add up its gradient of zeros one place after another.
    spread = np.arange(shape[1], dtype=np.int32) % words
    arrays = {
        "word_ids": _repeated(texts.words, words),
        "index": _grid(texts.index, texts.lengths, shape, spread),
        "lengths": _repeated(texts.lengths, shape[0]),
        "shares": _with_zeros(texts.word_shares, words),
        "text_shares": _with_zeros(np.full(count, 1 / count, np.float32), shape[0]),
    }
    if texts.roles is not None:
        arrays["roles"] = _grid(texts.roles, texts.lengths, shape, np.zeros(1, np.int32))
    if texts.rows is not None:
        rows = _repeated(texts.rows, words)
        arrays |= {f"view/{name}": view.request(rows, texts.device) for name, view in texts.token_views.items()}
    return arrays


def _pad_pieces(pieces: Pieces, shape: tuple[int, int]) -> Arrays:
    zero = np.zeros(1, np.int64)
    return {
        "ids": _grid(pieces.ids, pieces.lengths, shape, zero),
        "type_ids": _grid(zero if pieces.type_ids is None else pieces.type_ids, pieces.lengths, shape, zero),
        "mask": np.arange(shape[1]) < _repeated(pieces.lengths, shape[0])[:, None],
    }


def _grid(values: np.ndarray, lengths: np.ndarray, shape: tuple[int, int], padding: np.ndarray) -> np.ndarray:
    """Give each text's values a row, which ends as `padding` does and has its type."""
    grid = np.empty((len(lengths), shape[1]), padding.dtype)
    grid[:] = padding
    grid[np.arange(shape[1]) < lengths[:, None]] = values
    return _repeated(grid, shape[0])


def _repeated(array: np.ndarray, rows: int) -> np.ndarray:
    return array if len(array) == rows else array.take(np.arange(rows), axis=0, mode="wrap")


def _with_zeros(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array, np.zeros(length - len(array), array.dtype)])
