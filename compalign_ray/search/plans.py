"""Choose the plan that a space asks for, and let it take up where the study's last run left off."""

from dataclasses import replace

from compalign_ray.errors import InputError
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.search.budget import MAX_ROUNDS, BudgetPlan, Setting
from compalign_ray.search.clock import Clock
from compalign_ray.search.draws import Draws
from compalign_ray.search.earlier_trials import ByCell, EarlierTrials
from compalign_ray.search.forecast import Price, closing_seconds
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.plan import GridPlan, Plan
from compalign_ray.search.rounds import RoundsPlan
from compalign_ray.search.student.effort import reserved_seconds
from compalign_ray.search.turns import Turn
from compalign_ray.store.records import DERIVED, PlanRecord, Trial


def choose_plan(
    whole: PlanRecord,
    prepared: Prepared,
    past: EarlierTrials,
    ids: TrialIds,
    clock: Clock,
    start_seconds: float,
    turn: Turn,
) -> Plan:
    """`whole` has every cell of the space. `start_seconds` is how long the executor takes to start."""
    space = past.expansion.space
    ended = past.ended(whole, ids)
    if not space.grows:
        cells = [replace(cell, trials=list(map(past.as_counted, cell.trials))) for cell in whole.cells]
        return GridPlan(_with_earlier(replace(whole, cells=cells), ended))
    study = clock.study
    draws = {draft.name: Draws(draft, ids) for draft in past.expansion.cells}
    latest = past.latest(ids)
    most = {cell.name: len(cell.trials) if space.budget is None else MAX_ROUNDS for cell in whole.cells}
    earlier = {name: _joined(latest.get(name, [])[: most[name]], ended.get(name, [])) for name in latest | ended}
    if space.budget is None:
        return RoundsPlan(whole, draws, earlier, most)

    # The clock starts again if no trial is left of those that used its time.
    if set(study.files.names("trials")) & {trial.id for trials in earlier.values() for trial in trials}:
        clock.resume()
    else:
        earlier = {}
    last = study.last_plan()
    if last and earlier and _ended_the_same_work(last, whole, latest) and not turn.extends(last, space.budget):
        trials = {cell.name: cell.trials for cell in last.cells}
        cells = [replace(cell, trials=trials[cell.name]) for cell in whole.cells if cell.name in latest]
        return GridPlan(replace(whole, cells=cells, left_out=_left_out(last), unconfirmed=last.unconfirmed))
    examples = {name: len(rows) for name, rows in prepared.corpus.splits.items()}
    finished = {trial.id for trials in ended.values() for trial in trials}
    reserved = reserved_seconds(space) if turn.tunes else 0.0
    setting = Setting(clock, examples, study.histories, finished, space.task.fold, start_seconds, reserved, turn.tunes)
    plan = BudgetPlan(whole, draws, earlier, setting)
    if not earlier:
        _admit_first_control(plan, prepared)
    return plan


def _joined(trials: list[Trial], more: list[Trial]) -> list[Trial]:
    return list({trial.id: trial for trial in (*trials, *more)}.values())


def _with_earlier(whole: PlanRecord, ended: ByCell) -> PlanRecord:
    """Add to each cell the trials that earlier runs ended, beyond those that the space draws."""
    cells = [replace(cell, trials=_joined(cell.trials, ended.get(cell.name, []))) for cell in whole.cells]
    sizes = sorted({len(cell.trials) for cell in cells if not cell.trials[0].deterministic})
    if cells == whole.cells or len(sizes) < 2:
        return replace(whole, cells=cells)
    note = (
        f"With the trials of earlier runs, cells have {sizes[0]} to {sizes[-1]} trials, which favours the larger ones. "
        "More `samples` evens them out."
    )
    return replace(whole, cells=cells, notes=[*whole.notes, note])


def _left_out(record: PlanRecord) -> dict[str, float | None]:
    return {name: seconds for name, seconds in record.left_out.items() if name not in DERIVED}


def _ended_the_same_work(last: PlanRecord, whole: PlanRecord, latest: ByCell) -> bool:
    """Say whether the last run ended, and had the same work to do.

    `latest` has those of its trials that this run's space, data and code leave as they were.
    """

    def settings(record: PlanRecord) -> object:
        return record.seeds, record.max_epochs, record.audit, record.test_hashes

    before = {cell.name: [trial.id for trial in cell.trials] for cell in last.cells if cell.name not in DERIVED}
    return (
        not last.growing
        and settings(last) == settings(whole)
        and before == {name: [trial.id for trial in trials] for name, trials in latest.items()}
        and {cell.name for cell in whole.cells} == before.keys() | _left_out(last).keys()
    )


def _admit_first_control(plan: BudgetPlan, prepared: Prepared) -> None:
    """Price a convex baseline that needs no encoding, before anything starts, and refuse a budget too small for it."""
    for name, cell in plan.waiting.items():
        trial = cell.trials[0]
        variant = prepared.variants[trial.params["preprocess"]]
        if trial.deterministic and not variant.encoded_views.keys() & Recipe(trial.params).frozen_views:
            with as_a_worker(threads=1):
                price = Price(variant.learner(trial.params).time_epoch(), plan.prices.test_epochs)
            fixed_seconds = plan.clock.slowness() * (plan.setting.start_seconds + closing_seconds(2))
            needed = plan.clock.now() + fixed_seconds + price.confirming(1)
            if needed > plan.budget and not plan.setting.is_later_fold:  # which would waste the earlier folds
                raise BudgetTooSmall(name, needed)
            plan.admit(name, price.epoch_seconds)
            return


class BudgetTooSmall(InputError):
    def __init__(self, cell: str, needed: float, *, again: bool = False) -> None:
        """`needed` is the time that the cell would have taken, in seconds. With `again`, it already has results."""
        seconds = 5 * round(1.2 * needed / 5 + 0.5)
        advice = f"{seconds}s" if seconds < 180 else f"{-(-seconds // 60)}m"
        work = f"bring {cell} up to date, so the study keeps its results" if again else f"train and confirm even {cell}"
        super().__init__(f"The budget is too small to {work}. Give --budget {advice} or more.")
        self.again = again
        self.cell = cell
        self.needed = needed
