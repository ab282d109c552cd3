"""The task of giving one label to a text or to a pair of texts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from compalign_ray.metrics import METRICS, confusion
from compalign_ray.models.batch import Batch, Texts, runs
from compalign_ray.models.settings import Params, Settings, choice, or_none, setting, whole
from compalign_ray.training.examples import UNLABELLED, Examples, Items
from compalign_ray.training.task import Evaluation

# A scoring batch is as large as memory allows, since its cost per token falls as more words repeat.
SCORING_TOKENS = 400_000
SCORING_ITEMS = 4096
COLLAPSED_SHARE = 0.99


def _windowed(params: Params) -> bool:
    return params["window"] is not None


@dataclass(frozen=True, kw_only=True)
class BatchSettings(Settings):
    batch_size: int = setting(64, whole(1, 65_536))
    class_weights: str = setting("none", choice("none", "balanced"))


@dataclass(frozen=True, kw_only=True)
class WindowSettings(Settings):
    window: int | None = setting(None, or_none(whole(1, 1_000_000)))
    window_step: int | None = setting(None, or_none(whole(1, 1_000_000)), applies=_windowed)
    """None is one window's length: no overlap."""
    vote: str = setting("mean", choice("mean", "majority"), applies=_windowed)


@dataclass(frozen=True, kw_only=True)
class PairSettings(Settings):
    pairing: str = setting("siamese", choice("siamese", "joined"))
    joined_length: int = setting(40, whole(1, 1_000_000), applies=lambda params: params["pairing"] == "joined")


class Classification:
    def __init__(
        self, splits: Mapping[str, Examples], classes: int, metric: str, params: Params, device: torch.device
    ) -> None:
        self.splits, self.classes, self.metric, self.device = splits, classes, METRICS[metric], device
        self.batching, self.windows = BatchSettings.pick(params), WindowSettings.pick(params)
        self.items = {name: self._cut(examples, PairSettings.pick(params)) for name, examples in splits.items()}

    def _cut(self, examples: Examples, pairs: PairSettings) -> Items:
        if pairs.pairing == "joined" and examples.lengths.shape[1] == 2:
            return Items.joined(examples, pairs.joined_length)
        if size := self.windows.window:
            return Items.windows(examples, size, self.windows.window_step or size)
        return Items.whole(examples)

    def batches(self, split: str, rng: np.random.Generator | None) -> Iterator[Batch]:
        items = self.items[split]
        labels = self.splits[split].labels[items.owners].astype(np.int64)
        weights = None
        groups: Sequence[np.ndarray | slice]
        if rng is None:
            cost = np.maximum(items.lengths.sum(1), SCORING_TOKENS // SCORING_ITEMS)
            groups = list(runs(cost, SCORING_TOKENS))
        else:
            size = self.batching.batch_size
            groups = np.split(rng.permutation(len(labels)), range(size, len(labels), size))
            if self.batching.class_weights == "balanced":
                counts = np.bincount(labels, minlength=self.classes).clip(min=1)
                weights = torch.tensor(len(labels) / self.classes / counts, dtype=torch.float32, device=self.device)
        for rows in groups:
            tokens, lengths = items.take(rows)
            texts, together = Texts.of(tokens, lengths, self.device), None
            if rng is not None and (spare := self.items.get(UNLABELLED)):
                more_tokens, more_lengths = spare.take(rng.integers(len(spare.owners), size=len(lengths)))
                together = Texts.of(np.append(tokens, more_tokens), np.append(lengths, more_lengths), self.device)
            yield Batch(texts, texts.tensor(labels[rows]), weights, together)

    def vote(self, split: str, outputs: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """Each example's mean probabilities over its windows, and its predicted class."""
        by_item = torch.cat(list(outputs)).cpu().double().softmax(1).numpy()
        owners = self.items[split].owners
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        probabilities = np.add.reduceat(by_item, firsts) / np.bincount(owners)[:, None]
        if self.windows.vote == "mean":
            return probabilities, probabilities.argmax(1)
        votes = np.zeros_like(probabilities)
        np.add.at(votes, (owners, by_item.argmax(1)), 1)
        # Half a probability is less than one vote, so it only breaks ties.
        return probabilities, (votes + probabilities / 2).argmax(1)

    def evaluate(self, split: str, outputs: Sequence[Tensor]) -> Evaluation:
        probabilities, predictions = self.vote(split, outputs)
        labels = self.splits[split].labels
        counts = confusion(labels, predictions, self.classes)
        score = float(self.metric(counts))
        constant = confusion(labels, np.full_like(labels, np.bincount(labels).argmax()), self.classes)
        collapsed = counts.sum(0).max() >= COLLAPSED_SHARE * len(labels) and score <= self.metric(constant)
        likelihoods = probabilities[np.arange(len(labels)), labels].clip(min=np.finfo(float).tiny)
        examples = {
            "label": labels,
            "prediction": predictions,
            "probabilities": probabilities.astype(np.float32),
        }
        return Evaluation(score, float(-np.log(likelihoods).mean()), bool(collapsed), examples)
