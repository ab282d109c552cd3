"""One run's change to a study, which takes the place of the last results only when it has results of its own.

1. `begin` copies the study's records to `earlier/<n>`, and then notes in `unfinished.json` that readers go there.
2. The run writes its own records, and its trials.
3. `commit` deletes that note. Or else `undo` puts the records back, and deletes the copy.

A run that is killed at any point of this leaves whole results, in the one place or the other.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.store.earlier import (
    EARLIER,
    UNFINISHED,
    WHOLE,
    EarlierFiles,
    Unfinished,
    earlier_location,
    earlier_numbers,
    study_files,
)
from compalign_ray.store.files import Files
from compalign_ray.store.location import open_files
from compalign_ray.store.opening import open_study
from compalign_ray.store.parts import FOLDS, TASKS, fold_count, possible_wholes, task_location, task_names
from compalign_ray.store.records import DERIVED, History
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import FROZEN, PAGE, SPENT, TEST_TEXTS, TOKEN, Study
from compalign_ray.store.trial_files import encode
from compalign_ray.store.vectors import FOLDER as VECTORS

_RECORDS = ("study.json", "plan.json", TEST_TEXTS, SPENT, TOKEN)
_RESULTS = (PAGE, "summary.parquet", "trials.parquet", "predictions.parquet", "across.parquet")


def check_out(out: str) -> None:
    """Refuse a place where a run may not keep a study."""
    files = study_files(out)
    if isinstance(files, EarlierFiles):
        raise InputError(f"{out} holds the results of an earlier run, which do not change. Choose another --out.")
    for whole in possible_wholes(files.location):
        if _has_parts(whole):
            part = "fold" if files.location.split("/")[-2] == FOLDS else "task"
            raise InputError(f"{out} is one {part} of a study, and changes only with the others. Run {whole} instead.")
    files.check_writable()
    names = set(files.names(""))
    # A run overwrites these, so they must be a study's own.
    if not names & {"study.json", "trials", TEST_TEXTS} and (foreign := names & {"plan.json", "index.json", PAGE}):
        raise InputError(f"{files.location} holds {min(foreign)} but no study. Choose another --out.")


def _has_parts(location: str) -> bool:
    """A folder may be called `tasks` by chance. What lies above it then need not be a study, or even be readable."""
    with suppress(CompalignError, KeyError, TypeError):
        description = Study(open_files(location)).description()
        return bool(task_names(description) or fold_count(description))
    return False


class Revision:
    """Its maker holds the study's lease for as long as it is used."""

    def __init__(self, files: Files, tasks: Collection[str] = ()) -> None:
        """`tasks` are the names under the `tasks` of the run's space."""
        self.files = files
        self.tasks = list(dict.fromkeys([*tasks, *task_names(Study(files).description() if tasks else None)]))
        """Those of this run and of the last. The folder of any other stays as it is."""
        self.numbers = earlier_numbers(files)
        self.unfinished = Unfinished.read(files)
        """What the study noted before this run."""
        self.vectors = set(self._vector_keys(files))
        self.trials = {name for prefix in self._prefixes(files) for name in files.names(f"{prefix}trials")}
        """The trials that earlier runs started, in any part."""
        self.copy: int | None = None
        """The number of the copy that this run makes."""
        self.begun = False
        self.failures: dict[str, str] = {}
        """The causes of the trials that had failed, by their files' keys. A run deletes those when it tries again."""

    @cached_property
    def results(self) -> dict[str, Snapshot]:
        """The last finished results of each task. It is empty if there are none."""
        if self.unfinished and self.unfinished.results is None:
            return {}
        with suppress(CompalignError):
            study = open_study(self.files.location)
            snapshots = study.snapshots()
            ended = [name for name, snapshot in snapshots.items() if snapshot.ended]
            has_winner = any(it.winner(cell) for it in snapshots.values() for cell in it.plan.cells)
            if has_winner and ended == (task_names(study.description()) or [""]):
                return snapshots
        return {}

    def searched(self, task: str) -> set[str]:
        """Return the ids of the search trials that a task's last finished results rest on."""
        results = self.results.get(task)
        trials = (trial for cell in results.plan.cells for trial in cell.trials) if results else ()
        return {trial.id for trial in trials if results and results.outcome(trial) != "failed"}

    @property
    def earlier_results(self) -> str | None:
        """Where the results from before this run stay, once it has begun."""
        number = (self.unfinished and self.unfinished.results) or self.copy
        return earlier_location(self.files, number) if number else None

    def past(self, study: Study) -> Iterator[Study]:
        """Yield the study, or one of its parts, as the last run left it and then as each earlier one did."""
        yield study
        part = study.files.location.removeprefix(self.files.location)
        for number in self.numbers:
            yield Study(study_files(earlier_location(self.files, number) + part))

    def begin(self) -> None:
        """Keep all that the run is about to overwrite. Calling this again does nothing."""
        if self.begun:
            return
        # A folder there that is not a whole copy is left alone, since it may be the user's own.
        number = max((int(name) for name in self.files.names(EARLIER) if name.isdecimal()), default=0) + 1
        has_results = bool(self.results)
        if keys := self._present(self.files, _RECORDS + _RESULTS):
            self.copy = number
            folder = f"{EARLIER}/{number}"
            for key in keys:
                self.files.copy(key, f"{folder}/{key}")
            self._freeze(folder)
            self.files.write(f"{folder}/{WHOLE}", encode({}))
        self.begun = True
        if not self.unfinished:
            Unfinished(number if has_results else None, since=number).write(self.files)

    def _freeze(self, folder: str) -> None:
        """Copy what a later run may delete of a trial: its failure, or the weights of an unconfirmed winner."""
        latest = open_study(self.files.location, latest=True)
        results = {} if self.unfinished else self.results  # which are then the latest, and need no second reading
        known = (zip(latest.tasks[name].folds, it.folds, strict=True) for name, it in results.items())
        for study, snapshot in chain.from_iterable(known) if results else _snapshots(latest):
            prefix = study.files.place("").removeprefix(self.files.place(""))
            frozen: dict[str, History] = {}
            for trial in snapshot.trials():
                key = f"{prefix}trials/{trial.id}/failure.txt"
                if snapshot.outcome(trial) == "failed" and self.files.read(key):
                    frozen[trial.id] = snapshot.history(trial)
                    self.failures[key] = str(frozen[trial.id].failure)
            for winner in () if snapshot.plan.seeds else filter(None, map(snapshot.winner, snapshot.plan.cells)):
                history = snapshot.history(winner)
                key = f"{prefix}trials/{winner.id}/{history.best and history.best.checkpoint}"
                if self.files.walk(key):
                    frozen[winner.id] = history
                    self.files.copy(key, f"{folder}/{key}")
            if frozen:
                self.files.write(f"{folder}/{prefix}{FROZEN}", encode({"trials": frozen}, indent=None))

    def would_lose(self, task: str, snapshot: Snapshot) -> bool:
        """Say whether failed trials leave a task with no result at all, or with none for a cell that had one."""
        if task not in self.results or not snapshot.failures():
            return False
        now = _cells_with_results(snapshot)
        before = _cells_with_results(self.results[task])
        has_had_one = any(map(self.results[task].winner, self.results[task].plan.cells))
        wanted = set(snapshot.cells)
        confirm = (Study(open_files(task_location(self.files.location, task))).description() or {})["space"]["confirm"]
        wanted.update(filter(confirm.get, DERIVED))  # which a run does not even plan if their members have failed
        return has_had_one and (not now or bool((before & wanted) - now))

    def commit(self) -> None:
        """Make the run's results the study's, and delete the copies that hold nothing more than they do."""
        unfinished = Unfinished.read(self.files)
        self.files.delete(UNFINISHED)
        if numbers := [number for number in earlier_numbers(self.files) if unfinished and number >= unfinished.since]:
            now = open_study(self.files.location)
            ended = _ended_trials(now)
            for number in numbers:
                with suppress(CompalignError):
                    then = open_study(earlier_location(self.files, number))
                    if _subject(then) == _subject(now) and _ended_trials(then) <= ended:
                        _delete_copy(self.files, number)

    def keep_tables(self) -> None:
        """Put back the tables and the report of the last results, for a run that failed after it had trained."""
        if self.results and self.copy:
            self._restore(open_files(self.files.location), _RESULTS)

    def undo(self, *, trained: bool) -> None:
        """Leave the study as the run found it, but for the epochs that it `trained` and the vectors that they read."""
        files = open_files(self.files.location)  # with no guard, and with little patience
        if self.begun:
            self.files.unguard()
            self._restore(files, _RECORDS + _RESULTS)
            for key, cause in self.failures.items():
                files.write(key, cause.encode(errors="replace"))
            if not self.unfinished:
                files.delete(UNFINISHED)
        if not trained:
            # A record goes before the arrays that it names.
            for key in sorted(set(self._vector_keys(files)) - self.vectors, key=lambda key: not key.endswith(".json")):
                files.delete(key)
        if self.copy:
            _delete_copy(files, self.copy)
        for folder in (VECTORS, FOLDS, *([TASKS] if self.tasks else [])):
            files.prune(folder)
        self.files.vacated = not self._present(files, _RECORDS)

    def _restore(self, files: Files, names: tuple[str, ...]) -> None:
        kept = self._present(open_files(earlier_location(files, self.copy)), names) if self.copy else []
        # A plan goes first and comes back last, so that it never stands beside the description of other data.
        for key in self._present(files, names):
            if key not in kept or key.endswith("plan.json"):
                files.delete(key)
        for key in sorted(kept, key=lambda key: key.endswith("plan.json")):
            files.copy(f"{EARLIER}/{self.copy}/{key}", key)

    def _present(self, files: Files, names: tuple[str, ...]) -> list[str]:
        """Return the keys of the files of these names, in the study and in each of its parts."""
        return [
            f"{prefix}{name}"
            for prefix in self._prefixes(files)
            for name in sorted(set(files.names(prefix.rstrip("/"))) & set(names))
        ]

    def _vector_keys(self, files: Files) -> list[str]:
        return [key for prefix in self._prefixes(files) for key in files.walk(f"{prefix}{VECTORS}")]

    def _prefixes(self, files: Files) -> list[str]:
        """Return how the keys of the study start, and those of each of its tasks and folds."""
        tasks = ["", *(f"{TASKS}/{name}/" for name in self.tasks)]
        folds = [f"{task}{FOLDS}/{name}/" for task in tasks for name in files.names(task + FOLDS) if name.isdecimal()]
        return tasks + folds


