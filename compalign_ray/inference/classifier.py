"""An exported classifier."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import torch

from compalign_ray.corpora.readers.brackets import Tree
from compalign_ray.corpora.readers.tagging.formats import TaggedFormat
from compalign_ray.corpora.tokens.reader import Reader, interleave
from compalign_ray.corpora.tokens.structures import binarised_all, left_branching
from compalign_ray.corpora.tokens.tokenising import tokenise
from compalign_ray.errors import InputError
from compalign_ray.inference.explaining import explained
from compalign_ray.inference.folder import ExportedModel, format_of
from compalign_ray.inference.given_texts import Texts, text_columns
from compalign_ray.inference.known_words import known_words
from compalign_ray.inference.lexicon import Lexicon
from compalign_ray.inference.manifest import PARSER
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.predictions import Predictions
from compalign_ray.inference.predictor import Predictor
from compalign_ray.models.base import Model
from compalign_ray.progress import SILENT
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.tasks.needs import structure_of
from compalign_ray.training.card_copy import CardCopy


class TextClassifier(ExportedModel, Predictor):
    """An exported model that gives a text, or a pair of texts, a label, several labels or a score.

    `api.load_model` returns one. It holds its tokeniser, vectors and encoders, and so needs nothing of its study.
    Several threads may call it, and they take turns.

    Attributes:
        labels: The names of the classes, in the order of the probabilities. A model of a score has none.
        columns: The study's names for the columns that it reads: its text or texts, and then any features.
        description: The contents of `model.json`, such as the parameters and the scores.

    Example:
        >>> model = api.load_model("review-model")
        >>> model.columns, model.description["cell"]
        (['text'], 'ngram-linear')
    """

    def _load(self, folder: Path) -> None:
        self.format = format_of(self.description)
        if self.format.annotated:
            raise InputError(f"{self.location} holds a parser. Use it with `predict`, or with `api.load_parser`.")
        if isinstance(self.format, TaggedFormat):
            raise InputError(f"{self.location} holds a tagger. Use it with `predict`, or with `api.load_model`.")
        super()._load(folder)
        self._card_copy = CardCopy(self.network, wanted=self.recipe.entry.uses_gpu)
        self.columns = self.description["columns"]
        self.mixing = cast(Mixing, self.kind.mixing)  # only a parser's kind has none
        self.predicts_labels = self.kind.predicts_labels
        self.parser = None
        if self.description["own_parser"]:
            self.parser = partial(Parser(folder / PARSER).dependencies, reporter=SILENT, keep=False)

    @property
    def networks(self) -> Sequence["TextClassifier"]:
        """The single models that it is made of."""
        return [self]

    def predict(
        self,
        texts: Texts,
        second_texts: Texts | None = None,
        *,
        top: int | None = None,
        abstain: float | None = None,
        explain: bool = False,
    ) -> Predictions:
        """Predict a label for each row. A row whose text is None, NaN or blank gets no prediction.

        Neither does a row without a word that the model knows. The result's `unknown` marks those. A row that has a
        feature always gets one.

        Args:
            texts: A list, an array or a Series; or a DataFrame, an Arrow table, a dict of lists or a list of dicts,
                with the model's `columns`.
            second_texts: The second text of each pair, unless `texts` is a table.
            top: How many of each row's likeliest labels the result's `top` lists. By default it lists all.
            abstain: A row whose best probability is under this gets the label None.
            explain: Whether to find the words that weighed most for each label. That takes a prediction for each
                distinct word of a short text, and under 250 for the longest.

        Returns:
            The rows' `labels`, `probabilities`, `top`, `unknown` and `explanations`.

        Example:
            Here `fitted` is the model in the example of `api.fit`.

            >>> result = fitted.predict(["where is my refund?", None, "nice weather"])
            >>> result.labels
            ['billing', None, None]
            >>> result.probabilities.shape, result.unknown.tolist()
            ((3, 2), [False, False, True])
        """
        columns = text_columns([texts] if second_texts is None else [texts, second_texts], self.columns)
        self.check_choices(top, abstain, explain=explain)
        result = self.answer(columns, top=top, abstain=abstain)
        return explained(self, columns, result) if explain else result

    def removable_words(self, text: str) -> list[tuple[int, int]]:
        """A text that is read as a tree in brackets has none, since it would not be a tree without one."""
        reads_trees = any(network.params["preprocess"] == "given" for network in self.networks)
        return [] if reads_trees and self.format.tree_in(text) else super().removable_words(text)

    def _clean(self, text: str) -> str:
        return self.networks[0].normalised(self.format.clean(text))

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(**known_words(self.networks))

    def _knows(self, texts: list[str]) -> np.ndarray:
        """Say for each text whether it has a known word, as it stands or, if the model reads lemmas, as a lemma."""
        known = np.array([*map(self._lexicon.knows, texts)])
        if not known.all() and any(network.params["preprocess"] == "lemma" for network in self.networks):
            others = pa.array(compress(texts, ~known), pa.large_string())
            lemmas = tokenise(others, "lemma", self.description["language"], SILENT).to_pylist()
            known[~known] = [self._lexicon.knows(" ".join(words)) for words in lemmas]
        return known

    @torch.no_grad()
    def vote(self, columns: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        examples = self.read(*self.layout.texts(columns))[0]
        if self.layout.features:
            examples = replace(examples, features=self.coder.matrix(self.layout.feature_cells(columns)))
        splits = {"new": examples}

        def score(network: Model, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
            task = self.kind.task(splits, self.shape, self.recipe, device)
            task.attach(network)
            return task.predictions("new", [network.predict(batch) for batch in task.batches("new", None)])

        return self._card_copy.run(score)

    def read(self, *columns: Sequence[str]) -> tuple[Examples, list[list[str]]]:
        """Return the texts as the study would have prepared them, and their tokens."""
        if not self.recipe.entry.inputs.tokens:
            return Examples.of_raw(
                [self._clean(text) for row in zip(*columns, strict=True) for text in row], len(columns)
            ), []
        texts = interleave([pa.array(map(self._clean, column), pa.large_string()) for column in columns])
        structure = structure_of(self.recipe) if self.recipe.entry.trees else None
        reader = Reader(
            self.params["preprocess"],
            self.description["language"],
            self.kind.entities,
            [structure] if structure else [],
            self.word_id,
            SILENT,
            keep=False,
            parser=self.parser,
            tokeniser=self.description["tokeniser"],
        )
        trees = None
        if reader.preprocess == "given":
            trees = self._given(texts.to_pylist(), replace(reader, structures=()))
            texts = pa.array([text for text, _ in trees], pa.large_string())
        given = [tree for _, tree in trees] if trees else None
        examples, spell = reader.read("", texts, np.zeros(len(columns[0]), np.int64), given)
        sentences = spell()
        return self.with_inputs(examples, texts.to_pylist(), sentences), sentences

    def _given(self, texts: list[str], plain: Reader) -> list[tuple[str, Tree]]:
        """Return each text with its tree. Unless it is a tree in the corpus's notation, spaCy's parse stands in."""
        found: dict[int, tuple[str, Tree]] = {}
        for number, text in enumerate(texts):
            try:
                if tree := self.format.tree_in(text):
                    found[number] = (" ".join(tree.words), tree)
            except ValueError as error:
                raise InputError(f"The tree that starts {text[:40]!r}: {error}. Mend its brackets.") from None
        if raw := [number for number in range(len(texts)) if number not in found]:
            examples, spell = plain.read("", pa.array([texts[n] for n in raw], pa.large_string()), np.zeros(len(raw)))
            sentences = spell()
            lengths = examples.lengths.ravel()
            if self.recipe.framework.get("trees") == "given":
                shapes = binarised_all(plain.parse(sentences), lengths)
            else:
                shapes = map(left_branching, lengths)
            for number, words, parents in zip(raw, sentences, shapes, strict=True):
                found[number] = (texts[number], Tree(words, parents, [None] * len(parents)))
        return [found[number] for number in range(len(texts))]
