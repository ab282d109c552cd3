import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

from compalign_ray import api
from compalign_ray.report.across.tables import printed_tables
from compalign_ray.report.across.verdict import answer, notes
from compalign_ray.report.all_tasks import AllTasks, write_all_tasks
from compalign_ray.report.latex.layout import fitted
from compalign_ray.report.statistics import holm
from compalign_ray.store.location import open_files
from compalign_ray.store.opening import open_study
from compalign_ray.store.tasks import StudyOfTasks
from tests.report.made_up import MadeUp, guesses, write_study
from tests.support import invoke

LABELS = np.arange(400) % 4
GAINS = [0.3, 0.3, 0.3, 0.0, 0.0, -0.2]
"""What `patchy` gains on each task. It is better on these six, and could be no better at large."""


def cells_of(number, seeds=3, **shares):
    rng = np.random.default_rng(number)
    return [MadeUp({"model": name}, guesses(rng, LABELS, share, seeds)) for name, share in shares.items()]


def write_tasks(out, tasks, waiting=(), metrics=None):
    space = {"name": "several", "tasks": {name: {} for name in (*tasks, *waiting)}}
    StudyOfTasks.declare(open_files(str(out)), space, 0, {})
    for name, cells in tasks.items():
        write_study(out / "tasks" / name, cells, LABELS, metric=(metrics or {}).get(name, "accuracy"))
    return AllTasks.read(open_study(str(out)))


@pytest.fixture(scope="module")
def six(tmp_path_factory):
    out = tmp_path_factory.mktemp("six")
    tasks = {f"t{n}": cells_of(n, plain=0.6, patchy=0.6 + gain, steady=0.8) for n, gain in enumerate(GAINS)}
    scores = np.array([[(cell.predictions == LABELS).mean() for cell in cells] for cells in tasks.values()])
    return out, write_tasks(out, tasks), scores


def test_the_two_claims_are_kept_apart(six):
    out, tasks, scores = six
    patchy, steady = tasks.across.differences
    assert (patchy.record, patchy.these.resolved, patchy.like_these.resolved) == ((3, 2, 1), True, False)
    assert (steady.record, steady.these.resolved, steady.like_these.resolved) == ((6, 0, 0), True, True)
    assert patchy.like_these.difference.p == pytest.approx(stats.ttest_rel(scores[:, 1], scores[:, 0]).pvalue, rel=0.01)
    assert [it.these.p_adjusted for it in (patchy, steady)] == holm([it.these.difference.p for it in (patchy, steady)])
    assert patchy.by_task == {name: it.findings.comparisons["patchy"] for name, it in tasks.results.items()}
    head, _, unresolved = api.read(out).verdict
    assert head == (
        f"On these 6 tasks, steady has the best mean test accuracy, {scores[:, 2].mean():.3f}. The test splits rule "
        "out every other cell as the best. On tasks like these, patchy could be the best too."
    )
    assert "On these 6 tasks it is better (" in unresolved
    assert "On tasks like these it is not resolved (" in unresolved
    assert f"it would need {100 * patchy.like_these.difference.margin():.1f} points" in unresolved


@pytest.mark.slow
def test_the_top_folder_gets_the_table_of_cells_and_the_page(six):
    out, tasks, scores = six
    write_all_tasks(tasks)
    table = pq.read_table(out / "across.parquet")
    assert table.equals(api.read(out).across)
    columns = table.to_pydict()
    assert columns["mean_rank"] == pytest.approx(stats.rankdata(-scores, axis=1).mean(0))
    assert columns["test_mean"] == pytest.approx(scores.mean(0))
    assert (columns["tied_for_best"], columns["tied_like_these"]) == ([False, False, True], [False, True, True])
    page = (out / "report.html").read_text()
    assert all(part in page for part in ("Cells by tasks", "On tasks like these</h3>", 'href="./tasks/t5/report.html"'))


@pytest.mark.slow
def test_every_format_gives_the_tables(six, tmp_path):
    out, _, scores = six
    mean = f"{scores[:, 2].mean():.3f}"
    assert f"**{mean}‡**" in invoke("report", out, "--format", "markdown").output
    assert rf"\textbf{{{mean}" in invoke("report", out, "--format", "latex").output
    pairs = list(csv.DictReader(io.StringIO(invoke("report", out, "--format", "csv", "--table", "pairs").output)))
    assert [(row["cell"], row["reference"], row["wins"]) for row in pairs] == [
        ("patchy", "plain", "3"),
        ("steady", "plain", "6"),
        ("steady", "patchy", "3"),
    ]
    assert api.pivot(out, "model", "task").numbers["t0"].to_pylist() == pytest.approx(scores[0])
    assert "--task: t0, t1" in invoke("report", out, "--format", "predictions", code=2).output
    shown = invoke("report", out, "--to", tmp_path / "page.html").output
    assert "Resolved at 5%, after Holm's correction: 2 of 2 on these tasks, and 1 of 2 on tasks like these." in shown
    assert "differences-on-tasks-like-these.pdf" in api.save_figures(out, tmp_path / "figures")


