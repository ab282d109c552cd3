"""A study whose trials only sleep, and a store in memory. `benchmarks.scale` runs them on Ray and in its simulation."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.preparation.trial_ids import describe, make_plan
from compalign_ray.progress import SILENT
from compalign_ray.search import attempt
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.plan import GridPlan
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.loading import load_space
from compalign_ray.store.files import Files
from compalign_ray.store.records import PlanRecord, TestRecord, Trial
from compalign_ray.store.study import Study
from compalign_ray.tasks.task import Evaluation
from compalign_ray.training.learner import Epoch, Learner

TRIALS = 40
STEPS = 4
CHECKPOINT = b"asleep"
SLEPT = "slept"
PROCESS_SECONDS = "process seconds"
"""These two are among an epoch's measures: how long it slept, and the CPU time of its worker since that started."""


@dataclass(frozen=True)
class SleepingStudy:
    """Cells of 40 trials with the default rungs, and three seeds for each winner."""

    expansion: Expansion
    prepared: Prepared
    record: PlanRecord

    @classmethod
    def of(cls, cells: int, *changes: str) -> "SleepingStudy":
        shape = [
            "task.limit={train: 16, dev: 16, test: 16}",
            f"grid={{model: [sum-of-words], views: [A], batch_size: {list(range(1, cells + 1))}}}",
            "fixed={}",
            f"samples={TRIALS}",
            "asha={max_epochs: 9, grace_epochs: 1, reduction_factor: 3}",
            "confirm={seeds: 3}",
        ]
        expansion = load_space("demo", [*shape, *changes])
        prepared = prepare(expansion, SILENT)
        return cls(expansion, prepared, make_plan(expansion, prepared))

    def ledger(self, files: Files, check_lease: Callable[[], None]) -> Ledger:
        study = Study(files)
        study.begin(describe(self.expansion, self.prepared), self.record, "sleeping")
        return Ledger(study, GridPlan(self.record), pooled=False, check_lease=check_lease)


@dataclass(frozen=True)
class Epochs:
    """How long epochs take. Each varies by a fifth around its cell's mean."""

    seconds: float
    spread: float = 1.0
    """A slow cell's epochs take this many times as long as a fast one's. Every fifth cell is slow."""

    def draw(self, trial: Trial, rng: np.random.Generator) -> float:
        factor = self.spread if trial.params["batch_size"] % 5 == 0 else 1.0
        return self.seconds * factor / (0.8 + 0.2 * self.spread) * rng.lognormal(-0.02, 0.2)


class Sleeper(Learner):
    def __init__(self, trial: Trial, epochs: Epochs, sleep: Callable[[float], None]) -> None:
        self.trial = trial
        self.epochs = epochs
        self.sleep = sleep
        self.notes = []

    def run_epoch(self, epoch: int):
        seed = [self.trial.seed, *self.trial.id.encode()]
        seconds = self.epochs.draw(self.trial, np.random.default_rng([*seed, epoch]))
        for _ in range(STEPS):
            self.sleep(seconds / STEPS)
            yield
        score = np.random.default_rng(seed).random()
        return Epoch({SLEPT: seconds, PROCESS_SECONDS: time.process_time()}, seconds, Evaluation(score, 1 / epoch))

    def snapshot(self) -> Callable[[], bytes]:
        return lambda: CHECKPOINT

    def restore(self, checkpoint: bytes) -> None:
        """It has no state."""

    of = time_epoch = None


def sleeping_context(open_study: Callable[[], Study], epochs: Epochs, sleep: Callable[[float], None]) -> TrialContext:
    """Return what a pack needs to run sleepers. In this process, no trial can be tested on real data any more."""
    patch.object(attempt, "score_test_split", lambda *arguments: (TestRecord(0.5, 1, arguments[-1]), b"none")).start()
    return TrialContext(open_study, 9, {1, 3}, lambda trial, _: Sleeper(trial, epochs, sleep), {})


def slept(ledger: Ledger) -> list[float]:
    """Return the seconds of each epoch that a study has committed."""
    return [record.measures[SLEPT] for history in ledger.snapshot.histories.values() for record in history.epochs]


class MemoryFiles(Files):
    """Calls `request` wherever `S3Files` makes one. Every checkpoint can be read, wherever it was written."""

    location = "memory"

    def __init__(self, request: Callable[[], None] = lambda: None) -> None:
        self.request = request
        self.folders: dict[str, dict[str, bytes]] = defaultdict(dict)

    def _find(self, key: str) -> tuple[dict[str, bytes], str]:
        self.request()
        folder, _, name = key.rpartition("/")
        return self.folders[folder], name

    def read(self, key: str) -> bytes | None:
        folder, name = self._find(key)
        return CHECKPOINT if name.startswith("checkpoint-") else folder.get(name)

    def write(self, key: str, data: bytes) -> None:
        self.check_guard()
        folder, name = self._find(key)
        folder[name] = data

    def create(self, key: str, data: bytes) -> bool:
        self.check_guard()
        folder, name = self._find(key)
        return folder.setdefault(name, data) is data

    def delete(self, key: str) -> None:
        folder, name = self._find(key)
        folder.pop(name, None)

    def names(self, folder: str) -> list[str]:
        self.request()
        return list(self.folders[folder])

    walk = copy = prune = exclusive = None
