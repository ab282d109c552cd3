"""A study's own files: its description, its plan, and an index of the trials that have ended."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any

from compalign_ray.errors import InputError, StoreError
from compalign_ray.store.clerk import Clerk
from compalign_ray.store.files import Files
from compalign_ray.store.migration.studies import migrate_study
from compalign_ray.store.records import History, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.trial_files import DamagedTrial, Migration, TrialFiles, decode, encode

READERS = 8
PAGE = "report.html"
SPENT = "spent.json"
TOKEN = "driver-token"
TABLES = "tables"
"""This folder holds the tables that Python passed in place of files. `export` and a resumed run read them again."""
FROZEN = "frozen.json"
"""Among an earlier run's records, this file has the histories that later runs may have changed."""
TEST_TEXTS = "test-texts.parquet"
"""This file holds the start of each test text, and where its row stands, for the report's list of errors."""
SLICE = "slice "
"""This prefix marks each column of TEST_TEXTS that says which examples belong to a part of the test split."""
GROUP = "group"
"""Under `task.group`, this column of TEST_TEXTS has a number for the group of each example."""
TOKEN_COLUMNS = SENTENCE, PREDICATE, POSITION, WORD = ("sentence", "predicate", "position", "word")
"""In a task of tagging, TEST_TEXTS has a row for each token that is scored, with these columns and a GROUP.

Sentences and positions count from 1. PREDICATE is a position, and only a task of roles has it.
"""


@lru_cache(maxsize=1)
def _decode_histories(data: bytes, place: str) -> Mapping[str, History]:
    """A run takes several snapshots as it starts, and decoding a large index is most of the work of each."""
    return {trial_id: History.load(history) for trial_id, history in decode(data, place)["trials"].items()}


