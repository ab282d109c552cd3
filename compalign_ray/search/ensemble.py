"""The ensemble's cell, which the driver makes from the stored probabilities of the other cells' confirm trials."""

import hashlib
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from uuid import uuid4

import numpy as np
import safetensors.numpy

from compalign_ray.identity import digest
from compalign_ray.metrics import METRICS
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.report.calibration import Answers
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.outputs import outputs
from compalign_ray.search.selection import select
from compalign_ray.store.records import ENSEMBLE, Cell, EpochRecord, TestRecord, Trial, mixture_text
from compalign_ray.store.trial_files import DEV, OUT_OF_FOLD
from compalign_ray.tasks.mixing import Mixing

REVISION = 3
_PREFIXES = {"test": "", "dev": DEV, "train": OUT_OF_FOLD}
"""How the names of each split's stored arrays start. Only a trial that was cross-validated has train's."""


@dataclass(frozen=True)
class _Seed:
    """One confirm trial of a member, with its probabilities calibrated on held-out rows."""

    temperature: float
    probabilities: dict[str, np.ndarray]
    record: TestRecord


def add_ensemble(ledger: Ledger, prepared: Prepared, mixing: Mixing) -> Cell | None:
    """Commit the ensemble's trials and return its cell, or return None if fewer than two cells are confirmed."""
    snapshot = ledger.snapshot
    candidates = {}
    for cell in snapshot.plan.cells:
        seeds = snapshot.confirmations(cell)
        if seeds and all(snapshot.history(trial).test and snapshot.history(trial).best for trial in seeds):
            candidates[cell.name] = seeds
    if len(candidates) < 2:
        return None
    return _Builder(ledger, prepared, mixing, candidates).build()


