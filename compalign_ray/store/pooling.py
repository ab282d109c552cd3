"""What all the folds of a study say together: a cell's settings, the ensemble's weights, and the notes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from compalign_ray.store.records import Trial, mixture_text
from compalign_ray.store.snapshot import Snapshot


def pooled_leader(folds: Sequence[Snapshot], name: str) -> Trial | None:
    """Return, of the folds' leaders in a cell, the one whose settings have the best mean dev score over all folds.

    An ensemble gets the mean of the folds' weights. These are for an export alone: one fold's dev rows are another's
    test rows, so each fold's test score has to come from that fold's own choices.
    """
    leaders = [leader for fold in folds if (leader := fold.leader(fold.cells[name]))]
    if leaders and leaders[0].members:
        return _mean_ensemble(leaders, [cell for cell in folds[0].cells if all(cell in fold.cells for fold in folds)])

    def merit(leader: Trial) -> tuple[float, int]:
        wins = sum(other.params == leader.params for other in leaders)
        return round(fmean(_dev_score(fold, leader) for fold in folds), 12), wins

    return max(leaders, key=merit, default=None)


def _dev_score(fold: Snapshot, like: Trial) -> float:
    """Return the dev score of a trial's settings in a fold. If the fold has not tried them, its median stands in."""
    trials = fold.cells[like.cell].trials
    scores = [(trial.params, standing[0]) for trial in trials if (standing := fold.history(trial).standing)]
    same = [score for params, score in scores if params == like.params]
    return median(same or [score for _, score in scores] or [0.0])


def _mean_ensemble(ensembles: list[Trial], cells: list[str]) -> Trial | None:
    """Average the weights of those members that are among `cells`."""
    sums = {cell: sum(trial.members.get(cell, 0) for trial in ensembles) for cell in cells}
    members = {cell: weight / sum(sums.values()) for cell, weight in sums.items() if weight}
    first = ensembles[0]
    return (
        replace(first, members=members, params=first.params | {"members": mixture_text(members)}) if members else None
    )


def pooled_notes(folds: Sequence[Snapshot]) -> list[str]:
    """Return each note once. One that is not true of every fold names those of which it is."""
    numbers = defaultdict(list)
    for number, fold in enumerate(folds, start=1):
        for note in dict.fromkeys(fold.plan.notes):
            numbers[note].append(str(number))
    return [
        note if len(where) == len(folds) else f"In fold{'s' * (len(where) > 1)} {', '.join(where)} only: {note}"
        for note, where in numbers.items()
    ]
