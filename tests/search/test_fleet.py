"""Which workers are started, which trials each gets, and who is blamed when one dies. No Ray is started."""

from types import SimpleNamespace

import pytest

from compalign_ray.progress import SILENT
from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.messages import Decision, Report
from compalign_ray.search.on_ray import fleet as fleet_module
from compalign_ray.search.on_ray.fleet import Fleet
from compalign_ray.search.on_ray.nodes import NodeKind
from compalign_ray.search.on_ray.resources import ResourceRequest
from compalign_ray.search.on_ray.worker import WorkerStatus
from compalign_ray.search.trial_queue import TrialQueue
from compalign_ray.store.records import History, Trial
from tests.search.test_resources import CARD, HEAD, placed


class Queue:
    """A ledger whose trials end at their first report."""

    def __init__(self, seeds=3, **counts):
        models = [model.replace("_", "-") for model, count in counts.items() for _ in range(count)]
        self.queue = TrialQueue()
        for number, model in enumerate(models):
            self.queue.add(Trial(f"t{number}", model, {"model": model}, 0), chain=1)
        self.snapshot = SimpleNamespace(
            history=lambda _: History(),
            plan=SimpleNamespace(audit=0, seeds_for=lambda _: seeds),
            cells={model: SimpleNamespace(trials=[]) for model in models},
        )
        self.plan = SimpleNamespace(is_fixed=True)
        self.in_doubt = set()
        self.failed = []

    exhausted = property(lambda self: not self.queue)
    run_name = staticmethod(lambda trial: trial.id)
    has_lost_while_waiting = staticmethod(lambda _: False)
    take = staticmethod(lambda _, report: Decision.CONTINUE if report.waiting else Decision.STOP)

    def hand_out(self, trial):
        self.queue.pop(trial.cell)

    def put_back(self, trial):
        self.queue.add(trial, chain=1, first=True)

    def resize(self, *sizes):
        self.sizes = sizes

    def fail_without_worker(self, trial, message):
        self.failed.append(trial.id)


@pytest.fixture(autouse=True)
def counted_every_time(monkeypatch):
    monkeypatch.setattr(fleet_module, "COUNTING_SECONDS", 0)
    monkeypatch.setattr(fleet_module, "COUNTING_RATIO", 0)


def fleet_of(ledger, *nodes, **options):
    placement = placed(*nodes, **options)
    fleet = Fleet(Dispatch([ledger], placement.wanted, SILENT), placement)
    return fleet, list(iter(fleet.next_worker, None))


def given(fleet, spec, capacity, reports=()):
    orders = fleet.answer(spec.number, WorkerStatus(list(reports), capacity, actor="handle"))
    return [assignment.trial.id for assignment in orders.assignments]


def test_a_card_gets_a_pack_of_networks_and_a_baseline_does_not_wait_behind_them():
    ledger = Queue(lstm=20, ngram_linear=1)
    fleet, (card, core) = fleet_of(ledger, [HEAD, CARD])
    assert (card.request.gpu, core.request.gpu) == (1, 0)
    assert given(fleet, core, 1) == ["t20"]
    assert (given(fleet, card, 1), given(fleet, card, 3)) == (["t0"], ["t1", "t2"])
    assert given(fleet, card, 3, [Report(1, History())]) == ["t3"]
    fleet.see([HEAD, CARD])
    assert ledger.sizes == (2, 4, {"lstm": 2, "ngram-linear": 1})


def test_trials_are_spread_over_the_cards_that_are_up_and_a_new_one_is_asked_for_only_for_a_full_pack():
    startable = [NodeKind(4, 1, count=10)]
    fleet, specs = fleet_of(Queue(lstm=6), [CARD, CARD], startable)
    assert [len(given(fleet, spec, 16)) for spec in specs] == [3, 3]
    assert [len(fleet_of(Queue(lstm=count), [HEAD], startable)[1]) for count in (6, 33, 999)] == [1, 5, 10]


def test_baselines_on_a_cards_own_node_leave_it_a_core():
    _, specs = fleet_of(Queue(ngram_linear=9, lstm=1), [CARD])
    assert [spec.request.gpu for spec in specs] == [1, 0, 0, 0]


def test_a_worker_whose_nodes_are_gone_is_started_on_the_others():
    fleet, (card, core) = fleet_of(Queue(lstm=1, ngram_linear=1), [HEAD, CARD])
    assert not fleet.is_spare(core.number)
    fleet.see([CARD])
    assert (fleet.is_spare(card.number), fleet.is_spare(core.number)) == (False, True)
    fleet.remove(core.number)
    assert fleet.next_worker().request == ResourceRequest(1, 0)


