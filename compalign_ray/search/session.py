"""One `run` command's hold on a study, which all its tasks and folds share. It settles what the study is left with."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from compalign_ray.errors import InputError, StoreError, StudyDeleted
from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.preparation.split_inputs import SplitInputs
from compalign_ray.progress import Reporter
from compalign_ray.report.all_tasks import AllTasks, write_all_tasks
from compalign_ray.report.findings import NO_FINDINGS
from compalign_ray.report.results import Results, write_results
from compalign_ray.search.ledger import Ledger
from compalign_ray.search.same_task import check_same_task
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.task_set import in_task
from compalign_ray.store.location import PATIENT, open_files
from compalign_ray.store.opening import open_study
from compalign_ray.store.parts import fold_count, fold_location, task_location
from compalign_ray.store.revision import Revision
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.tasks import StudyOfTasks
from compalign_ray.store.vectors import KeptVectors
from compalign_ray.vectors.shared_sources import UNSHARED


class Session:
    def __init__(self, study: Study, check_lease: Callable[[], None], tasks: Collection[str] = ()) -> None:
        """`tasks` are the names under the space's `tasks`."""
        self.study = study
        self.check_lease = check_lease
        self.revision = Revision(study.files, tasks)
        self.started_at = time.time()
        self.ledgers: list[Ledger] = []
        self.sources = UNSHARED
        """Through this, the run's parts read the files of vectors."""

    def part(self, task: str, fold: int = 0) -> Study:
        """Open a task, or one of its folds, for writing."""
        if not task and not fold:
            return self.study
        location = task_location(self.study.files.location, task)
        return Study(open_files(fold_location(location, fold) if fold else location, PATIENT))

    def last_description(self, study: Study) -> dict[str, Any] | None:
        """Return how the study, or one of its parts, was described when it last held trials of its own."""
        descriptions = (past.description() for past in self.revision.past(study))
        return next((found for found in descriptions if found and not fold_count(found)), None)

    def prepare(self, expansion: Expansion, study: Study, task: str, reporter: Reporter) -> Prepared:
        """Prepare the data of the study or of one of its parts, and refuse them if they are another task's."""
        inputs = partial(SplitInputs, sources=self.sources)
        before = self.last_description(study)
        with in_task(task):
            prepared = prepare(expansion, reporter, KeptVectors(study.files), before, inputs=inputs)
            if not self.revision.begun:
                out = self.study.files.location
                last = open_study(out).tasks.get(task) or open_study(task_location(out, task), latest=True)
                check_same_task(last, out, expansion.space, prepared)
        return prepared

    def publish(self, study: Study, snapshot: Snapshot, reporter: Reporter) -> Results:
        """Put the run's results in place of the last ones, unless failed trials have left it with less."""
        if not self._may_publish({"": snapshot}, reporter):
            return Results(snapshot, NO_FINDINGS)
        with reporter.stage("Writing the report"):
            results = write_results(study, snapshot)
        self.revision.commit()
        return results

    def publish_tasks(self, results: dict[str, Results], reporter: Reporter) -> AllTasks:
        """Act as `publish`, for a study whose tasks have each written their own results."""
        tasks = AllTasks(StudyOfTasks(self.study.files), results)
        if self._may_publish({name: task.snapshot for name, task in results.items()}, reporter):
            with reporter.stage("Writing the report"):
                write_all_tasks(tasks)
            self.revision.commit()
        return tasks

    def _may_publish(self, snapshots: Mapping[str, Snapshot], reporter: Reporter) -> bool:
        self.check_lease()
        if not any(self.revision.would_lose(task, snapshot) for task, snapshot in snapshots.items()):
            return True
        reporter.note(
            "Failed trials have left this run without a result that the study had, so the report, the tables and "
            "`export` keep to the last results. `report --latest` shows this run's."
        )
        return False

    def give_up(self, error: Exception) -> None:
        """Undo a run that was refused, or that failed before it trained. Any other is left to be resumed."""
        if isinstance(error, StudyDeleted):
            return
        with suppress(StoreError):  # the last results can be read in any case
            open_files(self.study.files.location).names("")  # which soon gives up if S3 does not answer
            self.check_lease()
            trained = any(map(self._has_trained, self.ledgers))
            # The epochs of a new study could not be told from others without this run's description.
            can_forget = self.revision.copy is not None
            if not trained or (isinstance(error, InputError) and can_forget):
                self.revision.undo(trained=trained)
            else:
                self.revision.keep_tables()

    def _has_trained(self, ledger: Ledger) -> bool:
        epochs = (record for history in ledger.snapshot.histories.values() for record in history.epochs)
        started = set(ledger.study.files.names("trials")) - self.revision.trials
        return bool(started) or any(record.finished_at > self.started_at for record in epochs)
