"""Take a study's words from a file of a million 300-wide vectors, against gensim's loader.

The file repeats the real GloVe rows under new keys. Each side runs in a process of its own, on a warm
page cache, and its imports are not timed.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import cpu_seconds, megabytes, show, verdict, watch

VECTORS, WORDS = 1_000_000, 50_000


def write(folder: Path, count: int) -> tuple[Path, Path]:
    from benchmarks.data import imdb

    matrix = imdb().views["G"].matrix
    rows = matrix[matrix.any(1)][:5000]
    lines = [" ".join(f"{x:.4f}" for x in row).encode() for row in rows]
    paths = folder / f"{count}.vec", folder / f"{count}.bin"
    for path, payloads in zip(paths, (lines, [row.tobytes() for row in rows]), strict=True):
        with path.open("wb") as file:
            file.write(f"{count} 300\n".encode())
            file.writelines(b"word%d %b\n" % (n, payloads[n % len(rows)]) for n in range(count))
    return paths


def read(side: str, path: Path, count: int) -> None:
    words, result = [f"word{n}" for n in range(0, count, VECTORS // WORDS)], []
    if side == "gensim":
        from gensim.models import KeyedVectors

        took = cpu_seconds(
            lambda: result.append(KeyedVectors.load_word2vec_format(path, binary=path.suffix == ".bin")[words])
        )
    else:
        from compalign_ray.progress import SILENT
        from compalign_ray.vectors.sources import from_file, spellings

        took = cpu_seconds(lambda: result.append(from_file(path, spellings(words), SILENT).lookup(words)))
    print(json.dumps([took, float(result[0].sum(dtype=np.float64))]))


def measure(side: str, path: Path, count: int) -> tuple[float, float, int]:
    run = watch([sys.executable, "-m", "benchmarks.vector_files", side, str(path), str(count)])
    return *json.loads(run.stdout), run.peak


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = zip(write(Path(folder), VECTORS), write(Path(folder), VECTORS // 10), strict=True)
        for (path, tenth), form, must in zip(files, ("Text", "Binary"), (10, 1), strict=True):
            (a, ours, memory), (b, theirs, peer_memory) = (measure(side, path, VECTORS) for side in ("ours", "gensim"))
            if ours != theirs:
                sys.exit(f"The readers disagree on {form}: {ours} and {theirs}")
            growth = a / measure("ours", tenth, VECTORS // 10)[0]
            sizes = f"{megabytes(memory)} / {megabytes(peer_memory)} = 1/{peer_memory / memory:.1f}"
            rows.append([form, f"{a:.1f}", f"{b:.1f}", verdict(b / a, must), sizes, f"{growth:.1f}×"])
    header = ["File", "Seconds", "gensim", "Speed-up", "Peak memory", "Time over a tenth of the file"]
    show("50,000 words from a million vectors (text: must 10×, goal 30×; a fifth of the memory)", header, rows)


if __name__ == "__main__":
    read(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
