"""What a study plans and what its trials have recorded."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from compalign_ray.identity import digest, seed_for, view_names

FORMAT_VERSION = 3
ENSEMBLE = "ensemble"
"""The name of the ensemble's cell, and of its model."""
STUDENT = "student"
"""The name of the cell that is distilled from the recommended one, and of its model."""
DERIVED = (ENSEMBLE, STUDENT)
"""The cells that no space lists. The driver makes them from the others, once those are confirmed."""
PARTS = "memory/steps_in_a_batch"
"""This is among an epoch's measures if its trial ran out of memory, and so took each batch in several steps."""


def label(value: Any) -> str:
    """A parameter's value as it stands in names and tables."""
    if isinstance(value, dict):
        options = ",".join(f"{key}={label(item)}" for key, item in value.items() if key != "kind")
        return f"{value['kind']}({options})" if options else value["kind"]
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def mixture_text(weights: dict[str, float]) -> str:
    """Write out an ensemble's members with their weights, the heaviest first."""
    return " + ".join(f"{weights[name]:.2f} {name}" for name in sorted(weights, key=lambda name: -weights[name]))


def views_of(trials: Iterable[dict[str, Any]]) -> str:
    """Name the views in some trials' parameters."""
    return " or ".join(dict.fromkeys(params["views"] for params in trials if "views" in params))


def cell_name(values: dict[str, Any]) -> str:
    words = []
    for name, value in values.items():
        bare = name in ("model", "views") or (isinstance(value, dict) and name != "input_noise")
        words.append(label(value) if bare else f"{name}={label(value)}")
    return " ".join(words) or "all"


@dataclass(frozen=True)
class Trial:
    id: str
    cell: str
    params: dict[str, Any]
    seed: int
    stage: str = "search"
    """Or `confirm` or `audit`, which repeat a search trial, or `timing`, which prices one and stores nothing."""
    repeats: str | None = None
    last_epoch: int | None = None
    """The epoch after which its learner has nothing left to do, if there is one."""
    deterministic: bool = False
    """Whether every seed gives the same model."""
    inputs: list[str] = field(default_factory=list)
    """What it reads beside tokens, trees and views' vectors: `raw text`, or `encoder VIEW` if it trains that."""
    members: dict[str, float] = field(default_factory=dict)
    """If it is an ensemble, the weight of each cell whose winner it holds."""
    most_seeds: int | None = None
    """If time ran out while it was being confirmed, the number of seeds that it got."""
    counts_as_seed: bool = False
    """Whether its fit is also its first confirm run, for as long as its cell has no other trial."""
    lesson: str | None = None
    """If it is a student, the name of the stored lesson that it learns from."""

    def epochs(self, max_epochs: int) -> int:
        """Return how many epochs it has, unless it is stopped."""
        return min(max_epochs, self.last_epoch or max_epochs)

    @property
    def adopts_fit(self) -> bool:
        """Whether it is a confirm run that trains nothing, since its winner's fit is the same as its own would be."""
        return self.stage == "confirm" and (self.counts_as_seed or (self.deterministic and self.last_epoch == 1))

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
    ranges: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    """The distributions that its trials are drawn from, as a space spells them."""

    @property
    def views(self) -> str:
        """The views that its trials really read, whether or not the grid names them."""
        return views_of(trial.params for trial in self.trials)

    @property
    def title(self) -> str:
        """Its name, with its views if the name leaves them out."""
        return self.name if self.views in ("", self.values.get("views")) else f"{self.name} [{self.views}]"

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
    growing: bool = False
    """Whether a run may still add trials or cells."""
    budget: float | None = None
    """The study's time limit, in seconds."""
    left_out: dict[str, float | None] = field(default_factory=dict)
    """The cells that did not fit the budget, each with the seconds that it would add, if they are known."""
    unconfirmed: list[str] = field(default_factory=list)
    """The cells that leave out their latest trials, since there was no time to confirm the winner with those."""

    @classmethod
    def load(cls, data: dict[str, Any]) -> Self:
        cells = [Cell(**{**c, "trials": [Trial(**t) for t in c["trials"]]}) for c in data["cells"]]
        return cls(**{**data, "cells": cells})

    def seeds_for(self, trial: Trial) -> int:
        """Return how often a trial is confirmed if it wins."""
        return min(self.seeds, 1 if trial.deterministic else trial.most_seeds or self.seeds)

    def confirmations(self, winner: Trial, *, unopposed: bool = False) -> list[Trial]:
        """Repeat the winner on seeds that no other trial has. More seeds leave the first ones as they were.

        An `unopposed` winner was not chosen for its luck, so its own seed is as fair as any, and may be the first.
        """
        test = self._test_content(winner)
        trials = []
        for number in range(self.seeds_for(winner)):
            is_its_own = unopposed and winner.counts_as_seed and number == 0
            seed = winner.seed if is_its_own else seed_for("confirm", winner.id, number)
            trial_id = f"confirm-{digest(winner.id, seed, winner.epochs(self.max_epochs), test)[:16]}"
            trials.append(
                replace(winner, id=trial_id, seed=seed, stage="confirm", repeats=winner.id, counts_as_seed=is_its_own)
            )
        return trials

    def _test_content(self, trial: Trial) -> list[str | None]:
        """Return the hashes of what a trial reads of the test split."""
        if trial.members:
            return [self.test_hashes[key] for key in sorted(self.test_hashes)]
        preprocess = trial.params["preprocess"]
        inputs = [name for name in trial.views if f"encoder {name}" not in trial.inputs] + trial.inputs
        if trial.params.get("trees") == "given":
            inputs.append("trees given")
        return [self.test_hashes.get(key) for key in (preprocess, *(f"{preprocess}/{name}" for name in inputs))]

    def audits(self, pruned: list[Trial]) -> list[Trial]:
        """Repeat a seeded share of pruned trials, with their own seeds, to run to the end outside the competition."""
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
    gpu_seconds: float = 0.0
    """Its wall time, times the part of a card that its worker held, divided among the trials of the pack."""


