import csv
import io
import re

import numpy as np
import pyarrow as pa
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.report.latex.floats import latex
from compalign_ray.report.printed import Column, PrintedTable, Role
from tests.report.made_up import MadeUp, guesses, write_study
from tests.support import invoke

LABELS = np.arange(400) % 4
SHARES = {("a", "F"): 0.5, ("a", "G"): 0.7, ("b", "F"): 0.51, ("b", "G"): 0.71}


@pytest.fixture(scope="module")
def cells():
    """The views matter and the model does not. Each has two rates, of which the second is far better."""
    rng = np.random.default_rng(0)
    made = []
    for (model, views), share in SHARES.items():
        for rate, gain in ((0.1, 0), (0.3, 0.2)):
            values = {"model": model, "views": views, "lr": rate, "fusion": "average"}
            made.append(
                MadeUp(values, guesses(rng, LABELS, share + gain), share + gain, model_bytes=1000 + len(made) * 1000)
            )
    return made


@pytest.fixture(scope="module")
def out(cells, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_study(folder, cells, LABELS)
    return folder


def mean_score(cells, **values):
    return np.mean([cell.predictions == LABELS for cell in cells if values.items() <= cell.values.items()])


def report(out, *options):
    return invoke("report", out, *options).stdout


def test_effects_have_the_same_numbers_in_every_format(cells, out):
    expected = mean_score(cells, views="G") - mean_score(cells, views="F")
    table = api.table(out, "effects")
    model, views, rate = table.numbers.to_pylist()
    assert (views["axis"], views["value"], views["against"], views["pairs"]) == ("views", "G", "F", 4)
    assert views["delta"] == pytest.approx(expected)
    assert model["delta_low"] < 0 < min(model["delta_high"], views["delta_low"], rate["delta_low"])
    row = list(csv.DictReader(io.StringIO(report(out, "--table", "effects", "--format", "csv"))))[1]
    assert float(row["delta_high"]) == views["delta_high"]
    delta, interval = f"{expected:+.3f}", f"{views['delta_low']:+.3f} to {views['delta_high']:+.3f}"
    assert f"| views | G | F | **{delta}** | {interval} |" in table.to_markdown()
    assert rf"views & G & F & \textbf{{{delta}}} & {interval} \\" in table.to_latex()
    assert f"<td><b>{delta}</b></td><td>{interval}</td>" in report(out, "--table", "effects", "--format", "html")
    assert f"{delta} *" in report(out, "--table", "effects")
    assert table.to_latex().count(r"\textbf") == 2


def test_a_pivot_averages_over_the_other_axes_and_says_so(cells, out):
    table = api.pivot(out, "model", "lr")
    assert table.numbers.to_pylist() == [
        {
            "model": model,
            **{f"lr={rate}": pytest.approx(mean_score(cells, model=model, lr=rate)) for rate in (0.1, 0.3)},
        }
        for model in "ab"
    ]
    assert "the mean of its cells, over views." in table.to_markdown()
    assert not re.search(r"\*\*|±", table.to_markdown())
    whole = report(out, "--pivot", "model,views", "lr", "--format", "markdown")
    best = [mean_score(cells, model=model, views="G", lr=0.3) for model in "ab"]
    assert list(map(float, re.findall(r"\*\*(\S+) ± ", whole))) == pytest.approx(best, abs=0.001)


def test_a_pivot_marks_what_is_missing_or_collapsed_and_counts_no_ensemble_twice(tmp_path):
    right, wrong = np.tile(LABELS, (3, 1)), np.zeros((3, len(LABELS)), int)
    cells = [
        MadeUp({"model": "a", "views": "F", "lr": 1}, right),
        MadeUp({"model": "b", "views": "F", "lr": 1}, None),
        MadeUp({"model": "a", "views": "G", "lr": 1}, wrong, collapsed=(0, 1, 2)),
        MadeUp({"model": "ngrams"}, wrong[:1]),
        MadeUp({"model": "ensemble"}, right),
    ]
    write_study(tmp_path, cells, LABELS)
    lines = api.pivot(tmp_path, "views", "lr").to_markdown().splitlines()
    assert lines[0] == "| views | lr=1 | n/a |"
    assert lines[2:5] == ["| F | 1.000‡ |  |", "| G | 0.250† |  |", "| n/a |  | 0.250 |"]


def test_latex_drops_constant_columns_bolds_the_tied_and_has_a_label(out):
    text = report(out, "--format", "latex")
    assert "& fusion" not in text
    assert "Every row has fusion average." in text
    assert r"\label{tab:generated-results}" in text
    assert re.findall(r"^(\w) & (\w) & (\S+) &.*textbf", text, re.M) == [("a", "G", "0.3"), ("b", "G", "0.3")]
    chosen = report(out, "--format", "latex", "--columns", "size, model,fusion", "--label", "tab:mine")
    assert r"size & model & fusion \\" in chosen
    assert r"\label{tab:mine}" in chosen
    assert "Every row" not in chosen
    assert "Bold" not in chosen


def test_the_differences_are_those_of_the_summary(out):
    names = ["cell", "reference", "delta", "delta_low", "delta_high", "p_adjusted"]
    assert api.table(out, "differences").numbers.to_pylist() == api.read(out).summary.select(names).to_pylist()[1:]
    assert report(out, "--format", "csv", "--columns", "seeds,model").startswith("seeds,model\n3,a\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--table efects", "Did you mean 'effects'?"),
        ("--pivot modle views", "Did you mean 'model'?"),
        ("--pivot model model", "names 'model' twice"),
        ("--columns model,siz", "Did you mean 'size'?"),
        ("--table effects --pivot model views", "Give one of them"),
        ("--format predictions --columns text", "Leave them out"),
        ("--label tab:a", "Add --format latex"),
        ("--format latex --label a}b", "cannot take the label"),
        ("--format latex --width nan", "Give a width from 5"),
        ("--figures one.pdf", "is no folder"),
    ],
)
def test_a_wrong_option_gets_its_fix(out, options, message):
    assert message in invoke("report", out, *options.split(), code=2).stderr


