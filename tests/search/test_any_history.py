"""Whatever is done to a study, in whatever order, it loses no finished result and leaves no model that fails to load.

A kill is a real SIGKILL of a forked process, just before its n-th change to the disk or to S3.
`COMPALIGN_HISTORIES=200` tries that many histories, on S3 too, with a new seed each time.
"""

import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as try_histories

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.report import page
from compalign_ray.search.plans import BudgetTooSmall
from compalign_ray.space.stored import stored_space
from compalign_ray.store.earlier import Unfinished, earlier_location, earlier_numbers
from compalign_ray.store.location import open_files
from compalign_ray.store.opening import open_study
from tests.search.test_keeping import FOLDED, Project, write_rows
from tests.support import numbers, run_here

HISTORIES = int(os.environ.get("COMPALIGN_HISTORIES", 0))
CHOICES = {
    "budget": ["null", "5", "70", "130"],
    "samples": ["1", "3"],
    "sampler": ["sobol", "random", "optuna"],
    "grid.model": ["[ngram-linear, sum-of-words]", "[sum-of-words]"],
    "fixed.batch_size": ["32", "16"],
    "asha.max_epochs": ["1", "2"],
    "confirm": ["{seeds: 1, ensemble: true}", "{seeds: 2}", "{seeds: 0}"],
}
CHANGES = st.sampled_from([(key, value) for key, values in CHOICES.items() for value in values])
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*use of fork")]


def is_killed(work, change):
    """Do `work` in a process that dies just before its change of that number. Say whether it came to that."""
    changes = itertools.count()

    def count(name, arguments):
        is_request = name == "http.client.send" and bytes(arguments[1][:4]) in (b"PUT ", b"DELE")
        if (is_request or name in ("os.rename", "os.link", "os.remove", "os.rmdir")) and next(changes) == change:
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed():
        sys.addaudithook(count)
        work()

    process = multiprocessing.get_context("fork").Process(target=doomed)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def finished_trials(location):
    """Return the numbers of every trial that the results there show as finished."""
    snapshot = open_study(location).snapshot()
    ended = {trial.id for trial in snapshot.trials() if snapshot.outcome(trial)}
    return {trial_id: found for trial_id, found in numbers(snapshot).items() if trial_id in ended}


def answer(model):
    return model.predict(["good1 word7 bad3"]).probabilities.tolist()


