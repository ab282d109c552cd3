"""Run the encoding stage and the trials on a cluster that this process is connected to."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FrameType

import ray
from ray import tune
from ray.tune.execution import class_cache

from compalign_ray.cores import environment
from compalign_ray.models.finding import find_model
from compalign_ray.preparation.encoding import Encodings
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.dispatch import Dispatch
from compalign_ray.search.executor import Search
from compalign_ray.search.ledger import clerks_working
from compalign_ray.search.on_ray.control import Halt, Scheduler, Searcher, Stopper, Watcher
from compalign_ray.search.on_ray.encoding import run_jobs
from compalign_ray.search.on_ray.fleet import Fleet
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.nodes import (
    ask_for_cards,
    autoscaler_config,
    card_problems,
    live_nodes,
    wait_for_nodes,
)
from compalign_ray.search.on_ray.resources import Placement
from compalign_ray.search.on_ray.shared import Put, SharedSearch, put_once
from compalign_ray.search.on_ray.shipment import Shipment
from compalign_ray.search.on_ray.switchboard import Switchboard
from compalign_ray.search.on_ray.worker import SharedRun, Worker
from compalign_ray.space.expansion import Expansion


class Cluster:
    """The connected Ray, as one space uses it. A `borrowed` connection stays open afterwards."""

    def __init__(
        self, expansion: Expansion, data: Sequence[Prepared], reporter: Reporter, *, local: bool, borrowed: bool
    ) -> None:
        self.resources = expansion.space.resources
        self.reporter = reporter
        self.borrowed = borrowed
        self.health = RayHealth()
        self.placement = _place(expansion, reporter, local=local)
        self.shipment = Shipment.of(data, expansion.own_code, local=local)
        self.precision = data[0].sources.precision

    def encode(self, prepared: Prepared, seconds: float) -> dict[str, float | None]:
        """Complete the encodings, and return the views that there was no time for."""
        run = partial(
            run_jobs, shipment=self.shipment, placement=self.placement, precision=self.precision, health=self.health
        )
        return Encodings(prepared.variants.values()).complete(run, self.reporter, seconds)

    def run(self, searches: Sequence[Search], scratch: Path, put: Put | None) -> None:
        """`put` knows the matrices of earlier runs on this connection, if there may be several."""
        placement = self.placement
        for search in searches:
            unencoded = self.encode(search.prepared, search.ledger.plan.encoding_seconds())
            placement.live = live_nodes()
            search.ledger.start(max(placement.live_places(placement.encoding()), 1), unencoded)
        dispatch = Dispatch([search.ledger for search in searches], self.resources, self.reporter)
        if dispatch.done:
            return
        put = put or (put_once() if len(searches) > 1 else ray.put)  # hashing a large view takes time
        shared = [SharedSearch.of(search, put) for search in searches]
        run = SharedRun(shared, self.shipment, self.resources, self.precision)
        with clerks_working(dispatch.ledgers):
            self._tune(Fleet(dispatch, placement), run, scratch)

    def _tune(self, fleet: Fleet, run: SharedRun, scratch: Path) -> None:
        # Tune would copy the driver's AWS keys into each worker's runtime environment, which Ray logs.
        class_cache.ENV_VARS_TO_PROPAGATE -= {name for name in class_cache.ENV_VARS_TO_PROPAGATE if "AWS" in name}
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        stopper = Stopper(borrowed=self.borrowed)
        switchboard = Switchboard(fleet)
        tuner = tune.Tuner(
            tune.with_parameters(Worker, run=run),
            tune_config=tune.TuneConfig(
                search_alg=Searcher(fleet),
                scheduler=Scheduler(switchboard, stopper),
                num_samples=-1,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(scratch),
                callbacks=[Watcher(switchboard, stopper, self.health, self.reporter)],
                stop=stopper,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        try:
            with environment(TUNE_MAX_PENDING_TRIALS_PG=str(sys.maxsize)), _interrupts_through(stopper):
                tuner.fit()
        except Halt as halt:
            raise halt.args[0] from None
        except Exception:
            self.health.check()  # one of Tune's own calls may be the first to meet a dead Ray
            raise
        if stopper.error:
            raise stopper.error


@contextmanager
def _interrupts_through(stopper: Stopper) -> Iterator[None]:
    """On a borrowed connection, let the first Ctrl-C end the run through Tune, which gives the workers back."""
    handler = signal.getsignal(signal.SIGINT)
    if not stopper.borrowed or threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        if stopper.error:
            raise KeyboardInterrupt
        with stopper.catching():
            handler(number, frame)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, handler)


def _place(expansion: Expansion, reporter: Reporter, *, local: bool) -> Placement:
    """Look at the cluster, and tell the user of any GPU that torch cannot use."""
    wanted = expansion.space.resources
    live, startable = (live_nodes(), []) if local else wait_for_nodes(autoscaler_config(), reporter)
    cards = ask_for_cards(live, reporter, local=local) if wanted.gpu and not wanted.gpu_memory else {}
    for problem in card_problems(live, cards):
        reporter.note(f"{problem} Trials there run on the CPU.")
    any_network = any(find_model(name).uses_gpu for name in expansion.models)
    return Placement(wanted, live, startable, cards, any_network=any_network)
