"""Say in plain words which cells lead over the tasks, and keep "these tasks" apart from "tasks like these"."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from compalign_ray.report.across.claims import MIN_TASKS
from compalign_ray.report.across.contrasts import Contrast
from compalign_ray.report.across.findings import Across
from compalign_ray.report.findings import Comparison
from compalign_ray.report.numbers import p_text, points, score_text
from compalign_ray.report.statistics import ALPHA, MIN_SEEDS
from compalign_ray.report.verdict import listed


def verdict(across: Across) -> list[str]:
    """Return the answer, and then a sentence for each cell against its reference, and for each effect of an axis."""
    return [answer(across), *sentences(across.differences), *sentences(further_effects(across))]


def answer(across: Across) -> str:
    """Name the cell with the best mean, and the cells that are tied for best under each claim."""
    if not across.tasks:
        return "No task has a test score, so there is nothing to compare."
    if not across.means:
        return "No cell has a test score on every task, so none is ranked. Pairs are compared on the tasks they share."
    if not across.contenders:
        return "Every cell with a score on each task collapsed to one answer on each, so none is the best."
    leader = across.contenders[0]
    lead = (
        f"On {_these(len(across.tasks))}, {leader} has the best mean test {across.metric}"
        f"{'' if across.complete else ' so far'}, {score_text(across.means[leader])}."
    )
    return " ".join(filter(None, [lead, _ties(across), _ties_like_these(across), _unranked_ahead(across)]))


def further_effects(across: Across) -> list[Contrast]:
    """Return the effects of the axes, or none if each only repeats a cell's difference from its reference."""
    compared = [contrast.matched.pairs for contrast in across.differences]
    return across.effects if any(effect.matched.pairs not in compared for effect in across.effects) else []


def tally(contrasts: Sequence[Contrast]) -> str:
    """Count the resolved differences, for each claim that could be tested."""
    claims = {
        "these tasks": [contrast.these for contrast in contrasts if contrast.these.difference],
        "tasks like these": [contrast.like_these for contrast in contrasts if contrast.like_these.difference],
    }
    counts = [f"{sum(it.resolved for it in made)} of {len(made)} on {name}" for name, made in claims.items() if made]
    return f"Resolved at {ALPHA:.0%}, after Holm's correction: {', and '.join(counts)}." if counts else ""


def sentences(contrasts: Sequence[Contrast]) -> list[str]:
    """Describe each contrast that could be tested, the resolved ones first."""
    tested = [contrast for contrast in contrasts if contrast.record]
    tested.sort(key=lambda it: (not it.like_these.resolved, not it.these.resolved, -abs(it.these.delta)))
    return list(map(_sentence, tested))


def notes(across: Across) -> list[str]:
    """Return what a reader has to know about the tables."""
    found = []
    if unscored := [name for name in (*across.started, *across.waiting) if name not in across.tasks]:
        found.append(f"These tasks have no test score, and are left out: {', '.join(unscored)}.")
    if len(metrics := dict.fromkeys(across.metrics.values())) > 1:
        found.append(
            f"The tasks have different metrics: {listed(list(metrics))}. A mean counts a point of each alike, so the "
            "metric that moves most weighs most. Wins, losses and ranks do not depend on that."
        )
    return found


def task_notes(across: Across) -> list[str]:
    """Return the notes of each task's own report. One that is not true of all tasks names its own."""
    tasks_by_note = defaultdict(list)
    for name, results in across.started.items():
        for note in (*results.snapshot.plan.notes, *results.findings.notes):
            tasks_by_note[note].append(name)
    everywhere = len(across.started)
    return [
        note if len(names) == everywhere else f"{', '.join(names)}: {note}" for note, names in tasks_by_note.items()
    ]


def _these(count: int) -> str:
    return "this one task" if count == 1 else f"these {count} tasks"


def _others_tied(across: Across, tied: dict[str, bool]) -> list[str]:
    return [name for name in across.contenders[1:] if tied.get(name)]


def _ties(across: Across) -> str:
    if len(across.cells) == 1:
        return "The study has one cell, so there is nothing to compare."
    few_seeds = any(results.snapshot.plan.seeds < MIN_SEEDS for results in across.tasks.values())
    if not across.tied and few_seeds:
        return f"To learn which differences are real, set confirm.seeds to {MIN_SEEDS} or more."
    if not across.tied:
        return f"It cannot be compared with another cell on every task{'' if across.complete else ' yet'}."
    unknown = len(across.cells) - len(across.tied)
    proviso = f" ({unknown} of the {len(across.cells)} cells could not be compared on every task)" if unknown else ""
    if others := _others_tied(across, across.tied):
        return f"Tied with it for best on these tasks {'is' if len(others) == 1 else 'are'} {listed(others)}{proviso}."
    return f"The test splits rule out every other cell{' that was compared' if unknown else ''} as the best{proviso}."


def _ties_like_these(across: Across) -> str:
    if not across.tied:
        return ""
    if not across.tied_like_these:
        return f"There are too few tasks to say what is best on tasks like these, which takes {MIN_TASKS} or more."
    others = _others_tied(across, across.tied_like_these)
    if others == _others_tied(across, across.tied):
        return "The same holds on tasks like these."
    return f"On tasks like these, {listed(others)} could be the best too."


def _unranked_ahead(across: Across) -> str:
    """Name the cells that lack a task, and so a rank, but beat the leader's mean on the tasks that they have."""
    leader = across.scores_of(across.contenders[0])
    ahead = []
    for cell in across.cells:
        gaps = [tested.runs.mean - leader[task].runs.mean for task, tested in across.scores_of(cell.name).items()]
        if cell.name not in across.means and gaps and fmean(gaps) > 0:
            ahead.append(cell.name)
    return f"Not ranked for lack of some task, but ahead of it on the rest: {listed(ahead)}." if ahead else ""


def _claim(claim: Comparison) -> str:
    low, high = (f"{100 * bound:+z.1f}" for bound in claim.interval or ())
    if claim.resolved:
        way = "better" if claim.better else "worse"
        return f"{way} (95% interval {low} to {high}; p {p_text(claim.p_adjusted or 0)})"
    # Two fixed models that differ on a handful of documents resolve nothing, whatever the margin is.
    needed = (
        f"; it would need {points(claim.needed)} points" if claim.needed and claim.needed > abs(claim.delta) else ""
    )
    return f"not resolved (95% interval {low} to {high}{needed})"


def _sentence(contrast: Contrast) -> str:
    wins, ties, losses = contrast.record or (0, 0, 0)
    like_these = f"A claim on tasks like these takes {MIN_TASKS} or more."
    if contrast.like_these.difference:
        like_these = f"On tasks like these it is {_claim(contrast.like_these)}."
    return (
        f"{contrast.title}: {100 * contrast.these.delta:+z.1f} points (won {wins}, tied {ties}, lost {losses}). "
        f"On {_these(len(contrast.by_task))} it is {_claim(contrast.these)}. {like_these}"
    )
