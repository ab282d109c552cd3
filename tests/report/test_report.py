import csv
import io
import re
import shutil

import pyarrow.parquet as pq
import pytest

from compalign_ray.inputs.demo import generate
from compalign_ray.report.escaping import spreadsheet_text
from tests.support import invoke, numbers, read_study, run_here, tiny_space

NAME = "<script>a_b & 5% \\x {=1+1} $#^~"


def report(out, *options):
    return invoke("report", out, *options).stdout


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A good and a useless learning rate for two models, with labels and a name that look like code."""
    folder = tmp_path_factory.mktemp("study")
    for split in ("train", "dev", "test"):
        text = generate(f"{split}.csv").read_text().replace("positive", "<script>").replace("negative", "=1+1")
        (folder / f"{split}.csv").write_text(text.replace("word", "<img src=x>"))
    changes = [
        *(f"task.{split}={folder / split}.csv" for split in ("train", "dev", "test")),
        f"name='{NAME}'",
        "task.limit={train: 320}",
        "grid={model: [sum-of-words, align-embed-separate], views: [A+B], lr: [1e-9, 0.03]}",
        "search={dropout: {uniform: [0, 0.1]}}",
        "fixed={hidden: 16, latent: 8, batch_size: 32}",
        "samples=3",
        "asha={max_epochs: 2, audit: 1}",
        "confirm={seeds: 3, reference: {lr: 1e-9}}",
    ]
    run_here(tiny_space(*changes), folder / "out")
    return folder / "out"


def test_each_cell_is_compared_with_its_own_reference(out):
    rows = {row["cell"]: row for row in pq.read_table(out / "summary.parquet").to_pylist()}
    for model in ("sum-of-words", "align-embed-separate"):
        reference, cell = rows[f"{model} A+B lr=1e-09"], rows[f"{model} A+B lr=0.03"]
        assert (reference["delta"], reference["p_adjusted"], cell["reference"]) == (None, None, reference["cell"])
        assert cell["delta"] == pytest.approx(cell["test_mean"] - reference["test_mean"])
        assert cell["delta_low"] < cell["delta"] < cell["delta_high"]
    assert rows["sum-of-words A+B lr=0.03"]["p_adjusted"] < 0.05
    assert "sum-of-words A+B lr=0.03 is better than sum-of-words A+B lr=1e-09" in report(out)


def test_audited_trials_finish_outside_the_competition(out):
    snapshot = read_study(out).snapshot()
    audits = [trial for trial in snapshot.trials() if trial.stage == "audit"]
    assert audits
    assert {t.repeats for t in audits} == {t.id for t in snapshot.trials() if snapshot.history(t).pruned}
    for trial in audits:
        (epochs, test), pruned = numbers(snapshot)[trial.id], numbers(snapshot)[trial.repeats][0]
        assert (len(epochs), epochs[:1], test) == (2, pruned, None)
    assert set(pq.read_table(out / "trials.parquet")["stage"].to_pylist()) == {"search", "confirm"}
    assert re.search(rf"beat their cell's winner: \d+/{len(audits)}", report(out))


def test_the_page_holds_every_part_loads_nothing_and_runs_nothing(out):
    page = (out / "report.html").read_text()
    for part in ("Models and views", "Differences", "Noise", "Learning curves", "tuning budget", "Consensus", "Errors"):
        assert re.search(f"<h2>[^<]*{part}", page)
    assert "12 for this page, and 0 for earlier" in page
    assert "&lt;script&gt;" in page
    assert "&lt;img src=x&gt;" in page
    assert "<script" not in page
    assert all(source.startswith('"data:') for source in re.findall(r"<[^>]*(?:src|href)=(\S+)", page))


def test_markdown_latex_and_csv_keep_text_as_text(out):
    assert r"\textless{}script\textgreater{}a\_b \& 5\% \textbackslash{}x" in report(out, "--format", "latex")
    assert r"\<script\>a\_b \& 5%" in report(out, "--format", "markdown")
    rows = list(csv.DictReader(io.StringIO(report(out, "--format", "csv"))))
    assert [float(row["test_mean"]) for row in rows] == pq.read_table(out / "summary.parquet")["test_mean"].to_pylist()
    assert [spreadsheet_text(cell) for cell in ("=1+1", "@a", "-1", "-1+1", -0.5)] == [
        "'=1+1",
        "'@a",
        "-1",
        "'-1+1",
        -0.5,
    ]


def test_a_carriage_return_in_a_name_starts_no_row(out, tmp_path):
    shutil.copytree(out, tmp_path / "out")
    plan = tmp_path / "out/plan.json"
    plan.write_text(plan.read_text().replace(" A+B lr=", "\\r=A+B lr="))
    text = invoke("report", tmp_path / "out", "--format", "csv").stdout_bytes.decode()
    assert [row[0].count("\r=") for row in csv.reader(io.StringIO(text, newline=""))] == [0, 1, 1, 1, 1]


@pytest.mark.slow
def test_a_report_in_mid_run_and_with_too_few_seeds(tmp_path):
    run_here(tiny_space(), tmp_path, steps=4)
    assert "incomplete" in report(tmp_path, "--to", tmp_path / "early.html")
    assert "so far" in (tmp_path / "early.html").read_text()
    run_here(tiny_space(), tmp_path)
    row = pq.read_table(tmp_path / "summary.parquet").to_pylist()[1]
    assert row["delta"] is not None
    assert row["delta_low"] is row["p_adjusted"] is None
    assert "set confirm.seeds to 3 or more" in report(tmp_path)
