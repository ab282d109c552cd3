"""Search and confirm the student in the time that is left, and make its cell."""

import math
import threading
from contextlib import suppress

import torch

from compalign_ray.cores import usable_cores
from compalign_ray.identity import digest
from compalign_ray.models.student.network import StudentSettings
from compalign_ray.preparation.costs import NO_INPUT_COSTS
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.variant import FEATURES, RAW
from compalign_ray.progress import Reporter
from compalign_ray.search.clock import OutOfTime
from compalign_ray.search.confirmed import confirmed_part
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.student.effort import LEAST_STEPS, LESSON_SHARE, VARIATIONS, Effort, in_parallel
from compalign_ray.search.student.fitting import Fits
from compalign_ray.search.student.lessons import Lessons
from compalign_ray.search.student.stored import lesson_name, searched_trials, trial_prefix
from compalign_ray.search.student.teacher import Teacher
from compalign_ray.search.student.timing import StudentTime
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.space.schema import Space
from compalign_ray.store.records import STUDENT, Cell, Trial
from compalign_ray.training.cards import CPU
from compalign_ray.training.distiller import DistillerSettings
from compalign_ray.training.learner import Learner

WORTH_ANOTHER = 1.5
"""A student that time has cut short gets a rival only if that can have so many times its steps."""


