"""Train a chosen configuration again, on the rows that its study held out for choosing it."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import torch

from compalign_ray.corpora.corpus import Corpus, load_corpus
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.export.inputs import trial_alone
from compalign_ray.models.catalogue import RETIRED
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.space.schema import Space
from compalign_ray.store.records import EpochRecord, Trial
from compalign_ray.training.cards import CPU, local_device
from compalign_ray.training.learner import model_weights
from compalign_ray.training.precision import computing_in

Weights = dict[str, torch.Tensor]


class Refitter:
    """Dev's choices stand: the number of epochs, a convex model's C, and the thresholds of several labels."""

    def __init__(self, space: Space, description: dict[str, Any], reporter: Reporter) -> None:
        """`description` is the study's."""
        if space.task.reader.annotated:
            raise InputError("--refit is for classifiers, and this study's models are parsers. Leave it out.")
        self.space = space
        self.description = description
        self.reporter = reporter
        self.splits = ["train", "dev", "test"] if space.task.fold else ["train", "dev"]
        self.corpus = _joined(load_corpus(space.task, space.seed, reporter), self.splits)
        self.device = local_device() if space.resources.gpu else CPU

    def described(self) -> dict[str, Any]:
        """Return what `model.json` says of the refit."""
        return {"refit": {"splits": self.splits, "examples": len(self.corpus.splits["train"])}}

    def refit(self, trial: Trial, best: EpochRecord, weights: Weights) -> tuple[Variant, Weights]:
        """Given a trial's best epoch and its weights, return the new model's data and weights."""
        if (model := trial.params["model"]) in RETIRED:
            raise InputError(f"--refit: {model} can no longer be trained. Export it without --refit.")
        alone = trial_alone(self.space, trial)
        prepared = prepare(alone, self.reporter, before=self.description, corpus=self.corpus)
        (variant,) = prepared.variants.values()
        with as_a_worker(self.space.resources.threads), computing_in(prepared.sources.precision):
            Encodings([variant]).complete(JobRunner(self.device.type).run_all, self.reporter)
            learner = variant.learner(trial.params, trial.seed, self.device)
            with self.reporter.stage(f"Refitting {trial.cell}", best.epoch) as done:
                for epoch in range(1, best.epoch + 1):
                    if not learner.repeat(epoch, best.measures):
                        raise CompalignError(f"{trial.cell} diverged when it was refitted. Export it without --refit.")
                    done(epoch)
        kept = {name: weights[name] for name in self.space.task.kind.chosen_on_dev}
        return variant, model_weights(learner.dump()) | kept


def _joined(corpus: Corpus, splits: list[str]) -> Corpus:
    """Return the corpus with the rows of all `splits` as its train split."""
    tables = [corpus.splits[name] for name in splits]
    columns = [name for name in tables[0].column_names if all(name in table.column_names for table in tables)]
    train = pa.concat_tables(table.select(columns) for table in tables)
    return replace(corpus, splits=corpus.splits | {"train": train})
