"""Views that give a whole text one vector. Each is computed once for a split, and cached."""

import importlib.metadata
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached_matrix
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import ViewSpec
from compalign_ray.vectors.paragraph_vectors import ParagraphVectors
from compalign_ray.vectors.sentence_encoder import SentenceEncoder

TextView = SentenceEncoder | ParagraphVectors


def open_text_view(name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter) -> TextView:
    with reporter.stage(f"Loading {spec.encoder}" if spec.encoder else f"Training doc2vec for {name}"):
        if spec.encoder:
            return SentenceEncoder(spec.encoder)
        sentences = data.sentences("train")
        every = Counter(word.lower() for words in sentences for word in words)
        if not (counts := {word: count for word, count in every.most_common() if count >= spec.min_count}):
            raise InputError(f"embeddings.{name}: no training word occurs {spec.min_count} times. Lower min_count.")
        key = (spec.model_dump(), seed, data.content_hash("train"), importlib.metadata.version("gensim"))
        return ParagraphVectors(
            counts, cached_matrix("vectors", key, lambda: ParagraphVectors.train(sentences, counts, spec, seed))
        )


def load_text_view(kind: str, folder: Path) -> TextView:
    """One that an exported model holds."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing")
    return SentenceEncoder(str(folder)) if kind == "encoder" else ParagraphVectors.load(folder)


def text_key(view: TextView, texts: pa.Array, data: Encoded, split: str) -> list[str]:
    """What a split's vectors depend on."""
    return [view.identity, content_key(texts) if isinstance(view, SentenceEncoder) else data.content_hash(split)]


def embed_split(view: TextView, texts: pa.Array, data: Encoded, split: str, reporter: Reporter) -> np.ndarray:
    key = tuple(text_key(view, texts, data, split))
    return cached_matrix("vectors", key, lambda: view.embed(texts.to_pylist(), data.sentences(split), reporter))