def _delete_copy(files: Files, number: int) -> None:
    folder = f"{EARLIER}/{number}"
    for key in sorted(files.walk(folder), key=lambda key: key != f"{folder}/{WHOLE}"):
        files.delete(key)
    files.prune(EARLIER)


def _snapshots(study: Study) -> Iterator[tuple[Study, Snapshot]]:
    """Yield each part that has a plan, with its snapshot."""
    for fold in (fold for task in study.tasks.values() for fold in task.folds):
        if plan := fold.last_plan():
            yield fold, fold.snapshot(plan)


def _ended_trials(study: Study) -> set[str]:
    return {
        trial.id
        for _, snapshot in _snapshots(study)
        for trial in snapshot.trials()
        if snapshot.outcome(trial) not in (None, "failed")
    }


def _subject(study: Study) -> object:
    """Return what a run was about: its space, and the hashes of its data."""
    descriptions = {name: task.description() or {} for name, task in {**study.tasks, "": study}.items()}
    return {name: (description.get("space"), description.get("inputs")) for name, description in descriptions.items()}


def _cells_with_results(snapshot: Snapshot) -> set[str]:
    def has_result(fold: Snapshot, name: str) -> bool:
        cell = fold.cells[name]
        return fold.winner(cell) is not None and "failed" not in map(fold.outcome, fold.confirmations(cell))

    return {name for name in snapshot.cells if all(has_result(fold, name) for fold in snapshot.folds)}
