"""What a run will cost, from a few real training steps on one core of this machine, or on its card."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from compalign_ray.cores import usable_cores
from compalign_ray.corpora.corpus import Corpus
from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.errors import CompalignError
from compalign_ray.models.kernels import buffers
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.encoding import TRIAL_SHARE, Encodings
from compalign_ray.preparation.prepare import Prepared, prepare
from compalign_ray.preparation.stand_ins import StandIns
from compalign_ray.progress import Reporter
from compalign_ray.report.status import epochs_ahead, survival
from compalign_ray.search.allotment import Claim, allot, rank_of
from compalign_ray.search.budget import ADD_UNTIL, ENCODING_SHARE, MAX_ROUNDS
from compalign_ray.search.clock import slowness, stopwatch
from compalign_ray.search.failures import is_out_of_memory
from compalign_ray.search.forecast import (
    ENCODER_START_SECONDS,
    Job,
    Price,
    Workload,
    closing_seconds,
    is_worth_starting,
    scoring_epochs,
)
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.memory import card_bytes, size_key
from compalign_ray.search.student.effort import expected_seconds, reserved_seconds
from compalign_ray.space.cell_draft import CellDraft
from compalign_ray.space.expansion import Expansion
from compalign_ray.training import cards
from compalign_ray.training.precision import computing_in
from compalign_ray.training.setup import LEARNERS
from compalign_ray.vectors.shared_sources import UNSHARED, SharedSources

MAX_PROBES = 12
IMPORT_SECONDS = 6
RAY_SECONDS = 10
"""Starting a local Ray and its workers. Like the other fixed times, it is that of an idle machine."""
RESIDENT_SHARE = 0.3
"""The most of the free memory that encodings take."""
WORKER_BYTES = 400_000_000
"""A worker's imports, before any model."""
RAY_BYTES = 1_200_000_000
"""The driver, with Ray's own processes."""


@dataclass(frozen=True)
class Probe:
    epoch_seconds: float
    memory: int
    checkpoint: int
    card_bytes: int
    on_card: bool


@dataclass(frozen=True)
class Estimate:
    totals: dict[str, float]
    stages: dict[str, float]
    """The wall time of each stage, in seconds."""
    trials: dict[str, int]
    """The search trials of each cell that would run."""
    confirm_trials: int
    core_seconds: dict[str, float]
    """What each cell takes with its confirmations. One that would not run is priced at one trial."""
    card_bytes: dict[str, int]
    """What one trial of each cell needs of a GPU's memory, or 0 if it takes no GPU."""


def resident_bytes(shared_bytes: int, encoded_bytes: int) -> int:
    """Return what a local object store holds in memory. It spills the rest of the encodings to disk."""
    room = int(RESIDENT_SHARE * psutil.virtual_memory().available)
    return shared_bytes + min(encoded_bytes, room)


def _epochs(expansion: Expansion, cell: CellDraft, trials: int) -> tuple[list[float], list[float]]:
    """Return the expected epochs of each of so many search trials, and of each confirmation and audit after them."""
    asha = expansion.space.asha
    recipe = Recipe(cell.trials[0])
    most = min(asha.max_epochs, LEARNERS[recipe.entry.learner].last_epoch(recipe) or asha.max_epochs)
    passing = survival(trials, asha.reduction_factor, in_rounds=expansion.space.grows)
    seeds = expansion.space.confirm.seeds
    later: list[float] = [0] * min(seeds, 1) if recipe.entry.deterministic else [most] * seeds
    if later and trials == 1 and expansion.space.budget:  # its only trial is its first seed
        later[0] = 0
    later += [most] * round(trials * (1 - passing ** len(asha.rungs())) * asha.audit)
    return [epochs_ahead(0, most, asha.rungs(), passing)] * trials, later


def expected_epochs(expansion: Expansion, counts: dict[str, int] | None = None) -> dict[str, float]:
    """Return the epochs that each cell is expected to take, with pruning, confirmation and audits.

    `counts` has the trials of the cells that run, if those are not the space's own.
    """
    if counts is None:
        counts = {cell.name: len(cell.trials) for cell in expansion.cells}
    running = (cell for cell in expansion.cells if cell.name in counts)
    return {cell.name: sum(map(sum, _epochs(expansion, cell, counts[cell.name]))) for cell in running}


def _probe(params: dict[str, Any], prepared: Prepared, device: torch.device) -> Probe:
    uses_gpu = Recipe(params).entry.uses_gpu
    on_card = uses_gpu and device is not cards.CPU
    process = psutil.Process()
    buffers.release()
    before = process.memory_info().rss
    variant = prepared.variants[params["preprocess"]]
    learner = variant.learner(params, device=device if on_card else cards.CPU)
    seconds = learner.time_epoch()
    memory = max(process.memory_info().rss - before, 0)
    checkpoint = len(learner.dump())
    del learner
    return Probe(seconds, memory, checkpoint, card_bytes(variant, params) if uses_gpu else 0, on_card)


