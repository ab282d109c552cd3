"""Views that give a whole text one vector. Each is computed once for a split, and cached."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.inputs.cache import cached_matrix
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.store.migration.vectors import kept_weights
from compalign_ray.store.vectors import NO_STORE, Arrays, VectorStore
from compalign_ray.vectors.paragraph_vectors import ParagraphVectors
from compalign_ray.vectors.sentence_encoder import SentenceEncoder
from compalign_ray.vectors.trained import cache_key, check_min_count, recipe_of, splits_read

TextView = SentenceEncoder | ParagraphVectors


def paragraph_vectors(
    name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter, store: VectorStore = NO_STORE
) -> ParagraphVectors:
    """Take paragraph vectors from `store`, from the cache or from training."""
    sentences = [words for split in splits_read(spec) for words in data.sentences(split)]
    every = Counter(word.lower() for words in sentences for word in words)
    check_min_count(name, spec, max(every.values(), default=0))
    counts = {word: count for word, count in every.most_common() if count >= spec.min_count}
    recipe = recipe_of(spec, data, seed)

    def train() -> np.ndarray:
        with reporter.stage(f"Training doc2vec for {name}"):
            return ParagraphVectors.train(sentences, counts, spec, seed)

    def from_cache() -> Arrays:
        weights = kept_weights(recipe)
        if weights is None:
            weights = cached_matrix("vectors", cache_key(recipe), train)
        return {"output": weights}

    return ParagraphVectors(counts, store.get(recipe, from_cache)["output"])


def load_text_view(kind: str, folder: Path) -> TextView:
    """Load a view that an exported model holds."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing")
    return SentenceEncoder(str(folder)) if kind == "encoder" else ParagraphVectors.load(folder)


def text_key(view: TextView, texts: pa.Array, data: Encoded, split: str) -> list[str]:
    """Return what a split's vectors depend on. Trial ids hash this, since the vectors differ between CPUs."""
    return [view.identity, content_key(texts) if isinstance(view, SentenceEncoder) else data.content_hash(split)]


def embed_split(view: TextView, texts: pa.Array, data: Encoded, split: str, reporter: Reporter) -> np.ndarray:
    key = tuple(text_key(view, texts, data, split))
    return cached_matrix("vectors", key, lambda: view.embed(texts.to_pylist(), data.sentences(split), reporter))
