"""Take vectors from wherever a view has them: a file, a fastText model, gensim or spaCy."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, explained, members
from compalign_ray.progress import Reporter
from compalign_ray.vectors.formats import open_stream

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLE_MAGIC = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_NOT_VECTORS = ("readme", "licen", "meta", "notice")
_TAGS = frozenset(b"ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())


@dataclass(frozen=True)
class Taken:
    """Some of a source's vectors, in the source's order, which is mostly by frequency."""

    size: int
    """How many words the source has."""
    dim: int
    vectors: dict[str, np.ndarray]
    subwords: Callable[[str], np.ndarray] | None = None

    def lookup(self, words: list[str]) -> np.ndarray:
        """Each word's exact form, then its lower case, then its subwords, else zeros."""
        matrix = np.zeros((len(words), self.dim), np.float32)
        for row, word in enumerate(words):
            vector = self.vectors.get(word, self.vectors.get(word.lower()))
            if vector is None and word and self.subwords:
                vector = self.subwords(word)
            if vector is not None:
                matrix[row] = vector
        return matrix


def spellings(words: Iterable[str]) -> set[str]:
    return {form for word in words if word for form in (word, word.lower())}


@contextmanager
def _vector_member(path: Path, reporter: Reporter) -> Iterator[Member]:
    """The one vector file in `path`. Of one model in two forms, the binary one is quicker."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the vector file itself, or {{spacy: …}} for a spaCy pipeline.")
    with explained(path):
        names = [member.name for member in members(path)]
        if len(names) > 1:
            names = [name for name in names if not Path(name).name.lower().startswith(_NOT_VECTORS)]
            names = [name for name in names if name.endswith((".bin", ".vec", ".txt"))]
        if len({Path(name).with_suffix("") for name in names}) != 1:
            raise InputError(
                f"{path} holds {len(names)} vector files{': ' if names else ''}{', '.join(names[:8])}. "
                "Unpack it and give the path of the one that you want."
            )
        with reporter.stage(f"Reading {path.name}", path.stat().st_size) as done:
            for member in members(path, on_read=done):
                if member.name == min(names):
                    yield member
                    return


def from_file(
    path: Path, wanted: Collection[str], reporter: Reporter, *, first: int = 0, pickle: bool = False
) -> Taken:
    """The vectors of the `wanted` keys and of the file's `first` keys. Of a repeated key, the first counts."""
    with _vector_member(path, reporter) as member:
        magic = member.stream.peek(4)[:4]  # type: ignore[attr-defined]
        if magic == _FASTTEXT_MAGIC or magic[:2] in _PICKLE_MAGIC:
            return from_gensim(
                _load_model(path, member, fasttext=magic == _FASTTEXT_MAGIC, pickle=pickle), wanted, first
            )
        stream = open_stream(member.stream, member.place)
        keys = {word.encode() for word in wanted}
        found: dict[bytes, np.ndarray] = {}
        untagged: dict[bytes, np.ndarray] = {}
        size = 0
        for size, (number, key, data) in enumerate(stream.records, start=1):
            if (key in keys or size <= first) and key not in found:
                found[key] = stream.parse(number, data)
            if b"_" in key:
                # `word_NOUN` stands in for a word that has no key of its own.
                word, _, tag = key.rpartition(b"_")
                if tag in _TAGS and (word in keys or size <= first) and word not in untagged:
                    untagged[word] = stream.parse(number, data)
    found |= {word: vector for word, vector in untagged.items() if word not in found}
    return Taken(size, stream.dim, {key.decode(errors="replace"): vector for key, vector in found.items()})


def _load_model(path: Path, member: Member, *, fasttext: bool, pickle: bool) -> Any:
    import gensim

    if member.place != str(path):
        raise InputError(f"{member.place} is a whole model, which cannot be read inside an archive. Unpack it.")
    if not fasttext and not pickle:
        raise InputError(
            f"{path} is a pickle, such as gensim saves, and opening a pickle can run any code. If you trust it, "
            "write {path: …, pickle: true} in the space, or pass --pickle."
        )
    try:
        model = (
            gensim.models.fasttext.load_facebook_vectors(str(path))
            if fasttext
            else gensim.utils.SaveLoad.load(str(path))
        )
        vectors = getattr(model, "wv", model)
        if not isinstance(vectors, gensim.models.KeyedVectors):
            raise TypeError("it holds no word vectors")
    except Exception as error:  # gensim's loaders fail with assertions and whatever unpickling raises
        raise InputError(
            f"gensim cannot load {path} ({error}). Check that it is whole, with any .npy files beside it."
        ) from None
    return vectors


def from_gensim(vectors: Any, wanted: Collection[str], first: int = 0) -> Taken:
    keys = [key for row, key in enumerate(vectors.index_to_key) if row < first or key in wanted]
    subwords = vectors.get_vector if getattr(vectors, "bucket", 0) else None
    return Taken(len(vectors), vectors.vector_size, {str(key): vectors[key] for key in keys}, subwords)


def from_spacy(name: str, wanted: Collection[str], first: int = 0) -> Taken:
    import spacy

    try:
        vocab = spacy.load(name).vocab
    except OSError:
        raise InputError(
            f"There is no spaCy pipeline {name!r}. Install it with `python -m spacy download {name}`."
        ) from None
    if not vocab.vectors.size:
        raise InputError(f"The spaCy pipeline {name!r} has no word vectors. Choose one that ends in _md or _lg.")
    rows = sorted(vocab.vectors.key2row.items(), key=lambda entry: entry[1])
    words = [vocab.strings[key] for key, _ in rows if key in vocab.strings]
    kept = {word: vocab.get_vector(word) for row, word in enumerate(words) if row < first or word in wanted}
    return Taken(len(words), vocab.vectors.shape[1], kept, vocab.get_vector if vocab.vectors.mode == "floret" else None)