def test_an_idle_worker_stays_for_a_while_unless_it_may_hold_up_the_other_kind():
    fleet, (card, core) = fleet_of(Queue(lstm=1, ngram_linear=1), [NodeKind(1, 1)])
    given(fleet, core, 1)
    given(fleet, core, 1, [Report(0, History())])
    assert not fleet.is_spare(core.number)
    fleet.workers[core.number].busy_at -= fleet_module.YIELDING_SECONDS
    assert fleet.is_spare(core.number)
    given(fleet, card, 1)
    assert not fleet.is_spare(core.number)
    fleet.workers[core.number].busy_at -= fleet_module.IDLE_SECONDS
    assert fleet.is_spare(core.number)


@pytest.mark.parametrize(("seeds", "is_fixed", "kept"), [(0, True, 1), (3, True, 3), (0, False, 5)])
def test_workers_are_let_go_at_once_unless_the_plan_may_yet_need_them(seeds, is_fixed, kept):
    ledger = Queue(seeds, lstm=6)
    ledger.plan.is_fixed = is_fixed
    fleet, (slow, *others, unstarted) = fleet_of(ledger, [NodeKind(5, 0)], [NodeKind(1, 0)])
    given(fleet, slow, 1)
    for spec in others:
        while given(fleet, spec, 1, [Report(number, History()) for number in fleet.dispatch.held[spec.number]]):
            pass
    assert fleet.next_worker() is None
    assert fleet.is_spare(unstarted.number) == is_fixed
    fleet.remove(unstarted.number)
    for number in list(fleet.workers):
        if fleet.is_spare(number):
            fleet.remove(number)
    assert len(fleet.workers) == kept
    assert slow.number in fleet.workers


def test_a_trial_that_waits_for_the_store_makes_room_and_goes_on_with_the_next_free_worker():
    fleet, (first, second) = fleet_of(Queue(lstm=4), [NodeKind(2, 0)])
    given(fleet, first, 1)
    assert given(fleet, first, 1, [Report(0, pausing=True)]) == []  # as long as it is the only worker
    given(fleet, second, 1)
    orders = fleet.answer(first.number, WorkerStatus([Report(0, pausing=True)], 1))
    assert (orders.decisions, len(orders.assignments)) == ({0: Decision.MAKE_ROOM}, 1)
    orders = fleet.answer(first.number, WorkerStatus([Report(0, History(), waiting=True)], 1))
    assert (orders.decisions, orders.assignments) == ({0: Decision.STOP}, [])
    assert given(fleet, second, 1, [Report(1, History())]) == ["t0"]
    at_once = [Report(2, pausing=True), Report(2, History(), waiting=True)]
    assert fleet.answer(first.number, WorkerStatus(at_once, 1)).decisions == {2: Decision.CONTINUE}


@pytest.mark.parametrize(("longest_first", "expected"), [(False, "abcdabcd"), (True, "bcdbcaad")])
def test_slow_cells_start_first_and_similar_or_untimed_ones_stay_shuffled(longest_first, expected):
    queue, started = TrialQueue(), []
    queue.longest_first = longest_first
    for number, cell in enumerate("abcdabcd"):
        queue.add(Trial(str(number), cell, {}, 0), chain=18)
    for cell, seconds in {"a": 1, "b": 4, "c": 5}.items():
        queue.time(cell, seconds)
    while trial := queue.peek(lambda _: True):
        queue.pop(trial.cell)
        started.append(trial)
    assert "".join(trial.cell for trial in started) == expected
    assert [trial.id for trial in started if trial.cell == "b"] == ["1", "5"]


def test_only_the_trial_that_kills_its_worker_fails():
    ledger = Queue(lstm=4)
    fleet, specs = fleet_of(ledger, [CARD])
    packs, ended = [], []
    while not fleet.dispatch.done:
        spec = specs.pop() if specs else fleet.next_worker()
        held = given(fleet, spec, 4)
        while held and "t1" not in held:
            ended += held
            held = given(fleet, spec, 4, [Report(number, History()) for number in fleet.dispatch.held[spec.number]])
        packs.append(held)
        fleet.lose(spec.number, "lost")
    assert packs == [["t0", "t1", "t2", "t3"]] * 2 + [["t1"]] * 2 + [[]]
    assert (ledger.failed, ended) == (["t1"], ["t0", "t2", "t3"])
