"""`compalign-search predict`"""

import csv
import io
import sys
from pathlib import Path
from typing import Any

import click

from compalign_ray.cli.options import saved_as, table_options


@click.command()
@click.argument("model_dir")
@click.argument("file", default="-")
@click.option("--lines/--table", default=None, help="Read a text from each line, or a table.  [default: by the file]")
@click.option(
    "--verbatim", is_flag=True, help="Put no apostrophe before text that a spreadsheet would run as a formula."
)
@table_options
def predict(model_dir: str, file: str, lines: bool | None, verbatim: bool, **saving: Any) -> None:
    """Print each row of FILE, or of stdin, as CSV with its prediction and probabilities.

    A parser reads plain lines or CoNLL-U, and prints CoNLL-U or Penn-style trees.
    """
    from compalign_ray.inference.classifier import TextClassifier
    from compalign_ray.inference.folder import read_description
    from compalign_ray.inference.parser import Parser
    from compalign_ray.inference.streaming import parse_file, predict_rows
    from compalign_ray.report.escaping import spreadsheet_text
    from compalign_ray.space.task import TREEBANKS

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    if read_description(Path(model_dir)).get("format") in TREEBANKS:
        sys.stdout.writelines(parse_file(Parser(model_dir), file, saved_as(saving), lines=lines))
        return
    rows = predict_rows(TextClassifier(model_dir), file, saved_as(saving), lines=lines)
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        rows if verbatim else (map(spreadsheet_text, row) for row in rows)
    )
