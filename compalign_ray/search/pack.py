"""A pack is the trials that one worker runs at once. One thread gives each a turn, round after round.

On a card a turn only enqueues a step on the trial's own stream, so the trials' kernels run side by side.
"""

import math
import socket
import threading
import time
from bdb import BdbQuit
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

import torch

from compalign_ray.errors import StoreError
from compalign_ray.preparation.variant import CPU
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.failures import explain, free_memory, is_out_of_memory
from compalign_ray.search.gpu_meter import GpuMeter
from compalign_ray.search.messages import Assignment, Decision, Orders, Report
from compalign_ray.search.pack_size import Footprint, PackSize
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.training.lane import Lane

REVIEW_SECONDS = 0.05
"""How often a pack asks whether it has room, when no trial has come or gone."""


@dataclass(eq=False)
class _PackMember:
    attempt: Attempt
    lane: Lane | None = None
    """None while it waits for room, and so holds no memory."""
    footprint: Footprint = field(default_factory=Footprint)
    blocked_by: Future[Any] | None = None
    most_trials: float = math.inf
    """The largest pack in which it may run, which falls each time that it runs out of memory."""
    is_leaving: bool = False
    """Whether it has made room for another trial, and only writes."""

    @property
    def ready(self) -> bool:
        return self.lane is not None and (self.blocked_by is None or self.blocked_by.done())


class Pack:
    """Only `wake` may be used from another thread than the one that calls `obey` and `take_turns`."""

    def __init__(
        self,
        contexts: Callable[[int], TrialContext],
        device: torch.device,
        size: PackSize,
        background: Executor,
        send: Callable[[Report], None],
        gpu_share: float = 0.0,
    ) -> None:
        """`contexts` gives that of a search by its number. `background` makes the requests to the store.

        `gpu_share` is the part of a card that the worker holds.
        """
        self.contexts = contexts
        self.device = device
        self.size = size
        self.background = background
        self.send = send
        self.gpu_meter = GpuMeter(gpu_share)
        self.members: dict[int, _PackMember] = {}
        """By the number of the assignment."""
        self.running: list[_PackMember] = []
        """Those that have a lane, oldest first."""
        self.free_lanes: dict[torch.device, list[Lane]] = {CPU: [], device: []}
        """Lanes are used again, since torch has only 32 streams to hand out and caches memory for each."""
        self.capacity = 1
        """How many trials it could hold just now."""
        self.next_review = 0.0
        self.wake = threading.Event()
        """Is set when a trial that was blocked can go on."""

    def obey(self, orders: Orders) -> None:
        for assignment in orders.assignments:
            self.members[assignment.number] = _PackMember(self._attempt(assignment))
        for number, decision in orders.decisions.items():
            if number not in self.members:
                continue
            if decision is Decision.STOP:
                self._remove(self.members[number])
            elif decision is Decision.MAKE_ROOM:
                self.members[number].is_leaving = True
                self.members[number].attempt.make_room()
            else:
                self.members[number].attempt.decision.set_result(decision)
        self._review()

    def take_turns(self, patience: float) -> None:
        """Give a turn to each trial that can go on. If none can, wait up to `patience` seconds for that."""
        if time.monotonic() >= self.next_review:
            self._review()
        self.gpu_meter.divide_among(sum(member.attempt.assignment.uses_card for member in self.running))
        ready = [member for member in self.running if member.ready]
        for member in ready:
            self._take_turn(member)
        if not ready:
            self.wake.wait(patience)
            self.wake.clear()
        elif self.device != CPU:
            time.sleep(0)  # the turns may only have polled the card, and the background needs the interpreter

    def close(self) -> None:
        for member in self.members.values():
            member.attempt.close()

    def _attempt(self, assignment: Assignment) -> Attempt:
        device = self.device if assignment.uses_card else CPU
        attempt = Attempt(assignment, self.contexts(assignment.search), device, self.background, self.send)
        if assignment.uses_card:
            attempt.gpu_meter = self.gpu_meter
        return attempt

    def _review(self) -> None:
        """Start the trials that wait, oldest first and as far as there is room."""
        self.next_review = time.monotonic() + REVIEW_SECONDS
        for member in self.members.values():
            if member.lane:
                continue
            if not member.is_leaving and not self._has_room(member.most_trials):
                self.capacity = len(self._computing())
                return
            device = member.attempt.device
            member.lane = self.free_lanes[device].pop() if self.free_lanes[device] else Lane(device)
            self.running.append(member)
        self.capacity = len(self._computing()) + self._has_room(math.inf)

    def _computing(self) -> list[_PackMember]:
        return [member for member in self.running if not member.is_leaving]

    def _has_room(self, most_trials: float) -> bool:
        computing = self._computing()
        most = min([most_trials, *(member.most_trials for member in computing)])
        return len(computing) < most and self.size.has_room([member.footprint for member in computing])

    def _take_turn(self, member: _PackMember) -> None:
        assert member.lane is not None
        attempt = member.attempt
        try:
            with member.lane.entered(), self.size.measuring(member.footprint):
                member.blocked_by = attempt.take_turn()
        except StopIteration:
            self._remove(member)
        except StoreError as error:
            self.send(Report(attempt.assignment.number, fatal=f"On node {socket.gethostname()}: {error}"))
            self._remove(member)
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            # After an error of the card, its context is spoilt for every trial, so this process has to go.
            if isinstance(error, torch.AcceleratorError) or attempt.has_given_up:
                raise
            self._recover(member, error)
        else:
            member.footprint.turns += attempt.learner is not None
            member.footprint.scored |= attempt.has_scored
            if member.blocked_by:
                member.blocked_by.add_done_callback(lambda _: self.wake.set())
            return
        if member.attempt.assignment.number in self.members:
            free_memory()  # only now, since the error's traceback held the step's tensors

    def _recover(self, member: _PackMember, error: Exception) -> None:
        """A trial that runs out of memory divides its batches only once it is alone, since that changes its numbers."""
        member.blocked_by = None
        if is_out_of_memory(error) and len(self.running) > 1:
            member.most_trials = len(self.running) // 2
            member.attempt.restart()
            self._unseat(member)
        elif not (is_out_of_memory(error) and member.attempt.halve_steps()):
            member.attempt.give_up(explain(error))

    def _unseat(self, member: _PackMember) -> None:
        if member.lane:
            self.running.remove(member)
            self.free_lanes[member.attempt.device].append(member.lane)
        member.lane = None
        member.footprint = Footprint()
        self.next_review = 0.0

    def _remove(self, member: _PackMember) -> None:
        had_memory = member.attempt.learner is not None and member.attempt.device != CPU
        member.attempt.close()
        self._unseat(member)
        del self.members[member.attempt.assignment.number]
        if had_memory:
            # Left to the collector, its graphs could be freed in the middle of a neighbour's capture.
            free_memory()
