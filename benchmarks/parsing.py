"""The transition parser on EWT's test split: many sentences at once, against one at a time. One thread."""

import numpy as np
import torch

from benchmarks.data import DATA
from benchmarks.measuring import cpu_seconds, show
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

ALONE = 200


def row(variant, params: dict) -> list[object]:
    """A sentence takes two moves for each word, whatever the weights, so the parser is not trained first."""
    trainer = variant.learner(params)
    trainer.evaluate("dev")
    together = len(variant.data.splits["test"].labels) / cpu_seconds(lambda: trainer.evaluate("test"))
    trainer.task.size = 1
    singles = trainer.task.batches("test", np.random.default_rng(0))
    alone = ALONE / cpu_seconds(lambda: [trainer.model.predict(next(singles)) for _ in range(ALONE)])
    return [params["context_layers"], f"{together:,.0f}", f"{alone:,.0f}", f"{together / alone:.1f}×"]


def main() -> None:
    torch.set_num_threads(1)
    files = [f"task.path={DATA / 'ud-ewt'}", f"embeddings.G={{path: {DATA / 'vectors/glove.zip'}}}"]
    space = load_space("lecture-parser", files)
    variant = prepare(space, SILENT).variants["given"]
    header = ["context_layers", "Sentences a second", "One at a time", "Speed-up"]
    show("Parsing (must 1,000 a second)", header, [row(variant, cell.trials[0]) for cell in space.cells])
