"""Studies with `tasks`. One of the tasks has folds, since both are parts that one mechanism runs."""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.report import page
from compalign_ray.report.status import leaderboard
from compalign_ray.search.driver import run_study
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.shares import Shares, task_weights
from compalign_ray.space.loading import load_space
from compalign_ray.training.convex import Convex
from compalign_ray.training.trainer import Trainer
from compalign_ray.vectors import views
from tests.search.test_any_history import HISTORIES, is_killed
from tests.search.test_budget import Simulated
from tests.support import Notes, committed, finished, invoke, numbers, read_study, run_here

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
SPACE = {
    "tasks": {
        "plain": {"format": "table", "train": "plain.csv"},
        "folded": {"format": "table", "train": "folded.csv", "folds": 2, "metric": "macro-f1"},
    },
    "embeddings": {"A": {"path": "generated:a.vec"}},
    "grid": {"model": ["ngram-linear", "sum-of-words"]},
    "asha": {"max_epochs": 1},
    "confirm": {"seeds": 1},
}
THIRD = "{format: table, train: third.csv}"


def write_project(folder):
    header, *lines = generate("train.csv").read_text().splitlines(keepends=True)
    for number, name in enumerate(["plain", "folded", "third"]):
        (folder / f"{name}.csv").write_text("".join([header, *lines[60 * number : 60 * number + 60]]))
    (folder / "space.yaml").write_text(yaml.safe_dump(SPACE, sort_keys=False))


def run(*changes, out="out", **options):
    return run_here(load_space("space.yaml", changes), out, **options)


def epochs(out="out"):
    """Return every epoch of every part, with the time at which it was trained."""
    return {str(folder.parent): committed(folder.parent) for folder in Path(out).glob("tasks/**/trials")}


