"""What a reader should know of how well each cell was searched, and how to search it better."""

import math
from collections import defaultdict
from typing import Any

from compalign_ray.errors import first_few
from compalign_ray.report.status import duration
from compalign_ray.store.records import PARTS, Cell, label
from compalign_ray.store.snapshot import Snapshot

ENOUGH_TRIALS = 4
EDGE_SHARE = 0.2
"""A winner stands at an edge if it lies in this share of a range at either end, and no trial went further."""
WIDER = 3
MAX_NAMED = 4
_SHARES = {"dropout", "input_dropout", "lr_decay", "warmup"}
"""These parameters are shares, which cannot pass 1."""


def search_advice(snapshot: Snapshot) -> list[str]:
    return [*_left_out(snapshot), *_cut_short(snapshot), *_few_trials(snapshot), *_edges(snapshot), *_memory(snapshot)]


def _listed(names: list[str]) -> str:
    return first_few(names, MAX_NAMED, "; ")


def _left_out(snapshot: Snapshot) -> list[str]:
    needs = snapshot.plan.left_out
    if not needs:
        return []
    names = [f"{name} (about {duration(seconds)})" if seconds else name for name, seconds in needs.items()]
    return [f"These cells did not fit the budget: {'; '.join(names)}. A larger --budget adds them to this study."]


def _cut_short(snapshot: Snapshot) -> list[str]:
    winners = filter(None, map(snapshot.winner, snapshot.plan.cells))
    cut = [trial.cell for trial in winners if trial.most_seeds and not trial.members]
    notes = [f"Time ran out before these cells had all their seeds: {_listed(cut)}."] if cut else []
    if snapshot.plan.unconfirmed:
        notes.append(
            "Time ran out before the latest trials of these cells could be confirmed, so the tables leave those out: "
            f"{_listed(snapshot.plan.unconfirmed)}. A larger --budget takes them up."
        )
    return notes


def _memory(snapshot: Snapshot) -> list[str]:
    most: dict[str, float] = {}
    for trial in snapshot.trials():
        for record in snapshot.history(trial).epochs[-1:]:
            if PARTS in record.measures:
                most[trial.cell] = max(record.measures[PARTS], most.get(trial.cell, 0))
    if not most:
        return []
    cells = [f"{cell} ({count:g} steps)" for cell, count in most.items()]
    return [
        f"These cells ran out of memory, and so took each batch in several steps: {_listed(cells)}. "
        "The batches are the same, but dropout and noise are drawn differently."
    ]


def _few_trials(snapshot: Snapshot) -> list[str]:
    plan = snapshot.plan
    tuned = [cell for cell in plan.cells if cell.ranges]
    fix = "a larger --budget" if plan.budget else f"--set samples={2 * ENOUGH_TRIALS}"
    notes = []
    few = [cell.name for cell in tuned if len(cell.trials) < ENOUGH_TRIALS and _could_have_more(cell)]
    if few:
        notes.append(
            f"These cells had fewer than {ENOUGH_TRIALS} trials, which is too few to judge a model at its best: "
            f"{_listed(few)}. Run the study again with {fix}, which keeps what is done."
        )
    sizes = {cell.name: len(cell.trials) for cell in tuned if _could_have_more(cell)}
    fewest = min(sizes.values(), default=0)
    ahead = [f"{name} ({sizes[name]})" for name in sorted(sizes, key=lambda n: -sizes[n]) if sizes[name] > fewest]
    if plan.budget and ahead:
        notes.append(
            f"Budgets were unequal, which favours the cells that had more trials than {fewest}: {_listed(ahead)}. "
            "They got the time that was too short for a trial of every cell."
        )
    return notes


def _could_have_more(cell: Cell) -> bool:
    sizes = [
        len(distribution["choice"]) if "choice" in distribution else math.inf for distribution in cell.ranges.values()
    ]
    return math.prod(sizes) > len(cell.trials)


def _edges(snapshot: Snapshot) -> list[str]:
    cells: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for cell in snapshot.plan.cells:
        winner = snapshot.winner(cell)
        if winner is None or len(cell.trials) < 2:
            continue
        for name, written in cell.ranges.items():
            ((kind, bounds),) = written.items()
            tried = [trial.params[name] for trial in cell.trials if name in trial.params]
            if kind == "choice" or name not in winner.params or bounds[0] == bounds[1]:
                continue
            side = _side(kind, bounds, winner.params[name], tried)
            if side and (wider := _widened(name, kind, bounds, side)) != bounds:
                cells[name, side, f"{{{kind}: [{', '.join(map(label, wider))}]}}"].append(cell.name)
    return [
        f"The best {name} is at the {side} of its range in {_listed(names)}, so a better one may lie beyond. "
        f"To widen it, give `{name}: {wider}` in `search` or in an override's `set`."
        for (name, side, wider), names in cells.items()
    ]


def _side(kind: str, bounds: list[Any], value: float, tried: list[float]) -> str | None:
    low, high = bounds
    share = math.log(value / low, high / low) if kind == "loguniform" else (value - low) / (high - low)
    if share >= 1 - EDGE_SHARE and value == max(tried):
        return "top"
    if share <= EDGE_SHARE and value == min(tried):
        return "bottom"
    return None


def _widened(name: str, kind: str, bounds: list[Any], side: str) -> list[Any]:
    """Return the bounds with one moved outwards, as far as a parameter usually can go."""
    low, high = bounds
    if side == "top":
        high = high * WIDER if kind == "loguniform" else high + (high - low)
        high = min(high, max(0.9, bounds[1])) if name in _SHARES else high
    else:
        low = max(low / WIDER, 1) if isinstance(low, int) and low else low / WIDER
    return [type(old)(float(f"{new:.3g}")) if new != old else old for old, new in zip(bounds, (low, high), strict=True)]
