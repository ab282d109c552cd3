"""A study under `tasks`. Each task is a whole study of its own, which may have folds."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from compalign_ray.errors import InputError
from compalign_ray.store.earlier import study_files
from compalign_ray.store.files import Files
from compalign_ray.store.folds import one_task
from compalign_ray.store.parts import StudyOfParts, task_location, task_names
from compalign_ray.store.records import PlanRecord
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study


class StudyOfTasks(StudyOfParts):
    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.name: str = self.own_description["space"]["name"]
        self.names = task_names(self.own_description)
        """All its tasks, whether or not they have started."""

    @cached_property
    def tasks(self) -> Mapping[str, Study]:
        """The tasks that the last run has reached, in the space's order."""
        tasks = {name: one_task(study_files(task_location(self.files.location, name))) for name in self.names}
        return {name: task for name, task in tasks.items() if self.has_reached(task)}

    def snapshots(self) -> dict[str, Snapshot]:
        snapshots = {}
        for name, task in self.tasks.items():
            with suppress(InputError):  # it has started no fold or no cell yet
                snapshots[name] = task.snapshot()
        return snapshots

    def snapshot(self, plan: PlanRecord | None = None) -> Snapshot:
        raise InputError(
            f"{self.files.location} has several tasks. Name one with --task, or with `task` in Python: "
            f"{', '.join(self.names)}."
        )
