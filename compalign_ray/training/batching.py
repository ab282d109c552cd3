"""From a split's arrays to batches: of texts, windows, pairs, trees or phrases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from compalign_ray.arrays import ranges, runs
from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.settings import Params, Settings, choice, flag, or_none, setting, whole
from compalign_ray.models.trees.forest import NONE
from compalign_ray.models.trees.levels import Levels
from compalign_ray.models.views import COMMON_NORM
from compalign_ray.training.examples import UNLABELLED, Examples, Items

# A scoring batch is as large as memory allows, since its cost per token falls as more words repeat.
SCORING_TOKENS = 400_000
SCORING_TREE_TOKENS = 8_000
"""A node of a tree may hold a whole matrix."""
SCORING_ITEMS = 4096


def _windowed(params: Params) -> bool:
    return params["window"] is not None


@dataclass(frozen=True, kw_only=True)
class BatchSettings(Settings):
    batch_size: int = setting(64, whole(1, 65_536))


@dataclass(frozen=True, kw_only=True)
class ClassSettings(Settings):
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


@dataclass(frozen=True, kw_only=True)
class PhraseSettings(Settings):
    phrases: bool = setting(True, flag, applies=lambda params: params["preprocess"] == "given")
    """Train on every labelled phrase of a batch's sentences. Labels belong to the data's own tokens."""


@dataclass(frozen=True, kw_only=True)
class TreeSettings(Settings):
    trees: str = setting("dependency", choice("given", "dependency", "balanced", "left-branching"))


class Batcher:
    """`splits` hold only the trees and the text-level views that this trial reads."""

    scoring_tokens: int | None = None

    def __init__(self, splits: Mapping[str, Examples], classes: int, params: Params, device: torch.device) -> None:
        self.splits, self.classes, self.device = splits, classes, device
        self.size, self.windows = BatchSettings.pick(params).batch_size, WindowSettings.pick(params)
        self.balanced = ClassSettings.pick(params).class_weights == "balanced"
        self.reads_trees, self.phrases = "trees" in params, params.get("phrases", False)
        self.items = {name: self._cut(examples, PairSettings.pick(params)) for name, examples in splits.items()}

    def _cut(self, examples: Examples, pairs: PairSettings) -> Items:
        if pairs.pairing == "joined" and examples.lengths.shape[1] == 2:
            return Items.joined(examples, pairs.joined_length)
        if size := self.windows.window:
            return Items.windows(examples, size, self.windows.window_step or size)
        return Items.whole(examples)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """What the loss compares the outputs with."""
        return labels.astype(np.int64)

    def scoring_runs(self, split: str) -> Iterator[slice]:
        most = self.scoring_tokens or (SCORING_TREE_TOKENS if self.reads_trees else SCORING_TOKENS)
        return runs(np.maximum(self.items[split].lengths.sum(1), most // SCORING_ITEMS), most)

    def batches(self, split: str, rng: np.random.Generator | None) -> Iterator[Batch]:
        items = self.items[split]
        if rng is None:
            yield from (self._batch(split, rows, phrases=False) for rows in self.scoring_runs(split))
            return
        weights, spare = self._class_weights(split), self.items.get(UNLABELLED)
        groups: Sequence[np.ndarray] = np.split(
            rng.permutation(len(items.owners)), range(self.size, len(items.owners), self.size)
        )
        for group in groups:
            batch, together = self._batch(split, group, phrases=self.phrases), None
            if spare:
                own = items.take(group)
                more = spare.take(rng.integers(len(spare.owners), size=len(own[1])))
                together = Texts.of(np.append(own[0], more[0]), np.append(own[1], more[1]), self.device)
            yield replace(batch, class_weights=weights, with_unlabelled=together)

    def _class_weights(self, split: str) -> torch.Tensor | None:
        if not self.balanced:
            return None
        examples = self.splits[split]
        labels = examples.forest.labels if self.phrases else examples.labels[self.items[split].owners]
        counts = np.bincount(labels[labels != NONE], minlength=self.classes)
        return torch.tensor(counts.sum() / self.classes / counts.clip(min=1), dtype=torch.float32, device=self.device)

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Batch:
        examples, items = self.splits[split], self.items[split]
        (tokens, lengths), owners, sides = items.take(rows), items.owners[rows], examples.lengths.shape[1]
        numbers, labels, trees = (owners[:, None] * sides + np.arange(sides)).ravel(), examples.labels[owners], None
        if self.reads_trees or phrases:
            forest, nodes = examples.forest.take(numbers), None
            if phrases:
                nodes = np.flatnonzero(forest.labels != NONE)
                labels = forest.labels[nodes]
            if self.reads_trees:
                trees = Levels.of(forest, nodes)
            else:
                lengths = forest.sizes[nodes]
                tokens = tokens[ranges(forest.offsets[nodes], lengths)]
        roles = None if examples.roles is None else replace(items, tokens=examples.roles).take(rows)[0]
        texts, vectors = replace(Texts.of(tokens, lengths, self.device), trees=trees, roles=roles), None
        if examples.text_views:
            views = (texts.tensor(matrix[numbers]) for matrix in examples.text_views.values())
            vectors = COMMON_NORM * torch.cat([torch.nn.functional.normalize(view) for view in views], dim=1)
        return Batch(texts, texts.tensor(self.targets(labels)), text_vectors=vectors)
