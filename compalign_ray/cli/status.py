"""`compalign-search status`"""

import json
import time

import click

from compalign_ray.cli.options import json_option


@click.command()
@click.argument("out")
@json_option
def status(out: str, as_json: bool) -> None:
    """Show how far the study in OUT is, also while it runs."""
    from compalign_ray.cli.results import print_results
    from compalign_ray.report.status import describe_progress, duration
    from compalign_ray.report.tables import cell_row
    from compalign_ray.store.earlier import EARLIER, Unfinished, earlier_numbers
    from compalign_ray.store.opening import open_study

    study = open_study(out, latest=True)
    snapshot = study.snapshot()
    progress = describe_progress(snapshot, (study.description() or {}).get("started_at", 0))
    epochs = [record for trial in snapshot.trials() for record in snapshot.history(trial).epochs]
    last = max((record.finished_at for record in epochs), default=None)
    numbers = earlier_numbers(study.files)
    if as_json:
        answer = {
            "name": snapshot.plan.name,
            "complete": snapshot.complete,
            "trials": snapshot.counts(),
            "epochs": len(epochs),
            "last_epoch_at": last,
            "seconds_left": progress.seconds_left,
            "earlier": [study.files.place(f"{EARLIER}/{number}") for number in numbers],
            "cells": [cell_row(snapshot, cell) for cell in snapshot.plan.cells],
        }
        click.echo(json.dumps(answer, indent=2))
        return
    click.echo(f"{snapshot.plan.name} is {'complete' if snapshot.complete else 'incomplete'}: {progress.summary}.")
    if last and progress.seconds_left:
        click.echo(
            f"The last epoch ended {duration(time.time() - last)} ago. "
            f"At that run's pace, about {duration(progress.seconds_left)} of work is left."
        )
    if (unfinished := Unfinished.read(study.files)) and unfinished.results:
        click.echo("Until a run finishes, `report` and `export` keep to the study's last finished results.")
    print_results(snapshot, out, None)
    if numbers:
        click.echo(f"Earlier results are in {study.files.place(EARLIER)}/N, for N = {', '.join(map(str, numbers))}.")
