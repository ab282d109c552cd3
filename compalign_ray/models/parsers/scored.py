"""The TreeRNN that builds its own tree (Socher et al. 2011): p = tanh(W [a; b] + bias) and score = w · p."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss
from compalign_ray.models.context import Context
from compalign_ray.models.parsers.base import NeuralParser
from compalign_ray.models.parsers.merging import best_merges
from compalign_ray.models.parsers.syntax import Sentences, chains_of
from compalign_ray.models.settings import Settings, number, setting, whole
from compalign_ray.models.transfer import fetch
from compalign_ray.models.trees.forest import NONE, Forest
from compalign_ray.models.trees.levels import Levels


@dataclass(frozen=True, kw_only=True)
class MarginSettings(Settings):
    margin: float = setting(1.0, number(0, 100))
    """By which a true tree has to win, for each wrong bracket of the other."""


@dataclass(frozen=True, kw_only=True)
class BeamSettings(Settings):
    beam: int = setting(1, whole(1, 256))
    """1 is greedy."""


class ScoredTreeParser(NeuralParser):
    """A softmax over each node and its parent gives its categories, or none, so the brackets need not be binary."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.margin, self.beam = MarginSettings.pick(context.params).margin, BeamSettings.pick(context.params).beam
        self.chains = {tuple(chain): number for number, chain in enumerate(context.inventory.chains)}
        self.leaf, self.W = nn.Linear(self.width, self.hidden), nn.Linear(2 * self.hidden, self.hidden)
        self.w, self.naming = nn.Linear(self.hidden, 1, bias=False), nn.Linear(3 * self.hidden, self.hidden)
        self.categories = nn.Linear(self.hidden, len(self.chains))

    @torch.no_grad()
    def search(self, leaves: Tensor, lengths: np.ndarray, bonus: np.ndarray) -> list[np.ndarray]:
        """Find each sentence's merges on the host, so that a GPU is waited for once and not at every merge."""
        leaves, *weights = fetch([leaves, self.W.weight, self.W.bias, self.w.weight])
        return best_merges(leaves, lengths, partial(_compose, *weights), bonus, self.beam)

    def leaves(self, batch: Sentences) -> Tensor:
        vectors, index = self.read(batch)
        return self.leaf(vectors).tanh().index_select(0, batch.texts.tensor(index))

    def nodes(self, batch: Sentences, leaves: Tensor, merges: list[np.ndarray]) -> tuple[Tensor, Tensor, np.ndarray]:
        """Each tree's words and then its merges: their scores, their logits by chain, and (sentence, start, end)."""
        lengths = np.array([len(sentence_merges) + 1 for sentence_merges in merges])
        parents = [parent for sentence_merges in merges for parent in _parents(sentence_merges)]
        forest = Forest.of(lengths, 2 * lengths - 1, np.array(parents))
        trees = replace(Levels.of(forest, np.arange(len(parents))), cache=batch.texts.cache)
        above = forest.above
        # The parent stands in one of two places, by the node's side. A root has none.
        sides = (above != NONE)[:, None] * np.eye(2, dtype=np.float32)[1 * (forest.firsts > forest.firsts[above])]
        batch.texts.send(above, sides, *trees.arrays())
        vectors = trees.binary(leaves, lambda children: self.W(children.flatten(1)).tanh())
        spans = np.stack([forest.owners, forest.firsts, forest.firsts + forest.sizes], axis=1)
        node_vectors = vectors.index_select(0, batch.texts.tensor(trees.read))
        parent = batch.texts.tensor(sides).unsqueeze(2) * node_vectors[batch.texts.tensor(above)].unsqueeze(1)
        logits = self.categories(self.naming(torch.cat([node_vectors, parent.flatten(1)], dim=1)).relu())
        return self.w(node_vectors).squeeze(1), logits, spans

    def loss(self, batch: Sentences) -> Loss:
        """Max-margin, between the best tree that crosses no true bracket and the best tree of all.

        The paper compares their total scores. A greedy search can go wrong and still end below the true tree, which
        that never corrects. So here each true node has to score above the margin, and each crossing one as far below 0.
        """
        lengths, leaves, crossing = np.tile(batch.texts.lengths, 2), self.leaves(batch).repeat(2, 1), _crossing(batch)
        bonus = np.concatenate([np.where(crossing, -np.inf, 0), self.margin * crossing])
        scores, logits, spans = self.nodes(batch, leaves, self.search(leaves, lengths, bonus))
        true_spans, found_spans = np.split(spans, 2)
        merged, wrong = true_spans[:, 2] - true_spans[:, 1] > 1, np.tile(crossing, (2, 1, 1))[*found_spans.T]
        chains = chains_of(batch.syntax.brackets)
        wanted = np.array([self.chains[chains.get(tuple(span), ())] for span in true_spans.tolist()])
        signs, targets = batch.texts.send(np.append(1.0 * merged, -1.0 * wrong), wanted)
        signs = signs.to(scores)
        hinge = (self.margin * signs.abs() - signs * scores).relu().sum() / max(merged.sum(), 1)
        naming = nn.functional.cross_entropy(logits[: len(wanted)], targets)
        return Loss(hinge + naming, {"loss/margin": hinge})

    @torch.no_grad()
    def predict(self, batch: Sentences) -> np.ndarray:
        """(nodes, 4): sentence, start, end and chain."""
        lengths, leaves = batch.texts.lengths, self.leaves(batch)
        bonus = np.broadcast_to(0.0, (len(lengths), lengths.max() + 1, lengths.max() + 1))
        _, logits, spans = self.nodes(batch, leaves, self.search(leaves, lengths, bonus))
        return np.column_stack([spans, logits.argmax(1).cpu().numpy()])


def _compose(weight: Tensor, bias: Tensor, scorer: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    p = nn.functional.linear(torch.cat([a, b], dim=-1), weight, bias).tanh()
    return p, nn.functional.linear(p, scorer).squeeze(-1)


def _parents(merges: np.ndarray) -> list[int]:
    """Numbered as in a `Forest`."""
    parents, starting_at = [NONE] * (2 * len(merges) + 1), list(range(len(merges) + 1))
    for node, (start, middle, _) in enumerate(merges.tolist(), start=len(merges) + 1):
        parents[starting_at[start]] = parents[starting_at[middle]] = starting_at[start] = node
    return parents


def _crossing(batch: Sentences) -> np.ndarray:
    """(sentences, start, end): whether that span crosses a true bracket."""
    size = batch.texts.lengths.max() + 1
    crossing = np.zeros((len(batch.texts.lengths), size, size), bool)
    for sentence, start, end, _ in batch.syntax.brackets.tolist():
        crossing[sentence, :start, start + 1 : end] = crossing[sentence, start + 1 : end, end + 1 :] = True
    return crossing
