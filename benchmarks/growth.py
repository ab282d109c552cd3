"""How an epoch's time grows with ten times the documents or their length, and what starting costs."""

import subprocess

import numpy as np
import torch

from benchmarks.data import imdb
from benchmarks.measuring import cli, seconds, show
from compalign_ray.models.views import share
from compalign_ray.tasks.examples import Examples
from compalign_ray.training.setup import build_learner


def epoch_seconds(variant, documents: int, length: int) -> float:
    """IMDB's running text, cut into documents of one length."""
    cpu, tokens = torch.device("cpu"), variant.data.splits["train"].tokens[: documents * length]
    examples = Examples(tokens, np.full((documents, 1), length), np.arange(documents) % 2)
    matrices = {name: share(view.matrix, cpu) for name, view in variant.views.items()}
    params = {"model": "align-embed-separate", "views": "F+G+W"}
    trainer = build_learner(params, 0, variant.shape, {"train": examples, "dev": examples}, matrices, cpu)
    return min(trainer.advance(epoch).seconds for epoch in (1, 2))


def main() -> None:
    torch.set_num_threads(1)
    variant = imdb()
    base, more, longer = (epoch_seconds(variant, *size) for size in ((128, 100), (1280, 100), (128, 1000)))
    helping = min(seconds(lambda: subprocess.run(cli("--help"), capture_output=True, check=True)) for _ in range(5))
    rows = [
        ["An epoch at ten times the documents (128 to 1,280)", f"{more / base:.1f}×"],
        ["An epoch at ten times the length (100 to 1,000 tokens)", f"{longer / base:.1f}×"],
        ["Preparing 6,000 reviews and three views a second time", f"{seconds(imdb):.1f} s"],
        ["`--help`", f"{helping:.2f} s"],
    ]
    show("Growth and fixed costs", ["", "Measured"], rows)
