"""An exported classifier."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from compalign_ray.corpora.readers.brackets import Tree, parse_brackets
from compalign_ray.corpora.readers.imdb import plain_review
from compalign_ray.corpora.tokens.reader import Reader, interleave
from compalign_ray.corpora.tokens.structures import binarised_all, left_branching
from compalign_ray.errors import InputError
from compalign_ray.inference.folder import PARSER, TEXT_VIEWS, ExportedModel
from compalign_ray.inference.parser import Parser
from compalign_ray.progress import SILENT
from compalign_ray.space.task import TREEBANKS
from compalign_ray.training.examples import Examples
from compalign_ray.training.setup import build_classification, structure_of
from compalign_ray.vectors.text_views import load_text_view

_SST_TREE = re.compile(r"\s*\(\s*[0-4]\s+(\(|\S+\)\s*$)")


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    """For a model of relatedness, each is the expected score."""
    probabilities: np.ndarray
    """(texts, classes), in the order of `TextClassifier.labels`."""


class TextClassifier(ExportedModel):
    def _load(self, folder: Path) -> None:
        if self.description["format"] in TREEBANKS:
            raise InputError(f"{folder} holds a parser. Use it with `predict`, or with `api.load_parser`.")
        super()._load(folder)
        self.columns: list[str] = self.description["columns"]
        """The study's own names for its text, or its two texts."""
        kinds = self.description.get("text_views", {})
        self.text_views = {name: load_text_view(kind, folder / TEXT_VIEWS / name) for name, kind in kinds.items()}
        self.parser = None
        if self.description.get("own_parser"):
            self.parser = partial(Parser(folder / PARSER).dependencies, reporter=SILENT, keep=False)

    @torch.no_grad()
    def predict(self, texts: Sequence[str], second_texts: Sequence[str] | None = None) -> Predictions:
        """A model of pairs takes `second_texts` too."""
        columns = [texts] if second_texts is None else [texts, second_texts]
        if isinstance(texts, str) or len(columns) != len(self.columns) or len(columns[-1]) != len(texts):
            raise InputError(f"This model takes one list of texts, all of one length, for each of {self.columns}.")
        if not len(texts):
            return Predictions([], np.zeros((0, len(self.labels))))
        task = build_classification(self.params, self.shape, {"new": self.read(*columns)[0]}, torch.device("cpu"))
        probabilities, answers = task.vote("new", [self.network.predict(b) for b in task.batches("new", None)])
        return Predictions([f"{a:.3f}" if self.shape.graded else self.labels[a] for a in answers], probabilities)

    def read(self, *columns: Sequence[str]) -> tuple[Examples, list[list[str]]]:
        """The texts as the study would have prepared them, and their tokens."""
        if self.description["format"] == "imdb":
            columns = ([plain_review(text) for text in columns[0]],)
        texts = interleave([pa.array(column, pa.large_string()) for column in columns])
        structures = [structure_of(self.params)] if "trees" in self.params else []
        options = (self.params["preprocess"], self.description["language"], self.shape.entities)
        reader, trees = Reader(*options, [*filter(None, structures)], self.word_id, SILENT, False, self.parser), None
        if reader.preprocess == "given":
            texts, trees = self._given(texts.to_pylist(), replace(reader, structures=()))
        examples, spell = reader.read("", texts, np.zeros(len(columns[0]), np.int64), trees)
        sentences = spell() if structures or self.text_views else []
        vectors = {name: view.embed(texts.to_pylist(), sentences, SILENT) for name, view in self.text_views.items()}
        return replace(examples, text_views=vectors), sentences

    def _given(self, texts: list[str], plain: Reader) -> tuple[pa.Array, list[Tree]]:
        """A text may be a tree in the corpus's own notation. For any other, spaCy's tokens and parse stand in."""
        trees: dict[int, Tree] = {}
        labelled, logic = (self.description["format"] == name for name in ("sst", "natural-logic"))
        for number, text in enumerate(texts):
            sure = bool(_SST_TREE.match(text) if labelled else logic and text.strip())
            try:
                if sure or (not labelled and text.lstrip().startswith("( ")):
                    trees[number] = parse_brackets(text, labelled=labelled)
                    texts[number] = " ".join(trees[number].words)
            except ValueError as error:
                if sure:
                    raise InputError(f"The tree that starts {text[:40]!r}: {error}. Mend its brackets.") from None
        if raw := [number for number in range(len(texts)) if number not in trees]:
            examples, spell = plain.read("", pa.array([texts[n] for n in raw], pa.large_string()), np.zeros(len(raw)))
            sentences, lengths = spell(), examples.lengths.ravel()
            if self.params.get("trees") == "given":
                shapes = binarised_all(plain.parse(sentences), lengths)
            else:
                shapes = map(left_branching, lengths)
            for number, words, parents in zip(raw, sentences, shapes, strict=True):
                trees[number] = Tree(words, parents, [None] * len(parents))
        return pa.array(texts, pa.large_string()), [trees[number] for number in range(len(texts))]
