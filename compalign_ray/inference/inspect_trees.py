"""Look inside an exported tree network, as the lecture does: a sentence's tree, and a phrase's nearest phrases."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compalign_ray.arrays import runs
from compalign_ray.errors import InputError
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.composers.entities import WithEntities
from compalign_ray.models.trees.base import TreeComposer
from compalign_ray.models.trees.forest import NONE, Forest
from compalign_ray.models.trees.levels import Levels
from compalign_ray.tasks.batching import SCORING_TREE_TOKENS, texts_at

MAX_DRAWN = 200
"""Tokens."""
MAX_PHRASE = 30
"""Tokens in a phrase that can be a neighbour."""


@dataclass(frozen=True)
class _Nodes:
    """Every node of some texts, numbered as in `forest`."""

    forest: Forest
    words: list[str]
    vectors: Tensor
    forget: Tensor | None

    def phrases(self) -> list[str]:
        """Where dependencies cross, a node's tokens have gaps, and the words in them are shown too."""
        lasts = self.forest.over_tokens(np.maximum, np.arange(len(self.words)), 0)
        return [" ".join(self.words[first : last + 1]) for first, last in zip(self.forest.offsets, lasts, strict=True)]


class Inside:
    def __init__(self, folder: str | Path) -> None:
        self.model = TextClassifier(folder)
        network = self.model.network
        composer = network.composer if isinstance(network, Classifier) else None
        self.entities = composer if isinstance(composer, WithEntities) else None
        composer = self.entities.composer if self.entities else composer
        if not isinstance(network, Classifier) or not isinstance(composer, TreeComposer):
            raise InputError(f"{self.model.params['model']} builds no tree. Export a cell of a tree network.")
        self.network, self.composer = network, composer

    def _nodes(self, texts: Sequence[str]) -> Iterator[_Nodes]:
        examples, sentences = self.model.read(texts)
        lengths, starts = examples.lengths.ravel(), np.append(examples.starts.ravel(), len(examples.tokens))
        for run in runs(lengths, SCORING_TREE_TOKENS):
            forest = examples.forest.take(np.arange(len(lengths))[run])
            places = np.arange(starts[run.start], starts[run.stop])
            trees = Levels.of(forest, np.arange(len(forest.parents)))
            batch = replace(texts_at(examples, places, lengths[run], torch.device("cpu")), trees=trees)
            with torch.no_grad():
                vectors = self.network.fusion(self.network.views(batch))
                if self.entities and examples.roles is not None:
                    vectors, batch = self.entities.mark(vectors, replace(batch, roles=examples.roles[places]))
                states, forget = self.composer(vectors, batch).root, self.composer.forget_gates(vectors, batch, trees)
            words = [word for sentence in sentences[run] for word in sentence]
            yield _Nodes(forest, words, states, None if forget is None else forget[trees.read])

    def tree(self, text: str) -> list[dict[str, Any]]:
        """The nodes from the top down and from left to right. Where the head reads one node, each has its label."""
        if (length := len(text.split())) > 4 * MAX_DRAWN or self.model.read([text])[0].lengths.max() > MAX_DRAWN:
            raise InputError(f"The text has {length:,} words, and a drawing can show {MAX_DRAWN} tokens. Shorten it.")
        (nodes,) = self._nodes([text])
        forest, phrases, shape = nodes.forest, nodes.phrases(), self.model.shape
        with torch.no_grad():
            reads_more = shape.paired or self.entities or shape.text_widths or shape.feature_width
            labelled = self.model.kind.has_classes and not reads_more
            probabilities = self.network.head(nodes.vectors).softmax(1) if labelled else None
        rows, stack = [], [(int(np.flatnonzero(forest.parents == NONE)[0]), 0)]
        while stack:
            node, depth = stack.pop()
            row: dict[str, Any] = {
                "depth": depth,
                "phrase": phrases[node],
                "word": nodes.words[node] if node < len(nodes.words) else None,
            }
            if probabilities is not None:
                best = int(probabilities[node].argmax())
                row |= {"label": self.model.labels[best], "probability": float(probabilities[node, best])}
            if nodes.forget is not None and not math.isnan(kept := float(nodes.forget[node])):
                row["forget_gate"] = kept
            rows.append(row)
            children = sorted(np.flatnonzero(forest.parents == node).tolist(), key=lambda n: -forest.firsts[n])
            stack += [(child, depth + 1) for child in children]
        return rows

    def neighbours(self, phrase: str, among: Iterator[list[str]], count: int) -> dict[str, float]:
        """By cosine, among the phrases of two words or more in the trees of `among`, which comes in chunks."""
        (query,) = self._nodes([phrase])
        top, nearest = int(query.forest.tops[0]), dict[str, float]()
        itself = query.phrases()[top].lower()
        for nodes in (nodes for chunk in among for nodes in self._nodes(chunk)):
            cosines, sizes = torch.cosine_similarity(nodes.vectors, query.vectors[top]).tolist(), nodes.forest.sizes
            for text, cosine, size in zip(nodes.phrases(), cosines, sizes, strict=True):
                if 1 < size <= MAX_PHRASE and text.lower() != itself:
                    nearest[text] = max(cosine, nearest.get(text, -1))
            nearest = dict(sorted(nearest.items(), key=lambda item: -item[1])[:count])
        return nearest
