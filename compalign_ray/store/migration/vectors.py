"""Read the trained vectors that release 0.1.0 left in the cache, which are the only copy that its studies have."""

import importlib.metadata
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cache_root

_OTHER_KINDS = {"catalogue": None, "path": None, "pickle": False, "spacy": None, "learn": None, "encoder": None}
"""The rest of a view's specification, which that release put into its keys."""


def kept_rows(recipe: dict[str, Any], words: list[str]) -> np.ndarray | None:
    """Return the word2vec or fastText vector of each of `words`, if they were cached."""
    return _matrix(1, _source(recipe), False, words)


def kept_weights(recipe: dict[str, Any]) -> np.ndarray | None:
    """Return doc2vec's output weights, if they were cached."""
    return _matrix(*_source(recipe))


def _source(recipe: dict[str, Any]) -> tuple[Any, ...]:
    return (_OTHER_KINDS | recipe["view"], recipe["seed"], recipe["text"], importlib.metadata.version("gensim"))


def _matrix(*key: Any) -> np.ndarray | None:
    """Read an entry as that release wrote it: an Arrow file with no checksum after it."""
    path = cache_root() / "vectors" / f"{digest(*key)[:32]}.arrow"
    try:
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        table.validate(full=True)
    except (OSError, ValueError):
        return None
    column = table["vector"].chunk(0)
    return column.values.to_numpy().reshape(len(column), -1)
