"""The tables over several tasks: cells by tasks, pairs of cells, and the effects of the axes."""

from collections.abc import Sequence
from statistics import stdev
from typing import Any

import pyarrow as pa

from compalign_ray.report.across.claims import MIN_TASKS
from compalign_ray.report.across.contrasts import Contrast
from compalign_ray.report.across.findings import Across
from compalign_ray.report.findings import Comparison
from compalign_ray.report.numbers import interval_text, p_text, score_text
from compalign_ray.report.printed import Column, PrintedTable, Role
from compalign_ray.report.runs import Tested
from compalign_ray.report.statistics import ALPHA, MIN_SEEDS
from compalign_ray.report.tables import parameter_columns, typed_table
from compalign_ray.store.records import Cell, label

THESE = "these tasks"
LIKE_THESE = "tasks like these"
_CELL_RESULTS = {
    "tasks": "int64",
    "test_mean": "double",
    "mean_rank": "double",
    "tied_for_best": "bool",
    "tied_like_these": "bool",
}
_NEEDS = "A difference that is not resolved needs the size shown."
_CLAIM_NUMBERS = ("low", "high", "p_adjusted", "needed")
_CONTRAST_RESULTS = {
    "tasks": "int64",
    "delta": "double",
    **dict.fromkeys(("wins", "ties", "losses"), "int64"),
    **{f"{claim}_{number}": "double" for claim in ("these", "like_these") for number in _CLAIM_NUMBERS},
}


def printed_tables(across: Across) -> dict[str, PrintedTable]:
    return {
        "results": results_table(across),
        "effects": effects_table(across),
        "differences": _cells_table(across, "differences", across.differences, "Each cell against its reference"),
        "pairs": _cells_table(across, "pairs", across.pairs, "Every pair of cells"),
    }


def _spread(tested: Tested) -> float | None:
    return stdev(tested.runs.scores.tolist()) if len(tested.runs.scores) > 1 else None


def _cell_row(across: Across, cell: Cell) -> dict[str, Any]:
    scores = across.scores_of(cell.name)
    return {
        "cell": cell.name,
        **parameter_columns(cell.values),
        "tasks": len(scores),
        "test_mean": across.means.get(cell.name),
        "mean_rank": across.mean_ranks.get(cell.name),
        "tied_for_best": across.tied.get(cell.name),
        "tied_like_these": across.tied_like_these.get(cell.name),
        **{f"test_mean_{task}": tested.runs.mean for task, tested in scores.items()},
        **{f"test_std_{task}": _spread(tested) for task, tested in scores.items()},
    }


def across_table(across: Across) -> pa.Table:
    """Return `across.parquet`, which has a row for each cell."""
    by_task = {f"test_{number}_{task}": "double" for task in across.tasks for number in ("mean", "std")}
    types = {"cell": "string", **dict.fromkeys(across.grid), **_CELL_RESULTS, **by_task}
    return typed_table([_cell_row(across, cell) for cell in across.cells], types)


def _score_text(tested: Tested | None) -> str:
    if tested is None:
        return ""
    has_few_seeds = not tested.runs.deterministic and len(tested.runs.scores) < MIN_SEEDS
    marks = "†" * tested.collapsed + "§" * has_few_seeds
    return " ± ".join(filter(None, map(score_text, (tested.runs.mean, _spread(tested))))) + marks


def _task_column(across: Across, task: str) -> Column:
    findings = across.tasks[task].findings
    names = [cell.name for cell in across.cells]
    heading = task if across.metrics[task] == across.metric else f"{task} ({across.metrics[task]})"
    bold = {row for row, name in enumerate(names) if findings.tied.get(name) and len(findings.tied) > 1}
    return Column(heading, [_score_text(findings.tested.get(name)) for name in names], bold=bold)


def _name_columns(across: Across) -> list[Column]:
    keys = dict.fromkeys([*across.grid, *(key for cell in across.cells for key in cell.values)])
    texts = {key: [label(cell.values[key]) if key in cell.values else "" for cell in across.cells] for key in keys}
    named = texts or {"cell": [cell.name for cell in across.cells]}
    return [Column(heading, column, Role.NAME) for heading, column in named.items()]


def _unfinished(across: Across) -> list[str]:
    return [] if across.complete else ["The study is incomplete."]


def results_table(across: Across) -> PrintedTable:
    """Return the table that papers print, of cells by tasks."""
    names = [cell.name for cell in across.cells]
    by_task = [_task_column(across, task) for task in across.tasks]
    means = [score_text(across.means.get(name)) + "‡" * across.tied_like_these.get(name, False) for name in names]
    ranks = [f"{across.mean_ranks[name]:.1f}" if name in across.means else "" for name in names]
    tied = {row for row, name in enumerate(names) if across.tied.get(name)}
    texts = [text for column in by_task for text in column.texts]
    legend = {
        "± is the s.d. over seeds.": any("±" in text for text in texts),
        "A blank has no test score, and its cell has no mean or rank.": "" in texts,
        f"§ has fewer than {MIN_SEEDS} seeds.": any("§" in text for text in texts),
        "† collapsed to one answer.": any("†" in text for text in texts),
        f"‡ cannot be ruled out as the best on {LIKE_THESE}.": any(across.tied_like_these.values()),
    }
    sentences = [
        f"Test {across.metric} of {across.name} on each task, and the mean over the tasks.",
        *across.on_metrics,
        *(sentence for sentence, applies in legend.items() if applies),
        *_unfinished(across),
    ]
    columns = [*_name_columns(across), *by_task, Column("mean", means, bold=tied), Column("mean rank", ranks)]
    bold_means = f"a cell that is tied for best at {ALPHA:.0%}: on that task or, for the mean, on {THESE}"
    return PrintedTable(f"{across.name} results", columns, " ".join(sentences), across_table(across), bold_means)


