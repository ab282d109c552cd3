"""Build one view's matrix for a study's words."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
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
from compalign_ray.vectors.shared_sources import UNSHARED, SharedSources
from compalign_ray.vectors.sources import Taken, first_keys, from_file, from_spacy, spellings
from compalign_ray.vectors.trained import trained_words

_REVISION = 1
LOW_COVERAGE = 0.3
"""Punctuation and numbers alone can cover nearly this share of a text."""
_NAMESPACE = re.compile(r"/?(?:[A-Za-z_-]+[/:])+(?=.)")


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
    warning: str | None = None
    """What the user should be told, if it covers little of the text."""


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
        return from_file(path, wanted, reporter, first=first, pickle=spec.pickle, prefix=spec.strip_prefix)
    if spec.spacy:
        return from_spacy(spec.spacy, wanted, first)
    return trained_words(name, spec, data, seed, reporter, store).take(wanted, seed, first)


def build_view(
    name: str,
    spec: ViewSpec,
    data: Encoded,
    seed: int,
    reporter: Reporter,
    store: VectorStore = NO_STORE,
    sources: SharedSources = UNSHARED,
) -> ViewMatrix:
    """Look up each of the study's words in a view. Only the rows of a large file are cached."""

    def read(words: list[str]) -> np.ndarray:
        return take(name, spec, data, spellings(words), seed, reporter, store).lookup(words)

    make = partial(sources.lookup, spec, data.words, read)
    path = locate(spec, reporter)
    key = (_REVISION, path and fingerprint(path), spec.pickle, spec.strip_prefix, data.words)
    advice = partial(_advice_on_keys, path, spec) if path else None
    return measured(name, cached_matrix("vectors", key, make), str(path or spec.spacy or spec.train), data, advice)


def _advice_on_keys(path: Path, spec: ViewSpec) -> str:
    """Show a file's first keys, and name the option that strips a namespace from them."""
    keys = first_keys(path, 5, pickle=spec.pickle)
    prefixes = [match[0] for key in keys if (match := _NAMESPACE.match(key))]
    example = max(prefixes, key=prefixes.count, default="/c/en/")
    return (
        f"Its first keys are {', '.join(repr(key[:40]) for key in keys)}. Check that it is for this language. If its "
        f"keys have a namespace, name that of your language, as in `strip_prefix: {json.dumps(example)}`."
    )


def measured(
    name: str, matrix: np.ndarray, source: str, data: Encoded, advice: Callable[[], str] | None = None
) -> ViewMatrix:
    """Measure how much of the training text a view's matrix covers, and refuse one that covers none."""
    counts = data.train_counts()
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    covered = (norms > 0) & (counts > 0)
    lacking = np.where(covered, 0, counts)
    missing = [(data.words[i], int(lacking[i])) for i in np.argsort(-lacking, kind="stable")[:10] if lacking[i]]
    coverage = float(counts[covered].sum() / max(counts.sum(), 1))
    warning = None
    if coverage < LOW_COVERAGE:
        share = "no word of the training text,"
        if coverage:
            share = f"only {coverage:.1%} of the training text, and lacks words"
        warning = (
            f"embeddings.{name}: {source} has a vector for {share} such as "
            f"{', '.join(repr(word[:40]) for word, _ in missing[:5])}. "
            f"{advice() if advice else 'Check that it suits this text, and check task.language.'}"
        )
    if not covered.any():
        raise InputError(warning)
    return ViewMatrix(matrix, float(np.median(norms[covered])), coverage, missing, warning)
