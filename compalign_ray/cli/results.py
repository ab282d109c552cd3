"""Tables and trees on stdout, and the closing table of cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compalign_ray.report.findings import NO_FINDINGS, Findings
from compalign_ray.report.main_table import COLLAPSED, caption, main_table
from compalign_ray.report.printed import PrintedTable, Role
from compalign_ray.report.ranking import ranked_cells
from compalign_ray.report.status import UNUSUAL_OUTCOMES
from compalign_ray.report.verdict import audit_verdict, tally, verdict
from compalign_ray.store.parts import fold_location
from compalign_ray.store.records import Cell
from compalign_ray.store.snapshot import Snapshot

MAX_SHOWN = 5
_UNFOLDED = 1000
_SETTINGS = "best settings"
_LEAST_NEEDED = (_SETTINGS, "p (Holm)", "difference", "size", "time a text", "trials")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], optional: Sequence[str] = ()) -> None:
    """Print a table whose cells are text, never markup. A file or a pipe gets lines that are not folded.

    A narrow terminal loses the `optional` columns, from the first onwards, until the others fit.
    """
    console = Console()
    if not console.is_terminal:
        console.width = _UNFOLDED
    unfolded = console.options.update_width(_UNFOLDED)
    hidden: list[str] = []
    table = _table(header, rows, hidden)
    for name in (name for name in optional if name in header):
        if console.measure(table, options=unfolded).maximum <= console.width:
            break
        hidden.append(name)
        table = _table(header, rows, hidden)
    console.print(table)
    if hidden:
        click.echo(f"A wider terminal, or a file, also gets these columns: {', '.join(hidden)}.")


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], hidden: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    shown = [number for number, name in enumerate(header) if name not in hidden]
    for number in shown:
        table.add_column(Text(header[number]), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(row[number])) for number in shown))
    return table


def print_printed(table: PrintedTable) -> None:
    """Print a table and its caption. A pipe has no bold, so a star stands for it."""
    starred = (
        [f"{text} *" if row in column.bold else text for row, text in enumerate(column.texts)]
        for column in table.columns
    )
    optional = [column.heading for column in reversed(table.columns) if column.role is Role.OPTIONAL]
    print_table(table.headings, list(zip(*starred, strict=True)), optional)
    click.echo(f"\n{table.explained('A star')}")


def print_tree(nodes: Sequence[Mapping[str, Any]]) -> None:
    """Draw a tree beside a table of its nodes. `nodes` run from the top down, each with its depth."""
    columns = {"label": "label", "probability": "probability", "forget_gate": "kept by its parent"}
    shown = [key for key in columns if any(key in node for node in nodes)]
    rows = []
    lines_down: set[int] = set()  # the depths at which a line runs on to a node below
    for node in reversed(nodes):
        depth = node["depth"]
        drawing = "".join("│ " if level in lines_down else "  " for level in range(1, depth))
        if depth > 0:
            drawing += "├─" if depth in lines_down else "└─"
        lines_down = {level for level in lines_down if level < depth} | {depth}
        values = (node.get(key, "") for key in shown)
        rows.append([drawing + (node["word"] or "•"), *(f"{v:.2f}" if isinstance(v, float) else v for v in values)])
    print_table(["tree", *(columns[key] for key in shown)], rows[::-1])


def print_results(snapshot: Snapshot, out: str, findings: Findings | None) -> None:
    """Print the table of cells. Without `findings` it shows how far each is; with them, what was found."""
    _print_cells(snapshot, findings or NO_FINDINGS)
    for note in snapshot.plan.notes:
        click.echo(note)
    if findings is not None:
        _print_verdict(snapshot, findings)
    print_failures(snapshot, out)


def _trial_counts(snapshot: Snapshot, cell: Cell) -> str:
    outcomes = [snapshot.outcome(trial) for trial in cell.trials]
    ended = len(outcomes) - outcomes.count(None)
    unusual = [f"{outcomes.count(outcome)} {outcome}" for outcome in UNUSUAL_OUTCOMES if outcome in outcomes]
    return ", ".join([f"{ended}/{len(outcomes)}", *unusual])


def _print_cells(snapshot: Snapshot, findings: Findings) -> None:
    plan = snapshot.plan
    rows = {
        cell.name: row | {"trials": _trial_counts(snapshot, cell), _SETTINGS: cell.tuned_values(snapshot.leader(cell))}
        for cell, row in zip(plan.cells, main_table(snapshot, findings), strict=True)
    }
    # What every row shares is said once, and what the report has in full is left to it, so that lines fit.
    first = rows[plan.cells[0].name]
    shared = []
    if len(rows) > 1:
        shared = [
            key
            for key in dict.fromkeys([*plan.grid, "views"])
            if key in first and all(row[key] == first[key] for row in rows.values())
        ]
    omitted = {*shared, "95% interval"}
    if findings.comparisons:
        omitted.add("trials")
    header = [name for name in first if name not in omitted and any(row[name] for row in rows.values())]
    order = dict.fromkeys(cell.name for cell in (*ranked_cells(snapshot), *plan.cells))
    click.echo()
    print_table(header, [[rows[cell][name] for name in header] for cell in order], _LEAST_NEEDED)
    last = ", with collapsed cells last" if COLLAPSED in header else ""
    facts = "".join(f" Every row has {key} {first[key]}." for key in shared)
    click.echo(
        f"\n{caption(snapshot, findings)} After the recommended cell, rows are in order of dev score{last}.{facts}"
    )


def _print_verdict(snapshot: Snapshot, findings: Findings) -> None:
    head, *sentences = verdict(snapshot, findings)
    for note in findings.notes:
        click.echo(note)
    click.echo(f"\n{head}")
    print_sentences(tally(findings) or "", sentences)
    if audit := audit_verdict(snapshot):
        click.echo(audit)


def print_sentences(heading: str, sentences: Sequence[str]) -> None:
    """Print the first few sentences as a list, and nothing if there is none."""
    if sentences:
        click.echo(f"\n{heading}")
    for sentence in sentences[:MAX_SHOWN]:
        click.echo(f"- {sentence}")
    if len(sentences) > MAX_SHOWN:
        click.echo(f"- The report has {len(sentences) - MAX_SHOWN} more.")


def _folder(snapshot: Snapshot, out: str, trial_id: str) -> str:
    for number, fold in enumerate(snapshot.folds, 1):
        if fold is not snapshot and trial_id in fold.histories:
            return f"{fold_location(out, number)}/trials/{trial_id}"
    return f"{out}/trials/{trial_id}"


def print_failures(snapshot: Snapshot, out: str) -> None:
    causes = snapshot.failures()
    for cause, ids in list(causes.items())[:MAX_SHOWN]:
        click.echo(f"{len(ids)} failed: {cause}\n  More in {_folder(snapshot, out, ids[0])}/failure.txt", err=True)
    if causes:
        click.echo("The same `run` command tries failed trials again.", err=True)
    for cell in snapshot.plan.cells:
        if {snapshot.outcome(trial) for trial in cell.trials} == {"diverged"} and not snapshot.winner(cell):
            click.echo(f"Every trial of {cell.name} diverged in its first epoch. Lower lr, or set clip.", err=True)
