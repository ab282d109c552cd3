"""`ngram-linear`: a linear SVM on the tf-idf of word 1-2-grams and of character 2-5-grams within words.

The features are those of two of scikit-learn's `TfidfVectorizer(sublinear_tf=True)`, the second with
`analyzer="char_wb"`. Here a word is cut into character n-grams only once, however often it occurs.

A text that was joined from several columns has a further block of word 1-2-grams for each but the longest column, so
that a word can count for more in a title than in a body.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from compalign_ray.models.batch import Batch
from compalign_ray.models.controls.linear import LinearModel
from compalign_ray.models.controls.terms import PART_WEIGHT, character_ngrams, split_text, word_ngrams

MAX_WEIGHTS = 10_000_000
"""For each kind of term. Past this many, the rarest terms are left out."""
MAX_TERMS = 500_000
_KINDS = ("words", "characters")
"""Any further kind of term is the number of one of the text's columns."""
Vocabulary = dict[str, int]


def _count(lists: Iterable[Sequence[str]], vocabulary: Vocabulary, *, grow: bool) -> sparse.csr_matrix:
    """Count the terms of each list. With `grow`, new terms join the vocabulary, and otherwise they are left out."""
    if grow:
        rows = [[vocabulary.setdefault(term, len(vocabulary)) for term in terms] for terms in lists]
    else:
        rows = [[vocabulary[term] for term in terms if term in vocabulary] for terms in lists]
    bounds = np.cumsum([0, *map(len, rows)])
    columns = np.fromiter(chain.from_iterable(rows), np.int32, bounds[-1])
    counts = sparse.csr_matrix((np.ones(len(columns), np.float32), columns, bounds), (len(rows), len(vocabulary)))
    counts.sum_duplicates()
    return counts


class NgramLinear(LinearModel):
    """A pair is [u, v, |u − v|, u · v] of its texts' features."""

    loss = "hinge"
    term_limit = MAX_TERMS
    least_texts = 0
    """A term that fewer training texts have is left out."""
    word_terms = staticmethod(word_ngrams)
    usual_c = 1.0
    column_scale = 0.5
    terms: Tensor
    """The bytes of a JSON object, which lists the terms of each kind."""
    idf: Tensor

    def __init__(self, classes: int, *, siamese: bool, text_parts: int = 1) -> None:
        super().__init__()
        self.text_parts = 1 if siamese else text_parts
        self.siamese = siamese
        self.most_terms = min(self.term_limit, MAX_WEIGHTS // (classes * (4 if siamese else 1)))
        self.register_buffer("terms", torch.zeros(0, dtype=torch.uint8))
        self.register_buffer("idf", torch.zeros(0))

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        listed = json.loads(self.terms.cpu().numpy().tobytes())
        return {kind: {term: column for column, term in enumerate(terms)} for kind, terms in listed.items()}

    def fit_features(self, batches: Iterable[Batch]) -> sparse.csr_matrix:
        batches = list(batches)
        texts = [text for batch in batches for text in batch.raw]
        listed = {}
        blocks = []
        idf = []
        for kind in (*_KINDS, *self._shorter_parts(texts)):
            vocabulary = {"": 0}  # no text has this term, and so no block is empty
            counts = self._term_counts(kind, texts, vocabulary, grow=True)
            frequency = np.bincount(counts.indices, minlength=len(vocabulary))
            count = np.clip(np.count_nonzero(frequency >= self.least_texts), 1, self.most_terms)
            kept = np.sort(np.argsort(-frequency, kind="stable")[:count])
            listed[kind] = np.array(list(vocabulary), object)[kept].tolist()
            blocks.append(counts[:, kept] if len(kept) < len(vocabulary) else counts)
            idf.append(self.term_weights(blocks[-1], batches))
        self.terms = torch.frombuffer(bytearray(json.dumps(listed).encode()), dtype=torch.uint8)
        self.idf = torch.from_numpy(np.concatenate(idf)).float()
        return self._weighted(blocks)

    def term_weights(self, counts: sparse.csr_matrix, batches: Sequence[Batch]) -> np.ndarray:
        """Return each term's factor, given its counts in the texts of the training batches. Here it is the idf."""
        frequency = np.bincount(counts.indices, minlength=counts.shape[1])
        return np.log((1 + counts.shape[0]) / (1 + frequency)) + 1

    def features(self, batch: Batch) -> sparse.csr_matrix:
        vocabularies = self.vocabularies.items()
        return self._weighted([self._term_counts(kind, batch.raw, terms, grow=False) for kind, terms in vocabularies])

    def beside(self, features: sparse.csr_matrix, columns: Tensor) -> sparse.csr_matrix:
        return sparse.hstack([features, sparse.csr_matrix(columns.cpu().numpy())], format="csr")

    def _shorter_parts(self, texts: Sequence[str]) -> list[str]:
        sizes = np.sum([[*map(len, split_text(text, self.text_parts))] for text in texts], axis=0)
        return [str(part) for part in range(self.text_parts) if part != sizes.argmax()]

    def _term_counts(self, kind: str, texts: Sequence[str], vocabulary: Vocabulary, *, grow: bool) -> sparse.csr_matrix:
        if kind == "characters":
            words: Vocabulary = {}
            by_word = _count((text.lower().split() for text in texts), words, grow=True)
            return by_word @ _count(map(character_ngrams, words), vocabulary, grow=grow)
        if kind != "words":
            texts = [split_text(text, self.text_parts)[int(kind)] for text in texts]
        return _count(map(self.word_terms, texts), vocabulary, grow=grow)

    def _weighted(self, blocks: list[sparse.csr_matrix]) -> sparse.csr_matrix:
        """Turn each kind's counts into (1 + log tf) · idf, at unit length."""
        ends = np.cumsum([block.shape[1] for block in blocks])
        for block, idf in zip(blocks, np.split(self.idf.cpu().numpy(), ends[:-1]), strict=True):
            block.data = (1 + np.log(block.data)) * idf[block.indices]
        blocks = [normalize(block, copy=False) for block in blocks]
        blocks[len(_KINDS) :] = [PART_WEIGHT * block for block in blocks[len(_KINDS) :]]
        texts = sparse.hstack(blocks, format="csr")
        if not self.siamese:
            return texts
        u = texts[0::2]
        v = texts[1::2]
        return sparse.hstack([u, v, abs(u - v), u.multiply(v)], format="csr")


class BigramLinear(NgramLinear):
    """`bigram-linear` has no n-grams of characters, which a large corpus has no need of, and more of words."""

    term_limit = 4 * MAX_TERMS

    def _term_counts(self, kind: str, texts: Sequence[str], vocabulary: Vocabulary, *, grow: bool) -> sparse.csr_matrix:
        if kind == "characters":
            return _count(([] for _ in texts), vocabulary, grow=grow)
        return super()._term_counts(kind, texts, vocabulary, grow=grow)
