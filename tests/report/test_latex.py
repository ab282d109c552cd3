"""Compile tables with a real LaTeX, in a document that loads no package."""

import random
import re
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from compalign_ray import api
from compalign_ray.report.latex.floats import latex
from compalign_ray.report.printed import Column, PrintedTable, Role
from tests.report.made_up import MadeUp, guesses, write_study

AWKWARD = [
    "a_b & 5% $x$ #1",
    "{~^\\<>|}",
    '[x] *y --z "q" !`',
    "Zürich Łódź ąę «ð»",
    "λ 日本 ế 🙂",
    "\\end{table}\n\n%",
]
WORDS = ["lstm-classify", "align-embed-separate", "A+B+C", "gaussian(scale=0.5)", "none", "0.03", "W" * 40, *AWKWARD]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH; `make test` unpacks Debian's"),
]


def check_compiles(folder, body, options=""):
    """Compile twice, since the second pass reads what the first has written of captions and labels."""
    document = rf"\documentclass[{options}]{{article}}\begin{{document}}\listoftables {body}\end{{document}}"
    (folder / "paper.tex").write_text(document, encoding="utf-8")
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stdout
    log = (folder / "paper.log").read_text(errors="replace")
    assert not re.findall(r"Overfull.*|.*Warning: (?!Label.s. may).*|Missing character.*", log)


@pytest.mark.parametrize("options", ["", "12pt"])
def test_each_table_of_a_study_compiles_with_awkward_names(tmp_path, options):
    rng = np.random.default_rng(0)
    labels = np.arange(100) % 2
    cells = [MadeUp({"model": m, "views": v}, guesses(rng, labels, 0.7)) for m in AWKWARD[:4] for v in AWKWARD[4:]]
    out = write_study(tmp_path / "out", cells, labels, names=[" ".join(AWKWARD), "b"]).files.location
    tables = [api.table(out, name) for name in ("results", "effects", "differences")]
    tables.append(api.pivot(out, "views", "model"))
    check_compiles(
        tmp_path, r"See \ref{tab:generated-effects}." + "".join(table.to_latex() for table in tables), options
    )
    assert b"/Type3" not in (tmp_path / "paper.pdf").read_bytes()


def random_table(rng):
    count = rng.choice([1, 5, 60])
    columns = [Column(rng.choice(WORDS), rng.choices(WORDS, k=count), Role.NAME) for _ in range(rng.randrange(5))]
    for _ in range(rng.randint(1, 9)):
        texts = rng.choices(["0.953 ± 0.010†", "0.900", "-0.012 to +0.020", "<0.001", ""], k=count)
        role = rng.choice([Role.RESULT, Role.RESULT, Role.DETAIL, Role.OPTIONAL])
        columns.append(Column(rng.choice(WORDS), texts, role, bold=range(0, count, 2)))
    return PrintedTable("random", columns, "A caption of some words. " * 12, pa.table({}))


@pytest.mark.parametrize(("width", "options"), [(None, ""), (7.6, "twocolumn")])
def test_any_table_fits_the_page_and_loses_no_result(tmp_path, width, options):
    rng = random.Random(0)
    body = ""
    for number in range(15):
        table = random_table(rng)
        text = latex(table, f"tab:{number}", width)
        results = [column for column in table.columns if column.role is Role.RESULT]
        assert text.count("0.900") >= sum(column.texts.count("0.900") for column in results)
        assert not (width and "table*" in text)
        body += text + r"\clearpage"
    check_compiles(tmp_path, body, options)
