"""Studies under a time limit. The training is real, and the clock is simulated: an epoch takes its model's price."""

import json
import shutil
import time
from types import SimpleNamespace

import pytest

from compalign_ray.errors import InputError
from compalign_ray.report.findings import find
from compalign_ray.report.main_table import caption
from compalign_ray.report.verdict import answer
from compalign_ray.search import attempt, clock, estimate, executors, parts
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray.executor import OnRay
from compalign_ray.search.trial_writer import TrialWriter
from compalign_ray.space.durations import seconds
from compalign_ray.training.convex import Convex
from compalign_ray.training.trainer import Trainer
from compalign_ray.vectors import trained
from tests.support import (
    committed,
    invoke,
    numbers,
    read_study,
    run_arguments,
    run_here,
    started,
    tiny_space,
    wait_for,
    workers,
)

SPACE = (
    "task.limit={train: 64, dev: 40, test: 40}",
    "grid={model: [ngram-linear, bilstm-max, sum-of-words], views: [A]}",
    "search={}",
    "sampler=sobol",
    "asha={max_epochs: 2, grace_epochs: 2}",
    "confirm={seeds: 2}",
)


class Simulated:
    def __init__(self, patch, out):
        self.out = out
        self.now = 0.0
        self.prices = {"NgramLinear": 10, "SumOfWords": 10, "BiLSTMMax": 100}
        self.slowdown = 1
        patch.setattr(attempt, "time", SimpleNamespace(perf_counter=lambda: self.now, time=time.time))
        for module in (clock, estimate, parts):
            patch.setattr(module, "slowness", lambda *_: 1.0)
        for learner in (Trainer, Convex):
            patch.setattr(learner, "time_epoch", lambda learner: self.price(learner))
            patch.setattr(learner, "run_epoch", self.timed(learner.run_epoch))

    def price(self, learner):
        return self.prices[type(getattr(learner.model, "composer", learner.model)).__name__]

    def timed(self, run_epoch):
        def run(learner, epoch):
            self.now += self.slowdown * self.price(learner)
            return run_epoch(learner, epoch)

        return run

    def run(self, budget, *changes, **options):
        """Return the study, and how long this command took."""
        start = self.now
        space = tiny_space(*SPACE, f"budget={budget}", *changes)
        return run_here(space, self.out, elapsed=lambda: self.now - start, **options), self.now - start


@pytest.fixture
def simulated(monkeypatch, tmp_path):
    return Simulated(monkeypatch, tmp_path)


def sizes(snapshot):
    return {cell.values["model"]: len(cell.trials) for cell in snapshot.plan.cells}


def confirmed(snapshot):
    return all(snapshot.history(trial).test for cell in snapshot.plan.cells for trial in snapshot.confirmations(cell))


@pytest.mark.slow
def test_a_cell_that_does_not_fit_is_named_and_a_larger_budget_adds_it(simulated):
    snapshot, first = simulated.run(200)
    assert 0.9 * 200 < first <= 200
    assert snapshot.complete and confirmed(snapshot)
    assert sizes(snapshot).keys() == {"ngram-linear", "sum-of-words"}
    assert 400 < snapshot.plan.left_out["bilstm-max A"] < 520  # two trainings, since its trial is a seed
    assert any("did not fit the budget: bilstm-max A (about 8 min)" in note for note in snapshot.plan.notes)
    before = committed(simulated.out)

    again, nothing = simulated.run(200)
    assert nothing == 0
    assert again.plan == snapshot.plan

    larger, second = simulated.run(1450)
    assert 0.9 * 1450 < first + second <= 1450
    assert larger.complete and not larger.plan.left_out
    assert sizes(larger)["bilstm-max"] == 3  # it catches up before the other gets more
    assert before.items() <= committed(simulated.out).items()


