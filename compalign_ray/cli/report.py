"""`compalign-search report`"""

import click


@click.command()
@click.argument("out")
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "markdown", "latex", "csv"]),
    default="html",
    help="html writes OUT/report.html. The others print the main table.",
)
@click.option("--to", metavar="FILE|s3://…|-", help="Write to this file instead, or with - to stdout.")
def report(out: str, form: str, to: str | None) -> None:
    """Report on the study in OUT, also while it runs."""
    from compalign_ray.cli.paths import STDOUT, check_destination, write_file
    from compalign_ray.cli.results import print_results
    from compalign_ray.report.findings import compare
    from compalign_ray.report.formats import FORMATS
    from compalign_ray.report.page import render
    from compalign_ray.store.location import open_files
    from compalign_ray.store.study import PAGE, Study

    if to:
        check_destination(to, "--to")
    study = Study(open_files(out))
    snapshot = study.snapshot()
    comparisons = compare(study, snapshot)
    if form == "html":
        text = render(study, snapshot, comparisons)
    else:
        text = FORMATS[form](snapshot, comparisons)
        to = to or "-"
    if to:
        write_file(to, text)
    else:
        study.files.write(PAGE, text.encode())
    if to in STDOUT:
        return
    if form == "html":
        print_results(snapshot, out, comparisons)
    click.echo(f"Wrote {to or study.files.place(PAGE)}")
