"""What a study plans and what its trials have recorded."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from compalign_ray.identity import digest, seed_for, view_names

FORMAT_VERSION = 2


def label(value: Any) -> str:
    """A parameter's value as it stands in names and tables."""
    if isinstance(value, dict):
        options = ",".join(f"{key}={label(item)}" for key, item in value.items() if key != "kind")
        return f"{value['kind']}({options})" if options else value["kind"]
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def cell_name(values: dict[str, Any]) -> str:
    bare = {name: name in ("model", "views") or isinstance(value, dict) for name, value in values.items()}
    return " ".join(label(v) if bare[name] else f"{name}={label(v)}" for name, v in values.items()) or "all"


@dataclass(frozen=True)
class Trial:
    id: str
    cell: str
    params: dict[str, Any]
    seed: int
    stage: str = "search"
    """Or `confirm` or `audit`, which repeat a search trial."""
    repeats: str | None = None

    @property
    def views(self) -> list[str]:
        return view_names(self.params)


@dataclass(frozen=True)
class Cell:
    name: str
    values: dict[str, Any]
    """Its value of each grid key that applies to it."""
    trials: list[Trial]
    reference: str | None
    """The cell that it is compared with. None for a reference itself."""

    def tuned_values(self, trial: Trial | None) -> str:
        params = trial.params if trial else {}
        return " ".join(f"{name}={label(params[name])}" for name in self.tuned() if name in params)

    def tuned(self) -> list[str]:
        """The parameters in which its trials differ."""
        names = dict.fromkeys(name for trial in self.trials for name in trial.params)
        first = self.trials[0].params
        return [n for n in names if any(trial.params.get(n) != first.get(n) for trial in self.trials)]


@dataclass(frozen=True)
class PlanRecord:
    """The current space, expanded. With the trials' records it gives every table."""

    name: str
    grid: list[str]
    cells: list[Cell]
    max_epochs: int
    rungs: list[int]
    reduction_factor: float
    audit: float
    seeds: int
    metric: str
    labels: list[str]
    test_hashes: dict[str, str]
    """For each `preprocess` and view: all that only confirm trials see."""
    notes: list[str]
    """What a reader of the tables must know, such as that the data are generated."""

    @classmethod
    def load(cls, data: dict[str, Any]) -> Self:
        cells = [Cell(**{**c, "trials": [Trial(**t) for t in c["trials"]]}) for c in data["cells"]]
        return cls(**{**data, "cells": cells})

    def confirmations(self, winner: Trial) -> list[Trial]:
        """The winner again, on seeds that no other trial has. More seeds leave the first ones as they were."""
        preprocess = winner.params["preprocess"]
        keys = [preprocess, *(f"{preprocess}/{view}" for view in winner.views)]
        if winner.params.get("trees") == "given":
            keys.append(f"{preprocess}/trees given")
        test = [self.test_hashes.get(key) for key in keys]
        seeds = [seed_for("confirm", winner.id, number) for number in range(self.seeds)]
        ids = [f"confirm-{digest(winner.id, seed, self.max_epochs, test)[:16]}" for seed in seeds]
        return [
            Trial(id, winner.cell, winner.params, seed, "confirm", winner.id)
            for id, seed in zip(ids, seeds, strict=True)
        ]

    def audits(self, pruned: list[Trial]) -> list[Trial]:
        """A seeded share of pruned trials again, with their own seeds, to run to the end outside the competition."""
        chosen = (trial for trial in pruned if seed_for("audit", trial.id) < self.audit * 2**31)
        return [replace(trial, id=f"audit-{trial.id}", stage="audit", repeats=trial.id) for trial in chosen]


@dataclass(frozen=True)
class EpochRecord:
    epoch: int
    measures: dict[str, float]
    dev_score: float | None
    """None if the model diverged in this epoch."""
    dev_loss: float | None
    collapsed: bool
    best_epoch: int | None
    checkpoint: str | None
    checkpoint_sha256: str | None
    train_seconds: float
    seconds: float
    """With scoring and saving."""
    finished_at: float
    node: str


@dataclass(frozen=True)
class TestRecord:
    score: float
    loss: float | None
    predictions: str
    """The name of the file of per-example results."""
    beside: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class History:
    """All that one trial has committed."""

    epochs: list[EpochRecord] = field(default_factory=list)
    pruned: bool = False
    test: TestRecord | None = None
    failure: str | None = None

    @classmethod
    def load(cls, data: dict[str, Any]) -> Self:
        test = TestRecord(**data["test"]) if data["test"] else None
        return cls([EpochRecord(**epoch) for epoch in data["epochs"]], data["pruned"], test, data["failure"])

    def until(self, epoch: int) -> Self:
        """As it stood after `epoch`."""
        return self if len(self.epochs) <= epoch else type(self)(self.epochs[:epoch])

    @property
    def diverged(self) -> bool:
        return bool(self.epochs) and self.epochs[-1].dev_score is None

    @property
    def best(self) -> EpochRecord | None:
        number = self.epochs[-1].best_epoch if self.epochs else None
        return self.epochs[number - 1] if number else None

    @property
    def standing(self) -> tuple[float, float] | None:
        """What trials are ranked by, higher first: the best epoch's dev score, and its loss on a tie."""
        best = self.best
        if best is None or best.dev_score is None or best.dev_loss is None:
            return None
        return best.dev_score, -best.dev_loss

    def trained(self, max_epochs: int) -> bool:
        return self.pruned or self.diverged or len(self.epochs) >= max_epochs

    def settled(self, trial: Trial, max_epochs: int) -> bool:
        """Whether nothing is left to run."""
        return self.test is not None if trial.stage == "confirm" else self.trained(max_epochs)

    def outcome(self, trial: Trial, max_epochs: int) -> str | None:
        """None while the trial is unfinished."""
        if not self.settled(trial, max_epochs):
            return "failed" if self.failure else None
        if self.diverged:
            return "diverged"
        if self.best and self.best.collapsed:
            return "collapsed"
        return "pruned" if self.pruned else "completed"
