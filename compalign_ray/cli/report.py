"""`compalign-search report`"""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from compalign_ray.errors import InputError

if TYPE_CHECKING:
    from compalign_ray.report.across.outputs import AllTasksOutputs
    from compalign_ray.report.outputs import OneTaskOutputs, Outputs

_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
_TABLE_FORMATS = tuple(_BY_SUFFIX.values())


def _names(text: str | None) -> list[str]:
    """Split at the commas that are not in brackets, where those of a value's options are."""
    return [] if text is None else [name.strip() for name in re.split(r",(?![^()]*\))", text)]


@dataclass(frozen=True)
class TableChoice:
    """The options that say which table to print, and how."""

    table: str | None
    pivot: tuple[str, str] | None
    columns: str | None
    label: str | None
    width: float | None

    @property
    def is_made(self) -> bool:
        return (self.table, self.pivot, self.columns) != (None, None, None)

    def check(self, form: str | None) -> None:
        if self.table is not None and self.pivot:
            raise InputError("--table and --pivot each choose a table. Give one of them.")
        if self.is_made and form == "predictions":
            raise InputError("--format predictions has no --table, --pivot or --columns. Leave them out.")
        if (self.label, self.width) != (None, None) and form != "latex":
            raise InputError("--label and --width are for LaTeX. Add --format latex, or --to FILE.tex.")

    def show(self, outputs: "Outputs", form: str | None, to: str) -> None:
        """Write the table in a format, or without one print it for the terminal."""
        from compalign_ray.cli.paths import write_file
        from compalign_ray.cli.results import print_printed
        from compalign_ray.report.formats import written

        if self.pivot:
            table = outputs.pivot(_names(self.pivot[0]), self.pivot[1])
        else:
            table = outputs.table("results" if self.table is None else self.table)
        if form:
            write_file(to, written(table, form, _names(self.columns), self.label, self.width))
        else:
            print_printed(table.tidied(_names(self.columns)))


@click.command()
@click.argument("out")
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", *_TABLE_FORMATS, "predictions"]),
    help="html writes OUT/report.html. predictions prints each test example as CSV, and the others a table. "
    "Left out, it follows the suffix of --to, or is html.",
)
@click.option("--to", metavar="FILE|s3://…|-", help="Write to this file instead, or with - to stdout.")
@click.option(
    "--table", metavar="NAME", help="Give only this table: results, effects, differences, or pairs over tasks."
)
@click.option("--pivot", nargs=2, metavar="ROWS COLUMNS", help="Give only the test scores by two axes of the grid.")
@click.option("--columns", metavar="A,B,…", help="Keep these columns of the table, in this order.")
@click.option("--label", help="The LaTeX table's label, such as tab:results.")
@click.option("--width", type=float, metavar="CM", help="The width that a LaTeX table may take.  [default: 12.1]")
@click.option("--figures", metavar="FOLDER|s3://…", help="Save each figure there as a PDF.")
@click.option("--task", metavar="NAME", help="Report on this task alone, of a study that has several.")
@click.option("--latest", is_flag=True, help="Show a run that is going or has stopped, not the last finished results.")
def report(
    out: str, form: str | None, to: str | None, figures: str | None, task: str | None, latest: bool, **table: Any
) -> None:
    """Report on the study in OUT, also while it runs."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import STDOUT, check_destination, write_file
    from compalign_ray.report.across.outputs import outputs_of
    from compalign_ray.report.formats import csv_text
    from compalign_ray.store.opening import open_study

    choice = TableChoice(**table)
    if to:
        check_destination(to, "--to")
        form = form or _BY_SUFFIX.get(PurePath(to).suffix.lower(), "html")
    choice.check(form)
    _check_folder(figures)
    with terminal() as reporter:
        outputs = outputs_of(open_study(out, reporter, latest=latest, task=task))
    if choice.is_made or form in _TABLE_FORMATS:
        choice.show(outputs, form, to or "-")
    elif form == "predictions":
        write_file(to or "-", csv_text(outputs.predictions()))
    elif form or not figures:
        _show_page(outputs, out, to)
    if to and to not in STDOUT:
        click.echo(f"Wrote {to}")
    if figures:
        outputs.save_figures(figures)
        click.echo(f"Wrote the figures to {figures}", err=True)


def _check_folder(figures: str | None) -> None:
    if figures is not None and (figures in ("", "-") or figures.lower().endswith(".pdf") or os.path.isfile(figures)):
        raise InputError(f"--figures: {figures!r} is no folder. Name one, which gets a PDF for each figure.")


def _show_page(outputs: "OneTaskOutputs | AllTasksOutputs", out: str, to: str | None) -> None:
    from compalign_ray.cli.across import print_across
    from compalign_ray.cli.paths import STDOUT, write_file
    from compalign_ray.cli.results import print_results
    from compalign_ray.report.outputs import OneTaskOutputs
    from compalign_ray.store.study import PAGE

    if to:
        write_file(to, outputs.page())
    else:
        outputs.write_page()
    if to in STDOUT:
        return
    if isinstance(outputs, OneTaskOutputs):
        print_results(outputs.snapshot, out, outputs.findings)
    else:
        print_across(outputs.across)
    if not to:
        click.echo(f"Wrote {outputs.study.files.place(PAGE)}")
