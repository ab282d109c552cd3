"""What a run will cost, from a few real training steps on one core of this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import psutil
import torch

from compalign_ray.errors import CompalignError
from compalign_ray.models.kernels import buffers
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.report.status import epochs_ahead, survival
from compalign_ray.space.expansion import Expansion

MAX_PROBES = 12
START_SECONDS = 25
WORKER_BYTES, RAY_BYTES = 400_000_000, 1_200_000_000
"""Before any model: a worker's imports; and the driver with Ray's own processes."""
_FREE = {"lr", "lr_decay", "weight_decay", "noise", "dropout", "input_dropout", "select", "class_weights"}


@dataclass(frozen=True)
class Probe:
    epoch_seconds: float
    memory: int
    checkpoint: int


def expected_epochs(expansion: Expansion) -> dict[str, float]:
    """By cell, with pruning, confirmation and audits."""
    asha, epochs = expansion.space.asha, {}
    for cell in expansion.cells:
        passing = survival(len(cell.trials), asha.reduction_factor)
        audits = len(cell.trials) * (1 - passing ** len(asha.rungs())) * asha.audit
        searching = len(cell.trials) * epochs_ahead(0, asha.max_epochs, asha.rungs(), passing)
        epochs[cell.name] = searching + (expansion.space.confirm.seeds + audits) * asha.max_epochs
    return epochs


def _probe(params: dict[str, Any], prepared: Prepared) -> Probe:
    process = psutil.Process()
    buffers.release()
    before = process.memory_info().rss
    learner = prepared.variants[params["preprocess"]].learner(params)
    seconds = learner.time_epoch()
    return Probe(seconds, max(process.memory_info().rss - before, 0), len(learner.dump()))


@contextmanager
def _enough_memory(cell: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch reports a failed allocation as a plain RuntimeError.
        if isinstance(error, RuntimeError) and "can't allocate memory" not in str(error):
            raise
        raise CompalignError(
            f"This machine ran out of memory in a training step of {cell}. Lower batch_size or the model's sizes, "
            "or pass --quick to check the space without training."
        ) from None


def estimate(expansion: Expansion, prepared: Prepared, reporter: Reporter) -> dict[str, float]:
    """Each model is timed once, and further sizes of it while probes are left."""
    space, threads = expansion.space, torch.get_num_threads()
    keys = {c.name: str({k: v for k, v in c.trials[0].items() if k not in _FREE}) for c in expansion.cells}
    by_model = {cell.trials[0]["model"]: cell for cell in expansion.cells}
    distinct = {keys[cell.name]: cell for cell in (*by_model.values(), *expansion.cells)}
    chosen, probes = list(distinct.items())[: max(MAX_PROBES, len(by_model))], {}
    torch.set_num_threads(1)
    with reporter.stage("Timing a few steps", len(chosen)) as done:
        for key, cell in chosen:
            with _enough_memory(cell.name):
                probes[key] = _probe(cell.trials[0], prepared)
            done(len(probes))
    torch.set_num_threads(threads)

    work = disk = 0.0
    for cell, epochs in zip(expansion.cells, expected_epochs(expansion).values(), strict=True):
        probe = probes.get(keys[cell.name]) or probes[keys[by_model[cell.trials[0]["model"]].name]]
        finishing = len(cell.trials) * survival(len(cell.trials), space.asha.reduction_factor) ** len(
            space.asha.rungs()
        )
        work += epochs * probe.epoch_seconds
        disk += 2 * probe.checkpoint * (finishing + space.confirm.seeds)
    trials = sum(len(cell.trials) for cell in expansion.cells)
    at_once = max(1, min(int(joblib.cpu_count() / space.resources.cpu), trials))
    worker = WORKER_BYTES + max(probe.memory for probe in probes.values())
    return {
        "core_seconds": work,
        "at_once": at_once,
        "seconds": START_SECONDS + work / at_once,
        "memory_bytes": RAY_BYTES + prepared.shared_bytes() + at_once * worker,
        "disk_bytes": disk,
    }
