"""Give a cell its trials one by one, in a study that grows."""

from typing import Any

from compalign_ray.identity import seed_for, view_names
from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.space.cell_draft import CellDraft, Params
from compalign_ray.space.samplers import SAMPLERS
from compalign_ray.space.tpe import Observation
from compalign_ray.store.records import Trial
from compalign_ray.store.snapshot import Snapshot

PATIENCE = 20
"""A cell has run out of trials when this many draws in a row, for each combination of lists, give nothing new."""
_DECIDES_INPUTS = ("model", "views", "preprocess", "trees", "candidates")


class Draws:
    def __init__(self, draft: CellDraft, ids: TrialIds) -> None:
        self.draft = draft
        self.ids = ids
        self.propose = SAMPLERS[ids.space.sampler].propose
        self.prepared = {_inputs(params) for params in (*draft.trials, *draft.preview)}
        self.place = 0
        self.seen: set[str] = set()

    @property
    def views(self) -> set[str]:
        """The views that any of the cell's trials may read."""
        return {name for params in (*self.draft.trials, *self.draft.preview) for name in view_names(params)}

    def first(self, earlier: list[Trial]) -> list[Trial]:
        """Return the trials that earlier runs left the cell, or else its first. No later draw repeats one of them."""
        self.seen = {trial.id for trial in earlier}
        if self.propose:  # its choices took the places of the sequence's
            self.place = len(earlier)
        return earlier or [trial for trial in [self._draw({})] if trial]

    def next(self, trials: list[Trial], snapshot: Snapshot) -> Trial | None:
        """Return the trial that follows `trials`, or None if the cell has no other."""
        if not self.propose:
            return self._draw({})
        observations = []
        for trial in trials:
            standing = snapshot.history(trial).standing
            observations.append(Observation(trial.params, bool(snapshot.outcome(trial)), standing and standing[0]))
        return self._draw(self.propose(seed_for(self.ids.space.seed, len(trials)), self.draft.ranges, observations))

    def _draw(self, chosen: Params) -> Trial | None:
        """Take the next place of the sequence. If `chosen` gives a trial that the cell has, the sequence decides."""
        # After a restart, the sequence first gives again what the cell already has.
        for _ in range(PATIENCE * self.draft.combinations * max(1, len(self.seen) - self.place)):
            params = self.draft.draw(self.place, chosen)
            self.place += 1
            chosen = {}
            if params and _inputs(params) in self.prepared:
                trial = self.ids.trial(self.draft, params)
                if trial.id not in self.seen:
                    self.seen.add(trial.id)
                    return trial
        return None


def _inputs(params: Params) -> tuple[Any, ...]:
    return tuple(params.get(name) for name in _DECIDES_INPUTS)
