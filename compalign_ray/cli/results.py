"""The closing table of cells, on stdout."""

from collections import defaultdict
from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compalign_ray.report.tables import cell_row
from compalign_ray.store.records import label
from compalign_ray.store.snapshot import Snapshot

MAX_FAILURES_SHOWN = 5


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Cells are text, never markup. A file or pipe gets whole lines."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 1000
    console.print(table)


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def print_results(snapshot: Snapshot, out: str) -> None:
    plan, rows = snapshot.plan, []
    for cell in plan.cells:
        row, leader = cell_row(snapshot, cell), snapshot.leader(cell)
        outcomes = [snapshot.outcome(trial) for trial in cell.trials]
        odd = [f"{outcomes.count(o)} {o}" for o in ("pruned", "collapsed", "diverged", "failed") if o in outcomes]
        rows.append(
            {
                **{key: label(cell.values[key]) if key in cell.values else "" for key in plan.grid},
                f"dev {plan.metric}": _score(row["dev_score"]),
                f"test {plan.metric}": " ± ".join(filter(None, map(_score, (row["test_mean"], row["test_std"])))),
                "trials": ", ".join([f"{sum(map(bool, outcomes))}/{len(outcomes)}", *odd]),
                "best": " ".join(
                    f"{n}={label(leader.params[n])}" for n in cell.tuned() if leader and n in leader.params
                ),
            }
        )
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    rows.sort(key=lambda row: row[f"dev {plan.metric}"], reverse=True)
    click.echo()
    print_table(header, [[row[name] for name in header] for row in rows])
    click.echo()
    if f"test {plan.metric}" in header:
        click.echo(f"Rows are in order of dev score. Test is the mean ± s.d. of up to {plan.seeds} fresh seeds.")
    for note in plan.notes:
        click.echo(note)
    _print_failures(snapshot, out)


def _print_failures(snapshot: Snapshot, out: str) -> None:
    causes = defaultdict(list)
    for trial in snapshot.trials():
        if snapshot.outcome(trial) == "failed":
            causes[str(snapshot.history(trial).failure).partition("\n")[0]].append(trial.id)
    for cause, ids in list(causes.items())[:MAX_FAILURES_SHOWN]:
        click.echo(f"{len(ids)} failed: {cause}\n  More in {out}/trials/{ids[0]}/failure.txt", err=True)
    if causes:
        click.echo("The same `run` command tries failed trials again.", err=True)
    for cell in snapshot.plan.cells:
        if all(snapshot.outcome(trial) == "diverged" for trial in cell.trials) and not snapshot.winner(cell):
            click.echo(f"Every trial of {cell.name} diverged in its first epoch. Lower lr, or set clip.", err=True)
