"""The Ray actor that runs one trial after another, an epoch for each of Tune's steps."""

import os
import socket
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import tune

from compalign_ray.errors import StoreError
from compalign_ray.identity import view_names
from compalign_ray.models.views import share
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.on_ray.runtime import REAL_HOME
from compalign_ray.search.steps import free_memory, take_step
from compalign_ray.store.location import PATIENT, is_s3, open_files
from compalign_ray.store.records import History, Trial
from compalign_ray.store.study import Study
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.learner import Learner
from compalign_ray.training.setup import build_learner


@dataclass(frozen=True)
class Shared:
    """What every trial of a run has in common. A reference costs nothing until it is fetched."""

    out: str
    token: str
    max_epochs: int
    threads: int
    gpu: bool
    shapes: dict[str, Shape]
    splits: dict[tuple[str, str], Any]
    """References, by `preprocess` and split."""
    matrices: dict[tuple[str, str], Any]
    """References, by `preprocess` and view."""


@dataclass(frozen=True, repr=False)
class Job:
    """A trial as Tune's config holds it."""

    trial: Trial
    number: int
    """Its place in the order of handing out."""
    epochs: int
    """How many the scheduler knew of when it handed the trial out."""
    resources: dict[str, float]


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["job"].resources])

    def setup(self, config: dict[str, Any], shared: Shared) -> None:
        if REAL_HOME in os.environ:  # the user's AWS configuration is there
            os.environ["HOME"] = os.environ[REAL_HOME]
        torch.set_num_threads(shared.threads)
        self.shared = shared
        self.study = Study(open_files(shared.out, PATIENT))
        self.device = torch.device("cuda" if shared.gpu and torch.cuda.is_available() else "cpu")
        self.matrices: dict[tuple[str, str], torch.Tensor] = {}
        """Kept from trial to trial: on CPU the object store's own memory, on a GPU one copy."""
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.trial: Trial = config["job"].trial
        self.reported: int = config["job"].epochs
        self.attempt: Attempt | None = None
        return True

    def step(self) -> dict[str, Any]:
        step = take_step(self._advance)
        if step.history is None:
            self.attempt = None
            free_memory()
        return {
            "step": step,
            "unused_gpu_on": socket.gethostname() if self.shared.gpu and self.device.type == "cpu" else "",
        }

    def _advance(self) -> History:
        if self.attempt is None:
            self._check_store()
            self.attempt = Attempt(self.trial, self.study.trial(self.trial), self.shared.max_epochs, self._build)
            # An attempt that died may have committed an epoch which the scheduler has yet to judge.
            if len(self.attempt.history.epochs) > self.reported:
                return self.attempt.history
        return self.attempt.advance()

    def _check_store(self) -> None:
        if self.study.driver_token() != self.shared.token:
            advice = "Give every node the same S3 endpoint."
            if not is_s3(self.shared.out):
                advice = "On a cluster, use --out s3://… or a folder that every node shares."
            raise StoreError(f"{self.shared.out} is not what the driver sees there. {advice}")
        self.study.join(self.shared.token)

    def _build(self) -> Learner:
        trial = self.trial
        shared = self.shared
        preprocess = trial.params["preprocess"]
        names = [
            name for key, name in shared.splits if key == preprocess and (name != "test" or trial.stage == "confirm")
        ]
        splits = {name: ray.get(shared.splits[preprocess, name]) for name in names}
        keys = [(preprocess, name) for name in view_names(trial.params) if (preprocess, name) in shared.matrices]
        for key in keys:
            if key not in self.matrices:
                self.matrices[key] = share(ray.get(shared.matrices[key]), self.device)
        matrices = {key[1]: self.matrices[key] for key in keys}
        return build_learner(trial.params, trial.seed, shared.shapes[preprocess], splits, matrices, self.device)
