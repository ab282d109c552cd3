"""`compalign-search evaluate`"""

import json
from typing import Any

import click

from compalign_ray.cli.options import json_option, saved_as, table_options
from compalign_ray.errors import InputError


@click.command()
@click.argument("model_dirs", nargs=-1, required=True, metavar="MODEL_DIR...")
@click.argument("file")
@click.option(
    "--label",
    "label_columns",
    multiple=True,
    metavar="COLUMN",
    help="The column of the labels, or each label's column of 0 and 1.  [default: as in the study]",
)
@click.option("--metric", help="The metric to compare by.  [default: the first model's]")
@click.option("--all-rows", is_flag=True, help="Also score the rows that a model was trained or tuned on.")
@json_option
@table_options
def evaluate(
    model_dirs: tuple[str, ...],
    file: str,
    label_columns: tuple[str, ...],
    metric: str | None,
    all_rows: bool,
    as_json: bool,
    **saving: Any,
) -> None:
    """Score each exported model on the labelled FILE, by class too, and compare each with the first."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.cli.paths import local_copy_or_stdin
    from compalign_ray.cli.results import print_table
    from compalign_ray.evaluation.files import evaluate_file, load_for_evaluation

    if len(set(model_dirs)) < len(model_dirs):
        raise InputError("A model is given twice. Give each once.")
    options = saved_as(saving)
    with local_copy_or_stdin(file) as path, terminal() as reporter:
        models = {folder: load_for_evaluation(folder, reporter) for folder in model_dirs}
        found = evaluate_file(
            models, path, options, reporter, label_columns=label_columns, metric=metric, all_rows=all_rows
        )
    if as_json:
        click.echo(json.dumps(found.as_json(), indent=2))
        return
    if len(found.classes):
        print_table(*found.printed_classes())
        click.echo()
    print_table(*found.printed_scores())
    for paragraph in ([f"The scores are on {found.examples:,} rows.", *found.notes], found.verdict):
        if paragraph:
            click.echo("\n".join(["", *paragraph]))
