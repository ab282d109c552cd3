"""The `report.html` of a study with `tasks`. Each task has a page of its own, to which this one links."""

from typing import Any

from compalign_ray.metrics import METRICS
from compalign_ray.report.across import verdict
from compalign_ray.report.across.contrasts import Contrast
from compalign_ray.report.across.findings import Across
from compalign_ray.report.across.tables import LIKE_THESE, THESE, printed_tables
from compalign_ray.report.formats import html
from compalign_ray.report.intervals import Bar, IntervalPlot
from compalign_ray.report.ranking import recommended_cell
from compalign_ray.report.status import describe_progress
from compalign_ray.report.templates import filled
from compalign_ray.store.parts import task_location
from compalign_ray.store.study import PAGE

MAX_PAIRS = 500
"""The page holds the table of all pairs if it has at most this many rows."""


def bars(contrasts: list[Contrast]) -> dict[str, list[Bar]]:
    """Return the intervals of each claim."""
    claims = {THESE: [it.these for it in contrasts], LIKE_THESE: [it.like_these for it in contrasts]}
    return {
        name: [
            Bar(contrast.title, claim.delta, claim.interval, claim.resolved)
            for contrast, claim in zip(contrasts, made, strict=True)
            if claim.interval
        ]
        for name, made in claims.items()
    }


def render(across: Across, space: dict[str, Any]) -> str:
    tables = {name: html(table.tidied()) for name, table in printed_tables(across).items()}
    effects = verdict.further_effects(across)
    return filled(
        "across/page.html",
        name=across.name,
        metric=across.metric,
        answer=verdict.answer(across),
        notes=[*verdict.notes(across), *verdict.task_notes(across)],
        tables=tables,
        has_scores=bool(across.tasks),
        sections={
            "What matters in the grid": _section(effects, tables["effects"]),
            "Differences": _section(across.differences, tables["differences"]),
        },
        pairs=len(across.pairs),
        max_pairs=MAX_PAIRS,
        tasks=_task_rows(across),
        waiting=across.waiting,
        space=space,
    )


def _section(contrasts: list[Contrast], table: str) -> dict[str, Any] | None:
    if not contrasts:
        return None
    by_claim = {name: some for name, some in bars(contrasts).items() if some}
    ticks = IntervalPlot.of([bar for some in by_claim.values() for bar in some]).ticks
    return {
        "tally": verdict.tally(contrasts),
        "table": table,
        "plots": {name: IntervalPlot(some, ticks) for name, some in by_claim.items()},
        "sentences": verdict.sentences(contrasts),
    }


def _task_rows(across: Across) -> list[dict[str, str]]:
    rows = []
    for name, results in across.started.items():
        best = recommended_cell(results.snapshot)
        tested = next(iter(results.findings.tested.values()), None)
        unit = "tokens" if METRICS[results.snapshot.plan.metric].scores_tokens else "examples"
        rows.append(
            {
                "task": name,
                "link": f"{task_location('.', name)}/{PAGE}",
                "metric": results.snapshot.plan.metric,
                "size": f"{len(tested.runs.labels):,} {unit}" if tested else "",
                "recommended": best.name if best else "",
                "progress": describe_progress(results.snapshot, 0).summary,
            }
        )
    return rows
