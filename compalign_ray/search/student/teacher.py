"""The teacher: the first confirm run of the recommended cell, which answers texts that its study has never read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pyarrow as pa
import torch

from compalign_ray.corpora.corpus import Corpus
from compalign_ray.errors import CompalignError
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.progress import SILENT
from compalign_ray.report.calibration import Answers
from compalign_ray.report.ranking import recommended_cell
from compalign_ray.search.clock import OutOfTime
from compalign_ray.search.outputs import outputs
from compalign_ray.space.cell_draft import CellDraft
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Space
from compalign_ray.store.records import PARTS, TestRecord, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.vectors import StoredVectors
from compalign_ray.tasks.batching import Batcher
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.training.cards import CPU
from compalign_ray.training.learner import Learner, model_weights
from compalign_ray.training.precision import computing_in


class TeacherFailed(CompalignError):
    """The teacher could not answer the student's texts. The study keeps its other cells."""


@dataclass(frozen=True)
class Teacher:
    study: Study
    snapshot: Snapshot
    cell: str
    record: TestRecord
    """Only its costs are read."""
    members: list[Trial]
    """The confirm trials that it is made of."""
    weights: list[float]

    @classmethod
    def of(cls, study: Study, snapshot: Snapshot) -> Self | None:
        """Return None if the recommended cell is not confirmed. Its first seed owes nothing to luck on dev."""
        cell = recommended_cell(snapshot)
        for trial in snapshot.confirmations(cell)[:1] if cell else ():
            history = snapshot.history(trial)
            if history.test and history.best:
                members = snapshot.members(trial) if trial.members else [trial]
                return cls(study, snapshot, trial.cell, history.test, members, list(trial.members.values()) or [1.0])
        return None

    @property
    def identity(self) -> list[object]:
        """All that its answers depend on. A confirm trial's own id would bring in the test split."""
        fits = [(trial.repeats, trial.seed, trial.epochs(self.snapshot.plan.max_epochs)) for trial in self.members]
        return [fits, self.weights]

    @property
    def reads_new_texts(self) -> bool:
        """False if it needs the corpus's own tokens and trees, which an altered text does not have."""
        return all(trial.params["preprocess"] != "given" for trial in self.members)

    @property
    def new_text_ms(self) -> float:
        return self.record.predict_ms or 0.0

    @property
    def training_text_ms(self) -> float:
        """A training text costs less than a new one, since the cache has its encodings."""
        return self.new_text_ms - sum(ms for part, (_, ms) in self.record.costs.items() if part.startswith("pass "))

    def answer(
        self, space: Space, corpus: Corpus, rows: pa.Table, device: torch.device, seconds_left: Callable[[], float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return its answers for the train split and then for `rows`, and an encoder's vectors of their texts.

        It reads `rows` in place of the test split, so it needs nothing of a model that scoring does not.
        Raises OutOfTime.
        """
        splits = ["train", "test"] if len(rows) else ["train"]
        cells = [CellDraft(trial.cell, {}, [trial.params]) for trial in self.members]
        corpus = replace(corpus, splits=corpus.splits | {"test": rows if len(rows) else corpus.splits["dev"]})
        store, before = StoredVectors(self.study.files), self.study.description()
        prepared = prepare(Expansion(space, cells, {}), SILENT, store, before, corpus=corpus)
        mixing = cast(Mixing, space.task.kind.mixing)
        answers = []
        with computing_in(prepared.sources.precision):
            if Encodings(prepared.variants.values()).complete(JobRunner(device.type).run_all, SILENT, seconds_left()):
                raise OutOfTime
            for trial in self.members:
                variant = prepared.variants[trial.params["preprocess"]]
                files, history = self.study.trial(trial), self.snapshot.history(trial)
                learner = variant.learner(
                    trial.params, trial.seed, device if Recipe(trial.params).entry.uses_gpu else CPU
                )
                if history.best:
                    learner.divide(int(history.best.measures.get(PARTS, 1)))
                    learner.model.load_state_dict(model_weights(files.checkpoint(history.best)))
                probabilities = np.concatenate([_probabilities(learner, split, seconds_left) for split in splits])
                temperature = Answers.held_out([outputs(trial, files, history, variant)]).temperature(mixing)
                answers.append(mixing.scaled(probabilities, temperature))
        return np.tensordot(self.weights, answers, 1), _text_vectors(prepared, splits)


@torch.no_grad()
def _probabilities(learner: Learner, split: str, seconds_left: Callable[[], float]) -> np.ndarray:
    task = cast(Batcher, learner.task)
    learner.model.eval()
    batches = []
    for batch in task.batches(split, None):
        if seconds_left() < 0:
            raise OutOfTime
        batches.append(learner.model.predict(batch))
    return task.predictions(split, batches)[0]


def _text_vectors(prepared: Prepared, splits: list[str]) -> np.ndarray:
    """Return the texts' vectors in the first pooled view that an encoder has given, standardised on train."""
    for variant in prepared.variants.values():
        parts = [variant.data.splits[split] for split in splits]
        for name in filter(variant.encoded_views.__contains__, parts[0].text_views):
            vectors = np.concatenate([part.text_views[name] for part in parts]) - parts[0].text_views[name].mean(0)
            return (vectors / (vectors.std() or 1)).astype(np.float16)
    return np.zeros((sum(part.lengths.size for part in parts), 0), np.float16)
