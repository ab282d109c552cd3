"""Encode texts with all-MiniLM-L6-v2, against `SentenceTransformer.encode` at its best batch size.

Both sides run in this process on one thread, in turn, and each keeps its fastest round. Loading is not timed.
"""

import csv
import sys
from functools import partial

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from benchmarks.data import DATA
from benchmarks.measuring import cpu_seconds, show
from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.preparation.precision import processor_has_bfloat16

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CORPORA = ("banking77", "tweeteval-emotion")
TEXTS = 600
ROUNDS = 2
BATCH_SIZES = (16, 32, 64)
MUST = {"float32": 1, "bfloat16": 2}


def read_texts(corpus: str) -> list[str]:
    """Return distinct texts from all over the test file, so that neither side gains from repeats."""
    path = DATA / corpus / "test.csv"
    if not path.exists():
        sys.exit(f"{DATA} lacks {corpus}/test.csv. Set COMPALIGN_DATA.")
    with path.open(newline="", encoding="utf-8") as file:
        texts = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:TEXTS]]


def pooled(encoder: Encoder, texts: list[str]) -> np.ndarray:
    return encoder.encode(texts, [Request("pooled")])[0]


def compare(corpus: str, peer: SentenceTransformer, encoders: dict[str, Encoder]) -> list[list[str]]:
    """Return a row of the table for each precision."""
    texts = read_texts(corpus)
    sides = {size: partial(peer.encode, texts, batch_size=size) for size in BATCH_SIZES}
    sides |= {precision: partial(pooled, encoder, texts) for precision, encoder in encoders.items()}
    expected = peer.encode(texts)
    cosines = {precision: (sides[precision]() * expected).sum(axis=1) for precision in encoders}  # of unit vectors
    seconds = dict.fromkeys(sides, np.inf)
    for _ in range(ROUNDS):
        for name, work in sides.items():
            seconds[name] = min(seconds[name], cpu_seconds(work))

    best = min(BATCH_SIZES, key=seconds.get)
    peer_time = f"{seconds[best]:.2f}, in batches of {best}"
    rows = []
    for precision in encoders:
        ratio = seconds[best] / seconds[precision]
        speed_up = f"{ratio:.2f}×" + ("" if ratio >= MUST[precision] else " (below)")
        cosine = f"{cosines[precision].min():.5f}"
        rows.append([corpus, precision, f"{seconds[precision]:.2f}", peer_time, speed_up, cosine])
    return rows


def main() -> None:
    torch.set_num_threads(1)
    files = locate(MODEL)
    peer = SentenceTransformer(str(files.folder), device="cpu")
    precisions = ["float32", "bfloat16"] if processor_has_bfloat16() else ["float32"]
    encoders = {precision: Encoder(files, precision) for precision in precisions}
    rows = [row for corpus in CORPORA for row in compare(corpus, peer, encoders)]
    header = ["Corpus", "Precision", "CPU seconds", "SentenceTransformer", "Speed-up", "Lowest cosine"]
    show(f"Pooled vectors of {TEXTS} texts (must 1× in float32, 2× in bfloat16)", header, rows)
    if not processor_has_bfloat16():
        print("\nThis processor has no instructions for bfloat16, so that precision was not measured.")


if __name__ == "__main__":
    main()
