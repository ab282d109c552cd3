import csv
import io
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import precision_recall_fscore_support

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.report.effects import axis_effects
from compalign_ray.report.findings import cheapest_cell, find
from compalign_ray.report.limits import CostLimits, best_within
from compalign_ray.report.mistakes import kind_of
from compalign_ray.report.ranking import recommended_cell
from tests.report.made_up import MadeUp, guesses, write_study
from tests.support import invoke, read_study, run_here, tiny_space, write_csv

LABELS = np.arange(600) % 4


@pytest.fixture
def cells():
    """`lucky` won the search by luck, `slow` and `quick` are equally good, and `tiny` is quickest but poor."""
    rng = np.random.default_rng(0)
    good = guesses(rng, LABELS, 0.9)
    return [
        MadeUp({"model": "tiny"}, guesses(rng, LABELS, 0.5, 1), model_bytes=1000, predict_ms=0.01),
        MadeUp({"model": "lucky"}, guesses(rng, LABELS, 0.7), dev=0.7, search_dev=0.99, predict_ms=0.1),
        MadeUp({"model": "slow"}, good, dev=0.9, model_bytes=90_000_000, predict_ms=12.0),
        MadeUp({"model": "quick"}, np.roll(good, 4, 1), dev=0.89, model_bytes=3_100_000, predict_ms=0.42),
    ]


def test_the_answer_names_the_recommended_the_tied_and_the_cheapest(cells, tmp_path):
    study = write_study(tmp_path, cells, LABELS)
    tables = api.read(tmp_path)
    score = f"{(cells[2].predictions == LABELS).mean():.3f}"
    assert tables.verdict[0] == (
        f"The recommended cell is slow, the best on dev, with a test accuracy of "
        f"{score} on 600 examples. Tied with it for best is quick. The cheapest tied cell is "
        f"quick, which scores {score} and takes 0.42 ms a text and 3.1 MB, against 12 ms a text and 90.0 MB. "
        "The majority class scores 0.250."
    )
    summary = tables.summary.to_pydict()
    assert summary["tied_for_best"] == [False, False, True, True]
    assert summary["recommended"] == [False, False, True, False]
    assert (summary["dev_score"][1], summary["confirm_dev_score"][1]) == pytest.approx((0.99, 0.7))
    assert summary["model_bytes"] == [1000, None, 90_000_000, 3_100_000]
    assert summary["predict_ms"] == [0.01, 0.1, 12.0, 0.42]
    assert cheapest_cell(study, study.snapshot()).name == "quick"
    assert "| 3.1 MB | 0.42 ms |" in invoke("report", tmp_path, "--format", "markdown").stdout
    assert "& 3.1 MB & 0.42 ms" in invoke("report", tmp_path, "--format", "latex", "--width", 16).stdout
    assert ",True,3100000,0.42" in invoke("report", tmp_path, "--format", "csv").stdout


def test_no_cell_is_tied_for_best_while_the_recommended_one_has_too_few_seeds(cells, tmp_path):
    cells[2] = MadeUp({"model": "slow"}, cells[2].predictions[:2], dev=0.9)
    study = write_study(tmp_path, cells[:3], LABELS)
    assert find(study, study.snapshot()).tied == {}
    with pytest.raises(InputError, match="cannot say yet"):
        cheapest_cell(study, study.snapshot())


