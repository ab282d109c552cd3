"""What a run will cost, from a few real training steps on one core of this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import psutil

from compalign_ray.errors import CompalignError
from compalign_ray.models.kernels import buffers
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.encoding import Encodings
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.report.status import epochs_ahead, survival
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.space.expansion import Expansion
from compalign_ray.training.setup import LEARNERS

MAX_PROBES = 12
START_SECONDS = 25
ENCODINGS_SHARE = 0.3
"""The most of the free memory that encodings take."""
WORKER_BYTES = 400_000_000
"""A worker's imports, before any model."""
RAY_BYTES = 1_200_000_000
"""The driver, with Ray's own processes."""
_FREE = {"lr", "lr_decay", "weight_decay", "noise", "dropout", "input_dropout", "select", "class_weights"}


@dataclass(frozen=True)
class Probe:
    epoch_seconds: float
    memory: int
    checkpoint: int


def resident_bytes(prepared: Prepared) -> int:
    """Return what a local object store holds in memory. It spills the rest of the encodings to disk."""
    room = int(ENCODINGS_SHARE * psutil.virtual_memory().available)
    return prepared.shared_bytes() + min(prepared.encoded_bytes(), room)


def expected_epochs(expansion: Expansion) -> dict[str, float]:
    """Return the epochs that each cell is expected to take, with pruning, confirmation and audits."""
    asha = expansion.space.asha
    epochs = {}
    for cell in expansion.cells:
        recipe = Recipe(cell.trials[0])
        most = min(asha.max_epochs, LEARNERS[recipe.entry.learner].last_epoch(recipe) or asha.max_epochs)
        passing = survival(len(cell.trials), asha.reduction_factor)
        audits = len(cell.trials) * (1 - passing ** len(asha.rungs())) * asha.audit
        searching = len(cell.trials) * epochs_ahead(0, most, asha.rungs(), passing)
        seeds = 0 if recipe.entry.deterministic else expansion.space.confirm.seeds
        epochs[cell.name] = searching + (seeds + audits) * most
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
    space = expansion.space
    resident = resident_bytes(prepared)
    keys = {c.name: str({k: v for k, v in c.trials[0].items() if k not in _FREE}) for c in expansion.cells}
    by_model = {cell.trials[0]["model"]: cell for cell in expansion.cells}
    distinct = {keys[cell.name]: cell for cell in (*by_model.values(), *expansion.cells)}
    chosen = list(distinct.items())[: max(MAX_PROBES, len(by_model))]
    probes = {}
    with as_a_worker(threads=1), reporter.stage("Timing a few steps", len(chosen)) as done:
        encoding = Encodings(prepared.variants.values()).rehearse()
        for key, cell in chosen:
            with _enough_memory(cell.name):
                probes[key] = _probe(cell.trials[0], prepared)
            done(len(probes))

    work = encoding
    disk = 0.0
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
        "memory_bytes": RAY_BYTES + resident + at_once * worker,
        "disk_bytes": disk,
        "encoding_core_seconds": encoding,
        "encoded_bytes": prepared.encoded_bytes(),
    }
