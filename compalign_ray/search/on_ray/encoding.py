"""Run the encoding stage's jobs on a cluster."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import ray
import torch

from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import CompalignError
from compalign_ray.preparation.encoding import EncodeJob, JobRunner, Output, Results
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.resources import Placement, ResourceRequest
from compalign_ray.search.on_ray.shipment import Shipment
from compalign_ray.training.cards import claim_card, inspect_card

MAX_RETRIES = 3


class _Encoder:
    """An actor, so that its encoder is loaded once and its memory is given back when the stage ends."""

    def __init__(self, request: ResourceRequest, precision: str) -> None:
        torch.set_num_threads(request.threads)
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        self.views: dict[EncoderView, EncoderView] = {}
        on_card = request.gpu and not inspect_card().problem
        self.runner = JobRunner(claim_card(precision).type if on_card else "cpu")

    def ready(self) -> None:
        """Return once the actor has a node."""

    def encode(self, job: EncodeJob, shipment: Shipment) -> Output:
        """Run a job. The shipment comes with it, since Ray warns of references among a constructor's arguments."""
        for view in job.views:
            if view not in self.views:
                self.views[view] = shipment.here(view)
        return self.runner(replace(job, views=[self.views[view] for view in job.views]))


class _Call(NamedTuple):
    actor: Any
    work: tuple[int, EncodeJob] | None = None
    """The job and its number, or None while the actor starts."""


def run_jobs(
    jobs: Iterator[EncodeJob],
    count: int,
    *,
    shipment: Shipment,
    placement: Placement,
    precision: str,
    health: RayHealth,
) -> Results:
    """Give the next job to each actor that is free. One that still waits for a node gets none."""
    request = placement.encoding()
    remote = ray.remote(num_cpus=request.cpu, num_gpus=request.gpu, label_selector=request.selector)(_Encoder)
    wanted = min(count, placement.places(request))
    actors = [remote.remote(request, precision) for _ in range(wanted)]
    running: dict[Any, _Call] = {actor.ready.remote(): _Call(actor) for actor in actors}
    idle: list[Any] = []
    numbered = enumerate(jobs)
    again: list[tuple[int, EncodeJob]] = []
    losses: Counter[int | None] = Counter()
    try:
        while count:
            health.check()
            yield None
            for answer in ray.wait(list(running), timeout=1)[0]:
                actor, work = running.pop(answer)
                number = work[0] if work else None
                try:
                    output = ray.get(answer)
                except ray.exceptions.RayError as error:
                    losses[number] += 1
                    if not _is_loss(error) or losses[number] > MAX_RETRIES * (1 if work else wanted):
                        health.check()
                        raise _explained(error) from None
                    # Its job goes to whichever actor is free first, since its own successor may wait long for a node.
                    again += [work] if work else []
                    actors.append(remote.remote(request, precision))
                    running[actors[-1].ready.remote()] = _Call(actors[-1])
                    work = None
                else:
                    idle.append(actor)
                while idle and (following := again.pop() if again else next(numbered, None)):
                    free = idle.pop()
                    running[free.encode.remote(following[1], shipment)] = _Call(free, following)
                if work:
                    count -= 1
                    yield work[0], output
    finally:
        for actor in actors:
            ray.kill(actor)


def _is_loss(error: Exception) -> bool:
    """Say whether the actor or its node is gone. Otherwise the job itself raised the error."""
    return not isinstance(error, ray.exceptions.RayTaskError)


def _explained(error: Exception) -> CompalignError:
    if isinstance(cause := getattr(error, "cause", None), CompalignError):
        return cause
    return CompalignError(
        f"Encoding failed on a worker: {str(cause or error).strip().splitlines()[0]} If memory ran out, choose a "
        "smaller encoder, or raise `resources.cpu` so that fewer run at once. The same command goes on from the "
        "shards that are done."
    )