@contextmanager
def _enough_memory(cell: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise CompalignError(
            f"This machine ran out of memory in a training step of {cell}. Lower batch_size or the model's sizes, "
            "or pass --quick to check the space without training."
        ) from None


def _probe_cells(
    expansion: Expansion, prepared: Prepared, device: torch.device, reporter: Reporter
) -> dict[str, Probe]:
    """Time each model once, and further sizes of it while probes are left."""
    keys = {cell.name: size_key(cell.trials[0]) for cell in expansion.cells}
    by_model = {cell.trials[0]["model"]: cell for cell in expansion.cells}
    distinct = {keys[cell.name]: cell for cell in (*by_model.values(), *expansion.cells)}
    chosen = list(distinct.items())[: max(MAX_PROBES, len(by_model))]
    probes = {}
    with reporter.stage("Timing a few steps", len(chosen)) as done:
        for key, cell in chosen:
            with _enough_memory(cell.name):
                probes[key] = _probe(cell.trials[0], prepared, device)
            done(len(probes))
    return {
        cell.name: probes.get(keys[cell.name]) or probes[keys[by_model[cell.trials[0]["model"]].name]]
        for cell in expansion.cells
    }


class _Schedule:
    """Prices a choice of trials, which is a count for each cell that runs.

    Each core and each card takes one trial at a time. What a pack gains on a card is not known beforehand.
    """

    def __init__(self, expansion: Expansion, prices: dict[str, Price], slots: int, card_count: int) -> None:
        self.expansion = expansion
        self.cells = {cell.name: cell for cell in expansion.cells}
        self.prices = prices
        self.slots = slots
        self.card_count = card_count
        self.seeds: dict[str, int] = {}
        """The cells that a budget has too little time to confirm fully, with the seeds that they get."""

    def jobs(self, name: str, trials: int) -> tuple[list[float], list[float]]:
        """Return the seconds of a cell's search trials, and of those that follow them."""
        searching, later = _epochs(self.expansion, self.cells[name], trials)
        price = self.prices[name]
        return list(map(price.training, searching)), list(map(price.confirming, later))[: self.seeds.get(name)]

    def confirm_runs(self, name: str) -> int:
        seeds = self.seeds.get(name, self.expansion.space.confirm.seeds)
        return min(seeds, 1) if Recipe(self.cells[name].trials[0]).entry.deterministic else seeds

    def seconds(self, counts: dict[str, int], *, confirmed: bool = True) -> float:
        on_cards = {name: count for name, count in counts.items() if self.prices[name].on_card}
        on_cores = {name: count for name, count in counts.items() if name not in on_cards}
        seconds = self._seconds_on(self.slots, on_cores, confirmed)
        return max(seconds, self._seconds_on(self.card_count, on_cards, confirmed)) if on_cards else seconds

    def _seconds_on(self, workers: int, counts: dict[str, int], confirmed: bool) -> float:
        jobs = {name: self.jobs(name, count) for name, count in counts.items()}
        turns = range(max(counts.values(), default=0))
        queued = [Job(name, own[turn]) for turn in turns for name, (own, _) in jobs.items() if turn < len(own)]
        return Workload(workers, queued, {name: later for name, (_, later) in jobs.items() if confirmed}).seconds()

    def within(self, seconds: float, reserved: float, names: list[str]) -> dict[str, int]:
        """Choose among the named cells as a budget does, if all of them could win. `reserved` is the student's time."""
        claims = {}
        for name in names:
            cell = self.cells[name]
            (first,), later = self.jobs(name, 1)
            rank = rank_of(cell.trials[0], is_reference=self.expansion.reference_of(cell) is None)
            claims[name] = Claim(name, rank, later, first)
        for on_card, workers in ((False, self.slots), (True, self.card_count)):
            if sharing := [claim for name, claim in claims.items() if self.prices[name].on_card == on_card]:
                self.seeds |= allot(Workload(workers), sharing, [], seconds, reserved, reserved).seeds
        counts = dict.fromkeys(self.seeds, 1)
        self.seeds = {name: seeds for name, seeds in self.seeds.items() if seeds < len(claims[name].seeds)}

        def after(rounds: int) -> dict[str, int]:
            sizes = {name: rounds if self.cells[name].ranges else len(self.cells[name].trials) for name in growing}
            return counts | {name: max(min(size, rounds), counts[name]) for name, size in sizes.items()}

        # Rounds go on without the dearest cell once they no longer fit with it.
        growing = sorted(counts.keys() - self.seeds.keys(), key=lambda name: (claims[name].seconds, name))
        while growing:
            counts = after(bisect_right(range(1, MAX_ROUNDS + 1), seconds, key=lambda n: self.seconds(after(n))))
            growing.pop()
        return counts


def prepare_to_estimate(
    expansion: Expansion, reporter: Reporter, sources: SharedSources = UNSHARED
) -> tuple[Prepared, float]:
    """Prepare the data without training any vectors, and return the seconds that training them would take."""
    made: list[StandIns] = []

    def inputs(corpus: Corpus, data: Encoded, reporter: Reporter) -> StandIns:
        made.append(StandIns(corpus, data, reporter, sources))
        return made[-1]

    return prepare(expansion, reporter, inputs=inputs), sum(stand_ins.seconds for stand_ins in made)


def estimate(expansion: Expansion, prepared: Prepared, reporter: Reporter, training: float = 0) -> Estimate:
    """`training` is the seconds that the study's own vectors take to train."""
    space = expansion.space
    device = cards.local_device() if space.resources.gpu else cards.CPU
    card_count = 0 if device is cards.CPU else torch.cuda.device_count()
    with as_a_worker(threads=1), computing_in(prepared.sources.precision):
        with reporter.stage("Timing the encoders"):
            encoding = Encodings(prepared.variants.values()).rehearse(device.type)
        probes = _probe_cells(expansion, prepared, device, reporter)
    test_epochs = scoring_epochs({name: len(rows) for name, rows in prepared.corpus.splits.items()})
    load = slowness(stopwatch())
    ray_seconds = load * (RAY_SECONDS + expansion.encodes * ENCODER_START_SECONDS)
    on_ray = not space.budget or is_worth_starting(ray_seconds, space.budget - load * IMPORT_SECONDS, usable_cores())
    slots = max(1, int(usable_cores() / space.resources.cpu)) if on_ray else 1
    card_count = card_count if on_ray else min(card_count, 1)
    prices = {name: Price(probe.epoch_seconds, test_epochs, probe.on_card, load) for name, probe in probes.items()}
    schedule = _Schedule(expansion, prices, slots, card_count)
    stages = {
        "starting": load * (IMPORT_SECONDS + on_ray * RAY_SECONDS),
        "training vectors": training,
        "encoding": encoding and load * ENCODER_START_SECONDS + encoding / (card_count or slots),
    }
    counts = {cell.name: len(cell.trials) for cell in expansion.cells}
    if space.budget:
        names = list(counts)
        limit = ENCODING_SHARE * (space.budget - stages["starting"] - training)
        if stages["encoding"] > limit:
            encoded = {name for variant in prepared.variants.values() for name in variant.encoded_views}
            names = [cell.name for cell in expansion.cells if not encoded & set(Recipe(cell.trials[0]).frozen_views)]
            stages["encoding"] = max(TRIAL_SHARE * limit, 0)
        fixed_seconds = sum(stages.values()) + load * closing_seconds(len(counts))
        counts = schedule.within(
            ADD_UNTIL * space.budget - fixed_seconds - reserved_seconds(space), reserved_seconds(space), names
        )
    stages["searching"] = schedule.seconds(counts, confirmed=False)
    stages["confirming"] = schedule.seconds(counts) - stages["searching"]
    if space.confirm.student:
        examples = {name: len(rows) for name, rows in prepared.corpus.splits.items()}
        needed = load * expected_seconds(space, examples["train"], encoding / sum(examples.values()), usable_cores())
        stages["distilling"] = max(min(needed, ADD_UNTIL * (space.budget or math.inf) - sum(stages.values())), 0)
    stages["reporting"] = load * closing_seconds(sum(counts.values()))

    jobs = [schedule.jobs(name, count) for name, count in counts.items()]
    at_once = max(1, min(slots, sum(len(searching) + len(later) for searching, later in jobs)))
    worker = WORKER_BYTES + max((probes[name].memory + 2 * probes[name].checkpoint for name in counts), default=0)
    disk = 0.0
    for name, count in counts.items():
        passing = survival(count, space.asha.reduction_factor, in_rounds=space.grows)
        finishing = count * passing ** len(space.asha.rungs())
        disk += 2 * probes[name].checkpoint * (finishing + space.confirm.seeds)
    totals = {
        "core_seconds": training + encoding + sum(sum(searching) + sum(later) for searching, later in jobs),
        "at_once": at_once,
        "gpus": card_count,
        "seconds": sum(stages.values()),
        "memory_bytes": RAY_BYTES
        + resident_bytes(prepared.shared_bytes(), prepared.encoded_bytes())
        + at_once * worker,
        "disk_bytes": disk,
        "encoding_core_seconds": encoding,
        "encoded_bytes": prepared.encoded_bytes(),
    }
    cells = {name: sum(map(sum, schedule.jobs(name, counts.get(name, 1)))) for name in probes}
    on_cards = {name: probe.card_bytes for name, probe in probes.items()}
    stages = {name: seconds for name, seconds in stages.items() if seconds}
    return Estimate(totals, stages, counts, sum(map(schedule.confirm_runs, counts)), cells, on_cards)