@pytest.mark.slow
def test_cells_start_from_their_defaults_and_get_equal_rounds_and_then_what_is_left(simulated):
    simulated.prices["BiLSTMMax"] = 20
    snapshot, spent = simulated.run(420)
    assert 0.9 * 420 < spent <= 420
    assert sizes(snapshot) == {"ngram-linear": 1, "bilstm-max": 4, "sum-of-words": 5}
    assert any("more trials than 4: sum-of-words A (5)" in note for note in snapshot.plan.notes)
    assert [cell.trials[0].params["lr"] for cell in snapshot.plan.cells[1:]] == [2e-3, 5e-3]


@pytest.mark.slow
def test_an_only_trial_is_its_own_first_seed_until_it_has_a_rival(simulated):
    one = ("grid.model=[sum-of-words]", "sampler=random", "search={lr: [0.01]}")
    snapshot, spent = simulated.run(100, *one)
    (cell,) = snapshot.plan.cells
    first, second = snapshot.confirmations(cell)
    assert spent == 2 * 20
    assert first.seed == cell.trials[0].seed != second.seed
    assert numbers(snapshot)[first.id][0] == numbers(snapshot)[cell.trials[0].id][0]

    shutil.rmtree(simulated.out / "trials" / first.id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrialWriter, "winners_fit", lambda _: None)
        trained_again, spent = simulated.run("null", *one)
    assert (numbers(trained_again), spent) == (numbers(snapshot), 20)

    rivals, _ = simulated.run(200, *one, "search={lr: [0.01, 1e-6]}")
    (cell,) = rivals.plan.cells
    fresh, kept = rivals.confirmations(cell)
    assert len(cell.trials) == 2 and kept.id == second.id
    assert fresh.seed not in {trial.seed for trial in cell.trials}


@pytest.mark.slow
def test_a_killed_run_resumes_with_what_is_left(simulated):
    stopped, first = simulated.run(200, steps=11)
    assert not stopped.complete and first > 60
    snapshot, second = simulated.run(200)
    assert snapshot.complete and confirmed(snapshot)
    assert 0.8 * 200 < first + second <= 1.05 * 200


def test_a_budget_too_small_for_a_control_says_one_that_works(simulated):
    with pytest.raises(InputError, match=r"even ngram-linear. Give --budget 25s or more"):
        simulated.run(5)
    assert simulated.now == 0
    assert sizes(simulated.run("25s")[0]) == {"ngram-linear": 1}


def test_an_accepted_budget_gives_the_control_however_slow_it_turns_out(simulated):
    simulated.slowdown = 10
    snapshot, _ = simulated.run(40)
    assert sizes(snapshot) == {"ngram-linear": 1}
    assert snapshot.complete and confirmed(snapshot)


def test_a_budget_too_small_for_a_network_says_so_too(simulated):
    with pytest.raises(InputError, match=r"even sum-of-words A. Give --budget 80s or more"):
        simulated.run(12, "grid.model=[bilstm-max, sum-of-words]")
    assert not list(simulated.out.iterdir())


@pytest.mark.parametrize(("slowdown", "seeds"), [(2, 2), (3, 1), (5, 0)])
@pytest.mark.slow
def test_a_machine_slower_than_its_timing_still_ends_with_a_confirmed_table(simulated, slowdown, seeds):
    simulated.slowdown = slowdown
    snapshot, spent = simulated.run(130, "grid.model=[ngram-linear, sum-of-words]", "confirm.seeds=3")
    assert spent <= 1.05 * 130 + slowdown * 10  # in this process, an epoch cannot be interrupted
    assert snapshot.complete and confirmed(snapshot)
    assert sum(len(snapshot.confirmations(cell)) for cell in snapshot.plan.cells[1:]) == seeds
    assert any(("Time ran out" if seeds else "did not fit") in note for note in snapshot.plan.notes)
    assert read_study(simulated.out).seconds_spent() == spent
    if seeds:
        findings = find(read_study(simulated.out), snapshot)
        assert ("Scores are of one seed" if seeds == 1 else "the mean of 2 seeds") in caption(snapshot, findings)
        assert seeds > 1 or "raise the budget until each cell has" in answer(snapshot, findings)


