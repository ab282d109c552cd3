"""What a cell is left with when its time is up."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from compalign_ray.store.records import Cell, History, Trial
from compalign_ray.store.snapshot import Snapshot


def confirmed_part(
    snapshot: Snapshot, cell: Cell, read: Callable[[Sequence[Trial]], dict[str, History]], finished: Collection[str]
) -> Cell | None:
    """Return the cell with its first trials, as far as their winner has the most seeds. No test score has a say.

    `read` gets histories from the store. The `finished` trials of earlier runs stay if their winner has any seed.
    """
    ended = [trial for trial in cell.trials if snapshot.outcome(trial)]
    best, most = None, 0
    looked_for: set[str] = set()
    for count in range(len(ended), 0, -1):
        part = replace(cell, trials=ended[:count])
        seeds = snapshot.confirmations(part)
        unread = [trial for trial in seeds if trial.id not in snapshot.histories and trial.id not in looked_for]
        looked_for.update(trial.id for trial in unread)
        snapshot.histories.update(read(unread))
        outcomes = [snapshot.outcome(trial) for trial in seeds]
        if all(outcomes):  # also a cell whose trials failed, which the user has to hear of
            return part if seeds or not best else best
        if (got := outcomes.index(None)) > most:
            trials = [replace(t, most_seeds=got) if t.id == seeds[0].repeats else t for t in part.trials]
            best, most = replace(part, trials=trials), got
        if best and ended[count - 1].id in finished:
            break
    return best
