"""Train a chosen model again, with the rows that its study held out for choosing it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from compalign_ray.corpora.corpus import BLOCK, Corpus, load_corpus
from compalign_ray.errors import InputError
from compalign_ray.export.inputs import is_edited, trial_alone
from compalign_ray.models.catalogue import RETIRED
from compalign_ray.models.own.parts import needed_to_train
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.report.shipping import FoldRun
from compalign_ray.report.status import duration
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.student.stored import read_lesson
from compalign_ray.space.schema import Space
from compalign_ray.store.records import PARTS
from compalign_ray.tasks.task import Evaluation
from compalign_ray.training.cards import CPU, local_device
from compalign_ray.training.learner import Learner, model_weights
from compalign_ray.training.precision import computing_in

UNASKED_SECONDS = 900
"""A refit that nobody asked for is left out if it would take longer than this."""


class CannotRefit(Exception):
    """The message says why, as a clause."""


@dataclass(frozen=True)
class Network:
    """A model, or one member of an ensemble, with the data that it was trained on."""

    variant: Variant
    weights: dict[str, torch.Tensor]
    test: Evaluation | None = None
    """What a refitted one scored, if the study has a test split and had scored it."""


@dataclass(frozen=True)
class Refit:
    networks: list[Network]
    splits: list[str]

    def described(self) -> dict[str, Any]:
        """Return what `model.json` says of the refit."""
        examples = len(self.networks[0].variant.data.splits["train"].labels)
        return {"splits": self.splits, "examples": examples}


def refit_if_wanted(
    wanted: bool | None, networks: list[list[FoldRun]], space: Space, reporter: Reporter
) -> Refit | None:
    """Refit each network, which is given as its runs in the folds. Return None if the study's weights are to stay.

    Where `wanted` is None, they stay only if a refit is impossible, would take long, or would train other code.
    """
    if wanted is False or (wanted is None and space.task.reader.annotated):
        return None
    try:
        for run, *_ in networks:
            _check_own_code(run, may_be_edited=bool(wanted))
        return _Refitter(space, networks, reporter).refit(math.inf if wanted else UNASKED_SECONDS)
    except CannotRefit as reason:
        if wanted:
            raise InputError(f"The model cannot be refitted, since {reason}. Export it without --refit.") from None
        reporter.tell(f"The model keeps the weights that it got on train alone, since {reason}.")
        return None


def _check_own_code(run: FoldRun, *, may_be_edited: bool) -> None:
    """Import all that training needs. That includes a noise, which an export otherwise does without."""
    for name in needed_to_train(run.trial.params):
        try:
            edited = is_edited(name, run.study.description() or {})
        except ValueError:
            raise CannotRefit(f"the code of {name} cannot be imported") from None
        if edited and not may_be_edited:
            raise CannotRefit(f"the code of {name} has changed")


class _Refitter:
    """Dev's choices stand: the number of epochs, a convex model's C, and the thresholds of several labels."""

    def __init__(self, space: Space, networks: list[list[FoldRun]], reporter: Reporter) -> None:
        if space.task.reader.annotated:
            raise CannotRefit("it is a parser")
        if retired := RETIRED.keys() & {runs[0].trial.params["model"] for runs in networks}:
            raise CannotRefit(f"{min(retired)} can no longer be trained")
        self.space = space
        self.networks = networks
        self.reporter = reporter
        self.splits = ["train", "dev", "test"] if space.task.fold else ["train", "dev"]
        self.device = local_device() if space.resources.gpu else CPU
        corpus = _joined(load_corpus(space.task, space.seed, reporter), self.splits)
        self.prepared = [
            prepare(trial_alone(space, runs[0].trial), reporter, before=runs[0].study.description(), corpus=corpus)
            for runs in networks
        ]
        self.variants = [variant for prepared in self.prepared for variant in prepared.variants.values()]

    def refit(self, limit: float) -> Refit:
        """Refit all the networks, unless that would take over `limit` seconds."""
        with self._computing():
            if limit < math.inf and (seconds := self._seconds()) > limit:
                raise CannotRefit(f"adding dev would take about {duration(seconds)} here. `--refit` does that")
            Encodings(self.variants).complete(JobRunner(self.device.type).run_all, self.reporter)
            return Refit(list(map(self._train, self.networks, self.variants)), self.splits)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        try:
            with as_a_worker(self.space.resources.threads), computing_in(self.prepared[0].sources.precision):
                yield
        except (torch.OutOfMemoryError, MemoryError):
            raise CannotRefit("this machine has too little memory to train it") from None

    def _seconds(self) -> float:
        """Price the work on this machine, since the study may have run on a far faster one."""
        with self.reporter.stage("Timing a refit"):
            seconds = Encodings(self.variants).rehearse(self.device.type)
            for (run, *_), variant in zip(self.networks, self.variants, strict=True):
                seconds += run.best.epoch * self._learner(run, variant).time_epoch()
        return seconds

    def _learner(self, run: FoldRun, variant: Variant) -> Learner:
        learner = variant.learner(run.trial.params, run.trial.seed, self.device)
        learner.divide(int(run.best.measures.get(PARTS, 1)))
        if run.trial.lesson:
            lesson = read_lesson(run.study, run.trial.lesson)
            if lesson is None:
                raise CannotRefit(f"the study's trials/{run.trial.lesson} is damaged or missing")
            learner.take_lesson(lesson)
        return learner

    def _train(self, runs: list[FoldRun], variant: Variant) -> Network:
        run = runs[0]
        learner = self._learner(run, variant)
        with self.reporter.stage(f"Refitting {run.trial.cell}", run.best.epoch) as done:
            for epoch in range(1, run.best.epoch + 1):
                if not learner.repeat(epoch, run.best.measures):
                    raise CannotRefit(f"{run.trial.cell} diverged when dev was added")
                done(epoch)
        kept = {name: _mean_weight(runs, name) for name in self.space.task.kind.chosen_on_dev}
        if not run.best.collapsed and learner.evaluate("dev").collapsed:
            raise CannotRefit(f"{run.trial.cell} collapsed to one answer when dev was added")
        for name, value in kept.items():
            learner.model.get_buffer(name).copy_(value)
        is_tested = run.history.test and "test" not in self.splits
        return Network(variant, model_weights(learner.dump()), learner.evaluate("test") if is_tested else None)


def _mean_weight(runs: list[FoldRun], name: str) -> torch.Tensor:
    return torch.stack([model_weights(run.checkpoint())[name] for run in runs]).mean(0)


def _joined(corpus: Corpus, splits: list[str]) -> Corpus:
    """Return the corpus with the rows of all `splits` as its train split.

    Each split stays a block of its own, so that an encoder's vectors for it are found in the cache.
    """
    tables = [corpus.splits[name] for name in splits]
    columns = [name for name in tables[0].column_names if all(name in table.column_names for table in tables)]
    train = pa.concat_tables(table.select(columns) for table in tables)
    if BLOCK not in columns:
        train = train.append_column(BLOCK, pa.array(np.repeat(np.arange(len(tables)), list(map(len, tables)))))
    return replace(corpus, splits=corpus.splits | {"train": train})