def test_a_table_without_rows_says_what_it_needs(cells, tmp_path):
    write_study(tmp_path, cells[:1], LABELS)
    with pytest.raises(InputError, match="needs two cells"):
        api.table(tmp_path, "effects")


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_figures_embed_true_type_and_keep_names_as_text(cells, tmp_path):
    names = ["../a", r"$\nonsense{$ 日本"]
    made = [
        MadeUp({"model": name}, cell.predictions, model_bytes=1000) for name, cell in zip(names, cells, strict=False)
    ]
    write_study(tmp_path / "out", made, LABELS)
    invoke("report", tmp_path / "out", "--figures", tmp_path / "figures")
    saved = {path.stem: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert saved.keys() == {"effects", "differences", "score-by-size", "curves-1-a", "curves-2-nonsense"}
    for pdf in saved.values():
        assert b"/FontFile2" in pdf
        assert not re.search(rb"/Type3|/Subtype /Image", pdf)
    assert not (tmp_path / "out/report.html").exists()


def test_a_narrow_page_keeps_every_score_and_explains_only_the_columns_that_it_shows():
    scores = [Column(f"task {n}", ["0.900 ± 0.010", "0.800 ± 0.020"]) for n in range(6)]
    spare = Column("a spare column", ["1000000", "2000000"], Role.OPTIONAL, note="It is spare.")
    table = PrintedTable("t", [Column("model", ["a", "b"], Role.NAME), *scores, spare], "Scores.", pa.table({}))
    wide, narrow, split = (latex(table, width=width) for width in (20, 9, 5))
    assert r"\caption{Scores. It is spare.}" in wide
    assert narrow.startswith("% Left out to fit 9 cm: a spare column.")
    assert r"\caption{Scores.}" in narrow
    assert [text.count("\nmodel & ") for text in (wide, narrow, split)] == [1, 1, 2]
    assert [text.count(r"\pm 0.020") for text in (wide, narrow, split)] == [6, 6, 6]
