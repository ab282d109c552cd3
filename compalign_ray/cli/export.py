"""`compalign-search export`"""

import shlex

import click


@click.command()
@click.argument("out")
@click.argument("model_dir")
@click.option("--task", metavar="NAME", help="The task whose model to export, of a study that has several.")
@click.option("--cell", help="The cell to export, as `plan` names it.  [default: the recommended one]")
@click.option("--cheapest", is_flag=True, help="Export the fastest of the cells that are tied for best.")
@click.option("--max-ms", type=float, help="Export the best cell that takes at most so many milliseconds a text.")
@click.option("--max-mb", type=float, help="Export the best cell that takes at most so many megabytes.")
@click.option(
    "--refit/--no-refit",
    default=None,
    help="Train the model again on train and dev together, or keep the study's weights.  [default: refit, unless "
    "that is impossible or would take over 15 minutes]",
)
@click.option(
    "--format",
    type=click.Choice(["torch", "onnx", "onnx-int8"]),
    default="torch",
    help="Add ONNX graphs and a predict.py that needs no torch, perhaps with the encoders in int8.",
)
@click.option(
    "--words",
    type=click.IntRange(min=0),
    default=100_000,
    show_default=True,
    help="Each view's commonest words to include.",
)
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Say where an input is now, as in task.train=a.csv."
)
def export(
    out: str,
    model_dir: str,
    task: str | None,
    cell: str | None,
    cheapest: bool,
    max_ms: float | None,
    max_mb: float | None,
    refit: bool | None,
    format: str,
    words: int,
    changes: tuple[str, ...],
) -> None:
    """Write the best model of the study in OUT to MODEL_DIR, a folder or s3://…, where it stands alone."""
    from rich.filesize import decimal

    from compalign_ray.cli.display import terminal
    from compalign_ray.export.exporting import export_model
    from compalign_ray.report.limits import CostLimits

    limits = CostLimits(max_ms, max_mb)
    with terminal() as reporter:
        exported = export_model(
            out,
            model_dir,
            cell,
            words,
            changes,
            reporter,
            task=task,
            cheapest=cheapest,
            limits=limits,
            refit=refit,
            format=format,
        )
    model = exported.description
    scores = ", ".join(
        f"{split} {score:.3f}" for split in ("dev", "test") if (score := model[f"{split}_score"]) is not None
    )
    if "folds" in model:
        scores += f", pooled over {model['folds']} folds"
    refitted = f", refitted on {model['refit']['examples']:,} examples," if "refit" in model else ""
    click.echo(f"Wrote {model['cell']} ({scores}){refitted} to {model_dir}: {decimal(exported.size)}. To use it:")
    click.echo(f"  {shlex.join(['compalign-search', 'predict', model_dir, 'FILE'])}")
    if format != "torch":
        script = shlex.quote(f"{model_dir.rstrip('/')}/predict.py")
        click.echo(f"Or, with only its requirements.txt installed:\n  python {script} FILE")