class Study:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.clerk = Clerk()
        """Writes the plan, the index and the time spent."""
        self.token = ""
        """Names the run that this process writes for."""
        self.indexed: set[str] = set()
        """The trials that the last snapshot took from the index."""
        self.index_outdated = False
        """Whether the index names a trial whose folder has been deleted."""

    @property
    def tasks(self) -> "Mapping[str, Study]":
        """The studies of its tasks, by name. One without `tasks` is its own only one, under the empty name."""
        return {"": self}

    def snapshots(self) -> dict[str, Snapshot]:
        """Return the snapshot of each task that has started."""
        return {"": self.snapshot()}

    @property
    def folds(self) -> "Sequence[Study]":
        """The studies that hold its trials. One without folds is its own only one."""
        return [self]

    def trial(self, trial: Trial) -> TrialFiles:
        return TrialFiles(self.files, trial.id)

    def _load(self, key: str, migrate: Migration | None = None) -> dict[str, Any] | None:
        data = self.files.read(key)
        try:
            return None if data is None else decode(data, self.files.place(key), migrate)
        except ValueError as error:
            raise StoreError(
                f"{self.files.place(key)} is damaged ({error}). Delete it; the next run writes it again."
            ) from None

    def description(self) -> dict[str, Any] | None:
        return self._load("study.json", migrate_study)

    def plan(self) -> PlanRecord:
        """Return the plan, and refuse a study that has lost its description or is from a newer release."""
        description = self.description()
        data = self._load("plan.json")
        if data is None:
            raise InputError(
                f"{self.files.location} holds no study. Give the --out of a run; one that has just started "
                "appears there once its data are prepared."
            )
        # A run that begins just now writes its description before its plan, so a second look settles it.
        if description is None and self.description() is None:
            raise StoreError(
                f"{self.files.place('study.json')} is missing. Put back a copy, or repeat the study's `run` command, "
                "which writes it again and keeps every finished trial."
            )
        if not data["cells"]:
            raise InputError(f"{self.files.location} has started no cell. Wait, or run it with a larger --budget.")
        return PlanRecord.load(data)

    def last_plan(self) -> PlanRecord | None:
        """Return the plan for a run, which writes it again, or None if it is missing or damaged."""
        with suppress(ValueError, KeyError, TypeError):
            return PlanRecord.load(decode(self.files.read("plan.json") or b"", self.files.place("plan.json")))
        return None

    def begin(self, description: dict[str, Any], plan: PlanRecord, token: str) -> None:
        if (before := self.description()) and before["inputs"] != description["inputs"]:
            self.files.delete("plan.json")  # or a kill could leave old trials with a description of new data
        self.files.write("study.json", encode({**description, "location": self.files.location}))
        self.write_plan(plan)
        self.files.write(TOKEN, token.encode())
        self.join(token)

    def write_plan(self, plan: PlanRecord) -> None:
        self._replace("plan.json", vars(plan))

    def seconds_spent(self) -> float:
        """Return how long the study's runs under a budget have taken so far."""
        return (self._load(SPENT) or {}).get("seconds", 0.0)

    def write_seconds_spent(self, seconds: float) -> None:
        self._replace(SPENT, {"seconds": seconds})

    def join(self, token: str) -> None:
        """From now on, write only while the study is still there and belongs to the run that has this token."""
        self.token = token
        self.files.guard(TOKEN, token.encode())

    def driver_token(self) -> str | None:
        data = self.files.read(TOKEN)
        return data.decode() if data else None

    def snapshot(self, plan: PlanRecord | None = None) -> Snapshot:
        """Read the index, and then only the trials that it does not settle."""
        snapshot = Snapshot(plan or self.plan(), {})
        started = set(self.files.names("trials"))
        index = self._histories_in("index.json")
        frozen = self._histories_in(FROZEN)
        self.indexed = set()
        self.index_outdated = not index.keys() <= started

        def add(trials: Iterable[Trial]) -> None:
            unread = []
            for trial in trials:
                if trial.id not in started:
                    continue
                history = index.get(trial.id)
                if trial.id in frozen:
                    snapshot.histories[trial.id] = frozen[trial.id]
                elif history and history.settled(trial, snapshot.plan.max_epochs):
                    snapshot.histories[trial.id] = history
                    self.indexed.add(trial.id)
                else:
                    unread.append(trial)
            snapshot.histories.update(self.histories(unread))

        add(trial for cell in snapshot.plan.cells for trial in cell.trials)
        add([trial for cell in snapshot.plan.cells for trial in snapshot.followers(cell)])
        return snapshot

    def histories(self, trials: Sequence[Trial]) -> dict[str, History]:
        """Read the histories from the trials' own folders. A trial with a damaged record shows as failed."""
        with ThreadPoolExecutor(READERS) as pool:
            return dict(zip((trial.id for trial in trials), pool.map(self._history, trials), strict=True))

    def searched_besides(self, known: set[str]) -> list[Trial]:
        """Return the search trials that have been started and are not `known`, as their own folders describe them."""

        def read(trial_id: str) -> Trial | None:
            with suppress(StoreError, TypeError):  # the description is damaged or missing
                return Trial(**self._load(f"trials/{trial_id}/trial.json") or {})
            return None

        # The id of any other trial starts with its stage, as in confirm-….
        others = sorted(name for name in self.files.names("trials") if "-" not in name and name not in known)
        with ThreadPoolExecutor(READERS) as pool:
            return [trial for trial in pool.map(read, others) if trial]

    def test_looks(self, snapshot: Snapshot) -> tuple[int, int]:
        """Count the runs that have scored a test split: in the current space, and outside it."""
        current = {trial.id: snapshot.history(trial).test for trial in snapshot.trials()}
        others = [name for name in self.files.names("trials") if name.startswith("confirm-") and name not in current]
        with ThreadPoolExecutor(READERS) as pool:
            earlier = sum(pool.map(lambda name: "test.json" in self.files.names(f"trials/{name}"), others))
        return sum(test is not None for test in current.values()), earlier

    def _history(self, trial: Trial) -> History:
        try:
            return self.trial(trial).history()
        except DamagedTrial as error:
            return History(failure=str(error))

    def _histories_in(self, key: str) -> Mapping[str, History]:
        try:
            data = self.files.read(key)
            return {} if data is None else _decode_histories(data, self.files.place(key))
        except (StoreError, ValueError, KeyError, TypeError):
            return {}

    def write_index(self, histories: Mapping[str, History]) -> None:
        self._replace("index.json", {"trials": dict(histories)})

    def _replace(self, key: str, record: dict[str, Any]) -> None:
        self.clerk.submit(key, lambda: self.files.write(key, encode(record, indent=None)))
