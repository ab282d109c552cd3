"""The real corpora and vectors that the benchmarks read, from the folder that COMPALIGN_DATA names."""

import os
import sys
from pathlib import Path

from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.loading import load_space

DATA = Path(os.environ.get("COMPALIGN_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
FILES = {
    "task.path": "imdb/aclImdb_labeled.tar.gz",
    "embeddings.F": "vectors/fasttext.vec.gz",
    "embeddings.G": "vectors/glove.zip",
    "embeddings.W": "vectors/word2vec.bin.gz",
}


def local_files() -> list[str]:
    """The `--set` values that point a shipped IMDB space at the files in DATA."""
    if missing := [name for name in FILES.values() if not (DATA / name).exists()]:
        sys.exit(f"{DATA} lacks {', '.join(missing)}. Set COMPALIGN_DATA; docs/performance.md lists the files.")
    return [
        f"{key}={DATA / name}" if key == "task.path" else f"{key}={{path: {DATA / name}}}"
        for key, name in FILES.items()
    ]


def imdb_space(*changes: str) -> Expansion:
    return load_space("imdb-quick", [*local_files(), *changes])


def imdb(*changes: str) -> Variant:
    """4,000 training reviews and 1,000 each for dev and test, with the views F, G and W."""
    return prepare(imdb_space(*changes), SILENT).variants["plain"]
