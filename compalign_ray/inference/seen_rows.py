"""The hashes of the rows that a model learned from, by which `evaluate` keeps such rows out of its scores."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from compalign_ray.corpora.copies import skeleton
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.manifest import SEEN_ROWS
from compalign_ray.inference.tagger import Tagger

_HASH = np.dtype("<u8")


def write_seen_rows(folder: Path, texts: Iterable[Sequence[str]], features: Iterable[Sequence[str]]) -> None:
    """Write the hashes in order of size, given the columns of the rows' texts and those of their features."""
    (folder / SEEN_ROWS).write_bytes(np.unique(_hashes(texts, features)).tobytes())


def seen_rows(model: TextClassifier | Tagger, columns: list[list[str]]) -> np.ndarray | None:
    """Say for each row whether the model learned from a copy of it. Return None if the export has no record of that."""
    if SEEN_ROWS not in model.files.names:
        return None
    texts = [list(map(model.format.clean, column)) for column in model.layout.texts(columns)]
    hashes = _hashes(texts, model.layout.feature_cells(columns))
    return np.isin(hashes, np.frombuffer(model.files.read(SEEN_ROWS), _HASH))


def _hashes(texts: Iterable[Sequence[str]], features: Iterable[Sequence[str]]) -> np.ndarray:
    """Hash each row's texts, whatever their case, spacing, accents and punctuation.

    Features count only in a row without text, since one such as a ticket's age can differ between two exports of a row.
    """
    texts = list(texts)
    digests = []
    for row in zip(*texts, *features, strict=True):
        read = [skeleton(text) for text in row[: len(texts)]]
        key = read if any(read) else [cell.strip() for cell in row]
        digests.append(hashlib.blake2b("\0".join(key).encode(errors="replace"), digest_size=_HASH.itemsize).digest())
    return np.frombuffer(b"".join(digests), _HASH)