def test_a_limit_takes_the_best_cell_on_dev_that_keeps_to_it(cells, tmp_path):
    snapshot = write_study(tmp_path, cells, LABELS).snapshot()
    wanted = {(12, None): "slow", (1, None): "quick", (0.2, None): "lucky", (None, 3.1): "quick", (0.2, 5): "tiny"}
    assert {limits: best_within(snapshot, CostLimits(*limits)).name for limits in wanted} == wanted
    for options, message in [
        ({"max_ms": 0.001}, "--max-ms 0.001: no cell .* nearest is tiny, which takes 0.01 ms a text and 1.0 kB"),
        ({"max_mb": 5, "cell": "slow"}, "--cell and --max-mb each choose a cell"),
        ({"max_ms": float("nan")}, "--max-ms is nan. Give a number above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            api.export(tmp_path, tmp_path / "model", **options)


def test_a_cell_that_is_faster_only_by_the_noise_of_a_timing_is_not_the_cheapest(cells, tmp_path):
    cells[2].predict_ms = 0.45
    study = write_study(tmp_path, cells, LABELS)
    assert cheapest_cell(study, study.snapshot()).name == "slow"
    assert "No tied cell is clearly faster than the recommended one" in api.read(tmp_path).verdict[0]


@pytest.mark.slow
def test_a_narrow_terminal_loses_columns_and_breaks_no_number(cells, tmp_path):
    write_study(tmp_path, cells, LABELS)
    terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm", "NO_COLOR": "1"}
    wide, narrow = (invoke("report", tmp_path, env=terminal | {"COLUMNS": width}).stdout for width in ("200", "80"))
    assert "A wider terminal" not in wide
    assert "also gets these columns: p (Holm), difference." in narrow
    assert re.search(r"quick +0\.890 +0\.\d+ ± 0\.\d+ +yes +3\.1 MB +0\.42 ms", narrow)


def test_the_test_split_does_not_choose_but_may_disagree(cells, tmp_path):
    cells[1].dev = 0.95
    study = write_study(tmp_path, cells, LABELS)
    assert recommended_cell(study.snapshot()).name == "lucky"
    assert "it rules that cell out as the best, and leaves slow and quick." in api.read(tmp_path).verdict[0]


def test_a_cell_that_never_ran_is_neither_tied_nor_ruled_out(cells, tmp_path):
    write_study(tmp_path, [*cells[:3], MadeUp({"model": "dear"}, None)], LABELS)
    assert "(1 of the 4 cells could not be compared)" in invoke("report", tmp_path).stdout
    assert api.read(tmp_path).summary["tied_for_best"].to_pylist() == [False, False, True, None]


def test_without_timings_the_cheapest_is_refused_and_the_tied_are_named(cells, tmp_path):
    study = write_study(tmp_path, [MadeUp(cell.values, cell.predictions, cell.dev) for cell in cells], LABELS)
    with pytest.raises(InputError, match="tied for best: 'slow', 'quick'"):
        cheapest_cell(study, study.snapshot())


def test_an_axis_has_the_mean_effect_of_its_matched_pairs_without_the_ensemble(tmp_path):
    rng = np.random.default_rng(0)
    shares = {("a", "F"): 0.6, ("a", "G"): 0.7, ("b", "F"): 0.62, ("b", "G"): 0.72, ("b", "T"): 0.9}
    cells = [MadeUp({"model": m, "views": v}, guesses(rng, LABELS, share)) for (m, v), share in shares.items()]
    cells += [MadeUp({"model": name}, guesses(rng, LABELS, 0.8, 1)) for name in ("ngrams", "ensemble")]
    study = write_study(tmp_path, cells, LABELS)
    snapshot = study.snapshot()
    effects = {(e.value, e.baseline): e for e in axis_effects(snapshot.plan, find(study, snapshot).tested)}
    af, ag, bf, bg, bt, ngrams, _ = ((cell.predictions == LABELS).mean() for cell in cells)
    assert {key: effect.difference.delta for key, effect in effects.items()} == pytest.approx(
        {
            ("b", "a"): (bf - af + bg - ag) / 2,
            ("ngrams", "a"): ngrams - (af + ag) / 2,
            ("G", "F"): (ag - af + bg - bf) / 2,
            ("T", "F"): bt - bf,
        }
    )
    low, high = effects["G", "F"].difference.interval
    assert 0.04 < low < 0.1 < high < 0.16


def test_errors_by_class_by_pair_and_likely_mislabels(cells, tmp_path):
    for cell in cells:
        cell.predictions[:, :200] = LABELS[:200]
        cell.predictions[:, 7] = 1
    cells[2].predictions[:, 8] = 2
    study = write_study(tmp_path, cells, LABELS)
    snapshot = study.snapshot()
    tested = list(find(study, snapshot).tested.values())
    errors = kind_of(tested[0].runs).errors(tested, [{"text": str(n)} for n in range(600)], snapshot.plan.labels)
    predictions = cells[2].predictions[0]
    ours = [list(row.values())[1:] for row in sorted(errors.classes, key=lambda row: row["class"])]
    theirs = np.transpose(precision_recall_fscore_support(LABELS, predictions))
    np.testing.assert_allclose(np.array(ours, float), theirs, atol=5e-4)
    most = max(((n == LABELS) & (predictions == (n + 1) % 4)).sum() for n in range(4))
    assert errors.pairs[0]["errors"] == f"{most} of 150"
    assert f"class {predictions[int(errors.pairs[0]['text'])]}" == errors.pairs[0]["prediction"]
    assert [(row["example"], row["prediction"]) for row in errors.mislabels] == [(8, "class 1")]


def test_each_examples_predictions_are_a_file_and_a_csv(cells, tmp_path):
    names = ["=a", "b", "c", "d"]
    write_study(tmp_path, cells, LABELS, names=names)
    invoke("report", tmp_path)
    table = pq.read_table(tmp_path / "predictions.parquet").to_pydict()
    assert table["prediction"] == table["prediction of slow"] == [names[n] for n in cells[2].predictions[0]]
    assert table["prediction of tiny"] == [names[n] for n in cells[0].predictions[0]]
    rows = list(csv.DictReader(io.StringIO(invoke("report", tmp_path, "--format", "predictions").stdout)))
    assert (len(rows), rows[0]["example"], rows[0]["text"], rows[0]["label"]) == (600, "1", "text 1", "'=a")


def test_one_group_allows_no_test_and_says_so(cells, tmp_path):
    write_study(tmp_path, cells, LABELS, groups=np.zeros(600, int))
    assert "All test rows are in one group" in invoke("report", tmp_path).stdout
    assert api.read(tmp_path).summary["p_adjusted"].null_count == 4


def test_a_run_stores_the_groups_and_a_study_without_them_says_so(tmp_path):
    rows = [(f"good{n % 2} word{n}", f"label{n % 2}", f"author {n // 4}") for n in range(200)]
    table = write_csv(tmp_path / "rows.csv", [("text", "label", "author"), *rows])
    task = f"task={{format: table, train: {table}, group: author}}"
    snapshot = run_here(tiny_space(task, "grid={model: [ngram-linear]}", "fixed={}", "search={}"), tmp_path / "out")
    study = read_study(tmp_path / "out")
    assert find(study, snapshot).tested["ngram-linear"].runs.unit_sizes.tolist() == [4] * 6
    texts = tmp_path / "out/test-texts.parquet"
    pq.write_table(pq.read_table(texts).drop_columns("group"), texts)
    assert "does not hold the groups" in invoke("report", tmp_path / "out").stdout