class StudentSearch:
    """A trial's id hashes its teacher and its effort. The trials of earlier runs stay while the teacher is the same."""

    def __init__(
        self, ledger: Ledger, space: Space, prepared: Prepared, teacher: Teacher, time: StudentTime, reporter: Reporter
    ) -> None:
        self.ledger = ledger
        self.space = space
        self.teacher = teacher
        self.time = time
        self.reporter = reporter
        self.cores = usable_cores()
        self.preprocess = teacher.members[0].params["preprocess"]
        self.variant = prepared.variants[self.preprocess]
        self.full = Effort.full(space, len(prepared.corpus.splits["train"]))
        self.lessons = Lessons(teacher, space, prepared, self.full.copies, time, reporter)
        self.building = threading.Lock()
        context = TrialContext(lambda: ledger.study, 1, (), self._learner, {self.preprocess: NO_INPUT_COSTS})
        self.fits = Fits(ledger, context, self.cores, time.until_stop)
        self.has_worked = False

    def run(self, *, may_extend: bool) -> Cell | None:
        """Return the cell as far as it is confirmed, or None if not even one seed is.

        Without `may_extend`, a study that has a student gets no further trial of it.
        """
        trials = searched_trials(self.ledger.study, self.lessons.key)
        cell = self._cell(trials)
        self._finish(trials)
        with suppress(OutOfTime):
            if may_extend or not trials:
                cell = self._cell([*trials, *self._further_trials(trials)])
            # An only trial is its own first seed, so all its seeds can be fitted at once.
            is_alone = len(cell.trials) == 1
            plan = self.ledger.snapshot.plan
            self._finish([*cell.trials, *(plan.confirmations(cell.trials[0], unopposed=True) if is_alone else ())])
            if cell.trials:
                self._finish(self.ledger.snapshot.confirmations(cell))
        return confirmed_part(self.ledger.snapshot, cell, self.ledger.study.histories, ())

    def notes(self, cell: Cell | None) -> list[str]:
        """Return what a reader should know of how the student was taught."""
        notes = []
        winner = cell and self.ledger.snapshot.winner(cell)
        if winner and (winner.params["steps"] < self.full.steps or winner.params["further_texts"] < self.lessons.most):
            notes.append(
                f"The budget gave the student {winner.params['steps']:,} of {self.full.steps:,} steps, and "
                f"{winner.params['further_texts']:,} of {self.lessons.most:,} texts beside the training texts."
            )
        if winner and self.space.task.unlabelled and not self.lessons.unlabelled:
            notes.append(
                "The student read none of task.unlabelled. It takes only texts that stand in no split, and only where "
                "an example is one plain text."
            )
        return notes

    def _cell(self, trials: list[Trial]) -> Cell:
        references = (cell.reference or cell.name for cell in self.ledger.snapshot.plan.cells)
        return Cell(STUDENT, {"model": STUDENT}, trials, next(references))

    def _finish(self, trials: list[Trial]) -> None:
        """Run those of the trials that have not ended, once their lessons are at hand. Raises OutOfTime."""
        unfinished = []
        for trial, history in zip(trials, self.ledger.study.histories(trials).values(), strict=True):
            if history.settled(trial, 1):
                self.ledger.add(trial, history)
            elif not self.ledger.snapshot.history(trial).failure:
                unfinished.append(trial)
        if unfinished and self.time.until_end() > 0:
            self.has_worked = True
            for trial in unfinished:
                self.lessons.get(trial.params["further_texts"])
            with self.reporter.stage("Training the student", 1) as report:
                self.fits.run(unfinished, report)

    def _further_trials(self, earlier: list[Trial]) -> list[Trial]:
        """Return the trials that the time allows beside the `earlier` ones. More steps come before more trials."""
        seeds = self.space.confirm.seeds
        if self.space.budget is None:
            wanted = self._trials(self.lessons.most, self.full.steps, self.space.samples)
            return _not_among(wanted, earlier)
        if self.time.until_end() <= 0:
            return []
        size = self.lessons.size_within(LESSON_SHARE * self.time.until_end(), self.cores)
        if size is None:
            return []
        self.has_worked = True
        self.lessons.get(size)
        with as_a_worker(threads=1):
            (probe,) = self._trials(size, self.full.steps, 1)
            fit_seconds = self._learner(probe).time_epoch()

        def affordable(fits: int) -> float:
            """Return the share of the full steps that each of so many fits can have."""
            scoring = self.time.scoring_seconds(seeds)
            return (self.time.until_end() - scoring) / in_parallel(fit_seconds, fits, self.cores)

        for count in range(len(VARIATIONS), 1, -1):
            wanted = _not_among(self._trials(size, self.full.steps, count), earlier)
            if affordable(len(wanted) + seeds) >= 1:
                return wanted
        steps = math.floor(self.full.steps * min(affordable(seeds + bool(earlier)), 1))
        least = WORTH_ANOTHER * max((trial.params["steps"] for trial in earlier), default=0)
        if steps < max(least, min(LEAST_STEPS, self.full.steps)):
            return []
        return self._trials(size, steps, 1)

    def _trials(self, further_texts: int, steps: int, count: int) -> list[Trial]:
        defaults = vars(StudentSettings()) | vars(DistillerSettings())
        common = {"model": STUDENT, "teacher": self.teacher.cell, "preprocess": self.preprocess, **defaults}
        if any(member.params.get("class_weights") == "balanced" for member in self.teacher.members):
            common["class_weights"] = "balanced"
        key = self.lessons.key
        trials = []
        for variation in VARIATIONS[:count]:
            params = common | {"further_texts": further_texts, "steps": steps} | variation
            trial_id = trial_prefix(key) + digest(params)[:12]
            trials.append(
                Trial(
                    trial_id,
                    STUDENT,
                    params,
                    self.space.seed,
                    last_epoch=1,
                    inputs=[RAW, *[FEATURES] * bool(self.space.task.features)],
                    counts_as_seed=True,
                    lesson=lesson_name(key, further_texts),
                )
            )
        return trials

    def _learner(self, trial: Trial, device: torch.device = CPU) -> Learner:
        with self.building:  # its first weights come from torch's global generator
            learner = self.variant.learner(trial.params, trial.seed)
        learner.take_lesson(self.lessons.get(trial.params["further_texts"]))
        return learner


def _not_among(trials: list[Trial], earlier: list[Trial]) -> list[Trial]:
    known = {trial.id for trial in earlier}
    return [trial for trial in trials if trial.id not in known]