def test_an_effect_is_the_mean_over_tasks_of_the_pairs_that_each_task_has(tmp_path):
    rng = np.random.default_rng(0)
    grid = [{"model": model, "noise": noise} for model in ("a", "b") for noise in ("none", "loud")]
    tasks = {
        name: [MadeUp(values, guesses(rng, LABELS, 0.6 if values["noise"] == "loud" else 0.8)) for values in some]
        for name, some in {"whole": grid, "part": grid[:3]}.items()
    }
    whole, part = ([(cell.predictions == LABELS).mean() for cell in cells] for cells in tasks.values())
    _, noise = write_tasks(tmp_path, tasks).across.effects
    assert (noise.title, noise.record) == ("noise: loud against none", (0, 0, 2))
    assert noise.these.delta == pytest.approx(((whole[1] - whole[0] + whole[3] - whole[2]) / 2 + part[1] - part[0]) / 2)
    table = api.table(tmp_path, "effects")
    assert table.numbers["like_these_low"].null_count == 2
    assert "Fewer than 6 tasks are too few for a claim on tasks like these." in table.to_markdown()


def test_a_cell_that_lacks_a_task_is_compared_on_the_rest_and_is_not_ranked(tmp_path):
    tasks = {"easy": cells_of(0, plain=0.7, good=0.8, tree=0.95), "hard": cells_of(1, plain=0.3, good=0.4)}
    across = write_tasks(tmp_path, tasks, waiting=["later"], metrics={"hard": "macro-f1"}).across
    assert (across.mean_ranks, across.tied) == ({"plain": 2, "good": 1}, {"plain": False, "good": True})
    assert list(across.differences[1].by_task) == ["easy"]
    assert answer(across).endswith(
        " The test splits rule out every other cell that was compared as the best (1 of the 3 cells could not be "
        "compared on every task). There are too few tasks to say what is best on tasks like these, which takes 6 or "
        "more. Not ranked for lack of some task, but ahead of it on the rest: tree."
    )
    unscored, metrics = notes(across)
    assert (unscored.endswith("left out: later."), "accuracy and macro-f1" in metrics) == (True, True)
    assert "| easy (accuracy) | hard (macro-f1) |" in api.table(tmp_path).to_markdown()
    assert "so far" in answer(across)


def test_no_cell_is_tied_for_best_while_the_leader_has_too_few_seeds(tmp_path):
    tasks = {name: [*cells_of(n, plain=0.5, other=0.5), *cells_of(9, 2, best=0.9)] for n, name in enumerate("ab")}
    across = write_tasks(tmp_path, tasks).across
    best = across.differences[1]
    assert (across.tied, across.mean_ranks["best"], best.record, best.these.interval) == ({}, 1, None, None)
    assert best.these.delta == pytest.approx(0.4, abs=0.05)


def test_a_cell_that_collapsed_on_every_task_is_not_the_best(tmp_path):
    tasks = {name: cells_of(n, plain=0.5, stuck=0.9) for n, name in enumerate("ab")}
    for _, stuck in tasks.values():
        stuck.collapsed = (0, 1, 2)
    assert write_tasks(tmp_path, tasks).across.tied == {"plain": True, "stuck": False}


@pytest.mark.parametrize(
    ("tasks", "start"),
    [
        ({"a": [MadeUp({"model": "x"}, None)]}, "No task has a test score"),
        ({"a": cells_of(0, x=0.5), "b": cells_of(1, y=0.5)}, "No cell has a test score on every task"),
        ({"a": cells_of(0, x=0.5)}, "On this one task, x has the best mean"),
    ],
)
@pytest.mark.slow
def test_a_study_with_nothing_to_compare_still_has_its_report(tasks, start, tmp_path):
    write_all_tasks(write_tasks(tmp_path, tasks))
    assert start in (tmp_path / "report.html").read_text()
    assert start in invoke("report", tmp_path, "--to", tmp_path / "page.html").output
    assert r"\end{tabular}" in invoke("report", tmp_path, "--format", "latex").output


def test_a_table_says_by_itself_that_metrics_differ_and_seeds_are_few(tmp_path):
    tasks = {"a": cells_of(0, plain=0.6, steady=0.8), "b": cells_of(1, seeds=2, plain=0.6, steady=0.8)}
    write_tasks(tmp_path, tasks, metrics={"b": "macro-f1"})
    tables = [api.table(tmp_path, "results"), api.table(tmp_path, "pairs"), api.pivot(tmp_path, "model", "task")]
    assert all("accuracy on a; macro-f1 on b" in table.to_markdown() for table in tables)
    results = invoke("report", tmp_path, "--format", "markdown", "--columns", "model,b").stdout
    assert results.count("§") == 3
    assert "§ has fewer than 3 seeds" in results


@pytest.mark.parametrize("width", range(200, 400, 25))
def test_a_split_table_keeps_a_p_value_beside_its_interval(six, width):
    columns = printed_tables(six[1].across)["pairs"].columns
    for panel in fitted(columns, width):
        headings = [column.column.heading for column in panel]
        assert "p (these)" not in headings or "on these tasks" in headings
        assert "p (like these)" not in headings or "on tasks like these" in headings
