"""Resuming, extending and identity, with the real store and trainer but without Ray."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from compalign_ray.errors import InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.report import results
from tests.support import Notes, committed, numbers, read_study, run_here, tiny_space

PRUNING = ("asha={max_epochs: 3, grace_epochs: 1, reduction_factor: 2}", "samples=5")
ONE_TRIAL = ("grid.model=[lstm-classify]", "samples=1")


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    """Drawing the report would take half of each run, and these tests do not look at it."""
    monkeypatch.setattr(results, "write_page", lambda *_: None)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_here(tiny_space(), tmp_path_factory.mktemp("unbroken"))


@pytest.mark.slow
def test_a_run_stopped_again_and_again_repeats_nothing_and_ends_the_same(tmp_path, unbroken):
    before = {}
    while not (snapshot := run_here(tiny_space(), tmp_path, steps=2)).complete:
        assert before.items() <= committed(tmp_path).items()
        before = committed(tmp_path)
    assert numbers(snapshot) == numbers(unbroken)


@pytest.mark.slow
def test_a_study_grows_by_cells_samples_epochs_and_seeds(tmp_path, unbroken):
    run_here(tiny_space(*ONE_TRIAL, "asha.max_epochs=2", "confirm.seeds=0"), tmp_path)
    first = committed(tmp_path)
    assert numbers(run_here(tiny_space(), tmp_path)) == numbers(unbroken)
    second = committed(tmp_path)
    more = run_here(tiny_space("confirm.seeds=2"), tmp_path)
    assert len(first) == 2
    assert first.items() <= second.items() <= committed(tmp_path).items()
    assert len(committed(tmp_path)) == len(second) + 2 * 3
    assert len({trial.seed for trial in more.trials() if trial.stage == "confirm"} - {0}) == 4


def test_tables_cover_the_current_cells_and_epochs_only(tmp_path):
    run_here(tiny_space("confirm.seeds=0"), tmp_path)
    run_here(tiny_space(*ONE_TRIAL, "asha.max_epochs=2", "confirm.seeds=0"), tmp_path)
    rows = pq.read_table(tmp_path / "trials.parquet").to_pylist()
    assert [(row["model"], row["epochs"], row["outcome"]) for row in rows] == [("lstm-classify", 2, "completed")] * 2


@pytest.mark.slow
def test_rungs_survive_a_restart_and_pruned_trials_stay_pruned(tmp_path):
    space = tiny_space(*PRUNING, "confirm.seeds=0")
    whole = run_here(space, tmp_path / "whole")
    while not (resumed := run_here(space, tmp_path / "resumed", steps=3)).complete:
        pass
    pruned = {trial.id for trial in whole.trials() if whole.history(trial).pruned}
    assert pruned
    assert numbers(resumed) == numbers(whole)
    longer = run_here(
        tiny_space(*PRUNING, "confirm.seeds=0", "asha={max_epochs: 4, grace_epochs: 4}"), tmp_path / "resumed"
    )
    for trial in longer.trials():
        checkpoints = list((tmp_path / "resumed/trials" / trial.id).glob("checkpoint-*"))
        history = longer.history(trial)
        assert (history.pruned, len(history.epochs) == 4) == (trial.id in pruned, trial.id not in pruned)
        assert len(checkpoints) == (0 if history.pruned else len({4, history.best.epoch}))


@pytest.mark.slow
def test_pooled_rungs_prune_across_cells(tmp_path):
    def pruned(scope):
        changes = (
            "grid={lr: [0.03, 0.02, 0.01, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7]}",
            "search={}",
            "fixed.model=lstm-classify",
        )
        snapshot = run_here(tiny_space(*PRUNING, *changes, "confirm.seeds=0", f"asha.scope={scope}"), tmp_path / scope)
        return sum(snapshot.history(trial).pruned for trial in snapshot.trials())

    assert pruned("cell") == 0 < pruned("study")


@pytest.mark.slow
def test_nothing_in_the_test_split_changes_a_search_trial_or_a_winner(tmp_path):
    changes = ("embeddings.B={learn: 6}", "task.limit.test=null")
    flipped = generate("test.csv").read_text().replace("positive", "was").replace("negative", "positive")
    (tmp_path / "test.csv").write_text(flipped.replace("was", "negative") + "unheard of words,positive\n")
    before = run_here(tiny_space(*changes), tmp_path / "before")
    after = run_here(tiny_space(*changes, f"task.test={tmp_path}/test.csv"), tmp_path / "after")
    for cell in before.plan.cells:
        assert after.winner(cell) == before.winner(cell)
        assert all(numbers(after)[trial.id] == numbers(before)[trial.id] for trial in cell.trials)
        assert all(before.history(trial).test is None for trial in cell.trials)
        (old,), (new,) = before.confirmations(cell), after.confirmations(cell)
        assert old.id != new.id
        assert before.history(old).test.score + after.history(new).test.score == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_an_id_follows_content_and_not_paths(tmp_path):
    shutil.copy(generate("a.vec"), vectors := tmp_path / "moved.vec")
    moved = tiny_space(*ONE_TRIAL, f"embeddings.A.path={vectors}", "resources.cpu=2", "name=other")
    first, notes = run_here(tiny_space(*ONE_TRIAL), tmp_path / "out"), Notes()
    assert run_here(moved, tmp_path / "out", reporter=notes).trials() == first.trials()
    assert "changed" not in str(notes.notes)

    vectors.write_text(vectors.read_text().replace("\nnot ", "\nnever "))
    changed = run_here(moved, tmp_path / "out", reporter=notes)
    assert "The content of view A has changed" in notes.notes[-1]
    assert not {trial.id for trial in changed.trials()} & {trial.id for trial in first.trials()}
    assert len(committed(tmp_path / "out")) == 12


def test_collapse_and_divergence_are_outcomes(tmp_path):
    changes = ("grid={lr: [0.03, 1e-12, 1e30]}", "search={}", "fixed.model=lstm-classify", "fixed.hidden=1")
    snapshot = run_here(tiny_space(*changes, "embeddings.A={learn: 1}", "fixed.views=A"), tmp_path)
    rows = pq.read_table(tmp_path / "summary.parquet").to_pylist()
    assert [snapshot.outcome(cell.trials[0]) for cell in snapshot.plan.cells][1:] == ["collapsed", "diverged"]
    assert [(row["collapse_rate"], row["seeds"]) for row in rows[1:]] == [(1, 1), (0, 0)]
    assert not snapshot.complete


def test_the_index_and_a_deleted_trial_are_rebuilt(tmp_path, unbroken):
    trial = run_here(tiny_space(), tmp_path).trials()[0]
    shutil.rmtree(tmp_path / "trials" / trial.id)
    assert not run_here(tiny_space(), tmp_path, steps=1).complete
    assert numbers(run_here(tiny_space(), tmp_path)) == numbers(unbroken)
    (tmp_path / "index.json").write_text("{")
    assert numbers(read_study(tmp_path).snapshot()) == numbers(unbroken)
    (tmp_path / "trials" / trial.id / "epoch-2.json").write_text("")
    assert "epoch-2.json is damaged" in read_study(tmp_path).snapshot().history(trial).failure


def test_a_study_from_a_newer_release_is_left_alone(tmp_path):
    (tmp_path / "study.json").write_text(text := json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade compalign-ray"):
        run_here(tiny_space(), tmp_path)
    assert (tmp_path / "study.json").read_text() == text
