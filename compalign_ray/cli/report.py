"""`compalign-search report`"""

from pathlib import PurePath

import click

_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".csv": "csv"}


@click.command()
@click.argument("out")
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "markdown", "latex", "csv", "predictions"]),
    help="html writes OUT/report.html. predictions prints each test example as CSV, and the others the main table. "
    "Left out, it follows the suffix of --to, or is html.",
)
@click.option("--to", metavar="FILE|s3://…|-", help="Write to this file instead, or with - to stdout.")
@click.option("--latest", is_flag=True, help="Show a run that is going or has stopped, not the last finished results.")
def report(out: str, form: str | None, to: str | None, latest: bool) -> None:
    """Report on the study in OUT, also while it runs."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import STDOUT, check_destination, write_file
    from compalign_ray.cli.results import print_results
    from compalign_ray.report.findings import find
    from compalign_ray.report.formats import FORMATS, csv_text
    from compalign_ray.report.page import render
    from compalign_ray.report.predictions import predictions_table
    from compalign_ray.report.results import write_page
    from compalign_ray.store.folds import open_study
    from compalign_ray.store.study import PAGE

    form = form or _BY_SUFFIX.get(PurePath(to or "").suffix.lower(), "html")
    if to:
        check_destination(to, "--to")
    with terminal() as reporter:
        study = open_study(out, reporter, latest=latest)
    snapshot = study.snapshot()
    findings = find(study, snapshot)
    if form != "html":
        to = to or "-"
    if not to:
        write_page(study, snapshot, findings)
    elif form == "html":
        write_file(to, render(study, snapshot, findings))
    elif form == "predictions":
        write_file(to, csv_text(predictions_table(study, snapshot, findings)))
    else:
        write_file(to, FORMATS[form](snapshot, findings))
    if to in STDOUT:
        return
    if form == "html":
        print_results(snapshot, out, findings)
    click.echo(f"Wrote {to or study.files.place(PAGE)}")
