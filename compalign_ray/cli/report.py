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
@click.option("--to", type=click.Path(dir_okay=False), help="Write to this file instead.")
def report(out: str, form: str, to: str | None) -> None:
    """Report on the study in OUT, also while it runs."""
    from pathlib import Path

    from compalign_ray.cli.results import print_results
    from compalign_ray.report.findings import compare
    from compalign_ray.report.formats import FORMATS
    from compalign_ray.report.page import render
    from compalign_ray.store.disk import DiskFiles
    from compalign_ray.store.location import open_files
    from compalign_ray.store.study import PAGE, Study

    study = Study(open_files(out))
    snapshot = study.snapshot()
    comparisons = compare(study, snapshot)
    text = render(study, snapshot, comparisons) if form == "html" else FORMATS[form](snapshot, comparisons)
    if form != "html" and not to:
        click.echo(text, nl=False)
        return
    files, name = (DiskFiles(Path(to).parent), Path(to).name) if to else (study.files, PAGE)
    files.write(name, text.encode())
    if form == "html":
        print_results(snapshot, out, comparisons)
    click.echo(f"Wrote {files.place(name)}")
