"""The trials that a study's earlier runs drew, and that still belong to its cells.

The budget, `samples` and the sampler say how to look for trials, and not which trials a cell can have. So a trial that
has ended stays in its cell for as long as the space allows its parameters, and the data and the code are the same.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.section import SpaceFault
from compalign_ray.space.cell_draft import CellDraft, Params
from compalign_ray.space.expansion import Expansion, expand
from compalign_ray.store.records import DERIVED, Cell, PlanRecord, Trial
from compalign_ray.store.study import Study

ByCell = dict[str, list[Trial]]
Allowed = dict[str, Params]
"""The cells that can have a trial, each with the trial's parameters as today's code spells them."""


@dataclass(frozen=True)
class _Drawn:
    """The search trials of an earlier run."""

    max_epochs: int
    trials: list[tuple[str, Allowed]]
    """The id that each had then, and the cells that can have it now."""


class EarlierTrials:
    def __init__(self, expansion: Expansion, past: Sequence[Study]) -> None:
        """`past` is the study as each of its runs left it, the latest first."""
        self.expansion = expansion
        self.study = past[0]
        self.drafts = cache(self._drafts)
        self.planned: dict[str, Allowed] = {}
        """The trials that the space draws in any case, by their parameters."""
        for cell in expansion.cells:
            for params in cell.trials:
                self.planned.setdefault(_key(params), {})[cell.name] = params
        self.others: dict[tuple[str, str], Allowed] = {}
        """The other trials of earlier runs, by their sampler and their parameters."""
        self.seed_ids: set[str] = set()
        """The trials that an earlier run counted as a seed. They stay so, which keeps their confirm runs."""
        self.runs = [
            self._drawn(study, plan.max_epochs, [trial for cell in plan.cells for trial in cell.trials])
            for study in past
            if (plan := study.last_plan())
        ]
        known = {trial_id for run in self.runs for trial_id, _ in run.trials}
        self.unplanned = self._drawn(self.study, expansion.space.asha.max_epochs, self.study.searched_besides(known))
        """The trials that no plan names any longer, as when one was damaged."""

    def with_their_inputs(self) -> Expansion:
        """Return the expansion, such that preparing it makes what the earlier trials read too."""
        cells = []
        for cell in self.expansion.cells:
            allowed = (found[cell.name] for found in self.others.values() if cell.name in found)
            cells.append(replace(cell, preview=[*cell.preview, *allowed]))
        return replace(self.expansion, cells=cells)

    def ended(self, whole: PlanRecord, ids: TrialIds) -> ByCell:
        """Return each cell's trials that have ended in any run, the latest run's first.

        `whole` is this run's plan. If it is not going to grow, the trials that it has anyway are left out.
        """
        seen = set() if self.expansion.space.grows else {trial.id for cell in whole.cells for trial in cell.trials}
        found: ByCell = {}
        for drawn in (*self.runs, self.unplanned):
            unseen = replace(drawn, trials=[entry for entry in drawn.trials if entry[0] not in seen])
            cells = [Cell(name, {}, trials, None) for name, trials in self._unchanged(unseen, ids).items()]
            if not cells:
                continue
            snapshot = self.study.snapshot(replace(whole, cells=cells, max_epochs=drawn.max_epochs, seeds=0, audit=0))
            for trial in snapshot.trials():
                if snapshot.outcome(trial) not in (None, "failed"):
                    found.setdefault(trial.cell, []).append(trial)
                    seen.add(trial.id)
        return found

    def latest(self, ids: TrialIds) -> ByCell:
        """Return each cell's trials in the last run, whether or not they have ended."""
        return self._unchanged(self.runs[0], ids) if self.runs else {}

    def as_counted(self, trial: Trial) -> Trial:
        """Return the trial, as one that counts as a seed if it did so in an earlier run."""
        return replace(trial, counts_as_seed=True) if trial.id in self.seed_ids else trial

    def _drawn(self, study: Study, max_epochs: int, trials: Sequence[Trial]) -> _Drawn:
        self.seed_ids.update(trial.id for trial in trials if trial.counts_as_seed)
        description = study.description()
        sampler = description["space"]["sampler"] if description else self.expansion.space.sampler
        return _Drawn(max_epochs, [(t.id, self._allowed(t.params, sampler)) for t in trials if t.cell not in DERIVED])

    def _unchanged(self, drawn: _Drawn, ids: TrialIds) -> ByCell:
        """Keep the trials whose ids are still the same, which says that their data and their code are."""
        found: ByCell = {}
        drafts = {draft.name: draft for draft in self.expansion.cells}
        for trial_id, allowed in drawn.trials:
            for name in allowed.keys() & drafts.keys():
                if (trial := ids.trial(drafts[name], allowed[name])).id == trial_id:
                    found.setdefault(name, []).append(self.as_counted(trial))
        return found

    def _allowed(self, params: Params, sampler: str) -> Allowed:
        if planned := self.planned.get(_key(params)):
            return planned
        key = (sampler, _key(params))
        if key not in self.others:
            drafts = (*self.drafts(sampler), *self.expansion.cells)
            self.others[key] = {draft.name: found for draft in drafts if (found := _as_drawn_by(draft, params))}
        return self.others[key]

    def _drafts(self, sampler: str) -> list[CellDraft]:
        """Return the cells as another sampler sees them, since some search a model's default ranges and some do not."""
        space = self.expansion.space
        if sampler == space.sampler:
            return []
        try:
            return expand(space.model_copy(update={"sampler": sampler, "samples": 1})).cells
        except SpaceFault:  # a default range does not suit this space
            return []


def _as_drawn_by(draft: CellDraft, params: Params) -> Params | None:
    """Return the cell's trial that has these parameters, or None if the cell can have no such trial."""

    def agrees(other: Params) -> bool:
        return all(params.get(name, value) == value for name, value in other.items())

    if not agrees({name: value for name, value in draft.values.items() if name != "views"}):
        return None
    with suppress(SpaceFault):  # values that each lie in their range, but do not go together
        if (drawn := draft.draw(0, params)) and agrees(drawn):
            return drawn
    return None


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)
