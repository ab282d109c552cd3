"""The tasks of finding each sentence's dependencies, or its brackets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from compalign_ray.arrays import ranges
from compalign_ray.metrics import METRICS
from compalign_ray.models.parsers.arc_standard import lifted, oracle
from compalign_ray.models.parsers.inventory import Inventory
from compalign_ray.models.parsers.syntax import Sentences
from compalign_ray.models.settings import Params
from compalign_ray.models.trees.forest import NONE, Forest
from compalign_ray.training.batching import Batcher
from compalign_ray.training.examples import Examples
from compalign_ray.training.task import Evaluation


class _Parsing(Batcher):
    """A parser's choices have no probability, so the loss on a split is one minus its score."""

    scoring_tokens = 8000

    def __init__(
        self, splits: Mapping[str, Examples], inventory: Inventory, params: Params, device: torch.device
    ) -> None:
        super().__init__(splits, 0, params, device)
        self.inventory, self.k_best = inventory, params.get("k_best", 1)

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Sentences:
        examples, items = self.splits[split], self.items[split]
        sentences, tokens = items.owners[rows], ranges(items.starts[rows, 0], items.lengths[rows, 0])
        return Sentences(
            **vars(super()._batch(split, rows, phrases=False)),
            syntax=examples.tagged.take(sentences, tokens),
            candidates=examples.candidates and examples.candidates.take(sentences, self.k_best),
        )


def _evaluation(metric: str, true: np.ndarray, counts: np.ndarray, beside: dict[str, float]) -> Evaluation:
    score = METRICS[metric](true, counts)
    return Evaluation(score, 1 - score, examples={"label": true, "prediction": counts}, beside=beside)


class DependencyParsing(_Parsing):
    @cached_property
    def _oracle(self) -> np.ndarray:
        """Arc-standard moves make no crossing arcs, so training sees such trees lifted."""
        syntax, lengths = self.splits["train"].tagged, self.splits["train"].lengths.ravel()
        forest, heads = Forest.of(lengths, lengths, syntax.heads), np.split(syntax.heads, np.cumsum(lengths)[:-1])
        gaps = forest.over_tokens(np.maximum, forest.places, 0) - forest.firsts >= forest.sizes
        for sentence in np.unique(forest.owners[gaps]):
            heads[sentence] = np.array(lifted(heads[sentence].tolist()))
        return oracle(lengths, np.concatenate(heads), syntax.relations)

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Sentences:
        batch, items = super()._batch(split, rows, phrases=phrases), self.items[split]
        if split != "train":
            return batch
        moves = self._oracle[ranges(2 * items.starts[rows, 0], 2 * items.lengths[rows, 0])]
        return replace(batch, moves=moves.astype(np.int64))

    def evaluate(self, split: str, outputs: Sequence[np.ndarray]) -> Evaluation:
        """Every word counts, punctuation too, and a relation is right only with its subtype."""
        (heads, relations), true, lengths = (
            np.concatenate(outputs).T,
            self.splits[split].tagged,
            self.splits[split].lengths,
        )
        attached, starts = heads == true.heads, self.splits[split].starts.ravel()
        right = np.add.reduceat(attached & (relations == true.relations), starts, dtype=np.int64)
        return _evaluation("las", lengths.ravel().astype(np.int64), right, {"uas": float(attached.mean())})


class Bracketing(_Parsing):
    scoring_tokens = 1000

    def brackets(self, split: str, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """A model's spans and chains, as `Syntax.brackets`."""
        firsts = [run.start for run in self.scoring_runs(split)]
        spans = np.concatenate([np.add(rows, [first, 0, 0, 0]) for rows, first in zip(outputs, firsts, strict=True)])
        spans = spans[np.lexsort((-spans[:, 2], spans[:, 1], spans[:, 0]))]
        categories = self.inventory.chain_table()[spans[:, 3]]
        rows, places = np.nonzero(categories != NONE)
        return np.column_stack([spans[rows, :3], categories[rows, places]])

    def evaluate(self, split: str, outputs: Sequence[np.ndarray]) -> Evaluation:
        """As evalb counts: the root's bracket but not the tags', with the treebank's punctuation left out."""
        examples, syntax = self.splits[split], self.splits[split].tagged
        places, starts = np.append(0, np.cumsum(syntax.counted)), examples.starts.ravel()

        def counted(brackets: np.ndarray, columns: int) -> Counter[tuple[int, ...]]:
            moved = brackets.copy()
            moved[:, 1:3] = places[brackets[:, 1:3] + starts[brackets[:, :1]]]
            return Counter(map(tuple, moved[moved[:, 1] < moved[:, 2], :columns].tolist()))

        def by_sentence(columns: int) -> tuple[np.ndarray, np.ndarray]:
            true, found = counted(syntax.brackets, columns), counted(self.brackets(split, outputs), columns)
            sizes = ([bracket[0] for bracket in side.elements()] for side in (true, true & found, found))
            wanted, *counts = (np.bincount(np.array(owners, np.int64), minlength=len(starts)) for owners in sizes)
            return wanted, np.stack(counts, axis=1)

        labelled = len(self.inventory.chains) > 2
        beside = {"unlabelled-f1": METRICS["bracket-f1"](*by_sentence(3))} if labelled else {}
        return _evaluation("bracket-f1", *by_sentence(4), beside)
