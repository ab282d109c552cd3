"""The Tune trainable that runs a pack."""

import os
import socket
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import ray
import torch
from ray import tune

from compalign_ray.preparation.variant import CPU
from compalign_ray.search.background import store_threads
from compalign_ray.search.messages import Orders, Report
from compalign_ray.search.on_ray.resources import ResourceRequest
from compalign_ray.search.on_ray.runtime import REAL_HOME
from compalign_ray.search.on_ray.shared import SharedSearch
from compalign_ray.search.on_ray.shipment import Shipment
from compalign_ray.search.pack import Pack
from compalign_ray.search.pack_size import pack_size
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.space.schema import Resources
from compalign_ray.training.cards import claim_card, inspect_card


@dataclass(frozen=True, repr=False)
class WorkerSpec:
    """A worker as Tune's config holds it."""

    number: int
    for_cards: bool
    """Whether it takes the trials that use a GPU, in a study where others do not."""
    request: ResourceRequest


@dataclass(frozen=True)
class SharedRun:
    """What all the workers of a run are given."""

    searches: list[SharedSearch]
    shipment: Shipment
    resources: Resources
    precision: str


@dataclass(frozen=True)
class WorkerStatus:
    """A worker's message to the driver."""

    reports: list[Report]
    capacity: int
    actor: Any = None
    """In the first message, the handle through which the driver sends its orders."""
    note: str = ""


class Worker(tune.Trainable):
    """The pack has a thread of its own, so that it trains on while a message is on its way."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        request = config["worker"].request
        selectors = [request.selector] if request.selector else None
        return tune.PlacementGroupFactory([{"CPU": request.cpu, "GPU": request.gpu}], bundle_label_selector=selectors)

    def setup(self, config: dict[str, Any], run: SharedRun) -> None:
        if REAL_HOME in os.environ:  # the user's AWS configuration is there
            os.environ["HOME"] = os.environ[REAL_HOME]
        run.shipment.allow_imports()
        self.run = run
        self.request: ResourceRequest = config["worker"].request
        self.problem = inspect_card().problem if self.request.gpu else ""
        device = claim_card(run.precision) if self.request.gpu and not self.problem else CPU
        size = pack_size(run.resources.pack, device, self.request.gpu, run.resources.gpu_memory)
        self.contexts: WeakValueDictionary[int, TrialContext] = WeakValueDictionary()
        self.latest_context: TrialContext | None = None
        """Stays in memory between trials. Another search's data go once its last trial here has ended."""
        self.inbox: deque[Orders] = deque()
        self.outbox: deque[Report] = deque()
        self.news = threading.Event()
        self.error: BaseException | None = None
        self.stopped = False
        self.pack = Pack(self._context, device, size, store_threads(), self._send, self.request.gpu)
        threading.Thread(target=self._run_pack, name="pack", daemon=True).start()

    def step(self) -> dict[str, Any]:
        """Say that the worker has started. This is its only step."""
        return {"status": WorkerStatus([], self.pack.capacity, ray.get_runtime_context().current_actor, self._note())}

    def exchange(self, orders: Orders, poll_seconds: float) -> WorkerStatus:
        """Take the driver's answer, and return as soon as there is news, or else after `poll_seconds`."""
        if orders.decisions or orders.assignments:
            self.inbox.append(orders)
            self.pack.wake.set()
        self.news.wait(poll_seconds)
        self.news.clear()
        reports = [self.outbox.popleft() for _ in range(len(self.outbox))]
        if self.error and not reports:
            raise self.error
        return WorkerStatus(reports, self.pack.capacity)

    def cleanup(self) -> None:
        self.stopped = True

    def _note(self) -> str:
        if not self.problem:
            return ""
        return (
            f"Trials on {socket.gethostname()} hold a GPU that torch cannot use, and train on its CPU: {self.problem}."
        )

    def _send(self, report: Report) -> None:
        self.outbox.append(report)
        self.news.set()

    def _context(self, search: int) -> TrialContext:
        self.latest_context = self.contexts.get(search) or self.run.searches[search].context(self.run.shipment)
        self.contexts[search] = self.latest_context
        return self.latest_context

    def _run_pack(self) -> None:
        torch.set_num_threads(self.request.threads)
        try:
            while not self.stopped:
                capacity = self.pack.capacity
                while self.inbox:
                    self.pack.obey(self.inbox.popleft())
                self.pack.take_turns(patience=1.0)
                if self.pack.capacity > capacity:
                    self.news.set()
        except BaseException as error:
            self.error = RuntimeError(f"{type(error).__name__}: {error}")
            self.error.__cause__ = error
            self.news.set()
