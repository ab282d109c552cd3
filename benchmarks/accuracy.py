"""Dev accuracy of the fast path and of the peer over seeds: lstm-classify, view G, 2,000 reviews, two epochs."""

from statistics import fmean, stdev

import numpy as np
import torch

from benchmarks.data import imdb
from benchmarks.measuring import show
from benchmarks.plain import PlainModel, PlainTrainer, scaled, sorted_batches
from compalign_ray.models.views import share

SEEDS, EPOCHS, HIDDEN = 3, 2, 64


def main() -> None:
    torch.set_num_threads(1)
    variant, cpu = imdb("task.limit.train=2000", "grid.views=[G]"), torch.device("cpu")
    splits, matrices = variant.data.splits, {"G": share(variant.views["G"].matrix, cpu)}
    train, dev = (sorted_batches(splits[name], 32, cpu) for name in ("train", "dev"))
    params = {"model": "lstm-classify", "views": "G", "hidden": HIDDEN, "batch_size": 32}
    scores: dict[str, list[float]] = {"Fast path": [], "Peer": []}
    for seed in range(SEEDS):
        ours = variant.learner(params, seed)
        scores["Fast path"].append(max(ours.advance(epoch + 1).dev.score for epoch in range(EPOCHS)))
        peer = PlainTrainer(PlainModel("lstm-classify", scaled(matrices, variant.shape.median_norms), HIDDEN))
        best, rng = 0.0, np.random.default_rng(seed)
        for _ in range(EPOCHS):
            for position in rng.permutation(len(train)):
                peer.step(train[position])
            best = max(best, peer.score(dev))
        scores["Peer"].append(best)
    rows = [[name, f"{fmean(v):.3f} ± {stdev(v):.3f}", " ".join(f"{x:.3f}" for x in v)] for name, v in scores.items()]
    show("Dev accuracy", ["", "Mean ± s.d.", "Seeds"], rows)
