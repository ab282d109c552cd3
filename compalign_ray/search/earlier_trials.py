"""The trials that a study's earlier runs drew, and that still belong to its cells.

The budget, `samples` and the sampler say how to look for trials, and not which trials a cell can have. So a trial that
has ended stays in its cell for as long as the space allows its parameters, and the data and the code are the same.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.section import SpaceFault
from compalign_ray.space.expansion import CellDraft, Expansion, Params, expand
from compalign_ray.store.records import Cell, PlanRecord, Trial
from compalign_ray.store.study import Study

ByCell = dict[str, list[Trial]]
Allowed = dict[str, Params]
"""The cells that can have a trial, each with the trial's parameters as today's code spells them."""


@dataclass(frozen=True)
class _Drawn:
    """An earlier run's plan, and those of its trials that the space allows."""

    study: Study
    plan: PlanRecord
    trials: list[tuple[str, Allowed]]
    """Each has the id that it had then."""


class EarlierTrials:
    def __init__(self, expansion: Expansion, past: Iterable[Study]) -> None:
        """`past` is the study as each of its runs left it, the latest first."""
        self.expansion = expansion
        self.drafts = cache(self._drafts)
        self.allowing: dict[tuple[str, str], Allowed] = {}
        self.drawn = []
        for study in past:
            if plan := study.last_plan():
                sampler = (study.description() or {}).get("space", {}).get("sampler", expansion.space.sampler)
                trials = (trial for cell in plan.cells for trial in cell.trials if not trial.members)
                self.drawn.append(_Drawn(study, plan, [(t.id, self._allowed(t.params, sampler)) for t in trials]))

    def with_their_inputs(self) -> Expansion:
        """Return the expansion, such that preparing it makes what the earlier trials read too."""
        cells = []
        for cell in self.expansion.cells:
            known = set(map(_key, cell.trials))
            earlier = {
                _key(found[cell.name]): found[cell.name] for found in self.allowing.values() if cell.name in found
            }
            cells.append(replace(cell, preview=[*cell.preview, *(earlier[key] for key in earlier if key not in known)]))
        return replace(self.expansion, cells=cells)

    def ended(self, ids: TrialIds) -> ByCell:
        """Return each cell's trials that have ended in any run, the latest run's first."""
        found: dict[str, dict[str, Trial]] = {}
        for drawn in self.drawn:
            cells = [
                Cell(name, {}, [trial for trial in trials if trial.id not in found.get(name, ())], None)
                for name, trials in self._unchanged(drawn, ids).items()
            ]
            snapshot = drawn.study.snapshot(replace(drawn.plan, cells=cells, seeds=0, audit=0))
            for trial in snapshot.trials():
                if snapshot.outcome(trial) not in (None, "failed"):
                    found.setdefault(trial.cell, {})[trial.id] = trial
        return {name: list(trials.values()) for name, trials in found.items()}

    def latest(self, ids: TrialIds) -> ByCell:
        """Return each cell's trials in the last run, whether or not they have ended."""
        return self._unchanged(self.drawn[0], ids) if self.drawn else {}

    def _unchanged(self, drawn: _Drawn, ids: TrialIds) -> ByCell:
        """Keep the trials whose ids are still the same, which says that their data and their code are."""
        found: ByCell = {}
        drafts = {draft.name: draft for draft in self.expansion.cells}
        for trial_id, allowed in drawn.trials:
            for name in allowed.keys() & drafts.keys():
                if (trial := ids.trial(drafts[name], allowed[name])).id == trial_id:
                    found.setdefault(name, []).append(trial)
        return found

    def _allowed(self, params: Params, sampler: str) -> Allowed:
        key = (sampler, _key(params))
        if key not in self.allowing:
            drafts = (*self.drafts(sampler), *self.expansion.cells)
            self.allowing[key] = {draft.name: found for draft in drafts if (found := _as_drawn_by(draft, params))}
        return self.allowing[key]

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
    return next(filter(agrees, draft.trials), None)


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)
