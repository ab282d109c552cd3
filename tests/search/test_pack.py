"""Several trials in one process: each has the numbers that it has alone, whatever happens to its neighbours."""

from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from compalign_ray.preparation.costs import InputCosts
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.preparation.variant import CPU
from compalign_ray.progress import SILENT
from compalign_ray.report import results
from compalign_ray.search import pack_size, scoring
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.background import Immediate, store_threads
from compalign_ray.search.messages import Assignment, Decision, Orders
from compalign_ray.search.pack import Pack
from compalign_ray.search.pack_size import FixedSize, Footprint, MeasuredSize
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.store.location import open_files
from compalign_ray.store.records import PARTS
from compalign_ray.store.study import Study
from tests.search import odd_models
from tests.support import Notes, committed, invoke, numbers, read_study, run_arguments, run_here, tiny_space

GB = 10**9
FIVE = "lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate"
NOISY = ("fixed.input_noise={kind: gumbel, scale: 0.2}", "fixed.noise={kind: rayleigh, scale: 0.1}")
SHORT = "asha={max_epochs: 2, grace_epochs: 2}"


@pytest.fixture(autouse=True)
def beside_the_odd_models_and_with_no_page(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(results, "write_page", lambda *_: None)


@pytest.fixture
def largest_pack(monkeypatch):
    """A list that gets the size of the pack at each turn. Writes are made at once, so no size depends on timing."""
    monkeypatch.setattr("compalign_ray.search.in_process.store_threads", Immediate)
    sizes, take_turn = [], Pack._take_turn
    monkeypatch.setattr(
        Pack, "_take_turn", lambda pack, member: sizes.append(len(pack.running)) or take_turn(pack, member)
    )
    return sizes


@pytest.mark.slow
def test_a_pack_gives_each_trial_the_numbers_that_it_has_alone_also_when_it_is_stopped(
    tmp_path, largest_pack, monkeypatch
):
    changes = (f"grid.model=[{FIVE}, cnn, ngram-linear]", "samples=1", SHORT, *NOISY)
    alone = numbers(run_here(tiny_space(*changes), tmp_path / "alone"))
    assert max(largest_pack) == 1
    assert numbers(run_here(tiny_space(*changes, "resources.pack=5"), tmp_path / "packed")) == alone
    assert max(largest_pack) == 5
    monkeypatch.setattr("compalign_ray.search.in_process.store_threads", store_threads)
    assert not run_here(tiny_space(*changes, "resources.pack=3"), tmp_path / "stopped", steps=9).complete
    before = committed(tmp_path / "stopped")
    assert numbers(run_here(tiny_space(*changes, "resources.pack=4"), tmp_path / "stopped")) == alone
    assert before and before.items() <= committed(tmp_path / "stopped").items()


@pytest.mark.slow
def test_each_trial_of_a_pack_has_its_own_rungs_checkpoints_and_tensorboard_run(tmp_path):
    changes = ("grid.model=[lstm-classify]", "samples=8", "confirm.seeds=0")
    whole = run_here(tiny_space(*changes), tmp_path / "whole")
    pruning = ("asha={max_epochs: 3, grace_epochs: 1, reduction_factor: 2}", "resources.pack=3")
    packed = run_here(tiny_space(*changes, *pruning), tmp_path / "packed")
    assert packed.complete
    assert {packed.outcome(trial) for trial in packed.trials()} >= {"pruned", "completed"}
    (tmp_path / "packed/index.json").unlink()
    assert read_study(tmp_path / "packed").snapshot().histories == packed.histories
    for trial in packed.trials():
        history = packed.history(trial)
        assert numbers(packed)[trial.id][0] == numbers(whole)[trial.id][0][: len(history.epochs)]
        assert len(history.epochs) in ((1, 2) if history.pruned else (3,))
        assert bool(list((tmp_path / "packed/trials" / trial.id).glob("checkpoint-*"))) != history.pruned
        assert len(list(tmp_path.glob(f"packed/tensorboard/search/*/*{trial.id[-6:]}/*"))) == len(history.epochs)


@pytest.mark.slow
def test_a_trial_that_fails_or_diverges_takes_no_neighbour_with_it(tmp_path, unbroken_numbers):
    models = "['odd_models:broken', 'odd_models:greedy', cnn, lstm-classify]"
    diverging = "overrides=[{where: {model: cnn}, set: {lr: 1e30}}]"
    changes = (f"grid.model={models}", "samples=1", diverging, "resources.pack=4")
    invoke(*run_arguments(tmp_path, *changes), "--in-process", code=1)
    snapshot = read_study(tmp_path).snapshot()
    assert [snapshot.outcome(trial) for trial in snapshot.trials()] == ["failed"] * 2 + ["diverged"] + ["completed"] * 2
    assert unbroken_numbers("grid.model=[lstm-classify]", "samples=1").items() <= numbers(snapshot).items()


@pytest.mark.slow
def test_a_pack_that_runs_out_of_memory_shrinks_and_no_trial_divides_its_batches(tmp_path, largest_pack):
    changes = ("grid.model=['tests.search.odd_models:two_fit']", "samples=6", SHORT)
    alone = numbers(run_here(tiny_space(*changes), tmp_path / "alone"))
    odd_models.shortages.clear()
    packed = run_here(tiny_space(*changes, "resources.pack=6"), tmp_path / "packed")
    assert odd_models.shortages and max(largest_pack) > 2
    assert numbers(packed) == alone
    assert not any(PARTS in record.measures for record in committed(tmp_path / "packed").values())


def test_a_learners_note_is_shown_once(tmp_path, monkeypatch):
    from compalign_ray.training.trainer import Trainer

    run_epoch = Trainer.run_epoch
    monkeypatch.setattr(Trainer, "run_epoch", lambda self, n: self.notes.append("It is eager.") or run_epoch(self, n))
    run_here(tiny_space("grid.model=[sum-of-words]", SHORT), tmp_path, reporter=(reporter := Notes()))
    assert reporter.notes.count("It is eager.") == 1


class Card:
    """torch's accounts of a card's memory, for trials that only claim to use it."""

    def __init__(self, monkeypatch, total, others=0):
        self.allocated = self.peak = 0
        answers = {
            "memory_allocated": lambda: self.allocated,
            "memory_reserved": lambda: self.allocated,
            "max_memory_allocated": lambda: self.peak,
            "reset_peak_memory_stats": lambda: setattr(self, "peak", self.allocated),
            "mem_get_info": lambda: (total - others - self.allocated, total),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    def fill(self, size, *, held, transient, shared=0):
        """Add trials for as long as there is room, and return how many that makes."""
        footprints = []
        while size.has_room(footprints):
            footprints.append(footprint := Footprint())
            with size.measuring(footprint):
                self.allocated += held + (shared if len(footprints) == 1 else 0)
                self.peak = self.allocated + transient
            assert not size.has_room(footprints)  # until its first steps have shown what it needs
            footprint.scored = True
        return len(footprints)


@pytest.mark.parametrize(
    ("size", "others", "shared", "expected"),
    [
        (MeasuredSize(), 0, 0, 7),  # 21.6 of 24 GB are counted on, and each takes 3
        (MeasuredSize(), 0, 6 * GB, 5),
        (MeasuredSize(), 12 * GB, 0, 3),
        (MeasuredSize(share=0.5), 0, 0, 3),
        (MeasuredSize(card_bytes=8 * GB), 0, 0, 2),
        (MeasuredSize(card_bytes=1 * GB), 0, 0, 1),
    ],
)
def test_a_packs_size_follows_from_the_memory_that_its_trials_take(size, others, shared, expected, monkeypatch):
    assert Card(monkeypatch, 24 * GB, others).fill(size, held=1 * GB, transient=2 * GB, shared=shared) == expected


def test_small_trials_fill_a_pack_only_as_far_as_one_thread_can_launch_them(monkeypatch):
    assert Card(monkeypatch, 80 * GB).fill(MeasuredSize(), held=10**7, transient=10**8) == pack_size.MOST_TRIALS


@pytest.mark.slow
def test_a_measured_pack_grows_one_trial_at_a_time_and_changes_no_number(
    tmp_path, monkeypatch, largest_pack, unbroken_numbers
):
    changes = ("grid.model=[lstm-classify]", "samples=6")
    expected = unbroken_numbers(*changes)
    Card(monkeypatch, 24 * GB)
    monkeypatch.setattr("compalign_ray.search.in_process.pack_size", lambda *_: MeasuredSize())
    assert numbers(run_here(tiny_space(*changes), tmp_path)) == expected
    assert max(largest_pack) > 2
    assert all(later - earlier <= 1 for earlier, later in pairwise(largest_pack))


class Bench:
    """One trial and its store, without a driver."""

    def __init__(self, folder, rungs=()):
        space = tiny_space("grid.model=[lstm-classify]", "samples=1")
        prepared = prepare(space, SILENT)
        self.variant = variant = prepared.variants["plain"]
        (self.trial,) = make_plan(space, prepared).cells[0].trials
        self.reports, self.pauses = [], []
        self.context = TrialContext(
            lambda: Study(open_files(str(folder))),
            3,
            rungs,
            lambda trial, device: variant.learner(trial.params, trial.seed, device),
            {"plain": InputCosts.of(variant)},
        )

    def send(self, report):
        (self.pauses if report.pausing else self.reports).append(report)

    def attempt(self, trial=None, **known):
        return Attempt(Assignment(0, 0, trial or self.trial, "run", **known), self.context, CPU, Immediate(), self.send)

    def until_reported(self, attempt):
        count = len(self.reports)
        with suppress(StopIteration):
            while len(self.reports) == count:
                attempt.take_turn()
        return self.reports[-1].history


def test_an_attempt_that_loses_an_epoch_takes_the_winners(tmp_path):
    bench = Bench(tmp_path)
    old, new = bench.attempt(), bench.attempt()
    new.take_turn()
    first = bench.until_reported(old)
    assert bench.until_reported(new) == first
    assert [path.name for path in tmp_path.glob("trials/*/checkpoint-*")] == [first.epochs[0].checkpoint]
    bench.until_reported(old)
    last = bench.until_reported(old)
    # The checkpoint that `new` would load is gone by now.
    assert bench.until_reported(new) == last


@pytest.mark.parametrize("first_prunes", [True, False])
def test_of_two_attempts_that_are_told_the_opposite_at_a_rung_the_second_follows_the_first(first_prunes, tmp_path):
    bench = Bench(tmp_path, rungs={1})
    at_the_rung = bench.until_reported(bench.attempt())
    for prune in (first_prunes, not first_prunes):
        history = bench.until_reported(bench.attempt(known_epochs=1, history=at_the_rung, prune=prune))
        assert (history.pruned, len(history.epochs)) == ((True, 1) if first_prunes else (False, 2))
        assert history == bench.context.open_study().trial(bench.trial).history()
        assert bool(list(tmp_path.glob("trials/*/checkpoint-*"))) != first_prunes


def test_a_confirm_seed_that_diverges_at_once_still_counts(tmp_path):
    bench = Bench(tmp_path)
    doomed = bench.attempt(replace(bench.trial, stage="confirm", params={**bench.trial.params, "lr": 1e30}))
    assert bench.until_reported(doomed).diverged
    assert 0.2 < bench.until_reported(doomed).test.score < 0.8


def test_a_damaged_checkpoint_is_named_and_nothing_is_lost(tmp_path):
    bench = Bench(tmp_path)
    history = bench.until_reported(bench.attempt())
    (path,) = tmp_path.glob("trials/*/checkpoint-*")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    pack = Pack(lambda _: bench.context, CPU, FixedSize(1), Immediate(), bench.send)
    pack.obey(Orders(assignments=[Assignment(0, 0, bench.trial, "run", known_epochs=1)]))
    while pack.members:
        pack.take_turns(0)
    assert f"{path.name} is damaged" in bench.reports[-1].failure
    assert "delete the folder trials/" in bench.reports[-1].failure
    assert bench.context.open_study().trial(bench.trial).history().epochs == history.epochs


class Held(Immediate):
    """Makes a commit only when the test says so."""

    def __init__(self):
        self.commits = []

    def submit(self, call, *arguments):
        if call.__name__ != "commit_epoch":
            return super().submit(call, *arguments)
        future = Future()
        self.commits.append(lambda: future.set_result(call(*arguments)))
        return future


def test_a_trial_trains_on_while_it_commits_and_waits_only_at_a_rung(tmp_path):
    bench, store = Bench(tmp_path, rungs={2}), Held()
    pack = Pack(lambda _: bench.context, CPU, FixedSize(1), store, bench.send)
    pack.obey(Orders(assignments=[Assignment(7, 0, bench.trial, "run")]))
    (member,) = pack.running

    def turns_until_blocked():
        turns = 0
        while member.ready and pack.members:
            pack.take_turns(0)
            turns += 1
        return turns

    assert turns_until_blocked() > 2 * member.attempt.learner.task.steps("train")
    assert (len(store.commits), bench.reports) == (1, [])
    for commit in store.commits:
        commit()
        turns_until_blocked()
    assert [(len(report.history.epochs), report.waiting) for report in bench.reports] == [(1, False), (2, True)]
    assert len(bench.pauses) == 1
    pack.obey(Orders({7: Decision.MAKE_ROOM}, [Assignment(8, 0, replace(bench.trial, id="next"), "run")]))
    assert (len(pack.running), pack.capacity, member.attempt.learner) == (2, 1, None)
    pack.obey(Orders({7: Decision.PRUNE}))
    pack.take_turns(0)
    assert bench.reports[-1].history.pruned and list(pack.members) == [8]


def test_a_model_that_trained_elsewhere_is_timed_on_the_cpu_from_a_part_of_the_test_split(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    learner = bench.context.build(bench.trial, CPU)
    learner.task.scoring_tokens = 32 * 50
    tokens, predict = [], learner.model.predict
    monkeypatch.setattr(learner.model, "predict", lambda batch: tokens.append(len(batch.texts.index)) or predict(batch))
    monkeypatch.setattr(scoring, "time", type("Clock", (), {"process_time": staticmethod(lambda: sum(tokens) / 250)}))
    everything = len(bench.variant.data.splits["test"].tokens)
    assert scoring.estimate_scoring_seconds(learner) == pytest.approx(everything / 250)
    assert sum(tokens) < everything / 2
