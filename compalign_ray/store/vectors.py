"""The vectors that a study trained, which it keeps because another CPU would train other ones.

Their arrays are written under a name of their own, and then a record with their checksum is created if there
is none. A record is never changed, so whoever comes second takes the first one's arrays.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from compalign_ray.errors import StoreError
from compalign_ray.identity import digest
from compalign_ray.store.files import Files
from compalign_ray.store.trial_files import decode, encode

FOLDER = "vectors"
Arrays = dict[str, np.ndarray]


class VectorStore:
    """A store that holds nothing, for work that belongs to no study."""

    def get(self, recipe: Mapping[str, Any], train: Callable[[], Arrays]) -> Arrays:
        """Return the arrays that are stored for `recipe`, which is all that training depends on, or train them."""
        return train()


NO_STORE = VectorStore()


class StoredVectors(VectorStore):
    """The vectors in a study, for a reader. Those that it lacks are trained, and are not added to it."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def get(self, recipe: Mapping[str, Any], train: Callable[[], Arrays]) -> Arrays:
        key = f"{FOLDER}/{digest(recipe)[:16]}.json"
        record = self.files.read(key)
        if record is None:
            return self._add(key, recipe, train())
        return self._load(key, record)

    def _add(self, key: str, recipe: Mapping[str, Any], arrays: Arrays) -> Arrays:
        return arrays

    def _load(self, key: str, record: bytes) -> Arrays:
        try:
            fields = decode(record, self.files.place(key))
            payload = f"{FOLDER}/{fields['arrays']}"
            checksum = fields["sha256"]
        except (ValueError, KeyError):
            raise self._damaged(key, key) from None
        data = self.files.read(payload)
        if data is None or hashlib.sha256(data).hexdigest() != checksum:
            raise self._damaged(payload, key)
        return safetensors.numpy.load(data)

    def _damaged(self, damaged: str, key: str) -> StoreError:
        return StoreError(
            f"{self.files.place(damaged)} is damaged or missing. Put back a good copy, or delete {key} to train "
            "these vectors again; on another kind of CPU, the trials that read them then run again too."
        )


class KeptVectors(StoredVectors):
    """The vectors in a study, for a run. Those that it lacks are trained and added to it."""

    def _add(self, key: str, recipe: Mapping[str, Any], arrays: Arrays) -> Arrays:
        data = safetensors.numpy.save(arrays)
        checksum = hashlib.sha256(data).hexdigest()
        name = f"arrays-{checksum[:16]}.safetensors"
        self.files.write(f"{FOLDER}/{name}", data)
        if self.files.create(key, encode({"recipe": recipe, "arrays": name, "sha256": checksum})):
            return arrays
        return self._load(key, self.files.read(key) or b"")