class Histories(RuleBasedStateMachine):
    def __init__(self, root, store, seen):
        super().__init__()
        self.seen = seen
        folder = Path(tempfile.mkdtemp(dir=root))
        self.patch = pytest.MonkeyPatch()
        self.patch.chdir(folder)
        self.patch.setattr(page, "render", lambda *_: "")
        self.project = Project(self.patch, f"{store}/{folder.name}/study")
        self.out = self.project.out
        self.space = {key: values[0] for key, values in CHOICES.items()}
        self.rows = {"train.csv": 60, "test.csv": 80}
        self.results = []
        """The finished trials of each run that has given results."""
        self.trained_on = None
        self.searched = {}
        """For all that decides which trials a cell can have, those that any results have shown."""
        self.answers = []
        """What each of the models that the folder `model` may hold would answer."""
        self.kept = None
        """The model that was exported last, as a pickle."""

    def teardown(self):
        self.patch.undo()

    @initialize(folded=st.booleans(), budget=st.sampled_from(["null", "130"]))
    def start(self, folded, budget):
        self.project.always = FOLDED if folded else ()
        self.run([("budget", budget)], None)
        self.export(None)

    @rule(changes=st.lists(CHANGES, max_size=2), kill=st.none() | st.integers(0, 120))
    def run(self, changes, kill):
        self.space |= dict(changes)
        sets = [f"{key}={value}" for key, value in self.space.items()]
        if "ngram" not in self.space["grid.model"]:
            sets.append("confirm.ensemble=false")
        self._attempt(lambda: self.project.run(*sets), kill)

    @rule(kill=st.none() | st.integers(0, 60))
    def resume(self, kill):
        clock, start = self.project.clock, self.project.clock.now
        space = stored_space(self.out, [], SILENT)
        self._attempt(lambda: run_here(space, self.out, elapsed=lambda: clock.now - start), kill)

    @rule(name=st.sampled_from(["train.csv", "test.csv"]), kill=st.none() | st.integers(0, 120))
    def change_data(self, name, kill):
        """Delete the file's last row or put it back, and run."""
        self.rows[name] ^= 1
        write_rows(name, 0 if name == "train.csv" else 61, self.rows[name])
        self.run([], kill)

    @rule(kill=st.none() | st.integers(0, 120))
    def change_folds(self, kill):
        self.project.always = () if self.project.always else FOLDED
        self.run([], kill)

    @precondition(lambda self: self.trained_on == self.rows["train.csv"])
    @rule(kill=st.integers(0, 15) | st.none())
    def export(self, kill):
        api.export(self.out, "whole", refit=False)
        self.kept = pickle.dumps(api.load_model("whole"))
        self._replace_model(lambda: api.export(self.out, "model", refit=False), kill)

    @rule(kill=st.integers(0, 15) | st.none())
    def save(self, kill):
        self._replace_model(lambda: pickle.loads(self.kept).save("model"), kill)

    def _replace_model(self, work, kill):
        if kill is None:
            work()
        killed = kill is not None and is_killed(work, kill)
        self.seen["a replacement of the model was killed"] += killed
        self.answers = [*(self.answers if killed else ()), answer(pickle.loads(self.kept))]

    def _attempt(self, run, kill):
        def checked():
            before = self.project.content()
            try:
                assert run().complete
            except BudgetTooSmall:
                assert self.project.content() == before

        def start():
            return (open_study(self.out, latest=True).description() or {}).get("started_at")

        last = start()
        if kill is None:
            checked()
        killed = kill is not None and is_killed(checked, kill)
        has_new_results = start() != last and not Unfinished.read(open_files(self.out))
        self.seen["a run was killed" if killed else "a run ended" if has_new_results else "a run was refused"] += 1
        if has_new_results:
            self._note_results()

    def _note_results(self):
        snapshot = open_study(self.out).snapshot()
        assert api.read(self.out).complete
        self.results.append(finished_trials(self.out))
        self.trained_on = self.rows["train.csv"]
        for cell in snapshot.plan.cells:
            if cell.name != "ensemble":
                params = cell.trials[0].params
                key = (cell.name, params.get("batch_size"), self.trained_on, len(snapshot.folds))
                trials = {trial.id for trial in cell.trials}
                assert trials >= self.searched.get(key, set())
                self.searched[key] = trials

    @invariant()
    def no_finished_result_is_lost(self):
        files = open_files(self.out)
        assert finished_trials(self.out) == self.results[-1]
        missing = self.results[:-1]
        for location in [self.out, *(earlier_location(files, number) for number in earlier_numbers(files))]:
            with suppress(InputError):  # a run that was killed before it had started a cell
                found = finished_trials(location) if missing else {}
                missing = [result for result in missing if not result.items() <= found.items()]
        assert not missing

    @invariant()
    def the_model_loads(self):
        assert answer(api.load_model("model")) in self.answers


@pytest.mark.parametrize("place", ["disk", "s3"] if HISTORIES else ["disk"])
def test_no_history_loses_a_result_or_breaks_a_model(place, tmp_path, request, monkeypatch):
    monkeypatch.setenv("COMPALIGN_LEASE_SECONDS", "2")
    store = request.getfixturevalue("bucket") if place == "s3" else tmp_path
    chosen = settings(
        max_examples=HISTORIES or 12,
        derandomize=not HISTORIES,
        stateful_step_count=12,
        phases=[Phase.generate],  # to shrink a history would take minutes
        suppress_health_check=list(HealthCheck),
    )
    seen = Counter()
    try_histories(lambda: Histories(tmp_path, store, seen), settings=chosen)
    print(seen)
    assert seen["a run was killed"] and seen["a replacement of the model was killed"]