@pytest.mark.parametrize(
    ("encodes", "cores", "enough", "too_few"), [(False, 2, 125, 115), (True, 2, 220, 210), (True, 16, 80, 75)]
)
def test_a_local_ray_starts_only_if_its_workers_make_up_for_its_start(encodes, cores, enough, too_few, monkeypatch):
    local, cluster, space = OnRay(), OnRay("auto"), SimpleNamespace(encodes=encodes)
    monkeypatch.setattr(executors, "slowness", lambda _: 4.0)
    monkeypatch.setattr(executors, "usable_cores", lambda: cores)
    assert executors.executor_within(local, space, enough, time.monotonic) is local
    assert isinstance(executors.executor_within(local, space, too_few, time.monotonic), InProcess)
    assert executors.executor_within(cluster, space, too_few, time.monotonic) is cluster


@pytest.mark.parametrize(
    ("first", "beside_workers", "expected"), [(1, 2, 1), (3.5, 4.5, 3.5), (3, 6, 3), (4, 1.5, 1), (1, 6, 3)]
)
def test_a_runs_own_workers_are_not_taken_for_load(first, beside_workers, expected, monkeypatch):
    probes = iter([first, beside_workers])
    monkeypatch.setattr(clock, "slowness", lambda *_: next(probes))
    monkeypatch.setattr(clock, "PROBE_EVERY_SECONDS", 0)
    watched = clock.Clock(time.monotonic, None)
    assert [watched.slowness(), watched.slowness()] == [first, expected]


def test_slowness_is_wall_time_over_cpu_time():
    assert clock.slowness(lambda: 4 * time.thread_time(), 0.02) == pytest.approx(4, rel=0.05)


@pytest.mark.slow
def test_on_ray_cells_are_timed_on_a_worker_and_cpus_is_kept(tmp_path):
    """With no distribution, the cells run out of trials long before the budget ends."""
    changes = (*SPACE, "sampler=random", "search={lr: [0.01, 0.02]}", "confirm={seeds: 1, ensemble: true}")
    arguments = [*run_arguments(tmp_path / "out", *changes), "--budget", "1h", "--cpus", 1]
    at_once = []
    with started(arguments, tmp_path) as command:
        wait_for(lambda: at_once.append(len(workers(command.family()))) or command.process.poll() is not None, 600)
        assert command.finish() == 0, command.stderr
    assert max(at_once) == 1
    assert sizes(read_study(tmp_path / "out").snapshot()) == {
        "ngram-linear": 1,
        "bilstm-max": 2,
        "sum-of-words": 2,
        "ensemble": 1,
    }
    assert not list((tmp_path / "out" / "trials").glob("timing-*"))


def test_plan_shows_what_a_budget_reaches_and_trains_no_vectors(simulated, monkeypatch):
    monkeypatch.setattr(trained, "_train", None)
    options = run_arguments("", *SPACE, "embeddings.A={train: fasttext, dim: 8}")[4:]
    answer = json.loads(invoke("plan", "demo", *options, "--budget", "5m", "--cpus", 1, "--json").stdout)
    assert [cell["trials"] for cell in answer["cells"]] == [1, 0, pytest.approx(9, abs=1)]
    assert list(answer["stages"]) == ["starting", "training vectors", "searching", "confirming", "reporting"]
    assert 270 < answer["estimate"]["seconds"] <= 300
    assert "does not fit" in invoke("plan", "demo", *options, "--budget", "5m", "--cpus", 1).stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [("90s", 90), ("10m", 600), ("10 Min", 600), ("1h30m", 5400), ("1.5 hours", 5400), (45, 45), ("2 mins", 120)],
)
def test_lengths_of_time(text, expected):
    assert seconds(text) == expected


@pytest.mark.parametrize("text", ["", "0", "-5m", "ten", "10ms", "5 months", "1e400", "nan", "10:00", "9999d"])
def test_other_budgets_are_refused_by_name(text):
    assert "--budget: " in invoke("run", "--budget", text, code=2).stderr
