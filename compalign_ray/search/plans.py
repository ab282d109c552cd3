"""Choose the plan that a space asks for, and let it take up where the study's last run left off."""

from dataclasses import replace

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.search.budget import BudgetPlan, closing_seconds
from compalign_ray.search.clock import Clock
from compalign_ray.search.draws import Draws
from compalign_ray.search.forecast import Price, scoring_epochs
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.plan import GridPlan, Plan
from compalign_ray.search.rounds import RoundsPlan
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.records import ENSEMBLE, PlanRecord, Trial
from compalign_ray.store.study import Study

Earlier = dict[str, list[Trial]]


def choose_plan(
    expansion: Expansion, prepared: Prepared, whole: PlanRecord, ids: TrialIds, clock: Clock, start_seconds: float
) -> Plan:
    """`whole` has every cell of the space. `start_seconds` is how long the executor takes to start."""
    space = expansion.space
    if not space.grows:
        return GridPlan(whole)
    study = clock.study
    last = _last_record(study)
    earlier: Earlier = {cell.name: cell.trials for cell in last.cells if cell.name != ENSEMBLE} if last else {}
    draws = {draft.name: Draws(draft, ids) for draft in expansion.cells}
    if space.budget is None:
        return RoundsPlan(whole, draws, earlier, {cell.name: len(cell.trials) for cell in whole.cells})

    # A cell whose trials have changed starts again, and so does the clock if all have.
    firsts = {cell.name: cell.trials[0].id for cell in whole.cells}
    earlier = {name: trials for name, trials in earlier.items() if trials[0].id == firsts.get(name)}
    if set(study.files.names("trials")) & {trials[0].id for trials in earlier.values()}:
        clock.resume()
    else:
        earlier = {}
    examples = {name: len(rows) for name, rows in prepared.corpus.splits.items()}
    plan = BudgetPlan(whole, draws, earlier, clock, scoring_epochs(examples), study.histories)
    if last and earlier and _spent_on_the_same(last, plan):
        cells = [replace(cell, trials=earlier[cell.name]) for cell in plan.record.cells]
        return GridPlan(replace(plan.record, cells=cells, left_out=last.left_out))
    if not earlier:
        _admit_first_control(plan, prepared, start_seconds)
    return plan


def _last_record(study: Study) -> PlanRecord | None:
    try:
        return study.plan()
    except CompalignError:  # there is none, or this run writes it again
        return None


def _spent_on_the_same(last: PlanRecord, plan: BudgetPlan) -> bool:
    """Say whether the last run ended, having had at least this budget for the same trials."""

    def work(record: PlanRecord) -> object:
        trials = {cell.name: [trial.id for trial in cell.trials] for cell in record.cells if cell.name != ENSEMBLE}
        return trials, set(record.left_out), record.seeds, record.max_epochs, record.audit, record.test_hashes

    return not last.growing and (last.budget or 0) >= plan.budget and work(last) == work(plan.record)


def _admit_first_control(plan: BudgetPlan, prepared: Prepared, start_seconds: float) -> None:
    """Price a convex baseline that needs no encoding, before anything starts, and refuse a budget too small for it."""
    for name, cell in plan.waiting.items():
        trial = cell.trials[0]
        variant = prepared.variants[trial.params["preprocess"]]
        if trial.deterministic and not variant.encoded_views.keys() & Recipe(trial.params).frozen_views:
            with as_a_worker(threads=1):
                price = Price(variant.learner(trial.params).time_epoch(), plan.test_epochs)
            needed = plan.clock.now() + start_seconds + price.confirming(1) + closing_seconds(2)
            if needed > plan.budget:
                raise BudgetTooSmall(name, needed)
            plan.admit(name, price.epoch_seconds)
            return


class BudgetTooSmall(InputError):
    def __init__(self, cell: str, needed: float) -> None:
        """`needed` is the time that the cheapest cell would have taken, in seconds."""
        seconds = 5 * round(1.2 * needed / 5 + 0.5)
        advice = f"{seconds}s" if seconds < 180 else f"{-(-seconds // 60)}m"
        super().__init__(f"The budget is too small to train and confirm even {cell}. Give --budget {advice} or more.")
        self.cell = cell
        self.needed = needed
