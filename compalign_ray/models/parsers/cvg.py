"""The compositional vector grammar (Socher et al. 2013): an RNN reranks a PCFG's k best trees.

A tree scores its log probability, plus v^(B,C) · p at each node, where p = tanh(W^(B,C) [b; c; 1]) and B and C are
the children's categories. The tied network has one W and one v for all of them.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.base import Loss
from compalign_ray.models.context import Context
from compalign_ray.models.parsers.base import NeuralParser
from compalign_ray.models.parsers.candidates import CHAIN, END, START, Candidates
from compalign_ray.models.parsers.scored import MarginSettings
from compalign_ray.models.parsers.syntax import Sentences
from compalign_ray.models.settings import Settings, setting, whole
from compalign_ray.models.trees.forest import NONE
from compalign_ray.models.trees.su_rnn import averaging, untied


@dataclass(frozen=True, kw_only=True)
class CandidateSettings(Settings):
    k_best: int = setting(32, whole(1, 1000))


def candidates_of(batch: Sentences) -> Candidates:
    if batch.candidates is None:
        raise ValueError("A reranker needs candidates. Give its Entry `CandidateSettings`.")
    return batch.candidates


class Reranker(NeuralParser):
    def __init__(self, context: Context, *, tied: bool) -> None:
        super().__init__(context)
        self.tied, self.margin = tied, MarginSettings.pick(context.params).margin
        self.chains, pairs = context.inventory.chain_table(), 1 if tied else context.inventory.pairs
        self.leaf, self.W = nn.Linear(self.width, self.hidden), nn.Parameter(averaging(pairs, self.hidden))
        self.v = nn.Parameter(0.01 * torch.randn(pairs, self.hidden))

    def totals(self, batch: Sentences, errors: np.ndarray | None = None) -> tuple[Tensor, Tensor]:
        """Each candidate's score, and its sum of `errors`, (nodes,). Both are (sentences, k)."""
        candidates = candidates_of(batch)
        trees, order = candidates.levels(batch.texts.bounds)
        trees = replace(trees, cache=batch.texts.cache)
        vectors, index = self.read(batch)
        words, own_errors, pairs, log_p, *_ = batch.texts.send(
            index[trees.tokens[: trees.sizes[0]]],
            0 * order if errors is None else errors[order],
            trees.categories[trees.sizes[0] :] * (not self.tied),
            candidates.log_p,
            *trees.arrays(),
        )
        leaves = self.leaf(vectors).tanh().index_select(0, words)
        # A state is [p, the score of its subtree, the errors of its subtree].
        node_errors = nn.functional.pad(own_errors.unsqueeze(1).to(leaves), (1, 0))
        inner = [
            node_errors[len(leaves) :],
            self.v.index_select(0, pairs),
            *([] if self.tied else [self.W.index_select(0, pairs)]),
        ]
        states = trees.binary(torch.cat([leaves, node_errors[: len(leaves)]], dim=1), self.combine, *inner)
        scores, wrong = states[batch.texts.tensor(trees.read), -2:].T.unflatten(1, candidates.roots.shape)
        return scores + log_p, wrong

    def combine(self, children: Tensor, node_errors: Tensor, v: Tensor, matrices: Tensor | None = None) -> Tensor:
        vectors, sums = children.split([self.hidden, 2], dim=2)
        p = untied(vectors, self.W if matrices is None else matrices)
        score = (v * p).sum(1, keepdim=True)
        return torch.cat([p, sums.sum(1) + node_errors + nn.functional.pad(score, (0, 1))], dim=1)

    def _errors(self, batch: Sentences) -> np.ndarray:
        """(nodes,) each one's wrong brackets, less its right ones."""
        candidates, true = candidates_of(batch), batch.syntax.brackets
        nodes, categories = candidates.nodes, self.chains[candidates.nodes[:, CHAIN]]
        room = (len(candidates.roots), *[batch.texts.lengths.max() + 1] * 2, self.chains.max() + 1)
        spans = (column[:, None] for column in (candidates.owners, nodes[:, START], nodes[:, END]))
        right = np.isin(
            np.ravel_multi_index((*spans, categories), room, "clip"), np.ravel_multi_index(tuple(true.T), room)
        )
        return np.where(categories == NONE, 0, 1 - 2 * right).sum(1)

    def weight(self, batch: Sentences) -> float:
        return len(batch.texts.lengths)

    def loss(self, batch: Sentences) -> Loss:
        """Max-margin. The paper's target is the true tree. Here it is the candidate with the fewest errors."""
        scores, errors = self.totals(batch, self._errors(batch))
        raised = scores + self.margin * errors.detach()
        return Loss((raised.amax(1, keepdim=True) - raised.gather(1, errors.argmin(1, keepdim=True))).mean())

    @torch.no_grad()
    def predict(self, batch: Sentences) -> np.ndarray:
        return candidates_of(batch).spans(self.totals(batch)[0].argmax(1).cpu().numpy())