class _Builder:
    def __init__(self, ledger: Ledger, prepared: Prepared, mixing: Mixing, candidates: dict[str, list[Trial]]) -> None:
        self.ledger = ledger
        self.prepared = prepared
        self.mixing = mixing
        self.candidates = candidates
        self.plan = ledger.snapshot.plan
        self.metric = METRICS[self.plan.metric]
        self.labels: dict[str, np.ndarray] = {}
        count = max(map(len, candidates.values()))
        calibrated = [[self._calibrated(trial) for trial in seeds] for seeds in candidates.values()]
        self.seeds = [
            [member_seeds[number % len(member_seeds)] for member_seeds in calibrated] for number in range(count)
        ]
        """For each of the ensemble's seeds, that of each candidate. A candidate with fewer seeds repeats them."""
        evidence = np.array([self._evidence(seeds, "dev") for seeds in zip(*self.seeds, strict=True)])
        out_of_fold = {
            number: self._evidence(seeds[:1], "train")
            for number, seeds in enumerate(calibrated)
            if "train" in seeds[0].probabilities
        }
        selection = select(mixing, evidence, out_of_fold)
        self.weights = selection.weights
        self.fold_weights = selection.held_out

    def _evidence(self, seeds: Sequence[_Seed], split: str) -> np.ndarray:
        return np.array([self.mixing.evidence(self.labels[split], seed.probabilities[split]) for seed in seeds])

    def build(self) -> Cell:
        trial = self._search_trial()
        # Dev is scored with weights that were chosen without each example, or the ensemble would always look best.
        held_out = [
            sum(w[:, None] * member.probabilities["dev"] for w, member in zip(self.fold_weights, seed, strict=True))
            for seed in self.seeds
        ]
        standings = [self._score("dev", np.asarray(probabilities)) for probabilities in held_out]
        mean = (fmean(score for score, _ in standings), fmean(loss for _, loss in standings))
        self._commit(trial, mean, self.seeds[0])
        for number, confirm in enumerate(self.plan.confirmations(trial)):
            self._commit(confirm, standings[number], self.seeds[number])
        references = (cell.reference or cell.name for cell in self.plan.cells)
        return Cell(ENSEMBLE, {"model": ENSEMBLE}, [trial], next(references))

    def _search_trial(self) -> Trial:
        members = {name: float(weight) for name, weight in zip(self.candidates, self.weights, strict=True) if weight}
        # No confirm trial's id is hashed, since those depend on the test split.
        content = [
            (seeds[0].repeats, seeds[0].seed, len(seeds), seeds[0].epochs(self.plan.max_epochs))
            for seeds in self.candidates.values()
        ]
        return Trial(
            f"ensemble-{digest(REVISION, content, members)[:16]}",
            ENSEMBLE,
            {"model": ENSEMBLE, "members": mixture_text(members)},
            seed=0,
            last_epoch=1,
            deterministic=all(self.candidates[name][0].deterministic for name in members),
            members=members,
            most_seeds=max(len(self.candidates[name]) for name in members),
        )

    def _calibrated(self, trial: Trial) -> _Seed:
        history = self.ledger.snapshot.history(trial)
        record = history.test
        if record is None:
            raise ValueError(f"{trial.id} has no test score.")
        variant = self.prepared.variants[trial.params["preprocess"]]
        arrays = outputs(trial, self.ledger.study.trial(trial), history, variant)
        temperature = Answers.held_out([arrays]).temperature(self.mixing)
        probabilities = {}
        for split, prefix in _PREFIXES.items():
            if f"{prefix}label" in arrays:
                self.labels[split] = arrays[f"{prefix}label"]
                probabilities[split] = self.mixing.scaled(arrays[f"{prefix}probabilities"], temperature)
        return _Seed(temperature, probabilities, record)

    def _score(self, split: str, probabilities: np.ndarray) -> tuple[float, float]:
        labels = self.labels[split]
        loss = self.mixing.loss(self.mixing.evidence(labels, probabilities))
        return self.metric(labels, self.mixing.decide(probabilities)), loss

    def _commit(self, trial: Trial, dev: tuple[float, float], seed: list[_Seed]) -> None:
        """Write a trial's records, unless an earlier run has. Its checkpoint is the weights and the temperatures."""
        files = self.ledger.study.trial(trial)
        weights = self.weights[self.weights > 0]
        members = [member for member, weight in zip(seed, self.weights, strict=True) if weight]
        name = uuid4().hex[:12]
        stored = files.history()
        mixed = {
            split: np.tensordot(weights, [member.probabilities[split] for member in members], 1)
            for split in _PREFIXES
            if all(split in member.probabilities for member in members)
        }
        if not stored.epochs:
            files.describe(trial)
            state = safetensors.numpy.save(
                {"weights": weights, "temperatures": np.array([member.temperature for member in members])}
            )
            epoch = EpochRecord(
                epoch=1,
                measures={},
                dev_score=dev[0],
                dev_loss=dev[1],
                collapsed=self.mixing.collapsed(self.labels["dev"], self.mixing.decide(mixed["dev"]), self.plan.metric),
                best_epoch=1,
                checkpoint=f"checkpoint-1-{name}.safetensors",
                checkpoint_sha256=hashlib.sha256(state).hexdigest(),
                train_seconds=0.0,
                seconds=0.0,
                finished_at=time.time(),
                node=socket.gethostname(),
            )
            files.commit_epoch(epoch, state)
        if trial.stage == "confirm" and not stored.test:
            arrays = {}
            for split in mixed:
                prefix = _PREFIXES[split]
                arrays[f"{prefix}label"] = self.labels[split]
                arrays[f"{prefix}prediction"] = self.mixing.decide(mixed[split])
                arrays[f"{prefix}probabilities"] = mixed[split].astype(np.float32)
            beside = self.mixing.beside(arrays["label"], arrays["prediction"], self.plan.metric)
            record = TestRecord(*self._score("test", mixed["test"]), f"predictions-{name}.safetensors", beside)
            if all(member.record.costs for member in members):
                record = record.costing(
                    {part: cost for member in members for part, cost in member.record.costs.items()}
                )
            files.commit_test(record, safetensors.numpy.save(arrays))
        self.ledger.add(trial, files.history())