def _claim_numbers(prefix: str, claim: Comparison) -> dict[str, float | None]:
    if not claim.difference:
        return {}
    numbers = *claim.difference.interval, claim.p_adjusted, claim.needed
    return {f"{prefix}_{name}": number for name, number in zip(_CLAIM_NUMBERS, numbers, strict=True)}


def _contrast_numbers(contrast: Contrast) -> dict[str, Any]:
    return {
        "tasks": len(contrast.by_task),
        "delta": contrast.these.delta,
        **dict(zip(("wins", "ties", "losses"), contrast.record or (), strict=False)),
        **_claim_numbers("these", contrast.these),
        **_claim_numbers("like_these", contrast.like_these),
    }


def _claim_columns(heading: str, short: str, claims: Sequence[Comparison]) -> list[Column]:
    resolved = {row for row, claim in enumerate(claims) if claim.resolved}
    ps = ["" if claim.p_adjusted is None else p_text(claim.p_adjusted) for claim in claims]
    needed = [score_text(claim.needed) for claim in claims]
    return [
        Column(f"on {heading}", [interval_text(claim.interval) for claim in claims], bold=resolved),
        Column(f"p {short}", ps, Role.DETAIL, note="p has Holm's correction over this table.", follows=True),
        Column(f"needs {short}", needed, Role.OPTIONAL, note=_NEEDS, follows=True),
    ]


def _contrast_caption(across: Across, contrasts: Sequence[Contrast], subject: str) -> str:
    sentences = [f"{subject} in {across.name}: the mean difference in test {across.metric} over the tasks."]
    sentences += across.on_metrics
    if any(contrast.record for contrast in contrasts):
        sentences.append(
            "W/T/L counts the tasks on which it is resolved as better, not resolved, and resolved as worse. "
            f"The 95% interval on {THESE} counts seeds and test documents."
        )
        if any(contrast.like_these.difference for contrast in contrasts):
            sentences.append(f"That on {LIKE_THESE} also counts the choice of tasks.")
        sentences.append("Intervals are not corrected.")
    if not all(contrast.record for contrast in contrasts):
        sentences.append(f"A difference without an interval could not be tested, which takes {MIN_SEEDS} seeds.")
    if any(len(contrast.by_task) < MIN_TASKS for contrast in contrasts):
        sentences.append(f"Fewer than {MIN_TASKS} tasks are too few for a claim on {LIKE_THESE}.")
    return " ".join([*sentences, *_unfinished(across)])


def _contrast_table(
    across: Across, name: str, contrasts: Sequence[Contrast], subject: str, names: dict[str, list[str]]
) -> PrintedTable:
    rows = [_contrast_numbers(contrast) for contrast in contrasts]
    has_all_tasks = all(row["tasks"] == len(across.tasks) for row in rows)
    columns = [
        *(Column(heading, texts, Role.NAME) for heading, texts in names.items()),
        Column("tasks", ["" if has_all_tasks else str(row["tasks"]) for row in rows], Role.DETAIL),
        Column("difference", [f"{row['delta']:+z.3f}" for row in rows]),
        Column("W/T/L", ["/".join(map(str, contrast.record or ())) for contrast in contrasts]),
        *_claim_columns(THESE, "(these)", [contrast.these for contrast in contrasts]),
        *_claim_columns(LIKE_THESE, "(like these)", [contrast.like_these for contrast in contrasts]),
    ]
    named = [row | {heading: texts[place] for heading, texts in names.items()} for place, row in enumerate(rows)]
    numbers = typed_table(named, {**dict.fromkeys(names, "string"), **_CONTRAST_RESULTS})
    caption = _contrast_caption(across, contrasts, subject)
    bold_means = f"a claim that is resolved at {ALPHA:.0%}, after Holm's correction"
    return PrintedTable(f"{across.name} {name}", columns, caption, numbers, bold_means)


def _cells_table(across: Across, name: str, contrasts: Sequence[Contrast], subject: str) -> PrintedTable:
    names = {
        "cell": [contrast.matched.value for contrast in contrasts],
        "reference": [contrast.matched.baseline for contrast in contrasts],
    }
    return _contrast_table(across, name, contrasts, subject, names)


def effects_table(across: Across) -> PrintedTable:
    matched = [contrast.matched for contrast in across.effects]
    names = {
        "axis": [pairs.axis for pairs in matched],
        "value": [pairs.value for pairs in matched],
        "against": [pairs.baseline for pairs in matched],
    }
    subject = "The effect of each axis, from the pairs of cells that differ in nothing else,"
    return _contrast_table(across, "effects", across.effects, subject, names)
