"""`compalign-search export`"""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument("out")
@click.argument("model_dir", type=click.Path(path_type=Path))
@click.option("--cell", help="The cell to export, as `plan` names it.  [default: the best on dev]")
@click.option(
    "--words",
    type=click.IntRange(min=0),
    default=100_000,
    show_default=True,
    help="Each view's commonest words to include.",
)
def export(out: str, model_dir: Path, cell: str | None, words: int) -> None:
    """Write the best model of the study in OUT to MODEL_DIR, where it stands alone."""
    from rich.filesize import decimal

    from compalign_ray.cli.display import terminal
    from compalign_ray.export.writing import export_model

    with terminal() as reporter:
        model = export_model(out, model_dir, cell, words, reporter)
    size = decimal(sum(path.stat().st_size for path in model_dir.expanduser().rglob("*") if path.is_file()))
    scores = ", ".join(
        f"{split} {score:.3f}" for split in ("dev", "test") if (score := model[f"{split}_score"]) is not None
    )
    click.echo(f"Wrote {model['cell']} ({scores}) to {model_dir}: {size}. To use it:")
    click.echo(f"  {shlex.join(['compalign-search', 'predict', str(model_dir), 'FILE'])}")
