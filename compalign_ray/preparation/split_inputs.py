"""Add to a study's tokens each further input that its models read, and note what that input depends on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from compalign_ray.corpora.corpus import SPLITS, Corpus
from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.features.columns import feature_cells
from compalign_ray.corpora.tokens.encoding import Encoded, name_texts, split_texts
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.identity import digest
from compalign_ray.models.inputs import ENCODER, TOKENS
from compalign_ray.preparation.encoder_sources import EncoderSources
from compalign_ray.preparation.variant import FEATURES, RAW
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.store.vectors import VectorStore
from compalign_ray.tasks.examples import LABEL_NAMES, UNLABELLED, RawTexts
from compalign_ray.vectors.encoder_words import word_matrix
from compalign_ray.vectors.shared_sources import UNSHARED, SharedSources
from compalign_ray.vectors.text_views import TextView, embed_split, paragraph_vectors, text_key
from compalign_ray.vectors.views import ViewMatrix, build_view, measured


class SplitInputs:
    """It changes the splits of `data`, and adds to the corpus's notes.

    Its other attributes become those of a `Variant` and its `Shape`.
    """

    def __init__(self, corpus: Corpus, data: Encoded, reporter: Reporter, sources: SharedSources = UNSHARED) -> None:
        self.sources = sources
        self.data = data
        self.reporter = reporter
        self.notes = corpus.notes
        self.texts = {split: split_texts(rows) for split, rows in corpus.splits.items()}
        if corpus.unlabelled is not None:
            self.texts[UNLABELLED] = corpus.unlabelled
        if LABEL_NAMES in data.splits:
            self.texts[LABEL_NAMES] = name_texts(corpus)
        self.matrices: dict[str, ViewMatrix] = {}
        self.text_views: dict[str, TextView] = {}
        self.keys: dict[str, dict[str, list[Any]]] = {}
        self.widths: dict[str, dict[str, int]] = defaultdict(dict)
        """The width of each view that has no matrix of words, by its kind and its name."""

    def add_view(self, name: str, spec: ViewSpec, seed: int, store: VectorStore) -> None:
        if spec.learn:
            self.widths[spec.kind][name] = spec.learn
        elif spec.text_kind:
            view = paragraph_vectors(name, spec, self.data, seed, self.reporter, store)
            self.add_text_view(name, spec.kind, view)
        else:
            self.matrices[name] = build_view(name, spec, self.data, seed, self.reporter, store, self.sources)
            if (warning := self.matrices[name].warning) and warning not in self.notes:
                self.notes.append(warning)

    def add_encoder_view(self, name: str, view: EncoderView, sources: EncoderSources) -> None:
        """A table of words is made now. A view in context is only described, and is left to the encoding stage."""
        if view.kind == ENCODER:
            self.widths[ENCODER][name] = view.width
            keys = {split: sources.pooled_key(name, view, self.texts[split]) for split in SPLITS}
        elif view.kind == TOKENS:
            self.widths[TOKENS][name] = view.width
            keys = {
                split: [*view.identity, content_key(texts), self.data.content_hash(split)]
                for split, texts in self.texts.items()
            }
        else:
            matrix = word_matrix(view, self.data, self.reporter)
            self.matrices[name] = measured(name, matrix, view.files.source, self.data)
            keys = dict.fromkeys(self.texts, view.identity)  # the words are in the splits' own hashes
        self.keys[f"view {name}"] = keys

    def add_pieces(self, name: str, view: EncoderView, *, paired: bool) -> None:
        tokenizer = Tokenizer(view.files)
        for split in SPLITS:
            tagged = self.data.sentences(split) if self.data.splits[split].frames else None
            pieces = view.pieces(tokenizer, self.texts[split].to_pylist(), paired=paired, tagged=tagged)
            self._change(split, pieces=self.data.splits[split].pieces | {name: pieces})
        self.keys[f"encoder {name}"] = {split: [*view.reading, content_key(self.texts[split])] for split in SPLITS}

    def add_raw_text(self) -> None:
        for split in SPLITS:
            self._change(split, raw=RawTexts.of(self.texts[split].to_pylist()))
        self.keys[RAW] = {split: [content_key(self.texts[split])] for split in SPLITS}

    def add_features(self, coder: FeatureCoder, corpus: Corpus) -> None:
        matrices = {split: coder.matrix(list(feature_cells(corpus.splits[split]).values())) for split in SPLITS}
        self.keys[FEATURES] = {split: [digest(matrix)] for split, matrix in matrices.items()}
        if LABEL_NAMES in self.texts:  # a label's name stands in an average row
            average = matrices["train"].mean(0, np.float32).astype(np.float16)
            matrices[LABEL_NAMES] = np.tile(average, (len(self.texts[LABEL_NAMES]), 1))
        for split, matrix in matrices.items():
            self._change(split, features=matrix)

    def add_text_view(self, name: str, kind: str, view: TextView) -> None:
        self.text_views[name] = view
        for split in [split for split in self.texts if split != UNLABELLED]:
            vectors = embed_split(view, self.texts[split], self.data, split, self.reporter)
            self._change(split, text_views=self.data.splits[split].text_views | {name: vectors})
            self.widths[kind][name] = vectors.shape[1]
        self.keys[f"view {name}"] = {split: text_key(view, self.texts[split], self.data, split) for split in SPLITS}

    def _change(self, split: str, **fields: Any) -> None:
        self.data.splits[split] = replace(self.data.splits[split], **fields)
