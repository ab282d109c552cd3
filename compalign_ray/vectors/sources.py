"""Take vectors from wherever a view has them: a file, a fastText model, gensim or spaCy."""

import shutil
import struct
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.errors import InputError, first_few
from compalign_ray.inputs.archives import Member, explained, is_about_data, members
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.vectors.formats import MAX_DIM, open_stream
from compalign_ray.vectors.subwords import Buckets

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLE_MAGIC = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_OLD_FASTTEXT = struct.Struct("<8i")
"""Before it had a magic number, such a file began with dim, ws, epoch, min_count, neg, word_ngrams, loss and model."""
_TAGS = frozenset(b"ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())


@dataclass(frozen=True)
class Taken:
    """Some of a source's vectors, in the source's order, which is mostly by frequency."""

    size: int
    """How many words the source has."""
    dim: int
    vectors: dict[str, np.ndarray]
    subwords: Callable[[str], np.ndarray] | None = None
    buckets: Buckets | None = None
    """What an export needs in order to repeat `subwords` without the source's library."""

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
            names = [name for name in names if not is_about_data(name)]
            names = [name for name in names if name.lower().endswith((".bin", ".vec", ".txt"))]
        if len({Path(name).with_suffix("") for name in names}) != 1:
            raise InputError(
                f"{path} holds {len(names)} vector files{': ' if names else ''}{first_few(names)}. "
                "Unpack it and give the path of the one that you want."
            )
        with reporter.stage(f"Reading {path.name}", path.stat().st_size) as done:
            for member in members(path, on_read=done):
                if member.name == min(names):
                    yield member
                    return


def from_file(
    path: Path, wanted: Collection[str], reporter: Reporter, *, first: int = 0, pickle: bool = False, prefix: str = ""
) -> Taken:
    """Take the vectors of the `wanted` keys and of the file's `first` keys. Of a repeated key, the first counts.

    Only the keys that start with `prefix` count, and they lose it.
    """
    with _vector_member(path, reporter) as member:
        if (model := _whole_model(path, member, pickle=pickle)) is not None:
            return from_gensim(model, wanted, first, prefix)
        stream = open_stream(member.stream, member.place)
        records = stream.records
        if start := prefix.encode():
            records = ((n, key.removeprefix(start), data) for n, key, data in records if key.startswith(start))
        keys = {word.encode() for word in wanted}
        found: dict[bytes, np.ndarray] = {}
        untagged: dict[bytes, np.ndarray] = {}
        size = 0
        for size, (number, key, data) in enumerate(records, start=1):
            if (key in keys or size <= first) and key not in found:
                found[key] = stream.parse(number, data)
            if b"_" in key:
                # `word_NOUN` stands in for a word that has no key of its own.
                word, _, tag = key.rpartition(b"_")
                if tag in _TAGS and (word in keys or size <= first) and word not in untagged:
                    untagged[word] = stream.parse(number, data)
    found |= {word: vector for word, vector in untagged.items() if word not in found}
    return Taken(size, stream.dim, {key.decode(errors="replace"): vector for key, vector in found.items()})


def first_keys(path: Path, count: int, *, pickle: bool = False) -> list[str]:
    """Return the keys that a file starts with, as they are written."""
    with _vector_member(path, SILENT) as member:
        if (model := _whole_model(path, member, pickle=pickle)) is not None:
            return list(map(str, model.index_to_key[:count]))
        records = islice(open_stream(member.stream, member.place).records, count)
        return [key.decode(errors="replace") for _, key, _ in records]


def _is_fasttext(start: bytes) -> bool:
    if len(start) < _OLD_FASTTEXT.size:
        return False
    dim, *_, loss, model = _OLD_FASTTEXT.unpack_from(start)
    return start.startswith(_FASTTEXT_MAGIC) or (0 < dim <= MAX_DIM and 0 < loss <= 4 and 0 < model <= 3)


def _whole_model(path: Path, member: Member, *, pickle: bool) -> Any:
    """Return gensim's vectors if the file is a fastText model or a pickle, which are loaded whole, and else None."""
    start = member.stream.peek(_OLD_FASTTEXT.size)  # type: ignore[attr-defined]
    if _is_fasttext(start):
        if member.name == path.name and path.is_file():
            return _load_model(path, member.place, fasttext=True, pickle=False)
        # gensim reads its matrix straight from the disk.
        with tempfile.NamedTemporaryFile(suffix=".bin") as copy:
            shutil.copyfileobj(member.stream, copy)
            copy.flush()
            return _load_model(Path(copy.name), member.place, fasttext=True, pickle=False)
    if start[:2] not in _PICKLE_MAGIC:
        return None
    if member.place != str(path):
        raise InputError(f"{member.place} is a whole model, which cannot be read inside an archive. Unpack it.")
    return _load_model(path, member.place, fasttext=False, pickle=pickle)


def _load_model(path: Path, place: str, *, fasttext: bool, pickle: bool) -> Any:
    import gensim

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
            f"gensim cannot load {place} ({error}). Check that it is whole, with any .npy files beside it."
        ) from None
    return vectors


def from_gensim(vectors: Any, wanted: Collection[str], first: int = 0, prefix: str = "") -> Taken:
    keys = [(key, str(key).removeprefix(prefix)) for key in vectors.index_to_key if str(key).startswith(prefix)]
    kept = {word: vectors[key] for row, (key, word) in enumerate(keys) if row < first or word in wanted}
    if not getattr(vectors, "bucket", 0):
        return Taken(len(keys), vectors.vector_size, kept)
    options = {"shortest": vectors.min_n, "longest": vectors.max_n, "prefix": prefix}
    buckets = Buckets("fasttext", options, vectors.vectors_ngrams)
    return Taken(len(keys), vectors.vector_size, kept, lambda word: vectors.get_vector(prefix + word), buckets)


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
    table = vocab.vectors
    if table.mode != "floret":
        return Taken(len(words), table.shape[1], kept)
    options = {"shortest": table.minn, "longest": table.maxn, "marks": [table.bow, table.eow]}
    options |= {"count": table.hash_count, "seed": table.hash_seed}
    return Taken(len(words), table.shape[1], kept, vocab.get_vector, Buckets("floret", options, table.data))
