"""Open a study for reading, whatever parts it has."""

from compalign_ray.errors import InputError, suggest
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.store.earlier import Unfinished, earlier_location, study_files
from compalign_ray.store.folds import one_task
from compalign_ray.store.parts import task_names
from compalign_ray.store.study import Study
from compalign_ray.store.tasks import StudyOfTasks


def open_study(location: str, reporter: Reporter = SILENT, *, latest: bool = False, task: str | None = None) -> Study:
    """Open a study, or the one of its tasks that is named.

    It shows its last finished results, if it has any. With `latest`, it shows its latest run, however far that is.
    """
    files = study_files(location)
    if not latest and (unfinished := Unfinished.read(files)) and unfinished.results:
        reporter.note(
            "These are the study's last finished results. A later run is still going, or has stopped: "
            f"`compalign-search status {location}` shows how far it is."
        )
        files = study_files(earlier_location(files, unfinished.results))
    description = Study(files).description()
    if task_names(description):
        study = StudyOfTasks(files)
        return study if task is None else _named_task(study, task, location)
    if task is not None and description:
        raise InputError(f"--task {task}: {location} is a study of one task, which has no name. Leave the option out.")
    return one_task(files)


def _named_task(study: StudyOfTasks, name: str, location: str) -> Study:
    if name not in study.names:
        raise InputError(f"--task: {location} has no results of a task {name!r}. {suggest(name, study.names)}")
    if name not in study.tasks:
        raise InputError(f"{location} has not started the task {name} yet. Wait, or repeat its `run` command.")
    return study.tasks[name]