@dataclass(frozen=True)
class TestRecord:
    score: float
    loss: float | None
    predictions: str
    """The name of the file of per-example results."""
    beside: dict[str, float] = field(default_factory=dict)
    model_bytes: int | None = None
    predict_ms: float | None = None
    """The CPU time that one text takes among many."""
    costs: dict[str, list[float]] = field(default_factory=dict)
    """The bytes and the milliseconds of each part of the model. Models that share a part give it the same name."""

    def costing(self, costs: dict[str, list[float]]) -> Self:
        """Return this record with the parts' costs and their sums."""
        size = int(sum(size for size, _ in costs.values()))
        return replace(self, model_bytes=size, predict_ms=sum(ms for _, ms in costs.values()), costs=costs)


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
        """Return the history as it stood after `epoch`, before any rung there could prune the trial."""
        went_on = len(self.epochs) > epoch or (len(self.epochs) == epoch and self.pruned)
        return type(self)(self.epochs[:epoch]) if went_on else self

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

    def trained(self, trial: Trial, max_epochs: int) -> bool:
        return self.pruned or self.diverged or len(self.epochs) >= trial.epochs(max_epochs)

    def settled(self, trial: Trial, max_epochs: int) -> bool:
        """Whether nothing is left to run."""
        return self.test is not None if trial.stage == "confirm" else self.trained(trial, max_epochs)

    def outcome(self, trial: Trial, max_epochs: int) -> str | None:
        """None while the trial is unfinished."""
        if not self.settled(trial, max_epochs):
            return "failed" if self.failure else None
        if self.diverged:
            return "diverged"
        if self.best and self.best.collapsed:
            return "collapsed"
        return "pruned" if self.pruned else "completed"
