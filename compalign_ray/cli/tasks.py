"""What the commands print of a study with several tasks."""

from collections.abc import Mapping, Sequence

import click

from compalign_ray.cli.across import print_across
from compalign_ray.cli.results import print_failures, print_table
from compalign_ray.report.all_tasks import AllTasks
from compalign_ray.report.status import describe_progress, leaderboard
from compalign_ray.store.parts import task_location
from compalign_ray.store.snapshot import Snapshot


def print_all_tasks(tasks: AllTasks, out: str) -> None:
    """Print what a run has found."""
    print_progress(tasks.study.names, {name: results.snapshot for name, results in tasks.results.items()}, out)
    print_across(tasks.across)


def print_progress(names: Sequence[str], snapshots: Mapping[str, Snapshot], out: str) -> None:
    """Print how far each task is, and why any of its trials failed. A task without a snapshot has not started."""
    rows = [[name, *(_progress(snapshots[name]) if name in snapshots else ["not started", "", ""])] for name in names]
    click.echo()
    print_table(["task", "trials", "best on dev", "dev score"], rows)
    for name, snapshot in snapshots.items():
        if left_out := snapshot.plan.left_out:
            click.echo(f"Task {name} had no time for: {'; '.join(left_out)}.")
        print_failures(snapshot, task_location(out, name))


def _progress(snapshot: Snapshot) -> list[str]:
    summary = describe_progress(snapshot, since=0).summary
    if not snapshot.complete:
        summary += "; incomplete"
    leaders = leaderboard(snapshot)
    if not leaders:
        return [summary, "", ""]
    return [summary, leaders[0].cell, f"{leaders[0].dev_score:.3f} {snapshot.plan.metric}"]
