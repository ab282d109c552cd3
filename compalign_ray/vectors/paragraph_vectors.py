"""Paragraph vectors (Le and Mikolov 2014) as a text-level view: gensim's distributed bag of words."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from compalign_ray.identity import digest, seed_for
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec

INFERENCE_PASSES = 20
_LONGEST = 10_000  # gensim drops the rest of a longer text
_WORDS, _WEIGHTS = "words.json", "weights.safetensors"


def _model(counts: dict[str, int], dim: int, **options: Any) -> Any:
    """Build an untrained model whose words have the order of `counts`, which must be by falling count."""
    from gensim.models.doc2vec import Doc2Vec

    model = Doc2Vec(dm=0, vector_size=dim, workers=1, min_count=1, sorted_vocab=0, **options)
    model.dv.index_to_key = []
    model.dv.key_to_index = {}
    model.build_vocab_from_freq(counts)
    return model


class ParagraphVectors:
    """The words' output weights are trained on the training text. Every text's vector is then inferred alike."""

    def __init__(self, counts: dict[str, int], weights: np.ndarray) -> None:
        self.counts = counts
        self.model = _model(counts, weights.shape[1])
        self.model.syn1neg = np.array(weights)
        self.identity = digest(counts, weights, INFERENCE_PASSES)

    @staticmethod
    def train(sentences: list[list[str]], counts: dict[str, int], spec: ViewSpec, seed: int) -> np.ndarray:
        from gensim.models.doc2vec import TaggedDocument

        model = _model(counts, spec.dim, seed=seed, window=spec.window, dbow_words=1)
        model.dv.index_to_key = list(range(len(sentences)))
        model.dv.resize_vectors(seed=seed)
        documents = [TaggedDocument([word.lower() for word in words], [n]) for n, words in enumerate(sentences)]
        model.train(documents, total_examples=len(documents), epochs=spec.epochs)
        return model.syn1neg

    def embed(self, _texts: list[str], sentences: list[list[str]], reporter: Reporter) -> np.ndarray:
        """gensim's own `infer_vector` draws other numbers in each process, so this one is seeded by the words."""
        from gensim.models.doc2vec_inner import train_document_dbow

        model = self.model
        lock = np.ones(1, np.float32)
        vectors = np.zeros((len(sentences), 1, model.vector_size), np.float32)
        frozen = {"learn_words": False, "learn_hidden": False, "doctags_lockf": lock, "work": vectors[0, 0].copy()}
        with reporter.stage("Inferring paragraph vectors", len(sentences)) as done:
            for number, (vector, sentence) in enumerate(zip(vectors, sentences, strict=True), start=1):
                words = [word.lower() for word in sentence[:_LONGEST]]
                model.random.seed(seed_for(words))
                for rate in np.linspace(model.alpha, model.min_alpha, INFERENCE_PASSES):
                    train_document_dbow(model, words, [0], rate, doctag_vectors=vector, **frozen)
                done(number)
        return vectors[:, 0]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _WORDS).write_text(json.dumps(self.counts))
        (folder / _WEIGHTS).write_bytes(safetensors.numpy.save({"output": self.model.syn1neg}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        weights = safetensors.numpy.load((folder / _WEIGHTS).read_bytes())
        return cls(json.loads((folder / _WORDS).read_bytes()), weights["output"])
