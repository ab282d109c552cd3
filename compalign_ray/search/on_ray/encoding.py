"""Run the encoding stage's jobs on a cluster, and bring encoders to its nodes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch

from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import CompalignError
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.preparation.encoding import Job, JobRunner, Output, Results
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import SILENT
from compalign_ray.search.on_ray.health import RayHealth
from compalign_ray.search.on_ray.resources import Request

MAX_RETRIES = 3


@dataclass(frozen=True)
class Shipment:
    """The encoders' files in the object store, since a node may have neither their folders nor the hub."""

    files: dict[str, Any]
    """A reference for each encoder's identity. A local Ray reads the driver's own folders, and has none."""

    @classmethod
    def of(cls, prepared: Prepared) -> "Shipment":
        views = (
            view
            for own in prepared.variants.values()
            for view in (*own.encoded_views.values(), *own.tuned_views.values())
        )
        encoders = {view.files.identity: view.files for view in views}
        return cls(
            {
                identity: ray.put({name: np.fromfile(files.folder / name, np.uint8) for name in files.names})
                for identity, files in encoders.items()
            }
        )

    def here(self, view: EncoderView) -> EncoderView:
        """Return the view with its encoder in this node's cache, to which it is written once."""
        identity = view.files.identity
        if identity not in self.files:
            return view

        def unpack(folder: Path) -> None:
            for name, data in ray.get(self.files[identity]).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                data.tofile(folder / name)

        folder = cached_copy(f"encoders/{identity[:32]}", unpack, SILENT)
        return replace(view, files=replace(view.files, folder=folder))


class _Encoder:
    """An actor, so that its encoder is loaded once and its memory is given back when the stage ends."""

    def __init__(self, request: Request) -> None:
        torch.set_num_threads(request.threads)
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        self.views: dict[EncoderView, EncoderView] = {}
        self.runner = JobRunner("cuda" if request.gpu and torch.cuda.is_available() else "cpu")

    def ready(self) -> None:
        """Return once the actor has a node."""

    def encode(self, job: Job, shipment: Shipment) -> Output:
        """Run a job. The shipment comes with it, since Ray warns of references among a constructor's arguments."""
        for view in job.views:
            if view not in self.views:
                self.views[view] = shipment.here(view)
        return self.runner(replace(job, views=[self.views[view] for view in job.views]))


def run_jobs(jobs: Iterator[Job], count: int, *, shipment: Shipment, request: Request, health: RayHealth) -> Results:
    """Give the next job to each actor that is free. One that still waits for a node gets none."""
    remote = ray.remote(
        num_cpus=request.cpu, num_gpus=request.gpu, max_restarts=MAX_RETRIES, max_task_retries=MAX_RETRIES
    )(_Encoder)
    actors = [remote.remote(request) for _ in range(min(count, request.places))]
    running: dict[Any, tuple[Any, int | None]] = {actor.ready.remote(): (actor, None) for actor in actors}
    numbered = enumerate(jobs)
    try:
        while count:
            health.check()
            yield None
            for call in ray.wait(list(running), timeout=1)[0]:
                actor, number = running.pop(call)
                output = _result(call, health)
                if following := next(numbered, None):
                    running[actor.encode.remote(following[1], shipment)] = (actor, following[0])
                if number is not None:
                    count -= 1
                    yield number, output
    finally:
        for call in running:  # or Ray prints that it will try them again
            ray.cancel(call)
        for actor in actors:
            ray.kill(actor)


def _result(call: Any, health: RayHealth) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayError as error:
        health.check()
        if isinstance(cause := getattr(error, "cause", None), CompalignError):
            raise cause from None
        raise CompalignError(
            f"Encoding failed on a worker: {str(cause or error).strip().splitlines()[0]} If memory ran out, choose a "
            "smaller encoder, or raise `resources.cpu` so that fewer run at once. The same command goes on from the "
            "shards that are done."
        ) from None
