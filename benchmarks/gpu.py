"""Parity and speed on a GPU. Needs only torch and numpy:  python -m benchmarks.gpu

Give `cpu` as an argument to rehearse it without one. The texts are generated, with Zipf-distributed words
and the lengths of reviews.
"""

import sys
import time

import numpy as np
import torch

from benchmarks.plain import MODELS, PlainModel, PlainTrainer, sorted_batches
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.setup import build_learner

WORDS = 30_000


def generated(documents: int) -> Examples:
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(5.35, 0.65, (documents, 1)).astype(np.int64).clip(1, 2500)
    return Examples((rng.zipf(1.25, lengths.sum()) % WORDS).astype(np.int32), lengths, np.arange(documents) % 2)


def trainer_on(device: torch.device, dtype: torch.dtype, name: str, matrices: dict, examples: Examples):
    shape = Shape(2, "accuracy", WORDS, dict.fromkeys(matrices, 300**0.5), {})
    on_device = {key: matrix.to(device, dtype) for key, matrix in matrices.items()}
    params = {"model": name, "views": "F+G+W", "noise": None}
    trainer = build_learner(params, 0, shape, {"train": examples}, on_device, device)
    trainer.model.to(dtype)
    return trainer


def parity(device: torch.device, name: str, matrices: dict) -> float:
    """The largest error of the logits and of any gradient, relative to its size, against float64 on CPU."""
    results = []
    for where, dtype in ((device, torch.float32), (torch.device("cpu"), torch.float64)):
        trainer = trainer_on(where, dtype, name, matrices, generated(6))
        batch, phase = next(trainer.task.batches("train", None)), trainer.phases[-1]
        values = [trainer.model.predict(batch), *torch.autograd.grad(phase.loss(batch).value, phase.parameters)]
        results.append([value.detach().cpu().double() for value in values])
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(*results, strict=True))


def epoch_seconds(device: torch.device, step, batches) -> float:
    """The second of two epochs."""
    for _ in range(2):
        start = time.perf_counter()
        for batch in batches():
            step(batch)
        if device.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - start


def speed_up(device: torch.device, name: str, matrices: dict, examples: Examples) -> float:
    ours = trainer_on(device, torch.float32, name, matrices, examples)
    peer = PlainTrainer(PlainModel(name, [matrix.to(device) for matrix in matrices.values()]).to(device))
    padded, rng = sorted_batches(examples, 64, device), np.random.default_rng(0)
    theirs = epoch_seconds(device, peer.step, lambda: padded)
    return theirs / epoch_seconds(device, ours.step, lambda: ours.task.batches("train", rng))


def main(device_name: str = "cuda") -> None:
    if device_name == "cuda" and not torch.cuda.is_available():
        print("\nNo GPU here: trials per GPU-hour are not measured.")
        return
    device = torch.device(device_name)
    matrices = {name: torch.randn(WORDS, 300) for name in "FGW"}
    examples = generated(4096 if device.type == "cuda" else 4)
    print("\n| Model | Relative error | Trials an hour over cuDNN (must 1×, goal 3×) |\n| --- | --- | --- |")
    for name in MODELS:
        error = parity(device, name, matrices)
        print(f"| {name} | {error:.1e} | {speed_up(device, name, matrices, examples):.2f}× |", flush=True)
        if not error < 1e-2:  # cuDNN multiplies in TF32 by default
            sys.exit(f"{name} differs from its float64 reference.")


if __name__ == "__main__":
    main(*sys.argv[1:])
