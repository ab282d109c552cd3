"""The executor that runs one pack in the calling process, where a debugger can reach it."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

import torch

from compalign_ray.cores import usable_cores
from compalign_ray.errors import InputError
from compalign_ray.preparation.costs import InputCosts
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.precision import local_card_precision
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.variant import CPU
from compalign_ray.progress import Reporter
from compalign_ray.search.background import Immediate, store_threads
from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.executor import Search
from compalign_ray.search.ledger import Ledger, clerks_working
from compalign_ray.search.messages import Report
from compalign_ray.search.pack import Pack
from compalign_ray.search.pack_size import FixedSize, pack_size
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Resources
from compalign_ray.store.records import Trial
from compalign_ray.training.cards import claim_card, inspect_card
from compalign_ray.training.learner import Learner

PATIENCE_SECONDS = 0.02
"""How long a pack whose trials all wait for the store goes without looking for their reports."""


class InProcess:
    start_seconds = 0.0
    searches_at_once = 1

    def card_precision(self, expansion: Expansion, reporter: Reporter) -> str | None:
        return local_card_precision()

    def encode(self, prepared: Prepared, expansion: Expansion, reporter: Reporter, seconds: float) -> None:
        device = _device(expansion.space.resources, prepared.sources.precision, reporter)
        with as_a_worker(usable_cores()):
            Encodings(prepared.variants.values()).complete(JobRunner(device.type).run_all, reporter, seconds)

    def kept_running(self, shared_bytes: int) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, searches: Sequence[Search], expansion: Expansion, reporter: Reporter) -> None:
        resources = expansion.space.resources
        for search in searches:
            ledger = search.ledger
            device = _device(resources, search.prepared.sources.precision, reporter)
            with as_a_worker(resources.threads):
                encodings = Encodings(search.prepared.variants.values())
                runner = JobRunner(device.type)
                ledger.start(1, encodings.complete(runner.run_all, reporter, ledger.plan.encoding_seconds()))
                del runner  # and with it the encoders, which the trials need the memory of
                _run_trials(search, resources, device, reporter)


def _run_trials(search: Search, resources: Resources, device: torch.device, reporter: Reporter) -> None:
    ledger = search.ledger
    context = _context(ledger, search.prepared)
    dispatch = Dispatch([ledger], resources, reporter)
    size = pack_size(resources.pack, device, 1.0, resources.gpu_memory)
    reports: deque[Report] = deque()
    started, next_shown = time.time(), 0.0
    with (
        clerks_working([ledger]),
        Immediate() if size == FixedSize(1) else store_threads() as background,
        closing(Pack(lambda _: context, device, size, background, reports.append, float(device != CPU))) as pack,
    ):
        while not dispatch.done:
            is_due = time.monotonic() >= next_shown
            if is_due or pack.capacity != ledger.plan.seats:
                ledger.resize(1, pack.capacity, {})
            if is_due:
                ledger.study.clerk.check()
                ledger.show(reporter, started)
                next_shown = time.monotonic() + 1
            if reports or len(pack.members) < pack.capacity:
                pack.obey(dispatch.answer(0, [reports.popleft() for _ in range(len(reports))], pack.capacity))
                ledger.plan.seconds_left()  # which raises once the time is up
            pack.take_turns(PATIENCE_SECONDS)


def _context(ledger: Ledger, prepared: Prepared) -> TrialContext:
    def build(trial: Trial, device: torch.device) -> Learner:
        return prepared.variants[trial.params["preprocess"]].learner(trial.params, trial.seed, device)

    costs = {preprocess: InputCosts.of(variant) for preprocess, variant in prepared.variants.items()}
    return TrialContext(lambda: ledger.study, ledger.max_epochs, ledger.rungs.epochs, build, costs)


def _device(resources: Resources, precision: str, reporter: Reporter) -> torch.device:
    if not resources.gpu:
        return CPU
    card = inspect_card()
    if not card.problem:
        return claim_card(precision)
    if resources.gpu != "auto":
        raise InputError(f"resources.gpu: No GPU can be used, since {card.problem}. To use the CPU, remove the key.")
    if card.outdated:
        reporter.note(f"Trials run on the CPU, since {card.problem}.")
    return CPU


@contextmanager
def as_a_worker(threads: int) -> Iterator[None]:
    """Use a worker's threads, on which a trial's last digits depend, and then leave torch as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)