def content(out="out"):
    return {path: path.read_bytes() for path in Path(out).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Return the folder of a finished study, and the vector files that its run read."""
    folder, read = tmp_path_factory.mktemp("tasks"), []
    write_project(folder)
    from_file = views.from_file
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(page, "render", lambda *_: "")
        patch.setattr(
            views, "from_file", lambda path, *rest, **more: read.append(path) or from_file(path, *rest, **more)
        )
        run()
    return folder, read


@pytest.fixture(autouse=True)
def workplace(first, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first[0], tmp_path / "work"))
    monkeypatch.setattr(page, "render", lambda *_: "")


def test_a_vector_file_is_read_once_and_a_task_has_the_numbers_of_a_study_of_its_own(first):
    assert [path.name for path in first[1]] == ["a.vec"]
    alone = run("tasks=null", f"task={SPACE['tasks']['plain']}", out="alone")
    assert numbers(alone) == numbers(read_study("out").snapshots()["plain"])


def test_both_tables_have_every_task_and_each_task_has_its_own():
    tables = api.read("out")
    assert tables.complete
    assert (tables.trials, tables.summary) == (
        pq.read_table("out/trials.parquet"),
        pq.read_table("out/summary.parquet"),
    )
    rows = tables.trials.to_pylist()
    assert Counter((row["task"], row["fold"]) for row in rows) == {
        ("plain", None): 4,
        ("folded", 1): 4,
        ("folded", 2): 4,
    }
    for name in SPACE["tasks"]:
        own = pq.read_table(f"out/tasks/{name}/summary.parquet").to_pylist()
        assert [row for row in tables.summary.to_pylist() if row.pop("task") == name] == own
        assert [row["cell"] for row in own] == ["ngram-linear", "sum-of-words"]
        assert api.read("out", task=name).summary.to_pylist() == own
        assert tables.across[f"test_mean_{name}"].to_pylist() == pytest.approx([row["test_mean"] for row in own])
    assert tables.across == pq.read_table("out/across.parquet")


def test_adding_reordering_and_removing_tasks_trains_only_what_is_new():
    before, scores = epochs(), api.read("out").summary
    stopped = run(f"tasks.third={THIRD}", steps=1)
    assert not stopped["third"].complete
    assert api.read("out").summary == scores
    assert "2 of 3 tasks are done" in invoke("status", "out").stdout

    assert "tensorboard --logdir out/tasks" in invoke("run", "out", "--in-process").stdout
    extended = epochs()
    assert (before.items() <= extended.items(), len(extended)) == (True, len(before) + 1)
    three = api.read("out").summary.to_pylist()
    assert [row["task"] for row in three[::2]] == ["plain", "folded", "third"]

    run("tasks.plain=null", f"tasks.third={THIRD}")
    assert api.read("out").summary.to_pylist() == three[2:]
    assert api.read("out/earlier/2").summary.to_pylist() == three
    run("tasks.plain=null", f"tasks.third={THIRD}", f"tasks.plain={SPACE['tasks']['plain']}")
    assert api.read("out").summary.to_pylist() == three[2:] + three[:2]
    assert epochs() == extended


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("change", range(0, 160, 7) if HISTORIES else [10, 31])
def test_a_kill_while_the_tasks_change_loses_no_result(change):
    """The process dies while it copies the last results, or while it begins the parts."""
    changes = ("tasks.plain=null", f"tasks.third={THIRD}")
    before, scores = epochs(), api.read("out").summary.to_pylist()
    if is_killed(lambda: run(*changes), change):
        assert api.read("out").summary.to_pylist() == scores
    assert all(snapshot.complete for snapshot in run(*changes).values())
    assert before.items() <= epochs().items()
    copies = json.loads(invoke("status", "out", "--json").stdout)["earlier"]
    assert api.read(copies[-1]).summary.to_pylist() == scores


def test_failed_trials_of_one_task_leave_the_last_results_of_all(monkeypatch):
    scores, reporter = api.read("out").summary, Notes()
    monkeypatch.setattr(Trainer, "run_epoch", lambda *_: 1 / 0)
    changes = ["overrides=[{where: {task: folded}, set: {lr: 0.5}}]"]
    results = run_study(load_space("space.yaml", changes), "out", InProcess(), reporter)
    assert [task.complete for task in results.results.values()] == [True, False]
    assert "keep to the last results" in reporter.notes[-1]
    assert api.read("out").summary == scores == pq.read_table("out/summary.parquet")
    assert "More in out/tasks/folded/folds/1/trials/" in invoke("status", "out").stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["fixed.lr=0.5", f"tasks.third={THIRD}", "tasks.third.label=team"], "^Task third: .*third.csv.*team"),
        (["tasks.folded.train=third.csv"], "^Task folded: .*out holds a study of another task.*choose another name"),
        (["tasks=null", f"task={THIRD}"], "holds a study of the tasks plain, folded"),
    ],
)
def test_bad_input_in_the_last_task_changes_nothing(changes, message):
    before = content()
    with pytest.raises(InputError, match=message):
        run(*changes)
    assert content() == before


def test_a_refused_new_study_leaves_no_folder():
    with pytest.raises(InputError, match=r"^Task folded: "):
        run("tasks.folded.label=team", "embeddings.A={train: word2vec, dim: 4, epochs: 1}", out="new")
    assert not Path("new").exists()


def test_a_study_of_one_task_can_be_moved_in_and_a_task_cannot_be_run_by_itself():
    changes = ("tasks.folded=null", "grid.model=[ngram-linear]")
    Path("study.json").write_text("the user's own, above a folder that is called tasks by chance")
    run(*changes, "tasks=null", f"task={SPACE['tasks']['plain']}", out="tasks/alone")
    with pytest.raises(InputError, match="first move its folder to tasks/NAME"):
        run(*changes, out="tasks/alone")
    shutil.move("tasks/alone", "new/tasks/plain")
    before = epochs("new")
    assert run(*changes, out="new")["plain"].complete
    assert epochs("new") == before
    for part, kind in {"plain": "task", "folded/folds/1": "fold"}.items():
        said = invoke("run", f"out/tasks/{part}", "--in-process", code=2).stderr
        assert f"is one {kind} of a study, and changes only with the others. Run {Path('out').absolute()} inst" in said


def test_export_takes_a_task_whose_input_may_have_moved():
    assert (
        "Name one with --task, or with `task` in Python: plain, folded." in invoke("export", "out", "m", code=2).stderr
    )
    assert "Did you mean 'plain'?" in invoke("export", "out", "m", "--task", "plane", code=2).stderr
    assert "pooled over 2 folds" in invoke("export", "out", "m", "--task", "folded", "--no-refit").stdout
    with pytest.raises(InputError, match="other content than is now in train"):
        api.export("out", "m", task="plain", changes=["tasks.plain.train=third.csv"])
    api.export("out", "m", task="plain", cell="sum-of-words", refit=False)
    (row,) = api.read("out", task="plain").summary.to_pylist()[1:]
    assert api.load_model("m").description["test_score"] == row["test_mean"]


def test_plan_inspect_and_status_cover_every_task():
    plan = json.loads(invoke("plan", "space.yaml", "--quick", "--json", "--budget", "90s").stdout)
    assert (plan["trials"], plan["budget"], plan["tasks"]["folded"]["budget"]) == (6, 90, 30)
    assert "In all: 2 tasks, 6 search trials and 6 to confirm.\nThat takes about" in invoke("plan", "space.yaml").stdout
    data = json.loads(invoke("inspect", "data", "space.yaml", "--json").stdout)["tasks"]
    assert {name: sum(task["examples"].values()) for name, task in data.items()} == {"plain": 60, "folded": 60}
    status = json.loads(invoke("status", "out", "--json").stdout)
    assert (status["complete"], [task["epochs"] for task in status["tasks"].values()]) == (True, [4, 8])
    assert "space/folded is complete" in invoke("status", "out", "--task", "folded").stdout


def test_tasks_share_one_budget_however_they_are_ordered(monkeypatch):
    clock = Simulated(monkeypatch, "new")
    changes = ("tasks.folded=null", f"tasks.third={THIRD}", "sampler=sobol", "grid.model=[sum-of-words]")

    def seconds_taken(budget, *more):
        start = clock.now
        tasks = run(*changes, *more, f"budget={budget}", out="new", elapsed=lambda: clock.now - start)
        assert all(snapshot.complete for snapshot in tasks.values())
        return clock.now - start

    spent = seconds_taken(130)
    assert 90 <= spent <= 130
    assert seconds_taken(130, "tasks.plain=null", f"tasks.plain={SPACE['tasks']['plain']}") == 0
    added = "tasks.fourth={format: table, train: folded.csv}"
    with pytest.raises(InputError, match=r"sum-of-words on fourth. Give --budget \d+"):
        seconds_taken(spent + 5, added)
    assert 0 < seconds_taken(190, added) <= 190 - spent


@pytest.mark.parametrize("at_once", [True, False])
def test_no_task_is_tuned_while_the_time_could_fill_the_cells_of_another(monkeypatch, at_once):
    """The network costs more in each fold than that fold's share, and the other task could be tuned for ever."""
    clock = Simulated(monkeypatch, "new")
    clock.price = lambda learner: 10 if isinstance(learner, Convex) else 200 if learner.settings.weight_decay else 50
    changes = ("sampler=sobol", "overrides=[{where: {task: folded, model: sum-of-words}, set: {weight_decay: 0.1}}]")

    def trials(budget, **options):
        start = clock.now
        tasks = run(*changes, f"budget={budget}", out="new", elapsed=lambda: clock.now - start, **options)
        return {name: [len(cell.trials) for cell in snapshot.plan.cells] for name, snapshot in tasks.items()}

    budget = 760
    if not at_once:
        short = trials(400)
        assert short["folded"] == [2] and short["plain"][1] > 1  # what could fill no cell goes to tuning
        spent = clock.now
        assert (trials(400), clock.now) == (short, spent)
        budget = spent + 680
        trials(budget, steps=1)
        assert clock.now == spent + 200
    assert trials(budget)["folded"] == [2, 2]
    assert clock.now <= budget
    assert None not in api.read("new").across["test_mean"].to_pylist()


def test_the_line_of_a_task_with_folds_has_the_dev_score_of_all_of_them():
    rows = api.read("out", task="folded").summary.to_pylist()
    folds = [api.read(f"out/tasks/folded/folds/{n}").summary["dev_score"].to_pylist() for n in (1, 2)]
    assert folds[0][1] != folds[1][1]
    leaders = leaderboard(read_study("out").snapshots()["folded"])
    assert sorted(leader.dev_score for leader in leaders) == sorted(row["dev_score"] for row in rows)
    assert f"{leaders[0].dev_score:.3f} macro-f1" in invoke("status", "out").stdout


def test_a_larger_corpus_gets_more_of_the_budget_and_what_is_left_passes_on():
    assert task_weights({"small": 100, "large": 700}) == {"small": 0.625, "large": 1.375}
    shares = Shares(budget=410, common_seconds=10, weights=[1, 1, 2])
    assert shares.seconds() == 100
    shares.spend(40)
    assert (shares.seconds(), shares.budget_for(200)) == (120, 810)


def test_tasks_of_other_kinds_from_tables_in_memory_go_to_s3(bucket):
    texts = [f"good{n % 7} word{n}" for n in range(40)]
    tasks = {
        "класс": {"train": {"text": texts, "label": ["a", "b"] * 20}},
        "stars": {"train": {"text": texts, "label": [n % 7 / 2 for n in range(40)]}, "target": "score"},
    }
    space = {"tasks": tasks, "grid": {"model": ["ngram-linear"]}, "confirm": {"seeds": 1}}
    summary = api.run(space, f"{bucket}/study", in_process=True).summary
    assert summary["task"].to_pylist() == ["класс", "stars"]
    assert None not in summary["test_mean"].to_pylist()
    api.export(f"{bucket}/study", "model", task="класс")
    assert api.load_model("model").labels == ["a", "b"]


COUNTING_STARTS = """
import sys
from compalign_ray.cli import main
from compalign_ray.report import page
from compalign_ray.search.on_ray import executor, runtime
start = runtime._start
runtime._start = lambda *arguments: print("Ray starts") or start(*arguments)
executor.OnRay.searches_at_once = 2
page.render = lambda *_: ""
main(sys.argv[4:])
"""


def test_one_local_ray_runs_all_parts_with_the_numbers_of_parts_in_turn(tmp_path):
    """A task and a fold run side by side, and then the last fold."""
    prefix = [sys.executable, "-c", COUNTING_STARTS]
    command = finished(["run", "space.yaml", "--out", "new", "--cpus", "1"], tmp_path, prefix=prefix)
    assert command.stdout.count("Ray starts") == 1
    on_ray, in_turn = (read_study(out).snapshots() for out in ("new", "out"))
    assert list(map(numbers, on_ray.values())) == list(map(numbers, in_turn.values()))
