"""How far a study is, and how long the rest will take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from compalign_ray.progress import Leader
from compalign_ray.report.ranking import ranked_cells
from compalign_ray.store.snapshot import Snapshot

LEADERS = 8
UNUSUAL_OUTCOMES = ("pruned", "collapsed", "diverged", "failed")
_UNFINISHED = ("started", "waiting")


@dataclass(frozen=True)
class Progress:
    summary: str
    share: float
    """The share that is done of the epochs that the study is expected to take."""
    seconds_left: float | None


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _summary(counts: dict[str, Counter[str]]) -> str:
    parts = []
    for stage, states in counts.items():
        if not states:
            continue
        done = states.total() - sum(states[state] for state in _UNFINISHED)
        part = f"{stage} {done}/{states.total()}"
        unusual = [f"{states[state]} {state}" for state in UNUSUAL_OUTCOMES if states[state]]
        if unusual:
            part += f" ({', '.join(unusual)})"
        parts.append(part)
    return ", ".join(parts) or "timing the cells"


def epochs_ahead(done: int, max_epochs: int, rungs: list[int], survival: float) -> float:
    """Return the epochs that a trial can expect still to run, if `survival` of the trials pass each rung."""
    total = 0.0
    chance = 1.0
    for stop in [*(rung for rung in rungs if done < rung < max_epochs), max_epochs]:
        total += chance * (stop - done)
        chance *= survival
        done = stop
    return total


def survival(trials: int, reduction_factor: float, *, in_rounds: bool) -> float:
    """Return about the share of a cell's trials that passes a rung.

    Drawn in rounds, the k-th to arrive passes if it is among the best ceil(k / factor). Trials that are all queued
    from the start wait for one another, so only the last of those shares counts.
    """
    return fmean(-(-k // reduction_factor) / k for k in range(1 if in_rounds else trials, trials + 1))


def leaderboard(snapshot: Snapshot) -> list[Leader]:
    """Return the cells that are best on dev so far, each with its best trial's score, averaged over any folds."""
    leaders = []
    for cell in ranked_cells(snapshot)[:LEADERS]:
        best = filter(None, (fold.leader(fold.cells[cell.name]) for fold in snapshot.folds))
        if scores := [standing[0] for trial in best if (standing := snapshot.history(trial).standing)]:
            ended = sum(bool(snapshot.outcome(trial)) for trial in cell.trials)
            leaders.append(Leader(cell.title, fmean(scores), ended))
    return leaders


def describe_side_by_side(snapshots: Sequence[Snapshot], since: float) -> Progress:
    """Say how far several tasks or folds are. Those that have not started give no pace, so no time is foretold."""
    shares = [describe_progress(snapshot, since).share for snapshot in snapshots]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for snapshot in snapshots:
        for stage, states in snapshot.counts().items():
            counts[stage] += states
    return Progress(f"{shares.count(1)} of them ended, {_summary(counts)}", fmean(shares), None)


def describe_progress(snapshot: Snapshot, since: float) -> Progress:
    """Say how far a study is. The time left assumes the pace and the parallelism of the epochs after `since`."""
    plan = snapshot.plan
    ahead = cache(lambda done, most, share: epochs_ahead(done, most, plan.rungs, share))
    left: dict[str, float] = {}
    seconds: dict[str, list[float]] = {}
    recent = []
    for cell in plan.cells:
        first = cell.trials[0]
        share = survival(len(cell.trials), plan.reduction_factor, in_rounds=plan.budget is not None)
        left[cell.name] = 0 if snapshot.searched(cell) else plan.seeds_for(first) * first.epochs(plan.max_epochs)
        for trial in (*cell.trials, *snapshot.followers(cell)):
            epochs = snapshot.history(trial).epochs
            seconds.setdefault(cell.name, []).extend(record.seconds for record in epochs)
            recent += [record for record in epochs if record.finished_at > since]
            if not snapshot.outcome(trial):
                left[cell.name] += ahead(
                    len(epochs), trial.epochs(plan.max_epochs), share if trial.stage == "search" else 1.0
                )
    everything = [value for values in seconds.values() for value in values]
    seconds_left = None
    if any(record.seconds for record in recent):
        span = max(r.finished_at for r in recent) - min(r.finished_at - r.seconds for r in recent)
        usual = fmean(everything)
        work = sum(epochs * fmean(seconds[name] or [usual]) for name, epochs in left.items())
        seconds_left = work * span / sum(record.seconds for record in recent)
    total = len(everything) + sum(left.values())
    return Progress(_summary(snapshot.counts()), len(everything) / total if total else 1.0, seconds_left)
