"""Tables and trees on stdout, and the closing table of cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compalign_ray.report.findings import Comparison, audit_verdict, verdict
from compalign_ray.report.formats import caption, main_table
from compalign_ray.store.snapshot import Snapshot

MAX_SHOWN = 5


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


def print_tree(nodes: Sequence[Mapping[str, Any]]) -> None:
    """`nodes` run from the top down, each with its depth."""
    columns = {"label": "label", "probability": "probability", "forget_gate": "kept by its parent"}
    shown, rows, lines_down = [key for key in columns if any(key in node for node in nodes)], [], set[int]()
    for node in reversed(nodes):
        depth = node["depth"]
        indent = "".join("│ " if level in lines_down else "  " for level in range(1, depth))
        branch = ("├─" if depth in lines_down else "└─") * (depth > 0)
        lines_down = {level for level in lines_down if level < depth} | {depth}
        values = (node.get(key, "") for key in shown)
        rows.append(
            [indent + branch + (node["word"] or "•"), *(f"{v:.2f}" if isinstance(v, float) else v for v in values)]
        )
    print_table(["tree", *(columns[key] for key in shown)], rows[::-1])


def print_results(snapshot: Snapshot, out: str, comparisons: dict[str, Comparison] | None) -> None:
    """Without `comparisons` it shows how far each cell is; with them, what was found."""
    plan, rows = snapshot.plan, {}
    for cell, row in zip(plan.cells, main_table(snapshot, comparisons or {}), strict=True):
        outcomes = [snapshot.outcome(trial) for trial in cell.trials]
        odd = [f"{outcomes.count(o)} {o}" for o in ("pruned", "collapsed", "diverged", "failed") if o in outcomes]
        trials = ", ".join([f"{sum(map(bool, outcomes))}/{len(outcomes)}", *odd])
        rows[cell.name] = row | {"trials": trials, "best": cell.tuned_values(snapshot.leader(cell))}
    # What every row shares is said once, and what the report has in full is left to it, so that lines fit.
    first = rows[plan.cells[0].name]
    shared = {
        k: first[k] for k in plan.grid if k in first and len(rows) > 1 and all(r[k] == first[k] for r in rows.values())
    }
    omitted = {*shared, "95% interval", *(["trials"] if comparisons else [])}
    header = [name for name in first if name not in omitted and any(row[name] for row in rows.values())]
    order = dict.fromkeys(cell.name for cell in (*snapshot.ranked_cells(), *plan.cells))
    click.echo()
    print_table(header, [[rows[cell][name] for name in header] for cell in order])
    facts = "".join(f" Every row has {name} {value}." for name, value in shared.items())
    click.echo(f"\n{caption(snapshot)} Rows are in order of dev score.{facts}")
    for note in plan.notes:
        click.echo(note)
    if comparisons is not None:
        head, *sentences = verdict(snapshot, comparisons)
        more = [f"The report has {len(sentences) - MAX_SHOWN} more."] * (len(sentences) > MAX_SHOWN)
        click.echo("\n- ".join([f"\n{head}", *sentences[:MAX_SHOWN], *more]))
        if audit := audit_verdict(snapshot):
            click.echo(audit)
    _print_failures(snapshot, out)


def _print_failures(snapshot: Snapshot, out: str) -> None:
    causes = snapshot.failures()
    for cause, ids in list(causes.items())[:MAX_SHOWN]:
        click.echo(f"{len(ids)} failed: {cause}\n  More in {out}/trials/{ids[0]}/failure.txt", err=True)
    if causes:
        click.echo("The same `run` command tries failed trials again.", err=True)
    for cell in snapshot.plan.cells:
        if all(snapshot.outcome(trial) == "diverged" for trial in cell.trials) and not snapshot.winner(cell):
            click.echo(f"Every trial of {cell.name} diverged in its first epoch. Lower lr, or set clip.", err=True)
