"""`compalign-search status`"""

import json
import time
from typing import TYPE_CHECKING, Any

import click

from compalign_ray.cli.options import json_option, task_option

if TYPE_CHECKING:
    from compalign_ray.store.snapshot import Snapshot
    from compalign_ray.store.study import Study
    from compalign_ray.store.tasks import StudyOfTasks


@click.command()
@click.argument("out")
@task_option
@json_option
def status(out: str, task: str | None, as_json: bool) -> None:
    """Show how far the study in OUT is, also while it runs."""
    from compalign_ray.store.earlier import EARLIER, Unfinished, earlier_numbers, study_files
    from compalign_ray.store.opening import open_study
    from compalign_ray.store.parts import task_location
    from compalign_ray.store.tasks import StudyOfTasks

    study = open_study(out, latest=True, task=task)
    if isinstance(study, StudyOfTasks):
        answer = _of_tasks(study, out, quiet=as_json)
    else:
        answer = _of_one_task(study, task_location(out, task or ""), quiet=as_json)
    files = study_files(out)
    numbers = earlier_numbers(files)
    if as_json:
        earlier = [files.place(f"{EARLIER}/{number}") for number in numbers]
        click.echo(json.dumps(answer | {"earlier": earlier}, indent=2))
        return
    if (unfinished := Unfinished.read(files)) and unfinished.results:
        click.echo("Until a run finishes, `report` and `export` keep to the study's last finished results.")
    if numbers:
        click.echo(f"Earlier results are in {files.place(EARLIER)}/N, for N = {', '.join(map(str, numbers))}.")


def _of_tasks(study: "StudyOfTasks", out: str, *, quiet: bool) -> dict[str, Any]:
    from compalign_ray.cli.tasks import print_progress

    snapshots = study.snapshots()
    complete = sum(snapshot.complete for snapshot in snapshots.values())
    is_complete = complete == len(study.names)
    if not quiet:
        state = "complete" if is_complete else "incomplete"
        click.echo(f"{study.name} is {state}: {complete} of {len(study.names)} tasks are done.")
        print_progress(study.names, snapshots, out)
        click.echo("\nTo see the cells of one task, add --task NAME.")
    started = {name: _facts(study.tasks[name], snapshot) for name, snapshot in snapshots.items()}
    return {"name": study.name, "complete": is_complete, "tasks": dict.fromkeys(study.names) | started}


def _of_one_task(study: "Study", folder: str, *, quiet: bool) -> dict[str, Any]:
    from compalign_ray.cli.results import print_results
    from compalign_ray.report.status import duration

    snapshot = study.snapshot()
    facts = _facts(study, snapshot)
    if quiet:
        return facts
    click.echo(f"{facts['name']} is {'complete' if facts['complete'] else 'incomplete'}: {facts['summary']}.")
    if facts["last_epoch_at"] and facts["seconds_left"]:
        click.echo(
            f"The last epoch ended {duration(time.time() - facts['last_epoch_at'])} ago. "
            f"At that run's pace, about {duration(facts['seconds_left'])} of work is left."
        )
    print_results(snapshot, folder, None)
    return facts


def _facts(study: "Study", snapshot: "Snapshot") -> dict[str, Any]:
    from compalign_ray.report.status import describe_progress
    from compalign_ray.report.tables import cell_row

    progress = describe_progress(snapshot, (study.description() or {}).get("started_at", 0))
    epochs = [record for trial in snapshot.trials() for record in snapshot.history(trial).epochs]
    return {
        "name": snapshot.plan.name,
        "complete": snapshot.complete,
        "summary": progress.summary,
        "trials": snapshot.counts(),
        "epochs": len(epochs),
        "last_epoch_at": max((record.finished_at for record in epochs), default=None),
        "seconds_left": progress.seconds_left,
        "cells": [cell_row(snapshot, cell) for cell in snapshot.plan.cells],
    }
