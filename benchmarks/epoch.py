"""Training and scoring against the peer, on IMDB reviews with F+G+W, hidden 128, batch 64 and one thread."""

import time
from functools import partial

import numpy as np
import torch

from benchmarks.data import imdb
from benchmarks.measuring import cpu_seconds, show, verdict
from benchmarks.plain import MODELS, PlainModel, PlainTrainer, scaled, sorted_batches
from compalign_ray.models.views import share

STRIDE = 10
"""Each side runs every tenth batch of an epoch, in turns, and is charged by the real token."""
CPU = torch.device("cpu")


def product_flops(name: str, words: int, tokens: int) -> tuple[int, int]:
    """In the matrix products of one training step, and of scoring the same batch."""
    recurrent, gates = 2 * tokens * 128 * 1024, 2 * words * 1024
    if name == "lstm-classify":
        return 2 * gates * 900 + 3 * recurrent, gates * 900 + recurrent
    if "embed" in name:
        encoders = 2 * words * 900 * 128
        return 4 * encoders + 3 * gates * 384 + 3 * recurrent, encoders + gates * 384 + recurrent
    return 2 * 3 * (2 * gates * 300 + 3 * recurrent), 3 * (gates * 300 + recurrent)


def flops_per_second() -> float:
    a, b, out = torch.randn(3000, 900), torch.randn(900, 1024), torch.empty(3000, 1024)
    return 2 * 3000 * 900 * 1024 / min(cpu_seconds(lambda: torch.mm(a, b, out=out)) for _ in range(10))


def compare(name: str, variant, rate: float) -> tuple[list, list]:
    splits, matrices = variant.data.splits, {key: share(view.matrix, CPU) for key, view in variant.views.items()}
    ours = variant.learner({"model": name, "views": "F+G+W"})
    peer = PlainTrainer(PlainModel(name, scaled(matrices, variant.shape.median_norms)))
    padded = sorted_batches(splits["train"], 64, CPU)
    batches = ours.task.batches("train", np.random.default_rng(0))
    ours.step(next(batches))
    peer.step(padded[0])

    our_time = peer_time = our_tokens = peer_tokens = flops = 0
    for theirs in padded[STRIDE // 2 :: STRIDE]:
        start = time.process_time()
        ours.step(batch := next(batches))
        our_time += time.process_time() - start
        peer_time += cpu_seconds(partial(peer.step, theirs))
        texts = batch.texts
        our_tokens, peer_tokens = our_tokens + len(texts.index), peer_tokens + int(theirs[1].sum())
        flops += product_flops(name, len(texts.words), len(texts.index))[0]
    a, b = our_time / our_tokens, peer_time / peer_tokens
    training = [name, f"{a * 1e6:.1f}", f"{b * 1e6:.0f}", verdict(b / a, 3), f"{our_time * rate / flops:.2f}×"]

    dev, tokens = sorted_batches(splits["dev"], 64, CPU), len(splits["dev"].tokens)
    ours.evaluate("dev")
    peer.score(dev[:1])
    a, b = cpu_seconds(lambda: ours.evaluate("dev")) / tokens, cpu_seconds(lambda: peer.score(dev)) / tokens
    flops = product_flops(name, len(np.unique(splits["dev"].tokens)), tokens)[1]
    return training, [name, f"{a * 1e6:.1f}", f"{b * 1e6:.0f}", verdict(b / a, 4), f"{a * tokens * rate / flops:.2f}×"]


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    variant, rate = imdb(), flops_per_second()
    training, scoring = zip(*(compare(name, variant, rate) for name in MODELS), strict=True)
    header = ["Model", "µs a token", "Peer", "Speed-up", f"Time over its products alone, at {rate / 1e9:.0f} GFLOPS"]
    show("Training (must 3×, goal 6×)", header, training)
    show("Scoring 1,000 reviews (must 4×, goal 8×)", header, scoring)
