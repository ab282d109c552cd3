"""Training `tree-lstm` on SST, batched by level, against the same network one tree at a time. One thread."""

from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import nn

from benchmarks.data import DATA
from benchmarks.measuring import cpu_seconds, show, verdict
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

HIDDEN, BATCH, BATCHES = 150, 25, 12


class RecursiveTreeLSTM(nn.Module):
    """As a competent user writes it: fused gates, all of a tree's leaves at once, and one loss for its nodes."""

    def __init__(self, vectors: torch.Tensor) -> None:
        super().__init__()
        self.vectors, self.dense = vectors, nn.Linear(HIDDEN, 5)
        self.W, self.U = nn.Linear(vectors.shape[1], 3 * HIDDEN), nn.Linear(2 * HIDDEN, 5 * HIDDEN)

    def forward(self, words: torch.Tensor, pairs: list[list[int]]) -> torch.Tensor:
        i, o, u = self.W(self.vectors[words]).chunk(3, 1)
        leaves = i.sigmoid() * u.tanh()
        h, c = list(o.sigmoid() * leaves.tanh()), list(leaves)
        for left, right in pairs:
            gates, u = self.U(torch.cat([h[left], h[right]])).split([4 * HIDDEN, HIDDEN])
            i, o, f_left, f_right = gates.sigmoid().chunk(4)
            c.append(i * u.tanh() + f_left * c[left] + f_right * c[right])
            h.append(o * c[-1].tanh())
        return self.dense(torch.stack(h))


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    changes = [
        f"task.path={DATA / 'sst'}",
        f"embeddings={{G: {{path: {DATA / 'vectors/glove.zip'}}}}}",
        "grid={model: [tree-lstm]}",
        f"fixed={{hidden: {HIDDEN}, batch_size: {BATCH}, input_dropout: 0}}",
        "overrides=[]",
    ]
    space = load_space("lecture-sst", changes)
    variant = prepare(space, SILENT).variants["given"]
    ours, train = variant.learner(space.cells[0].trials[0]), variant.data.splits["train"]
    peer, starts = RecursiveTreeLSTM(torch.tensor(variant.views["G"].matrix)), train.starts.ravel()
    optimizer = torch.optim.AdamW(peer.parameters(), fused=True)

    def tree(number: int) -> tuple:
        one_tree = train.forest.take(np.array([number]))
        pairs = np.lexsort((one_tree.firsts, one_tree.parents))[1:].reshape(-1, 2).tolist()
        words = train.tokens[starts[number] : starts[number] + one_tree.lengths[0]]
        return torch.tensor(words).long(), pairs, torch.tensor(one_tree.labels).long()

    def peer_step(trees: list[tuple]) -> None:
        for words, pairs, labels in trees:
            nn.functional.cross_entropy(peer(words, pairs), labels, reduction="sum").backward()
        optimizer.step()
        optimizer.zero_grad()

    # Both take the same trees in turns. Our time includes making the batch; the peer's trees are made beforehand.
    groups = np.random.default_rng(0).permutation(len(starts))[: BATCH * (BATCHES + 1)].reshape(-1, BATCH)
    batches, times = ours.task.batches("train", np.random.default_rng(0)), []
    for group in groups:
        our_seconds = cpu_seconds(lambda: ours.step(next(batches)))
        times.append((our_seconds, cpu_seconds(partial(peer_step, [tree(number) for number in group]))))
    a, b = (BATCH * BATCHES / sum(side) for side in zip(*islice(times, 1, None), strict=True))
    header = ["Trees a second", "One tree at a time", "Speed-up"]
    show("Training tree-lstm (must 6×, goal 15×)", header, [[f"{a:.0f}", f"{b:.0f}", verdict(a / b, 6)]])
