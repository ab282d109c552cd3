"""Build one view's matrix for a study's words."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached_matrix, fingerprint
from compalign_ray.inputs.downloads import VECTORS, download
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.store.vectors import NO_STORE, VectorStore
from compalign_ray.vectors.sources import Taken, from_file, from_spacy, spellings
from compalign_ray.vectors.trained import trained_words

_REVISION = 1


@dataclass(frozen=True)
class ViewMatrix:
    matrix: np.ndarray
    """(words, dim), unscaled, with zeros for the words that the view lacks."""
    median_norm: float
    """Over the distinct training words that it has."""
    coverage: float
    """The share of training tokens that it has."""
    missing: list[tuple[str, int]]
    """The commonest training words that it lacks, with their counts."""


def locate(spec: ViewSpec, reporter: Reporter) -> Path | None:
    """Return the view's file on this machine, fetching it if need be, or None if it has no file."""
    if spec.catalogue:
        return download(spec.catalogue, VECTORS[spec.catalogue], reporter)
    return fetch(spec.path, reporter) if spec.path else None


def take(
    name: str,
    spec: ViewSpec,
    data: Encoded,
    wanted: Collection[str],
    seed: int,
    reporter: Reporter,
    store: VectorStore,
    first: int = 0,
) -> Taken:
    """Return a view's vectors of the `wanted` words and of its `first`, which are mostly the commonest."""
    if path := locate(spec, reporter):
        return from_file(path, wanted, reporter, first=first, pickle=spec.pickle)
    if spec.spacy:
        return from_spacy(spec.spacy, wanted, first)
    return trained_words(name, spec, data, seed, reporter, store).take(wanted, seed, first)


def build_view(
    name: str, spec: ViewSpec, data: Encoded, seed: int, reporter: Reporter, store: VectorStore = NO_STORE
) -> ViewMatrix:
    """Look up each of the study's words in a view. Only the rows of a large file are cached."""

    def make() -> np.ndarray:
        return take(name, spec, data, spellings(data.words), seed, reporter, store).lookup(data.words)

    path = locate(spec, reporter)
    matrix = cached_matrix("vectors", (_REVISION, path and fingerprint(path), spec.pickle, data.words), make)
    return measured(name, matrix, str(path or spec.spacy), data)


def measured(name: str, matrix: np.ndarray, source: str, data: Encoded) -> ViewMatrix:
    """Measure how much of the training text a view's matrix covers, and refuse one that covers none."""
    counts = data.train_counts()
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    covered = (norms > 0) & (counts > 0)
    lacking = np.where(covered, 0, counts)
    missing = [(data.words[i], int(lacking[i])) for i in np.argsort(-lacking, kind="stable")[:10] if lacking[i]]
    if not covered.any():
        raise InputError(
            f"embeddings.{name}: {source} has a vector for no word of the training text, such as "
            f"{', '.join(repr(word) for word, _ in missing[:3])}. Check that it is for this language; "
            "`compalign-search inspect vectors` shows what a file holds."
        )
    return ViewMatrix(matrix, float(np.median(norms[covered])), float(counts[covered].sum() / counts.sum()), missing)
