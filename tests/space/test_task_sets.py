"""Spaces with `tasks`."""

import pytest
import yaml

from compalign_ray.errors import InputError
from compalign_ray.space.loading import change_space, load_space
from compalign_ray.space.task_set import resolved_tasks

SPACE = """\
tasks:
  reviews: {format: table, train: a.csv}
  trees: {format: conllu}
  pairs:
    format: snli
embeddings: {A: {learn: 4}}
grid:
  model: [transition-parser, sum-of-words, cnn]
fixed: {lr: 0.01}
overrides:
  - {where: {task: pairs, model: cnn}, set: {lr: 0.5}}
confirm: {ensemble: true}
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "space.yaml").write_text(SPACE)
    return lambda *changes: load_space(tmp_path / "space.yaml", changes).tasks


def rates(task):
    return {cell.name: cell.trials[0]["lr"] for cell in task.cells}


def test_each_task_has_the_cells_that_suit_it_and_its_own_overrides(load, tmp_path):
    tasks = load()
    assert {name: rates(task) for name, task in tasks.items()} == {
        "reviews": {"sum-of-words": 0.01, "cnn": 0.01},
        "trees": {"transition-parser": 0.01},
        "pairs": {"sum-of-words": 0.01, "cnn": 0.5},
    }
    assert tasks["reviews"].space.task.train_files == [str(tmp_path / "a.csv")]
    assert tasks["reviews"].notes[0].startswith("This task runs without transition-parser, which needs")
    assert tasks["reviews"].reference == {"model": "sum-of-words"}
    assert [task.space.confirm.ensemble for task in tasks.values()] == [True, False, True]
    assert "This task runs without ensemble. Parsers' trees cannot be averaged." in tasks["trees"].notes


def test_a_cell_that_a_task_cannot_feed_is_left_out_of_it_alone(load):
    tasks = load("tasks.trees=null", "grid={model: [cnn], preprocess: [plain, given]}")
    assert list(rates(tasks["pairs"])) == ["cnn preprocess=plain", "cnn preprocess=given"]
    assert list(rates(tasks["reviews"])) == ["cnn preprocess=plain"]
    assert "runs without cnn preprocess=given. The format table gives no tokens" in tasks["reviews"].notes[0]


def test_the_stored_document_gives_the_same_spaces(load):
    spaces = {name: task.space for name, task in load().items()}
    document = yaml.safe_load(yaml.safe_dump(resolved_tasks(spaces), sort_keys=False))
    again = load_space(change_space(document, [])).tasks
    assert [(name, task.space.resolved()) for name, task in again.items()] == [
        (name, space.resolved()) for name, space in spaces.items()
    ]


def test_set_changes_one_task_or_all_and_adds_and_removes_them(load):
    tasks = load("tasks.*.limit.train=50", "tasks.trees.limit.train=9", "tasks.pairs=null", "tasks.新闻={format: imdb}")
    assert {name: task.space.task.limit.train for name, task in tasks.items()} == {
        "reviews": 50,
        "trees": 9,
        "新闻": None,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("tasks.pairs.metric=r2", "^--set: tasks.pairs.metric: This task is scored by"),
        ("tasks.pairs.format=null", "tasks.pairs.format: This key is required"),
        ("tasks.reviews.train=b.csv", "^--set: tasks.reviews.train: There is no file"),
        ("tasks.pair.metric=r2", "there is no task 'pair'. Did you mean 'pairs'"),
        ("task.metric=accuracy", r"`task` or `tasks`, and not both.*--set 'tasks\.\*\.metric=\.\.\.'"),
        ("fixed.input_noise=my_noise", "Choose from: .* as in my_noise:entry"),
        ("fixed.fusion=gated.py", "as in gated:entry"),
        ("grid.model=[my.pooling]", "as in my.pooling:entry"),
        ("tasks={format: imdb}", "Give each task under its name"),
        ("tasks={}", "Give each task under its name"),
        ("tasks={'../up': {format: imdb}}", "Name a task with"),
        ("tasks={'': {format: imdb}}", "Name a task with"),
        (f"tasks.{'x' * 49}={{format: imdb}}", "Name a task with"),
        ("tasks.Pairs={format: imdb}", "share a folder with pairs"),
        ("tasks.trees=null", "line 8: grid.model: transition-parser suits none of the tasks"),
        ("grid.model=[cnn]", "grid.model: Task trees: cnn is not a parser"),
        ("fixed.lr=fast", "^--set: fixed.lr: 'fast' is not valid"),
        ("overrides=[{where: {task: pair}, set: {lr: 1}}]", r"overrides\[0\].where.task: `tasks` has no task 'pair'"),
    ],
)
def test_a_fault_names_its_task_and_its_place(load, change, message):
    with pytest.raises(InputError, match=message):
        load(change)


@pytest.mark.parametrize("task", ["{a: {format: imdb}, b: {format: snli}}", "[{format: imdb}]"])
def test_several_tasks_under_task_are_sent_to_tasks(load, task):
    with pytest.raises(InputError, match=r"task: `task` holds the keys of one task. For several, write `tasks`"):
        load("tasks=null", f"task={task}")
